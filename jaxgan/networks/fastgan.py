"""FastGAN's generator, as Projected GAN has it."""

import math

import flax.linen as nn
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, Noise, UpsampleConv
from jaxgan.networks.biggan import pooled
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import ConditionalBatchNorm, flattened, spectrally

TORCH_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's default
_MULTIPLES = (16, 8, 4, 2, 2, 1, 1 / 2, 1 / 4, 1 / 8)  # of the width, for the maps from 4x4 to 1024x1024
_EXCITED = range(4, 8)  # the maps from 64x64 to 512x512, each by the one that is 16 times smaller


class FastGANGenerator(nn.Module):
    """Makes unbounded images (N, H, W, C) by gated blocks that each double the size, and skip-layer excitation.

    The depth follows the image's size. Every convolution is spectrally normalised. Labels are embedded, and condition
    the blocks' batch normalisation. See Liu et al. 2021, https://arxiv.org/abs/2101.04775, and for this variant Sauer
    et al. 2021, https://arxiv.org/abs/2111.01007.

    Attributes:
        width: the channels at 128x128. From 4x4 to 64x64 there are 16, 8, 4, 2 and 2 times as many, and above
            128x128 they halve with each size.
        heavy: each block has two convolutions, with noise after each. The default is the paper's "lite".
        embedding: the size of the labels' embedding.
    """

    width: int = 128
    heavy: bool = False
    embedding: int = 256

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(min(self.width, self.embedding) > 0, "width and embedding must be at least 1.")
        doublings = min(max(round(math.log2(math.sqrt(math.prod(shape[:2])) / 4)), 1), len(_MULTIPLES) - 1)
        smallest, *sizes = map_sizes(shape, doublings)
        first, *channels = (math.ceil(self.width * multiple) for multiple in _MULTIPLES)
        if labels is not None:
            labels = embedded(labels, self.embedding)
        # A transposed convolution of one pixel. PyTorch takes its fan-in from the outputs.
        init = nn.initializers.variance_scaling(1 / 3, "fan_out", "uniform")
        layer = nn.Einsum((*smallest, z.shape[1], 2 * first), "nz,hwzc->nhwc", False, kernel_init=init, name="input")
        maps = [nn.glu(nn.BatchNorm(not train, momentum=0.9)(spectrally(layer, train)(z)))]
        for level, (features, size) in enumerate(zip(channels, sizes, strict=False), 1):
            x = _Block(features, size, self.heavy, name=f"block{level}")(maps[-1], labels, train)
            if level in _EXCITED:
                x *= _Excitation(features, level - 4, name=f"excitation{level}")(maps[level - 4], train)
            maps.append(x)
        return spectrally(Conv(shape[2], 3, kernel_init=TORCH_INIT, name="output"), train)(maps[-1])


def embedded(labels: Array, size: int) -> Array:
    """Gives each class a vector that starts standard normal, as PyTorch's embedding does."""
    return nn.Dense(size, use_bias=False, kernel_init=nn.initializers.normal(1), name="classes")(flattened(labels))


class _Block(nn.Module):
    features: int
    size: tuple[int, int]
    heavy: bool

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        for kind in (UpsampleConv, Conv) if self.heavy else (UpsampleConv,):
            x = spectrally(kind(2 * self.features, 3, use_bias=False, kernel_init=TORCH_INIT), train)(x)
            x = x[:, : self.size[0], : self.size[1]]
            norm = ConditionalBatchNorm(spectral=True, use_bias=True, kernel_init=TORCH_INIT)
            x = nn.glu(norm(Noise()(x) if self.heavy else x, labels, train))
        return x


class _Excitation(nn.Module):
    """Gives a gate (N, 1, 1, features) for a large map's channels, from a small map averaged to the first's size."""

    features: int
    halvings: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for _ in range(self.halvings):
            x = pooled(x)
        x = flattened(x)
        for activation in (nn.swish, nn.sigmoid):
            x = activation(spectrally(nn.Dense(self.features, False, kernel_init=TORCH_INIT), train)(x))
        return x[:, None, None]
