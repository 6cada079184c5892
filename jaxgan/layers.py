"""Convolution layers with the parameters and results of Flax's, and derivatives that are fast on CPU."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxgan.convolution import Pair, conv, conv_transpose
from jaxgan.errors import require

__all__ = ["Conv", "ConvTranspose", "UpsampleConv"]


class _Convolution(nn.Module):
    features: int
    kernel_size: int | Pair
    strides: int | Pair = 1
    padding: Literal["SAME", "VALID"] = "SAME"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    bias_init: nn.initializers.Initializer = nn.initializers.zeros_init()
    dtype: DTypeLike | None = None  # of the computation; the parameters are float32

    @nn.nowrap
    def _convolve(self, function: Callable[..., Array], x: Array, channels: Pair) -> Array:
        require(x.ndim == 4, f"{self.name} takes a batch of images (NHWC), not an array of shape {x.shape}.")
        require(self.padding in ("SAME", "VALID"), f'padding is "SAME" or "VALID", not {self.padding!r}.')
        kernel = self.param("kernel", self.kernel_init, (*_pair(self.kernel_size), *channels))
        bias = self.param("bias", self.bias_init, (self.features,)) if self.use_bias else None
        x, kernel, bias = nn.dtypes.promote_dtype(x, kernel, bias, dtype=self.dtype)
        y = function(x, kernel, _pair(self.strides), self.padding)
        return y if bias is None else y + bias


class Conv(_Convolution):
    """`nn.Conv` in two dimensions. `groups` is its `feature_group_count`."""

    groups: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require(
            self.groups > 0 and x.shape[-1] % self.groups == self.features % self.groups == 0,
            f"{self.name} cannot split {x.shape[-1]} inputs and {self.features} outputs into {self.groups} groups.",
        )
        return self._convolve(conv if self.groups == 1 else _grouped, x, (x.shape[-1] // self.groups, self.features))


def _grouped(x: Array, w: Array, strides: Pair, padding: str) -> Array:
    groups = x.shape[3] // w.shape[2]
    x, w = (array.reshape(*array.shape[:3], groups, -1) for array in (x, w))
    y = jax.vmap(partial(conv, strides=strides, padding=padding), 3, 3)(x, w)
    return y.reshape(*y.shape[:3], -1)


class ConvTranspose(_Convolution):
    """`nn.ConvTranspose(transpose_kernel=True)` in two dimensions, which is TensorFlow's layer."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return self._convolve(conv_transpose, x, (self.features, x.shape[-1]))


class UpsampleConv(_Convolution):
    """Doubles the size by repeating pixels, and then applies `Conv`. A 5x5 kernel costs 9 taps in place of 25."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require(_pair(self.strides) == (1, 1) and self.padding == "SAME", "UpsampleConv takes no strides or padding.")
        return self._convolve(_upsample_and_conv, x, (x.shape[-1], self.features))


def _upsample_and_conv(x: Array, w: Array, *_: object) -> Array:
    """Two neighbouring taps see the same pixel, so their sums are the kernel of one transposed convolution."""
    w = jnp.pad(w, [(2 - taps % 2, 1) for taps in w.shape[:2]] + [(0, 0)] * 2)  # SAME leans an even kernel forward
    w = w[1:] + w[:-1]
    w = w[:, 1:] + w[:, :-1]
    return conv_transpose(x, w[::-1, ::-1].swapaxes(2, 3), (2, 2), "SAME")


def _pair(value: int | Pair) -> Pair:
    height, width = (value, value) if isinstance(value, int) else value
    return height, width
