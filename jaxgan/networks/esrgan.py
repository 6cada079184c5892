"""ESRGAN's networks, for super-resolution. Wang et al. 2018: https://arxiv.org/abs/1809.00219."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, UpsampleConv

_TORCH = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's default
_SMALL = nn.initializers.variance_scaling(2 * 0.1**2, "fan_in", "normal")  # a tenth of He's
_RESIDUAL_SCALE = 0.2
_leaky = partial(nn.leaky_relu, negative_slope=0.2)


class RRDBGenerator(nn.Module):
    """Enlarges the images in `labels` (N, H, W, C) by `factor`, which is a power of two. It takes any size, and no z.

    Attributes:
        blocks: residual-in-residual dense blocks (the paper's figure 4), of 15 convolutions each.
        width, growth: the channels of the trunk, and those that each convolution of a dense block adds.
        bicubic: adds the output to a bicubic enlargement, at which it then starts. The paper has no such skip.
    """

    factor: int = 4
    blocks: int = 23
    width: int = 64
    growth: int = 32
    bicubic: bool = False

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(labels is not None and labels.ndim == 4, "RRDBGenerator takes images. Set inputs=Smaller(4).")
        assert labels is not None
        require(self.factor > 0 and self.factor.bit_count() == 1, f"factor must be a power of two, not {self.factor}.")
        require(min(self.blocks, self.width, self.growth) > 0, "blocks, width and growth must be at least 1.")
        x = Conv(self.width, 3, kernel_init=_TORCH)(labels)
        # A loop over stacked parameters compiles one block, and not 23.
        trunk = nn.scan(RRDB, variable_axes={"params": 0}, split_rngs={"params": True}, length=self.blocks)
        x += Conv(self.width, 3, kernel_init=_TORCH)(trunk(self.growth, name="trunk")(x)[0])
        for _ in range(self.factor.bit_length() - 1):
            x = _leaky(UpsampleConv(self.width, 3, kernel_init=_TORCH)(x))
        x = _leaky(Conv(self.width, 3, kernel_init=_TORCH)(x))
        x = Conv(shape[-1], 3, kernel_init=nn.initializers.zeros_init() if self.bicubic else _TORCH)(x)
        if not self.bicubic:
            return x
        colours = labels if labels.shape[3] == shape[-1] else labels.mean(axis=3, keepdims=True)
        return x + jax.image.resize(colours, (*x.shape[:3], colours.shape[3]), "cubic")


class RRDB(nn.Module):
    """Three residual dense blocks inside one more skip. It returns a pair, as `nn.scan` needs."""

    growth: int

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, None]:
        y = x
        for _ in range(3):
            seen = y
            for _ in range(4):
                seen = jnp.concatenate([seen, _leaky(Conv(self.growth, 3, kernel_init=_SMALL)(seen))], axis=3)
            y += _RESIDUAL_SCALE * Conv(x.shape[3], 3, kernel_init=_SMALL)(seen)
        return x + _RESIDUAL_SCALE * y, None


class VGGDiscriminator(nn.Module):
    """Judges images (N, H, W, C), without their labels, by five pairs of convolutions and two dense layers.

    The last map is resized to 4x4, which it is for the paper's 128x128 images, so the same weights take any size.
    """

    width: int = 64

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        def normalised(x: Array, width: int, size: int, stride: int) -> Array:
            x = Conv(width, size, stride, use_bias=False, kernel_init=_TORCH)(x)
            return _leaky(nn.BatchNorm(not train, momentum=0.9)(x))

        require(self.width > 0, f"width must be at least 1, not {self.width}.")
        x = normalised(_leaky(Conv(self.width, 3, kernel_init=_TORCH)(x)), self.width, 4, 2)
        for times in (2, 4, 8, 8):
            x = normalised(normalised(x, times * self.width, 3, 1), times * self.width, 4, 2)
        x = jax.image.resize(x, (len(x), 4, 4, x.shape[3]), "linear").reshape(len(x), -1)
        return nn.Dense(1, kernel_init=_TORCH)(_leaky(nn.Dense(100, kernel_init=_TORCH)(x)))[:, 0]
