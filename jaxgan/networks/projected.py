"""Projected GAN's discriminator, which judges a frozen network's features."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv
from jaxgan.networks.fastgan import TORCH_INIT, embedded
from jaxgan.networks.features import Backbone, tapped_maps
from jaxgan.networks.labels import flattened, spectrally

_EMBEDDING, _PROJECTED = 128, 64  # the sizes of a head's embedding of the labels, and of its product with them


class ProjectedDiscriminator(nn.Module):
    """Gives logits (N, patches) for images, from a head on each of a frozen network's maps, mixed at random.

    The mixing across channels (CCM) and scales (CSM) is never trained: its weights are the collection "mixing" among
    the statistics. Labels enter each head by a projection. See Sauer et al. 2021: https://arxiv.org/abs/2111.01007.

    Attributes:
        backbone: a function from images to a dict of maps, such as `jaxgan.pretrained.EfficientNet()`.
        taps: the maps that are judged, from the largest, each half the size of the one before.
        width: the channels to which the first tap is mixed. They double with each further tap, and in the heads.
        min_size: an image whose shorter side is less than this is first enlarged to it.
    """

    backbone: Backbone
    taps: tuple[str, ...] = ("stage2", "stage3", "stage5", "stage7")
    width: int = 64
    min_size: int = 224

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        require(self.width > 0, "width must be at least 1.")
        tapped = tapped_maps(self.backbone, self.taps, x, self.min_size)
        sizes = [(2 * tapped[0].shape[1], 2 * tapped[0].shape[2]), *(output.shape[1:3] for output in tapped)]
        widths, mixed = [self.width * 2**index for index in range(len(tapped))], None
        logits: list[Array] = []
        for index in reversed(range(len(tapped))):
            x = self._mixed(tapped[index], widths[index], f"ccm{index}")
            # The paper mixes after enlarging. The two commute, and this order takes a quarter of the work.
            x = self._mixed(x if mixed is None else x + mixed, widths[max(index - 1, 0)], f"csm{index}")
            mixed = _resized_between_corners(x, sizes[index])
            logits.insert(0, _Head(tuple(widths[index:]), name=f"head{index}")(mixed, labels, train))
        return jnp.concatenate(logits, axis=1)

    @nn.nowrap
    def _mixed(self, x: Array, features: int, name: str) -> Array:
        """A 1x1 convolution with fixed random weights, drawn as PyTorch's are."""

        def draw(shape: tuple[int, ...]) -> Array:
            return jax.random.uniform(self.make_rng("params"), shape, minval=-1) / math.sqrt(x.shape[3])

        kernel = self.variable("mixing", f"{name}_kernel", draw, (x.shape[3], features)).value
        bias = self.variable("mixing", f"{name}_bias", draw, (features,)).value
        return x @ kernel.astype(x.dtype) + bias.astype(x.dtype)


class _Head(nn.Module):
    channels: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        for features in self.channels:
            x = spectrally(Conv(features, 4, 2, kernel_init=TORCH_INIT), train)(x)
            x = nn.leaky_relu(nn.BatchNorm(not train, momentum=0.9)(x), 0.2)
        features, window = 1 if labels is None else _PROJECTED, [min(side, 4) for side in x.shape[1:3]]
        layer = Conv(features, window, padding="VALID", use_bias=False, kernel_init=TORCH_INIT, name="output")
        x = spectrally(layer, train)(x)
        if labels is not None:
            labels = nn.leaky_relu(nn.Dense(features, kernel_init=TORCH_INIT)(embedded(labels, _EMBEDDING)), 0.2)
            x = jnp.sum(x * labels[:, None, None], axis=3) / math.sqrt(features)
        return flattened(x)


def _resized_between_corners(x: Array, size: tuple[int, ...]) -> Array:
    """Interpolates bilinearly, so that the centres of the corner pixels stay in place."""
    down, across = (
        np.maximum(1 - abs(np.linspace(0, old - 1, new)[:, None] - np.arange(old)), 0).astype(x.dtype)
        for old, new in zip(x.shape[1:3], size, strict=True)
    )
    return jnp.einsum("yh,nhwc,xw->nyxc", down, x, across)
