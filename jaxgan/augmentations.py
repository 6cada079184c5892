"""Augmentations of the discriminator's input. They are differentiable, so the generator learns through them."""

from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.convolution.warping import warp
from jaxgan.errors import require


class Augmentation:
    """A function of `(key, image, probability)` that is told the values of black and white."""

    value_range: tuple[float, float] | None

    def __call__(self, key: Array, image: Array, probability: Array | float) -> Array:
        require(image.ndim == 3, f"{type(self).__name__} takes images, and the data is vectors. Set augment=None.")
        if self.value_range is None:
            return self._changed(key, image, probability)
        black, white = self.value_range
        grey, half = (black + white) / 2, (white - black) / 2
        return self._changed(key, (image - grey) / half, probability) * half + grey

    def _check_fractions(self, *names: str) -> None:
        for name in names:
            is_fraction = isinstance(value := getattr(self, name), int | float) and 0 <= value <= 1
            require(is_fraction, f"{type(self).__name__}'s {name} is a number from 0 to 1.")

    def _changed(self, key: Array, image: Array, probability: Array | float) -> Array:
        """Augments an image whose pixels run from -1 to 1."""
        raise NotImplementedError


@dataclass(frozen=True)
class DiffAugment(Augmentation):
    """Differentiable changes of colour, position and content. Zhao et al. 2020: https://arxiv.org/abs/2006.10738.

    It is called as `(key, image, probability)` on one image (H, W, C), and returns one of the same shape. Brightness,
    saturation, contrast, translation and cutout are each applied with that probability, independently.

    Attributes:
        colour: the strength of the changes in brightness, saturation and contrast. 1 is the paper's.
        translation: the largest shift, as a fraction of the image's side.
        cutout: the side of the rectangle that is blanked, as a fraction of the image's side.
        value_range: the values of black and white. None stands for the experiment's `pixels`, or else -1 and 1.
        recolour_labels: whether a label that is an image gets its example's changes of colour, as well as its moves.
    """

    colour: float = 1.0
    translation: float = 0.125
    cutout: float = 0.5
    value_range: tuple[float, float] | None = None
    recolour_labels: bool = True

    def __post_init__(self) -> None:
        self._check_fractions("colour", "translation", "cutout")

    def _changed(self, key: Array, image: Array, probability: Array | float) -> Array:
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


_GROUPS = {
    "blit": ("xflip", "rotate90", "xint"),
    "geometry": ("scale", "rotate", "aniso", "xfrac"),
    "colour": ("brightness", "contrast", "lumaflip", "hue", "saturation"),
}


@dataclass(frozen=True, kw_only=True)
class ADA(Augmentation):
    """The pipeline "bgc" of Karras et al. 2020, appendix B: https://arxiv.org/abs/2006.06676.

    It is called as `(key, image, probability)` on one image (H, W, C), and returns one of the same shape. Each
    transform is applied, in the order of the fields, with that probability times its own multiplier and its group's.
    Only an image of three channels has a hue.

    Departures: the image is reflected without end, where the original is grey past one reflection. From 3 pixels
    outside the frame, it is reflected after the low-pass filter and not before.

    Attributes:
        blit: of the mirror, the quarter turns, and a shift by whole pixels of up to 1/8 of each side.
        geometry: of the zoom, the rotation by any angle, the stretch, and a shift with a deviation of 1/8 of each side.
        colour: of the five transforms from `brightness` to `saturation`.
        cutout: of blanking a rectangle of half of each side, which "bgc" leaves out.
        value_range: the values of black and white. None stands for the experiment's `pixels`, or else -1 and 1.
        recolour_labels: whether a label that is an image gets its example's changes of colour, as well as its moves.
    """

    blit: float = 1.0
    xflip: float = 1.0
    rotate90: float = 1.0
    xint: float = 1.0

    geometry: float = 1.0
    scale: float = 1.0
    rotate: float = 1.0
    aniso: float = 1.0
    xfrac: float = 1.0

    colour: float = 1.0
    brightness: float = 1.0
    contrast: float = 1.0
    lumaflip: float = 1.0
    hue: float = 1.0
    saturation: float = 1.0

    cutout: float = 0.0
    value_range: tuple[float, float] | None = None
    recolour_labels: bool = True

    def __post_init__(self) -> None:
        self._check_fractions(*_GROUPS, *chain(*_GROUPS.values()), "cutout")

    def _changed(self, key: Array, image: Array, probability: Array | float) -> Array:
        drawn, sides = self.draw(key, probability), jnp.array(image.shape[:2])
        if self.blit or self.geometry:
            image = warp(image, _source_matrix(drawn, sides))
        if self.colour:
            mixing = _colour_matrix(drawn, image.shape[2])
            image = jnp.matmul(image + drawn["brightness"], mixing.T, precision="highest")
        if self.cutout:
            image = blank(image, (drawn["centre"] - 0.25) * sides - 0.5, drawn["cutout"] * sides / 2)
        return image

    def draw(self, key: Array, probability: Array | float) -> dict[str, Array]:
        """Returns the amount of each transform, which is 0 for one that is not applied. Factors are as their log2."""
        chances, u, quantiles = jax.random.uniform(key, (3, 14))  # at once, since each draw is slow to compile
        n = 2**0.5 * jax.lax.erf_inv(2 * quantiles - 1 + 2**-23)  # normal, and finite even at 0
        p = {
            name: probability * getattr(self, group) * getattr(self, name)
            for group in _GROUPS
            for name in _GROUPS[group]
        }
        # There is a rotation before the stretch and one after it, and p is the chance of either.
        p["rotate"] = p["rotate_again"] = 1 - jnp.sqrt(jnp.maximum(1 - p["rotate"], 0))
        p["cutout"] = probability * self.cutout
        amounts = {
            "xflip": jnp.floor(2 * u[0]),
            "rotate90": jnp.floor(4 * u[1]) * jnp.pi / 2,
            "xint": (2 * u[2:4] - 1) / 8,
            "scale": 0.2 * n[0],
            "rotate": 2 * jnp.pi * u[4],
            "aniso": 0.2 * n[1],
            "rotate_again": 2 * jnp.pi * u[5],
            "xfrac": n[2:4] / 8,
            "brightness": 0.2 * n[4],
            "contrast": 0.5 * n[5],
            "lumaflip": jnp.floor(2 * u[6]),
            "hue": 2 * jnp.pi * u[7],
            "saturation": n[6],
            "cutout": jnp.ones(()),
        }
        return {name: (chances[i] < p[name]) * x for i, (name, x) in enumerate(amounts.items())} | {"centre": u[8:10]}


def _source_matrix(drawn: dict[str, Array], sides: Array) -> Array:
    """Returns the matrix (3, 3) that undoes ADA's geometric transforms, on (y, x, 1) about the centre."""

    def turn(angle: Array) -> Array:
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        return jnp.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])

    def zoom(y: Array | float, x: Array) -> Array:
        return jnp.diag(1 / jnp.array([y, x, 1]))

    def move(by: Array) -> Array:
        return jnp.array([[1, 0, -by[0]], [0, 1, -by[1]], [0, 0, 1]])

    inverses = [
        zoom(1, 1 - 2 * drawn["xflip"]),
        turn(drawn["rotate90"]),
        move(jnp.round(drawn["xint"] * sides)),
        zoom(2 ** drawn["scale"], 2 ** drawn["scale"]),
        turn(drawn["rotate"]),
        zoom(2 ** -drawn["aniso"], 2 ** drawn["aniso"]),
        turn(drawn["rotate_again"]),
        move(drawn["xfrac"] * sides),
    ]
    return reduce(partial(jnp.matmul, precision="highest"), inverses)


def _colour_matrix(drawn: dict[str, Array], channels: int) -> Array:
    """Returns the matrix (C, C) of ADA's contrast, luma flip, hue and saturation. Luma is the channels' mean."""
    same, luma = np.eye(channels), np.full((channels, channels), 1 / channels)
    chroma: Any = same - luma
    if channels == 3:  # Rodrigues' rotation about the grey axis
        cross = (np.roll(same, 1, axis=0) - np.roll(same, -1, axis=0)) / np.sqrt(3)
        chroma = jnp.cos(drawn["hue"]) * chroma + jnp.sin(drawn["hue"]) * cross
    return 2 ** drawn["contrast"] * ((1 - 2 * drawn["lumaflip"]) * luma + 2 ** drawn["saturation"] * chroma)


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
