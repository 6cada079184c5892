"""Ways to compute one convolution. Each is bilinear in the image and the kernel, so JAX can transpose it."""

import math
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
    size, taps, new_pads = [], [], []
    for axis, stride in enumerate(strides):
        image_lead, kernel_lead = _leads(geometry, axis)
        size.append(math.ceil((image_lead + x[1 + axis]) / stride))
        taps.append(math.ceil((kernel_lead + w[axis]) / stride))
        low = (pads[axis][0] + kernel_lead - image_lead) // stride
        new_pads.append((low, y[1 + axis] + taps[-1] - 1 - low - size[-1]))
    channels = x[3] * math.prod(strides)
    return Geometry(((x[0], *size, channels), (*taps, channels, w[3]), y), (1, 1), tuple(new_pads))


def _leads(geometry: Geometry, axis: int) -> Pair:
    """The zeros, ahead of the image or else of the kernel, that make the padding a whole number of blocks."""
    low, stride, taps = geometry.pads[axis][0], geometry.strides[axis], geometry.shapes[W][axis]
    return (0, -low % stride) if -low % stride <= -taps % stride else (low % stride, 0)


def _on_blocks(form: Form, x: Array, w: Array, geometry: Geometry) -> Array:
    blocks, strides = block_geometry(geometry), geometry.strides

    def folded(array: Array, operand: int, first: int) -> Array:
        shape, pads = blocks.shapes[operand], [(0, 0)] * 4
        for axis, stride in enumerate(strides):
            lead = _leads(geometry, axis)[operand]
            pads[first + axis] = (lead, shape[first + axis] * stride - array.shape[first + axis] - lead)
        split = (*shape[:first], shape[first], strides[0], shape[first + 1], strides[1], -1)
        return jnp.pad(array, pads).reshape(split).swapaxes(first + 1, first + 2).reshape(shape)

    return form(folded(x, X, 1), folded(w, W, 0), blocks)
