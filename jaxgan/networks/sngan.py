"""SNGAN's ResNets. The defaults are for 32x32 images."""

import math

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxgan.convolution.resampling import upfirdn
from jaxgan.errors import require
from jaxgan.layers import Conv, UpsampleConv
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import ConditionalBatchNorm, Projection, spectrally, with_image_labels

_GLOROT = nn.initializers.glorot_uniform()
_RESIDUAL = nn.initializers.variance_scaling(2, "fan_avg", "uniform")  # Glorot's, with a gain of root 2


class SNGANGenerator(nn.Module):
    """Makes images (N, H, W, C) in (-1, 1) by a dense layer, and residual blocks that each double the size.

    `channels` has those of the first feature map, and then of each doubled one. Labels enter by
    `ConditionalBatchNorm`. Biases that normalisation would cancel are left out. See Miyato et al. 2018:
    https://arxiv.org/abs/1802.05957. The paper repeats pixels, and the mimicry library is `bilinear`.
    """

    channels: tuple[int, ...] = (256, 256, 256, 256)
    bilinear: bool = False

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(self.channels and min(self.channels) > 0, "channels must all be at least 1.")
        smallest, *sizes = map_sizes(shape, len(self.channels) - 1)
        x = nn.Dense(math.prod(smallest) * self.channels[0], kernel_init=_GLOROT)(z).reshape(len(z), *smallest, -1)
        for features, (height, width) in zip(self.channels[1:], sizes, strict=True):
            h = nn.relu(ConditionalBatchNorm()(x, labels, train))
            layer, h = (Conv, self._doubled(h)) if self.bilinear else (UpsampleConv, h)
            h = layer(features, 3, use_bias=False, kernel_init=_RESIDUAL)(h)[:, :height, :width]
            h = nn.relu(ConditionalBatchNorm()(h, labels, train))
            skip = self._doubled(Conv(features, 1, use_bias=False, kernel_init=_GLOROT)(x))
            x = skip[:, :height, :width] + Conv(features, 3, use_bias=False, kernel_init=_RESIDUAL)(h)
        x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(x))
        return nn.tanh(Conv(shape[2], 3, kernel_init=_GLOROT, name="output")(x))

    @nn.nowrap
    def _doubled(self, x: Array) -> Array:
        if self.bilinear:
            return upfirdn(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge"), up=2, pad=(0, -1))
        return x.repeat(2, axis=1).repeat(2, axis=2)


class SNGANDiscriminator(nn.Module):
    """Gives logits (N,) for images, by spectrally normalised residual blocks and a sum over the pixels.

    There is a block for each of `channels`, and the first `halvings` of them halve the size. Labels enter by
    `Projection`, and an image condition as input channels. See Miyato et al. 2018: https://arxiv.org/abs/1802.05957.
    With `rectify_shortcuts`, a shortcut starts after its block's first ReLU, as in the mimicry library.
    """

    channels: tuple[int, ...] = (128, 128, 128, 128)
    halvings: int = 2
    rectify_shortcuts: bool = False

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        require(self.channels and min(self.channels) > 0, "channels must all be at least 1.")
        require(0 <= self.halvings <= len(self.channels), "halvings is at most the number of channels' entries.")
        x, labels = with_image_labels(x, labels)
        for index, features in enumerate(self.channels):
            h = nn.relu(x) if index else x
            x = h if self.rectify_shortcuts else x
            h = spectrally(Conv(features, 3, kernel_init=_RESIDUAL), train)(h)
            h = spectrally(Conv(features, 3, kernel_init=_RESIDUAL), train)(nn.relu(h))
            if index < self.halvings:
                x, h = _halved(x), _halved(h)
            if index < self.halvings or x.shape[3] != features:
                x = spectrally(Conv(features, 1, kernel_init=_GLOROT), train)(x)
            x = x + h
        return Projection(spectral=True)(nn.relu(x).sum(axis=(1, 2)), labels, train)


def _halved(x: Array) -> Array:
    """Returns the mean of each 2x2 block. The last row or column of an odd side counts twice."""
    x = jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)), "edge")
    return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).mean(axis=(2, 4))
