"""Layers for your own networks. Arrays have the batch first and the channels last.

The convolutions have the parameters and results of Flax's, with derivatives that are fast on CPU. The layers that
draw noise or couple examples give the same result on any number of devices.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from flax.linen import InstanceNorm
from jax import Array
from jax.typing import DTypeLike

from jaxgan.convolution import Pair, conv, conv_transpose
from jaxgan.convolution.variants import dilated_conv, grouped_conv, upsample_conv
from jaxgan.errors import require
from jaxgan.shard import SHARED_RNG, current_shard

__all__ = ["Conv", "ConvTranspose", "InstanceNorm", "MinibatchStd", "Noise", "UpsampleConv", "normal"]

Sizes = int | Sequence[int]  # one for all spatial axes, or one for each


class _Convolution(nn.Module):
    features: int
    kernel_size: Sizes
    strides: Sizes = 1
    padding: Literal["SAME", "VALID", "REFLECT"] = "SAME"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    bias_init: nn.initializers.Initializer = nn.initializers.zeros_init()
    dtype: DTypeLike | None = None  # of the computation; the parameters are float32

    @nn.nowrap
    def _convolve(self, function: Callable[..., Array], x: Array, channels: Pair) -> Array:
        """Applies `function(images, kernel, strides, padding)` and the bias. A signal is an image of height 1."""
        kernel_size, strides = self._pair("kernel_size", x), self._pair("strides", x)
        is_signal = x.ndim == 3
        kernel = self.param("kernel", self.kernel_init, (*(kernel_size[1:] if is_signal else kernel_size), *channels))
        bias = self.param("bias", self.bias_init, (self.features,)) if self.use_bias else None
        x, kernel, bias = nn.dtypes.promote_dtype(x, kernel, bias, dtype=self.dtype)
        if is_signal:
            y = function(x[:, None], kernel[None], strides, self.padding)[:, 0]
        else:
            y = function(x, kernel, strides, self.padding)
        return y if bias is None else y + bias

    @nn.nowrap
    def _pair(self, field: str, x: Array) -> Pair:
        """Returns a field's value along the height and the width of `x`. Along a signal's height, that is 1."""
        name, value, axes = self.name or type(self).__name__, getattr(self, field), x.ndim - 2
        require(
            axes in (1, 2), f"{name} takes a batch of images (NHWC) or signals (NLC), not an array of shape {x.shape}."
        )
        sizes = (value,) * axes if isinstance(value, int) else tuple(value)
        require(
            len(sizes) == axes and min(sizes) > 0,
            f"{name} needs a {field} of at least 1 for each spatial axis of the batch {x.shape}, not {value}.",
        )
        return (1, sizes[0]) if axes == 1 else (sizes[0], sizes[1])


class Conv(_Convolution):
    """`nn.Conv` for images (N, H, W, C) or signals (N, L, C). The kernel is (*kernel_size, C / groups, features).

    Attributes:
        padding: "SAME" pads with zeros, "REFLECT" with the input's mirror image, and "VALID" not at all.
        groups: Flax's `feature_group_count`.
        kernel_dilation: the distance between the kernel's taps.
    """

    groups: int = 1
    kernel_dilation: Sizes = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require(
            self.padding in ("SAME", "VALID", "REFLECT"),
            f'padding is "SAME", "VALID" or "REFLECT", not {self.padding!r}.',
        )
        require(
            self.groups > 0 and x.shape[-1] % self.groups == self.features % self.groups == 0,
            f"{self.name} cannot split {x.shape[-1]} inputs and {self.features} outputs into {self.groups} groups.",
        )
        function = partial(dilated_conv, conv if self.groups == 1 else grouped_conv, self._pair("kernel_dilation", x))
        return self._convolve(function, x, (x.shape[-1] // self.groups, self.features))


class ConvTranspose(_Convolution):
    """`nn.ConvTranspose(transpose_kernel=True)`, which is TensorFlow's layer, for images or signals.

    With "SAME" padding it multiplies the size by `strides`. The kernel is (*kernel_size, features, C).
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:
        require(self.padding in ("SAME", "VALID"), f'padding is "SAME" or "VALID", not {self.padding!r}.')
        return self._convolve(conv_transpose, x, (self.features, x.shape[-1]))


class UpsampleConv(_Convolution):
    """Doubles the size of images or signals by repeating pixels, and then applies `Conv`, whose parameters it has.

    The two are fused, so that a 5x5 kernel costs 9 taps in place of 25.
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:
        is_plain = self._pair("strides", x) == (1, 1) and self.padding == "SAME"
        require(is_plain, "UpsampleConv takes no strides or padding.")
        factors = (1, 2) if x.ndim == 3 else (2, 2)
        return self._convolve(lambda x, w, *_: upsample_conv(x, w, factors), x, (x.shape[-1], self.features))


def normal(module: nn.Module, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> Array:
    """Draws standard normal noise inside a network. Each call draws anew.

    Each example's noise is keyed by its index in the global batch, so it is the same on any number of devices.

    Args:
        module: any bound module, usually `self`.
        shape: the shape of the result, whose first axis is the batch.
        dtype: the type of the result.
    """
    return current_shard().normal(module.make_rng(SHARED_RNG), shape, dtype)


class Noise(nn.Module):
    """Adds StyleGAN2's per-pixel noise to `x` of shape (N, ..., C): x + strength * noise.

    The channels share one map of standard normal noise. `strength` is a learnt scalar that starts at 0.
    See Karras et al. 2020, appendix B: https://arxiv.org/abs/1912.04958.
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:
        strength = self.param("strength", nn.initializers.zeros_init(), ())
        return x + (strength * normal(self, (*x.shape[:-1], 1))).astype(x.dtype)


class MinibatchStd(nn.Module):
    """Appends the minibatch standard deviation as channels: from (N, ..., C) to (N, ..., C + features).

    The deviation of each value is taken over a group of examples, and averaged over pixels and channels
    (Karras et al. 2018, section 3: https://arxiv.org/abs/1710.10196). As in StyleGAN2, the groups are strided: with
    M groups in the global batch, example i is in group i % M.

    Attributes:
        group_size: the examples in a group. If it does not divide the batch, the largest smaller size that does.
        features: the channels are split into this many runs of equal length, and each gives one new channel.
    """

    group_size: int = 4
    features: int = 1

    def __call__(self, x: Array) -> Array:
        require(min(self.group_size, self.features) > 0, "MinibatchStd's group_size and features must be at least 1.")
        require(
            x.ndim > 1 and x.shape[-1] % self.features == 0,
            f"MinibatchStd cannot split the channels of a batch of shape {x.shape} into {self.features} features.",
        )
        shard = current_shard()
        batch = shard.gather(x).astype(jnp.promote_types(x.dtype, jnp.float32))
        size = max(size for size in range(1, self.group_size + 1) if len(batch) % size == 0)
        # The axes are (member, group, pixel, feature, channel).
        groups = batch.reshape(size, len(batch) // size, -1, self.features, x.shape[-1] // self.features)
        deviations = jnp.sqrt(groups.var(axis=0) + 1e-8).mean(axis=(1, 3))
        own = shard.own_rows(jnp.tile(deviations, (size, 1))).astype(x.dtype)
        own = jnp.expand_dims(own, tuple(range(1, x.ndim - 1)))
        return jnp.concatenate([x, jnp.broadcast_to(own, (*x.shape[:-1], self.features))], axis=-1)
