"""Plain convolutional networks whose depth follows the image's size."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.convolution.resampling import BINOMIAL
from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose, Noise
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import ConditionalBatchNorm, Projection, spectrally, with_image_labels, with_labels

_NORMAL = nn.initializers.normal(0.02)
_MODULATION = 0.3  # of the latent. Under Adam, this scales the rate at which the modulation learns


class _ImageNetwork(nn.Module):
    width: int = 64  # the channels at half the image's size. They double with each further halving
    widest: int = 512

    def __post_init__(self) -> None:
        require(min(self.width, self.widest) > 0, "width and widest must be at least 1.")
        super().__post_init__()

    @nn.nowrap
    def _channels(self, shape: tuple[int, ...]) -> list[int]:
        """Returns the channels of each halved feature map, down to a map of 3 to 6 pixels a side."""
        halvings = max(round(math.log2(math.sqrt(math.prod(shape[:2])) / 4)), 1)
        return [min(self.width * 2**index, self.widest) for index in range(halvings)]


class ImageGenerator(_ImageNetwork):
    """Makes images (N, H, W, C) in (-1, 1) by a dense layer, and transposed convolutions that each double the size.

    Labels are appended to z, and also condition each batch normalisation. The feature map at half the image's size has
    `width` channels. Each smaller one has twice as many, up to `widest`.
    """

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        first, *channels = reversed(self._channels(shape))
        smallest, *sizes = map_sizes(shape, len(channels) + 1)
        x = nn.Dense(math.prod(smallest) * first, use_bias=False, kernel_init=_NORMAL)(with_labels(z, labels))
        x = nn.relu(ConditionalBatchNorm()(x.reshape(len(z), *smallest, first), labels, train))
        for features, (height, width) in zip(channels, sizes, strict=False):
            x = ConvTranspose(features, 4, 2, use_bias=False, kernel_init=_NORMAL)(x)[:, :height, :width]
            x = nn.relu(ConditionalBatchNorm()(x, labels, train))
        return nn.tanh(ConvTranspose(shape[2], 4, 2, kernel_init=_NORMAL, name="output")(x)[:, : shape[0], : shape[1]])


class SkipGenerator(_ImageNetwork):
    """An `ImageGenerator` that learns photographs in fewer steps, through four changes.

    Each map adds to the image (Karras et al. 2020, figure 7b: https://arxiv.org/abs/1912.04958), and gets noise. The
    latent and the labels modulate each batch normalisation (Chen et al. 2019: https://arxiv.org/abs/1810.01365). The
    transposed convolutions start as bilinear interpolation, which has no checkerboard to unlearn.

    Attributes:
        shallow: an image over about 90x90 starts from a map of 8x8 and not 4x4, and has half of the channels. At its
            full depth and a high rate, it collapses to a few pictures.
    """

    width: int = 32
    widest: int = 256
    shallow: bool = False

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        channels = self._channels(shape)[::-1]
        if self.shallow and len(channels) > 4:
            channels = [math.ceil(count / 2) for count in channels[1:]]
        sizes = map_sizes(shape, len(channels))
        z = with_labels(z, labels)  # a learnt embedding as large as z drowns it, and each class collapses
        x = nn.Dense(math.prod(sizes[0]) * channels[0], use_bias=False, kernel_init=_NORMAL)(z)
        x, image = x.reshape(len(z), *sizes[0], channels[0]), jnp.zeros(())
        for features, (height, width) in zip([*channels[1:], shape[2]], sizes[1:], strict=True):
            x = nn.leaky_relu(ConditionalBatchNorm()(Noise()(x), _MODULATION * z, train), 0.2)
            image += nn.Dense(shape[2], kernel_init=_NORMAL)(x)
            image = jax.image.resize(image, (len(z), height, width, shape[2]), "bilinear")
            x = ConvTranspose(features, 4, 2, use_bias=False, kernel_init=_bilinear)(x)[:, :height, :width]
        return nn.tanh(image + x)


class SkipUNet(_ImageNetwork):
    """A light U-Net from an input image, which is its `labels`, to images (N, *shape) in (-1, 1). It does not read z.

    Its decoder is built as `SkipGenerator` is. It also learns how much of the input to let through at each pixel, so
    that it need not paint again what should stay. An input of another size is first resized.
    """

    width: int = 32
    widest: int = 128
    levels: int = 4

    @nn.compact
    def __call__(self, z: Array, labels: Any, shape: tuple[int, ...], train: bool) -> Array:
        require(np.ndim(labels) == 4, "SkipUNet translates images. It needs data with an input side.")
        require(self.levels > 0, "levels must be at least 1.")

        def activated(x: Array) -> Array:
            return nn.leaky_relu(nn.BatchNorm(not train, momentum=0.9)(x), 0.2)

        maps = [jax.image.resize(labels, (len(labels), *shape[:2], labels.shape[3]), "cubic")]
        for level in range(self.levels):
            features = min(self.width * 2**level, self.widest)
            maps.append(activated(Conv(features, 4, 2, "REFLECT", False, _NORMAL)(maps[-1])))
        source, *skips, x = maps
        outputs, image = shape[2] + 1, jnp.zeros(())  # the last channel is the gate
        for skip in [*reversed(skips), None]:
            _, height, width, features = (*source.shape[:3], outputs) if skip is None else skip.shape
            image += nn.Dense(outputs, kernel_init=_NORMAL)(x)
            image = jax.image.resize(image, (len(x), height, width, outputs), "bilinear")
            x = ConvTranspose(features, 4, 2, use_bias=False, kernel_init=_bilinear)(x)[:, :height, :width]
            if skip is not None:
                x = activated(Noise()(x + skip))
        painted, gate = jnp.split(image + x, [shape[2]], axis=-1)
        if source.shape[3] != shape[2]:
            source = source.mean(axis=-1, keepdims=True)
        return nn.tanh(painted + nn.sigmoid(gate) * jnp.arctanh(source.clip(-0.98, 0.98)))


def _bilinear(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Draws a 4x4 kernel that mixes the channels at random, and doubles the size bilinearly."""
    taps = jnp.array(BINOMIAL) / 2
    return jnp.outer(taps, taps)[..., None, None] * _NORMAL(key, shape[2:], dtype)


class ImageDiscriminator(_ImageNetwork):
    """Gives logits (N,) for images, by convolutions that each halve the size and a `Projection` on the labels.

    Its channels mirror `ImageGenerator`'s. With `spectral`, every layer is spectrally normalised. An image condition
    is joined to the input's channels, and is not projected.
    """

    spectral: bool = True

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x, labels = with_image_labels(x, labels)
        for features in self._channels(x.shape[1:]):
            layer = Conv(features, 4, 2, kernel_init=_NORMAL)
            x = nn.leaky_relu(spectrally(layer, train)(x) if self.spectral else layer(x), 0.2)
        return Projection(self.spectral)(x.reshape(len(x), -1), labels, train)
