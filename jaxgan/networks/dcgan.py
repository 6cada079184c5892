"""DCGAN's networks. Radford et al. 2016: https://arxiv.org/abs/1511.06434."""

import math

import flax.linen as nn
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import with_labels

_NORMAL = nn.initializers.normal(0.02)


class _DCGANNetwork(nn.Module):
    channels: tuple[int, ...]
    kernel_size: int = 5
    use_bias: bool = True  # a bias that batch normalisation would cancel is left out either way

    def __post_init__(self) -> None:
        sizes = (*self.channels, self.kernel_size)
        require(self.channels and min(sizes) > 0, "channels and kernel_size must all be at least 1.")
        super().__post_init__()


class DCGANGenerator(_DCGANNetwork):
    """Makes images (N, H, W, C) in (-1, 1) by a dense layer, and transposed convolutions that each double the size.

    `channels` has the inputs of each convolution. Each map is cropped to fit, so any image size works.
    See Radford et al. 2016, figure 1: https://arxiv.org/abs/1511.06434.
    """

    channels: tuple[int, ...] = (512, 256, 128, 64)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        first, *sizes = map_sizes(shape, len(self.channels))
        x = nn.Dense(math.prod(first) * self.channels[0], self.use_bias, kernel_init=_NORMAL)(with_labels(z, labels))
        x = x.reshape(len(z), *first, -1)
        for features, (height, width) in zip(self.channels[1:], sizes, strict=False):
            x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(x))
            x = ConvTranspose(features, self.kernel_size, 2, use_bias=False, kernel_init=_NORMAL)(x)[:, :height, :width]
        x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(x))
        x = ConvTranspose(shape[2], self.kernel_size, 2, use_bias=self.use_bias, kernel_init=_NORMAL, name="output")(x)
        return nn.tanh(x[:, : shape[0], : shape[1]])


class DCGANDiscriminator(_DCGANNetwork):
    """Gives logits (N,) for images, by convolutions that each halve the size. All but the first are batch-normalised.

    `channels` has the outputs of each convolution. See Radford et al. 2016: https://arxiv.org/abs/1511.06434.
    """

    channels: tuple[int, ...] = (64, 128, 256, 512)

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        first, *others = self.channels
        x = Conv(first, self.kernel_size, 2, use_bias=self.use_bias, kernel_init=_NORMAL)(with_labels(x, labels))
        x = nn.leaky_relu(x, 0.2)
        for features in others:
            x = Conv(features, self.kernel_size, 2, use_bias=False, kernel_init=_NORMAL)(x)
            x = nn.leaky_relu(nn.BatchNorm(not train, momentum=0.9)(x), 0.2)
        return nn.Dense(1, self.use_bias, kernel_init=_NORMAL, name="output")(x.reshape(len(x), -1))[:, 0]
