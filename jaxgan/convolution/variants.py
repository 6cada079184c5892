"""Grouped, dilated and upsampling convolutions, each rewritten as a plain one so that it gets the fast primitive.

Images `x` are NHWC and kernels `w` are HWIO.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.convolution.forms import Pair
from jaxgan.convolution.primitive import conv, conv_transpose

Convolution = Callable[[Array, Array, Pair, str], Array]  # (x, w, strides, padding), as `conv`


def grouped_conv(x: Array, w: Array, strides: Pair, padding: str) -> Array:
    """Convolves each group of channels with its own part of the kernel. A group has `w.shape[2]` inputs."""
    groups = x.shape[3] // w.shape[2]
    if groups == x.shape[3] == w.shape[3]:  # depthwise, which the primitive has forms for
        return conv(x, w, strides, padding)
    x, w = (array.reshape(*array.shape[:3], groups, -1) for array in (x, w))
    y = jax.vmap(partial(conv, strides=strides, padding=padding), 3, 3)(x, w)
    return y.reshape(*y.shape[:3], w.shape[3] * w.shape[4])


def dilated_conv(convolve: Convolution, dilation: Pair, x: Array, w: Array, strides: Pair, padding: str) -> Array:
    """Applies `convolve` with the kernel's taps `dilation` apart. Padding may also be "REFLECT", as in Flax."""
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(w.shape[:2], dilation, strict=True)]
    if padding == "REFLECT":
        x = jnp.pad(x, [(0, 0), *(((span - 1) // 2, span // 2) for span in spans), (0, 0)], "reflect")
        padding = "VALID"
    if dilation == (1, 1):
        return convolve(x, w, strides, padding)
    x = jnp.pad(x, [(0, 0), *lax.padtype_to_pads(x.shape[1:3], spans, strides, padding), (0, 0)])
    # Pixels that lie `dilation` apart form a smaller image, on which the kernel is dense.
    y = _batch_to_space(convolve(_space_to_batch(x, dilation), w, (1, 1), "VALID"), dilation)
    height, width = (max(length - span + 1, 0) for length, span in zip(x.shape[1:3], spans, strict=True))
    return lax.slice(y, (0, 0, 0, 0), (y.shape[0], height, width, y.shape[3]), (1, *strides, 1))


def _space_to_batch(x: Array, block: Pair) -> Array:
    """Makes an example of each position within a block, after padding the image to whole blocks."""
    (count, height, width, channels), (down, across) = x.shape, block
    x = jnp.pad(x, [(0, 0), (0, -height % down), (0, -width % across), (0, 0)])
    rows, columns = math.ceil(height / down), math.ceil(width / across)
    x = x.reshape(count, rows, down, columns, across, channels).transpose(0, 2, 4, 1, 3, 5)
    return x.reshape(count * down * across, rows, columns, channels)


def _batch_to_space(x: Array, block: Pair) -> Array:
    """Undoes `_space_to_batch`, and leaves its padding in place."""
    (examples, rows, columns, channels), (down, across) = x.shape, block
    count = examples // (down * across)
    x = x.reshape(count, down, across, rows, columns, channels).transpose(0, 3, 1, 4, 2, 5)
    return x.reshape(count, rows * down, columns * across, channels)


def upsample_conv(x: Array, w: Array, factors: Pair) -> Array:
    """Repeats the pixels along each axis whose factor is 2, and convolves with "SAME" padding.

    Two neighbouring taps see the same pixel, so their sums are the kernel of one transposed convolution.
    """
    for axis, factor in enumerate(factors):
        if factor == 2:
            pads = [(0, 0)] * 4
            pads[axis] = (2 - w.shape[axis] % 2, 1)  # "SAME" pads an even kernel more at the end
            w = jnp.pad(w, pads)
            w = lax.slice_in_dim(w, 1, None, axis=axis) + lax.slice_in_dim(w, 0, -1, axis=axis)
    return conv_transpose(x, w[::-1, ::-1].swapaxes(2, 3), factors, "SAME")
