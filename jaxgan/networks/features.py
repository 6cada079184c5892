"""A light discriminator on a frozen network's features."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv
from jaxgan.networks.fastgan import TORCH_INIT
from jaxgan.networks.labels import flattened, with_image_labels

Backbone = Callable[[Array], dict[str, Array]]


class FeatureDiscriminator(nn.Module):
    """Gives logits (N, patches) for images, from a small head on each of a frozen network's maps, and one on colours.

    The idea is Projected GAN's (Sauer et al. 2021, https://arxiv.org/abs/2111.01007), without its random mixing. A
    classifier has learnt to ignore tints, and batch normalisation hides a batch's mean. So the last head, which has
    neither, judges the pixels of a small copy of the image. All heads count equally, and project on the labels. An
    image condition is joined to the small copy.

    Attributes:
        backbone: a function from images to a dict of maps, such as `jaxgan.pretrained.EfficientNet()`.
        taps: the maps that are judged.
        width: the most channels in a head.
        min_size: an image whose shorter side is less than this is enlarged to it for the backbone.
    """

    backbone: Backbone
    taps: tuple[str, ...] = ("stage2", "stage3", "stage5", "stage7")
    width: int = 256
    min_size: int = 96

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        require(self.width > 0, "width must be at least 1.")
        maps = tapped_maps(self.backbone, self.taps, x, self.min_size)
        small, labels = with_image_labels(_with_shorter_side(x, 16), labels)
        logits = [_Head(self.width, name=tap)(y, labels, train) for tap, y in zip(self.taps, maps, strict=True)]
        logits.append(_Head(self.width, patch=4, normalised=False, name="colours")(small, labels, train))
        grid = tuple(map(max, *(y.shape for y in logits)))
        return jnp.concatenate([flattened(jax.image.resize(y, grid, "nearest")) for y in logits], axis=1)


def tapped_maps(backbone: Backbone, taps: tuple[str, ...], x: Array, min_size: int) -> list[Array]:
    """Returns the backbone's maps of these names, for images that are first enlarged to at least `min_size`."""
    require(x.ndim == 4, "A discriminator with a backbone takes images, and the data is vectors.")
    outputs = backbone(_with_shorter_side(x, max(min_size, min(x.shape[1:3]))))
    names = [name for name, output in outputs.items() if output.ndim == 4]
    require(taps and set(taps) <= set(names), f"taps are some of the backbone's maps {names}, not {taps}.")
    return [outputs[tap] for tap in taps]


def _with_shorter_side(x: Array, side: int) -> Array:
    factor = side / min(x.shape[1:3])
    return jax.image.resize(x, (len(x), *(round(factor * old) for old in x.shape[1:3]), x.shape[3]), "bilinear")


class _Head(nn.Module):
    """Gives logits (N, H, W) by two layers on patches that do not overlap, which makes each one matrix product."""

    width: int
    patch: int = 2
    normalised: bool = True

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        for largest in (self.patch, 2):
            features, patch = min(self.width, largest**2 * x.shape[3]), largest if min(x.shape[1:3]) > 3 else 1
            x = Conv(features, patch, patch, kernel_init=TORCH_INIT)(x)
            x = nn.leaky_relu(nn.BatchNorm(not train, momentum=0.9)(x) if self.normalised else x, 0.2)
        logits = nn.Dense(1, kernel_init=TORCH_INIT, name="output")(x)[..., 0]
        if labels is None:
            return logits
        classes = nn.Dense(x.shape[3], False, kernel_init=nn.initializers.normal(0.02), name="classes")
        return logits + jnp.einsum("nhwc,nc->nhw", x, classes(flattened(labels)))
