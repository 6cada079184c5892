"""Convolution layers with the parameters and results of Flax's, and derivatives that are fast on CPU."""

from collections.abc import Callable
from typing import Literal

import flax.linen as nn
from jax import Array

from jaxgan.convolution import Pair, conv, conv_transpose
from jaxgan.errors import require

__all__ = ["Conv", "ConvTranspose"]


class _Convolution(nn.Module):
    features: int
    kernel_size: int | Pair
    strides: int | Pair = 1
    padding: Literal["SAME", "VALID"] = "SAME"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    bias_init: nn.initializers.Initializer = nn.initializers.zeros_init()

    @nn.nowrap
    def _convolve(self, function: Callable[..., Array], x: Array, channels: Pair) -> Array:
        require(x.ndim == 4, f"{self.name} takes a batch of images (NHWC), not an array of shape {x.shape}.")
        require(self.padding in ("SAME", "VALID"), f'padding is "SAME" or "VALID", not {self.padding!r}.')
        kernel = self.param("kernel", self.kernel_init, (*_pair(self.kernel_size), *channels))
        y = function(*nn.dtypes.promote_dtype(x, kernel), _pair(self.strides), self.padding)
        return y + self.param("bias", self.bias_init, (self.features,)) if self.use_bias else y


class Conv(_Convolution):
    """`nn.Conv` in two dimensions."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return self._convolve(conv, x, (x.shape[-1], self.features))


class ConvTranspose(_Convolution):
    """`nn.ConvTranspose(transpose_kernel=True)` in two dimensions, which is TensorFlow's layer."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return self._convolve(conv_transpose, x, (self.features, x.shape[-1]))


def _pair(value: int | Pair) -> Pair:
    height, width = (value, value) if isinstance(value, int) else value
    return height, width
