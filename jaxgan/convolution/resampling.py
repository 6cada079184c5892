"""Resampling of images by a separable FIR filter."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxgan.convolution.forms import Pair

BINOMIAL = (1, 3, 3, 1)  # the filter of StyleGAN2 and R3GAN


def upfirdn(x: Array, taps: Sequence[float] = BINOMIAL, up: int = 1, down: int = 1, pad: Pair | None = None) -> Array:
    """Upsamples, filters and downsamples images (N, H, W, C), along the height and then along the width.

    It puts `up - 1` zeros after each pixel and `pad` zeros at the two ends, convolves with `taps`, and keeps every
    `down`-th pixel. The taps are scaled so that a constant keeps its value. The default `pad` makes a side of n
    pixels one of n * up // down, with the same centre.
    """
    low, high = pad or ((len(taps) + up - down) // 2, (len(taps) - up - down + 1) // 2)
    weights = [float(tap * up / sum(taps)) for tap in reversed(taps)]
    # A sum of shifted copies, which XLA fuses. On CPU, a depthwise convolution takes 10 to 20 times as long.
    for axis in (1, 2):
        pads = [(low, high + up - 1, up - 1) if other == axis else (0, 0, 0) for other in range(x.ndim)]
        padded = lax.pad(x, jnp.zeros((), x.dtype), pads)
        span = padded.shape[axis] - len(taps) + 1
        first, *others = (w * lax.slice_in_dim(padded, i, i + span, down, axis) for i, w in enumerate(weights))
        x = sum(others, first)
    return x
