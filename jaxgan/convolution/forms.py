"""Algorithms for one convolution, here called forms.

A form computes the `unknown` one of the image x, the kernel w and the output y from the other two, which it takes in
that order. `primitive.py` explains what solving for x or w means.
"""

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
LAYOUT = ("NHWC", "HWIO", "NHWC")


class Geometry(NamedTuple):
    shapes: tuple[Shape, Shape, Shape]  # of the image x (NHWC), the kernel w (HWIO) and the output y (NHWC)
    strides: Pair
    pads: tuple[Pair, ...]

    @property
    def is_depthwise(self) -> bool:
        """Whether each of several channels is convolved alone, so that the kernel is (H, W, 1, C)."""
        x, w, _ = self.shapes
        return w[2] == 1 < w[3] == x[3]


Form = Callable[[Array, Array, int, Geometry], Array]


def known(unknown: int) -> list[int]:
    """Returns the two operands that are given, in order."""
    return [operand for operand in (X, W, Y) if operand != unknown]


def _bilinear(convolve: Callable[[Array, Array, Geometry], Array]) -> Form:
    """Makes a form of a function that computes y. JAX transposes that function to compute x and w."""

    def form(a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
        if unknown == Y:
            return convolve(a, b, geometry)
        linear = (lambda x: convolve(x, a, geometry)) if unknown == X else (lambda w: convolve(a, w, geometry))
        return _transposed(linear, geometry.shapes[unknown], b)

    return form


def _transposed(linear: Callable[[Array], Array], shape: Shape, array: Array) -> Array:
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, array.dtype))(array)[0]


@_bilinear
def direct(x: Array, w: Array, geometry: Geometry) -> Array:
    """Calls XLA's own convolution."""
    groups = x.shape[3] if geometry.is_depthwise else 1
    return lax.conv_general_dilated(x, w, geometry.strides, geometry.pads, None, None, LAYOUT, groups)


def channels_last(a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
    """Calls XLA's own in NHWC, for gradients too. On CPU, other layouts take ten times as long inside a loop."""
    if unknown != W:
        form = direct if unknown == Y else unstrided(mirrored(direct))
        return form(a, b, unknown, geometry)
    (x, w, y), strides, pads = geometry
    ends = [(low, w[i] + (y[1 + i] - 1) * strides[i] - x[1 + i] - low) for i, (low, _) in enumerate(pads)]
    # The examples take the place of the channels, and y that of the kernel.
    found = lax.conv_general_dilated(a.swapaxes(0, 3), jnp.moveaxis(b, 0, 2), (1, 1), ends, None, strides, LAYOUT)
    return jnp.moveaxis(found, 0, 2)


@_bilinear
def patches(x: Array, w: Array, geometry: Geometry) -> Array:
    """Copies the image for each tap (im2col) and takes one matrix product. It suits few input channels or pixels."""
    copies = jnp.stack(list(_seen_by_taps(x, geometry).values()), axis=3)
    kernel = w.reshape(-1, w.shape[3])
    return (copies.reshape(-1, len(kernel)) @ kernel).reshape(geometry.shapes[Y])


def _seen_by_taps(x: Array, geometry: Geometry) -> dict[Pair, Array]:
    """Returns, for each tap's row and column, the pixels of the padded image that it multiplies."""
    (_, w, (_, height, width, _)), (down, across), pads = geometry
    x = lax.pad(x, jnp.zeros((), x.dtype), [(*pad, 0) for pad in ((0, 0), *pads, (0, 0))])

    def seen(row: int, column: int) -> Array:
        ends = (len(x), row + (height - 1) * down + 1, column + (width - 1) * across + 1, x.shape[3])
        return lax.slice(x, (0, row, column, 0), ends, (1, down, across, 1))

    return {(row, column): seen(row, column) for row in range(w[0]) for column in range(w[1])}


def depthwise(a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
    """Sums shifted copies of an image, each times one tap, which XLA fuses into one pass.

    JAX's transpose of that sum would pad each copy apart, and take ten times as long.
    """
    dtype = a.dtype
    a, b = (array.astype(jnp.promote_types(dtype, jnp.float32)) for array in (a, b))
    if unknown == Y:
        return _summed_taps(_seen_by_taps(a, geometry), b[:, :, 0]).astype(dtype)
    if unknown == W:
        sums = [(seen * b).sum(axis=(0, 1, 2)) for seen in _seen_by_taps(a, geometry).values()]
        return jnp.stack(sums, dtype=dtype).reshape(geometry.shapes[W])
    # Each pixel of a stride-sized block of x has a smaller kernel of its own, which convolves y at stride 1.
    (batch, height, width, channels), (down, across) = geometry.shapes[X], geometry.strides
    blocks = block_geometry(geometry)
    w = _folded(geometry, W, a)[::-1, ::-1].reshape(*blocks.shapes[W][:2], down, 1, across, channels)
    x = _summed_taps({tap: y[:, :, None, :, None] for tap, y in _seen_by_taps(b, _mirror(blocks)).items()}, w)
    x = x.reshape(batch, x.shape[1] * down, -1, channels)
    (top, _), (left, _) = leads(geometry, 0), leads(geometry, 1)
    return x[:, top : top + height, left : left + width].astype(dtype)


def _summed_taps(seen: dict[Pair, Array], w: Array) -> Array:
    first, *others = (pixels * w[tap] for tap, pixels in seen.items())
    return sum(others, first)


@_bilinear
def shifts(x: Array, w: Array, geometry: Geometry) -> Array:
    """Takes one matrix product for all taps' outputs, and sums them shifted. It suits few output channels."""
    (down, across), (batch, height, width, outputs) = geometry.strides, geometry.shapes[Y]
    copies = w.swapaxes(2, 3).reshape(-1, x.shape[3]) @ x.reshape(-1, x.shape[3]).T
    copies = jnp.pad(copies.reshape(*w.shape[:2], outputs, *x.shape[:3]), ((0, 0),) * 4 + geometry.pads)

    def seen(row: int, column: int) -> Array:
        ends = (outputs, batch, row + (height - 1) * down + 1, column + (width - 1) * across + 1)
        return lax.slice(copies[row, column], (0, 0, row, column), ends, (1, 1, down, across))

    return jnp.moveaxis(sum(seen(row, column) for row in range(w.shape[0]) for column in range(w.shape[1])), 0, 3)


def mirrored(form: Form) -> Form:
    """Returns `form` with x and y exchanged. At stride 1, x's gradient convolves y with the flipped kernel."""

    def turned(array: Array, operand: int) -> Array:
        return array[::-1, ::-1].swapaxes(2, 3) if operand == W else array

    def exchanged(a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
        a, b = map(turned, (a, b), known(unknown))
        return turned(form(b, a, Y - unknown, _mirror(geometry)), unknown)

    return exchanged


def _mirror(geometry: Geometry) -> Geometry:
    (x, w, y), strides, pads = geometry
    pads = tuple((taps - 1 - low, taps - 1 - high) for taps, (low, high) in zip(w[:2], pads, strict=True))
    return Geometry((y, (*w[:2], w[3], w[2]), x), strides, pads)


def unstrided(form: Form) -> Form:
    """Runs `form` at stride 1, with stride-sized blocks of image and kernel moved into channels (space to depth)."""

    def on_blocks(a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
        a, b = map(partial(_folded, geometry), known(unknown), (a, b))
        found = form(a, b, unknown, block_geometry(geometry))
        return _transposed(partial(_folded, geometry, unknown), geometry.shapes[unknown], found)

    return on_blocks


def block_geometry(geometry: Geometry) -> Geometry:
    """Returns the geometry of the convolution at stride 1 that `unstrided` runs."""
    (x, w, y), strides, pads = geometry
    size, taps, new_pads = [], [], []
    for axis, stride in enumerate(strides):
        image_lead, kernel_lead = leads(geometry, axis)
        size.append(math.ceil((image_lead + x[1 + axis]) / stride))
        taps.append(math.ceil((kernel_lead + w[axis]) / stride))
        low = (pads[axis][0] + kernel_lead - image_lead) // stride
        new_pads.append((low, y[1 + axis] + taps[-1] - 1 - low - size[-1]))
    block = math.prod(strides)
    return Geometry(((x[0], *size, x[3] * block), (*taps, w[2] * block, w[3]), y), (1, 1), tuple(new_pads))


def leads(geometry: Geometry, axis: int) -> Pair:
    """Returns the zeros to put before the image and before the kernel, so that the padding is whole blocks."""
    low, stride, taps = geometry.pads[axis][0], geometry.strides[axis], geometry.shapes[W][axis]
    return (0, -low % stride) if -low % stride <= -taps % stride else (low % stride, 0)


def _folded(geometry: Geometry, operand: int, array: Array) -> Array:
    """Moves an operand's stride-sized blocks of pixels into its channels."""
    if operand == Y:
        return array
    shape, strides, pads = block_geometry(geometry).shapes[operand], geometry.strides, [(0, 0)] * 4
    first = 1 if operand == X else 0
    for axis, stride in enumerate(strides):
        lead = leads(geometry, axis)[operand]
        pads[first + axis] = (lead, shape[first + axis] * stride - array.shape[first + axis] - lead)
    split = (*shape[:first], shape[first], strides[0], shape[first + 1], strides[1], -1)
    return jnp.pad(array, pads).reshape(split).swapaxes(first + 1, first + 2).reshape(shape)
