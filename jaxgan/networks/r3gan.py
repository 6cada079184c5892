"""R3GAN's networks, which are residual blocks with no normalisation. The defaults are for 32x32 images."""

import math
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxgan.convolution.resampling import BINOMIAL, upfirdn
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
    embedding: int | None = None  # the size of a label's vector. None stands for z's in G, and channels[0] in D
    taps: tuple[int, ...] = BINOMIAL  # the filter that resamples
    float32_stages: int = 1  # so many, from the smallest map and with the layers beyond it, ignore `precision`

    def __post_init__(self) -> None:
        sizes = (*self.channels, self.blocks, self.group_size, 1 if self.embedding is None else self.embedding)
        require(self.channels and min(sizes) > 0, "channels, blocks, group_size and embedding must be at least 1.")
        require(not any(2 * c % self.group_size for c in self.channels), "group_size must divide twice the channels.")
        require(len(self.taps) in (3, 4) and sum(self.taps) > 0, "taps is a filter of 3 or 4 numbers.")
        super().__post_init__()

    @nn.nowrap
    def _stage(self, x: Array, stage: int) -> Array:
        # Fixup (Zhang et al. 2019): the more blocks, the smaller each starts, and its last layer starts at 0.
        init = _normal(math.sqrt(2 / (1 + SLOPE**2)) * (self.blocks * len(self.channels)) ** -0.25)
        wide, dtype = 2 * x.shape[3], self._dtype(stage)
        dense = partial(nn.Dense, dtype=dtype)
        for _ in range(self.blocks):
            h = nn.leaky_relu(dense(wide, kernel_init=init)(x), SLOPE)
            h = nn.leaky_relu(Conv(wide, 3, kernel_init=init, groups=wide // self.group_size, dtype=dtype)(h), SLOPE)
            x = x + dense(x.shape[3], use_bias=False, kernel_init=nn.initializers.zeros_init())(h)
        return x

    @nn.nowrap
    def _linear(self, x: Array, features: int, stage: int, name: str | None = None, gain: float = 1.0) -> Array:
        return nn.Dense(features, use_bias=False, dtype=self._dtype(stage), kernel_init=_normal(gain), name=name)(x)

    @nn.nowrap
    def _with_channels(self, x: Array, stage: int) -> Array:
        return x if x.shape[3] == self.channels[stage] else self._linear(x, self.channels[stage], stage)

    @nn.nowrap
    def _dtype(self, stage: int) -> DTypeLike | None:
        return jnp.float32 if stage < self.float32_stages else None


class R3GANGenerator(_R3GANNetwork):
    """Makes images (N, H, W, C) from a learnt map whose channels z scales, by stages that each double the size.

    The output is linear. Labels are embedded and appended to z. Huang et al. 2024: https://arxiv.org/abs/2501.05441.
    """

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        smallest, *sizes = map_sizes(shape, len(self.channels) - 1)
        if labels is not None:
            z = with_labels(z, self._linear(flattened(labels), self.embedding or z.shape[1], 0, "classes"))
        basis = self.param("basis", nn.initializers.normal(1), (*smallest, self.channels[0]))
        x = self._stage(basis * self._linear(z, self.channels[0], 0)[:, None, None], 0)
        for stage, (height, width) in enumerate(sizes, 1):
            x = upfirdn(self._with_channels(x, stage), self.taps, up=2, pad=(len(self.taps) - 2, 1))
            x = self._stage(x[:, :height, :width], stage)
        return self._linear(x, shape[2], len(sizes), "output")


class R3GANDiscriminator(_R3GANNetwork):
    """Gives logits (N,) for images. It mirrors the generator, and ends in a depthwise convolution of the whole map.

    Labels enter by projection, and an image condition as input channels. See Huang et al. 2024:
    https://arxiv.org/abs/2501.05441.

    Attributes:
        equalized: scales the classes' vectors at each call and not at the start, so that Adam moves them more slowly.
    """

    equalized: bool = False

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x, labels = with_image_labels(x, labels)
        largest = len(self.channels) - 1
        x = self._stage(self._linear(x, self.channels[largest], largest), largest)
        for stage in reversed(range(largest)):
            x = upfirdn(x, self.taps, down=2, pad=(1, len(self.taps) - 2))  # an odd side rounds up
            x = self._stage(self._with_channels(x, stage), stage)
        basis = self.param("basis", nn.initializers.normal(math.prod(x.shape[1:3]) ** -0.5), x.shape[1:])
        x = jnp.sum(x * basis, axis=(1, 2))
        if labels is None:
            return self._linear(x, 1, 0, "output")[:, 0]
        width = self.embedding or self.channels[0]
        classes = self._linear(flattened(labels), width, 0, "classes", 1.0 if self.equalized else width**-0.5)
        classes = classes / math.sqrt(width) if self.equalized else classes
        return jnp.sum(self._linear(x, width, 0, "output") * classes, axis=1)
