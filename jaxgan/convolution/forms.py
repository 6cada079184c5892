"""Ways to compute one convolution. Each is bilinear in the image and the kernel, so JAX can transpose it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

Pair = tuple[int, int]
Shape = tuple[int, ...]
X, W, Y = range(3)


class Geometry(NamedTuple):
    shapes: tuple[Shape, Shape, Shape]  # of the image x (NHWC), the kernel w (HWIO) and the output y (NHWC)
    strides: Pair
    pads: tuple[Pair, ...]


Form = Callable[[Array, Array, Geometry], Array]


def solve(form: Form, a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
    """The `unknown` one of (x, w, y), from the other two in that order."""
    if unknown == Y:
        return form(a, b, geometry)
    linear = (lambda x: form(x, a, geometry)) if unknown == X else (lambda w: form(a, w, geometry))
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(geometry.shapes[unknown], b.dtype))(b)[0]


def direct(x: Array, w: Array, geometry: Geometry) -> Array:
    return lax.conv_general_dilated(x, w, geometry.strides, geometry.pads, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def patches(x: Array, w: Array, geometry: Geometry) -> Array:
    """One matrix product, with a copy of the image for each tap: for few input channels, or few pixels."""
    (down, across), (_, height, width, _) = geometry.strides, geometry.shapes[Y]
    x = jnp.pad(x, ((0, 0), *geometry.pads, (0, 0)))

    def seen(row: int, column: int) -> Array:
        ends = (len(x), row + (height - 1) * down + 1, column + (width - 1) * across + 1, x.shape[3])
        return lax.slice(x, (0, row, column, 0), ends, (1, down, across, 1))

    copies = jnp.stack([seen(row, column) for row in range(w.shape[0]) for column in range(w.shape[1])], axis=3)
    kernel = w.reshape(-1, w.shape[3])
    return (copies.reshape(-1, len(kernel)) @ kernel).reshape(geometry.shapes[Y])


def shifts(x: Array, w: Array, geometry: Geometry) -> Array:
    """One matrix product, with a copy of the output for each tap, shifted and summed: for few output channels."""
    (down, across), (batch, height, width, outputs) = geometry.strides, geometry.shapes[Y]
    copies = w.swapaxes(2, 3).reshape(-1, x.shape[3]) @ x.reshape(-1, x.shape[3]).T
    copies = jnp.pad(copies.reshape(*w.shape[:2], outputs, *x.shape[:3]), ((0, 0),) * 4 + geometry.pads)

    def seen(row: int, column: int) -> Array:
        ends = (outputs, batch, row + (height - 1) * down + 1, column + (width - 1) * across + 1)
        return lax.slice(copies[row, column], (0, 0, row, column), ends, (1, 1, down, across))

    return jnp.moveaxis(sum(seen(row, column) for row in range(w.shape[0]) for column in range(w.shape[1])), 0, 3)


def unstrided(form: Form) -> Form:
    """`form` at stride 1, on an image and a kernel whose stride-sized blocks of pixels are moved into channels."""
    return partial(_on_blocks, form)


def block_geometry(geometry: Geometry) -> Geometry:
    (x, w, y), strides, pads = geometry
    lows = [-(-low // stride) for (low, _), stride in zip(pads, strides, strict=True)]
    taps = [lows[i] + -(-(w[i] - pads[i][0]) // strides[i]) for i in (0, 1)]
    size = [-(-x[1 + i] // strides[i]) for i in (0, 1)]
    channels = x[3] * strides[0] * strides[1]
    new_pads = tuple((lows[i], y[1 + i] + taps[i] - 1 - lows[i] - size[i]) for i in (0, 1))
    return Geometry(((x[0], *size, channels), (*taps, channels, w[3]), y), (1, 1), new_pads)


def _on_blocks(form: Form, x: Array, w: Array, geometry: Geometry) -> Array:
    blocks, strides = block_geometry(geometry), geometry.strides

    def folded(array: Array, axis: int, shape: Shape, leads: list[int]) -> Array:
        pads = [(0, 0)] * 4
        for i in (0, 1):
            pads[axis + i] = (leads[i], shape[axis + i] * strides[i] - array.shape[axis + i] - leads[i])
        split = (*shape[:axis], shape[axis], strides[0], shape[axis + 1], strides[1], -1)
        return jnp.pad(array, pads).reshape(split).swapaxes(axis + 1, axis + 2).reshape(shape)

    # Zeros ahead of the kernel make the padding a whole number of blocks.
    leads = [-geometry.pads[i][0] % strides[i] for i in (0, 1)]
    return form(folded(x, 1, blocks.shapes[X], [0, 0]), folded(w, 0, blocks.shapes[W], leads), blocks)
