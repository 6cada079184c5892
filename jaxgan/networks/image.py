"""Plain convolutional networks whose depth follows the image's size."""

import math

import flax.linen as nn
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose
from jaxgan.networks.labels import ConditionalBatchNorm, Projection, spectrally, with_image_labels, with_labels
from jaxgan.networks.sizes import map_sizes

_NORMAL = nn.initializers.normal(0.02)


class _ImageNetwork(nn.Module):
    width: int = 64  # the channels at half the image's size. They double with each further halving
    widest: int = 512

    def __post_init__(self) -> None:
        require(min(self.width, self.widest) > 0, "width and widest must be at least 1.")
        super().__post_init__()

    @nn.nowrap
    def _channels(self, shape: tuple[int, ...]) -> list[int]:
        """Of each halved map, down to one of 3 to 6 pixels a side."""
        halvings = max(round(math.log2(math.sqrt(math.prod(shape[:2])) / 4)), 1)
        return [min(self.width * 2**index, self.widest) for index in range(halvings)]


class ImageGenerator(_ImageNetwork):
    """A dense layer to a small map, then transposed convolutions, with conditional batch normalisation."""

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


class ImageDiscriminator(_ImageNetwork):
    """Convolutions that each halve the size, and a projection on the label."""

    spectral: bool = True

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x, labels = with_image_labels(x, labels)
        for features in self._channels(x.shape[1:]):
            layer = Conv(features, 4, 2, kernel_init=_NORMAL)
            x = nn.leaky_relu(spectrally(layer, train)(x) if self.spectral else layer(x), 0.2)
        return Projection(self.spectral)(x.reshape(len(x), -1), labels, train)
