"""Augmentations of the discriminator's input. They are differentiable, so the generator learns through them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require


@dataclass(frozen=True)
class DiffAugment:
    """Differentiable changes of colour, position and content. Zhao et al. 2020: https://arxiv.org/abs/2006.10738.

    It is called as `(key, image, probability)` on one image (H, W, C), and returns one of the same shape. Brightness,
    saturation, contrast, translation and cutout are each applied with that probability, independently.

    Attributes:
        colour: the strength of the changes in brightness, saturation and contrast. 1 is the paper's.
        translation: the largest shift, as a fraction of the image's side.
        cutout: the side of the rectangle that is blanked, as a fraction of the image's side.
        value_range: the values of black and white. None stands for the experiment's `pixels`, or else -1 and 1.
    """

    colour: float = 1.0
    translation: float = 0.125
    cutout: float = 0.5
    value_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name in ("colour", "translation", "cutout"):
            value = getattr(self, name)
            is_fraction = isinstance(value, int | float) and 0 <= value <= 1
            require(is_fraction, f"DiffAugment's {name} is a number from 0 to 1.")

    def __call__(self, key: Array, image: Array, probability: Array | float) -> Array:
        require(image.ndim == 3, "DiffAugment takes images, and the data is vectors. Set augment=None.")
        if self.value_range is None:
            return self._changed(key, image, probability)
        black, white = self.value_range
        grey, half = (black + white) / 2, (white - black) / 2
        return self._changed(key, (image - grey) / half, probability) * half + grey

    def _changed(self, key: Array, image: Array, probability: Array | float) -> Array:
        """Augments an image whose pixels run from -1 to 1."""
        chances, draws = jax.random.uniform(key, (2, 7))
        # A change that is not applied gets a strength of 0, since a traced value cannot choose a branch.
        is_applied, sides = chances < probability, jnp.array(image.shape[:2])
        if self.colour:
            image = recolour(image, *(self.colour * is_applied[:3] * (draws[:3] - 0.5) * jnp.array([1, 2, 1])))
        if self.translation:
            reach = jnp.floor(self.translation * sides + 0.5)
            image = shift(image, is_applied[3] * (jnp.floor(draws[3:5] * (2 * reach + 1)) - reach))
        if self.cutout:
            size = jnp.floor(self.cutout * sides + 0.5)
            image = blank(image, jnp.floor(draws[5:] * (sides + 1 - size % 2)) - size // 2, is_applied[4] * size)
        return image


def recolour(image: Array, brightness: Array, saturation: Array, contrast: Array) -> Array:
    """Adds `brightness`, and then scales the saturation by 1 + `saturation` and the contrast by 1 + `contrast`."""
    image = image + brightness
    image = image + saturation * (image - image.mean(axis=-1, keepdims=True))
    return image + contrast * (image - image.mean())


def shift(image: Array, by: Array) -> Array:
    """Moves the image `by` (down, across) and fills with 0. It multiplies matrices, as a gather's gradient is slow."""
    down, across = (
        (jnp.arange(side)[:, None] - by[axis] == jnp.arange(side)).astype(image.dtype)
        for axis, side in enumerate(image.shape[:2])
    )
    return jnp.einsum("yh,hwc,xw->yxc", down, image, across, precision="highest")


def blank(image: Array, corner: Array, size: Array) -> Array:
    """Sets to 0 the rectangle of `size` (height, width) whose top left is at `corner`."""
    rows, columns = (jnp.arange(side) - corner[axis] for axis, side in enumerate(image.shape[:2]))
    inside = ((rows >= 0) & (rows < size[0]))[:, None] & (columns >= 0) & (columns < size[1])
    return jnp.where(inside[..., None], 0, image)
