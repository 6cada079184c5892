"""R3GAN's networks, which are residual blocks with no normalisation. The defaults are for 32x32 images."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.errors import require
from jaxgan.layers import Conv
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import flattened, with_image_labels, with_labels

SLOPE = 0.2


def _normal(gain: float = 1.0) -> nn.initializers.Initializer:
    return nn.initializers.variance_scaling(gain**2, "fan_in", "normal")


class _R3GANNetwork(nn.Module):
    channels: tuple[int, ...] = (768, 768, 768, 768)  # of each stage, from the smallest map to the image's size
    blocks: int = 2  # in each stage
    group_size: int = 16  # the channels in a group of the 3x3 convolution, at twice the stage's width
    embedding: int = 64  # the size of a label's vector

    def __post_init__(self) -> None:
        sizes = (*self.channels, self.blocks, self.group_size, self.embedding)
        require(self.channels and min(sizes) > 0, "channels, blocks, group_size and embedding must be at least 1.")
        require(not any(2 * c % self.group_size for c in self.channels), "group_size must divide twice the channels.")
        super().__post_init__()

    @nn.nowrap
    def _stage(self, x: Array) -> Array:
        # Fixup (Zhang et al. 2019): the more blocks, the smaller each starts, and its last layer starts at 0.
        init = _normal(math.sqrt(2 / (1 + SLOPE**2)) * (self.blocks * len(self.channels)) ** -0.25)
        wide = 2 * x.shape[3]
        for _ in range(self.blocks):
            h = nn.leaky_relu(nn.Dense(wide, kernel_init=init)(x), SLOPE)
            h = nn.leaky_relu(Conv(wide, 3, kernel_init=init, groups=wide // self.group_size)(h), SLOPE)
            x = x + nn.Dense(x.shape[3], use_bias=False, kernel_init=nn.initializers.zeros_init())(h)
        return x

    @nn.nowrap
    def _linear(self, x: Array, features: int, name: str | None = None) -> Array:
        return nn.Dense(features, use_bias=False, kernel_init=_normal(), name=name)(x)

    @nn.nowrap
    def _with_channels(self, x: Array, features: int) -> Array:
        return x if x.shape[3] == features else self._linear(x, features)


class R3GANGenerator(_R3GANNetwork):
    """Makes images (N, H, W, C) from a learnt map whose channels z scales, by stages that each double the size.

    The output is linear. Labels are embedded and appended to z. Huang et al. 2024: https://arxiv.org/abs/2501.05441.
    """

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        smallest, *sizes = map_sizes(shape, len(self.channels) - 1)
        if labels is not None:
            z = with_labels(z, self._linear(flattened(labels), self.embedding, "classes"))
        basis = self.param("basis", nn.initializers.normal(1), (*smallest, self.channels[0]))
        x = self._stage(basis * self._linear(z, self.channels[0])[:, None, None])
        for features, (height, width) in zip(self.channels[1:], sizes, strict=True):
            x = self._stage(doubled(self._with_channels(x, features))[:, :height, :width])
        return self._linear(x, shape[2], "output")


class R3GANDiscriminator(_R3GANNetwork):
    """Gives logits (N,) for images. It mirrors the generator, and ends in a depthwise convolution of the whole map.

    Labels enter by projection, and an image condition as input channels. See Huang et al. 2024:
    https://arxiv.org/abs/2501.05441.
    """

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x, labels = with_image_labels(x, labels)
        x = self._stage(self._linear(x, self.channels[-1]))
        for features in self.channels[-2::-1]:
            x = self._stage(self._with_channels(halved(x), features))
        basis = self.param("basis", nn.initializers.normal(math.prod(x.shape[1:3]) ** -0.5), x.shape[1:])
        x = jnp.sum(x * basis, axis=(1, 2))
        if labels is None:
            return self._linear(x, 1, "output")[:, 0]
        classes = self._linear(flattened(labels), self.embedding, "classes") / math.sqrt(self.embedding)
        return jnp.sum(self._linear(x, self.embedding, "output") * classes, axis=1)


def halved(x: Array) -> Array:
    """Halves the size of images, by the filter [1, 2, 1] / 4 along each side and a stride of 2."""
    for axis in (1, 2):
        padded = jnp.pad(x, [(1, 1) if other == axis else (0, 0) for other in range(4)])
        left, middle, right = (lax.slice_in_dim(padded, tap, tap + x.shape[axis], 2, axis) for tap in range(3))
        x = (left + 2 * middle + right) / 4
    return x


def doubled(x: Array) -> Array:
    """Doubles the size of images bilinearly. It is the transpose of `halved`, times 4 so that a constant is kept."""
    batch, height, width, channels = x.shape
    larger = jax.ShapeDtypeStruct((batch, 2 * height, 2 * width, channels), x.dtype)
    return jax.linear_transpose(halved, larger)(4 * x)[0]
