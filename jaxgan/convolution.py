"""Two-dimensional convolution whose derivatives, of any order, are fast on CPU.

A convolution ties together an image `x` (NHWC), a kernel `w` (HWIO) and an output `y` (NHWC). Given any two,
the gradient of `sum(conv(x, w) * y)` with respect to the third is a bilinear function of them: for `y` the
convolution itself, for `x` the transposed convolution, for `w` the kernel's gradient. These three are each
other's transposes, so one primitive that solves for the missing operand is closed under differentiation.

XLA's CPU back end runs the first at the speed of a matrix product, and the other two up to 100 times slower.
On CPU they are therefore rewritten. Every other platform gets what autodiff makes of `lax`'s convolution.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Pair = tuple[int, int]
Shape = tuple[int, ...]
X, W, Y = range(3)


class Geometry(NamedTuple):
    shapes: tuple[Shape, Shape, Shape]  # of x, w and y
    strides: Pair
    pads: tuple[Pair, ...]


def conv(x: Array, w: Array, strides: Pair, padding: str) -> Array:
    """`lax.conv_general_dilated` for NHWC images and an HWIO kernel. Padding is "SAME" or "VALID"."""
    return _solve(x, w, unknown=Y, geometry=_geometry(x.shape, w.shape, strides, padding))


def conv_transpose(y: Array, w: Array, strides: Pair, padding: str) -> Array:
    """The transpose of `conv`, as `lax.conv_transpose(..., transpose_kernel=True)` and TensorFlow have it."""
    size = [
        length * stride + (max(taps - stride, 0) if padding == "VALID" else 0)
        for length, stride, taps in zip(y.shape[1:3], strides, w.shape[:2], strict=True)
    ]
    return _solve(w, y, unknown=X, geometry=_geometry((len(y), *size, w.shape[2]), w.shape, strides, padding))


def _geometry(x: Shape, w: Shape, strides: Pair, padding: str) -> Geometry:
    pads = tuple(lax.padtype_to_pads(x[1:3], w[:2], strides, padding))
    size = [max((x[1 + axis] + sum(pads[axis]) - w[axis]) // strides[axis] + 1, 0) for axis in (0, 1)]
    return Geometry((x, w, (x[0], *size, w[3])), strides, pads)


def _lax_conv(x: Array, w: Array, strides: Pair, pads: Sequence[Pair]) -> Array:
    return lax.conv_general_dilated(x, w, strides, pads, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def solve_with_xla(a: Array, b: Array, *, unknown: int, geometry: Geometry) -> Array:
    """The `unknown` one of (x, w, y), from the other two in that order."""
    forward = partial(_lax_conv, strides=geometry.strides, pads=geometry.pads)
    if unknown == Y:
        return forward(a, b)
    linear = partial(forward, w=a) if unknown == X else partial(forward, a)
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(geometry.shapes[unknown], b.dtype))(b)[0]


def _solve_on_cpu(a: Array, b: Array, *, unknown: int, geometry: Geometry) -> Array:
    height, width, inputs, outputs = geometry.shapes[W]
    if unknown == X:
        return _image_by_phases(a, b, geometry)
    if unknown == W and height * width <= 9 and min(inputs, outputs) >= 128:
        return _kernel_by_taps(a, b, geometry)
    return solve_with_xla(a, b, unknown=unknown, geometry=geometry)


def _image_by_phases(w: Array, y: Array, geometry: Geometry) -> Array:
    """The transposed convolution in polyphase form.

    Pixels whose positions are equal modulo the stride meet the same taps of the kernel, so each such phase of
    the image is a stride-1 convolution of `y` with those taps alone. No zeros are inserted or multiplied.
    """
    batch, height, width, channels = geometry.shapes[X]
    strides = geometry.strides
    size = (-(-height // strides[0]), -(-width // strides[1]))

    def along(axis: int, phase: int) -> tuple[slice, Pair]:
        shift, first_tap = divmod(phase + geometry.pads[axis][0], strides[axis])
        taps = len(range(first_tap, w.shape[axis], strides[axis]))
        pads = (taps - 1 - shift, size[axis] + shift - y.shape[1 + axis])
        return slice(first_tap, None, strides[axis]), pads

    def pixels(row: int, column: int) -> Array:
        (rows, row_pads), (columns, column_pads) = along(0, row), along(1, column)
        taps = w[rows, columns][::-1, ::-1].swapaxes(2, 3)
        if taps.size == 0:  # the kernel is narrower than the stride
            return jnp.zeros((batch, *size, channels), y.dtype)
        return _lax_conv(y, taps, (1, 1), (row_pads, column_pads))

    rows = [jnp.stack([pixels(i, j) for j in range(strides[1])], axis=3) for i in range(strides[0])]
    image = jnp.stack(rows, axis=2).reshape(batch, size[0] * strides[0], size[1] * strides[1], channels)
    return image[:, :height, :width]


def _kernel_by_taps(x: Array, y: Array, geometry: Geometry) -> Array:
    """The kernel's gradient as one matrix product for each tap, which spares XLA's slow transposition of x."""
    height, width, inputs, outputs = geometry.shapes[W]
    x = jnp.pad(x, ((0, 0), *geometry.pads, (0, 0)))

    def tap(row: int, column: int) -> Array:
        seen = x[:, row :: geometry.strides[0], column :: geometry.strides[1]][:, : y.shape[1], : y.shape[2]]
        return y.reshape(-1, outputs).T @ seen.reshape(-1, inputs)

    taps = jnp.stack([tap(row, column) for row in range(height) for column in range(width)])
    return taps.reshape(height, width, outputs, inputs).swapaxes(2, 3)


def _transpose(cotangent: Array, a: Any, b: Any, *, unknown: int, geometry: Geometry) -> list[Array | None]:
    operands = [a, b]
    operands.insert(unknown, ad.instantiate_zeros(cotangent))
    wanted = [ad.is_undefined_primal(operand) for operand in operands].index(True)
    del operands[wanted]
    result = _solve(*operands, unknown=wanted, geometry=geometry)
    return [result, None] if ad.is_undefined_primal(a) else [None, result]


def _vmap(
    _: Any, operands: Sequence[Array], axes: Sequence[int | None], *, unknown: int, geometry: Geometry
) -> tuple[Array, int | None]:
    if all(axis is None for axis in axes):
        return _solve(*operands, unknown=unknown, geometry=geometry), None
    data = 0 if unknown == Y else 1
    if unknown == W or axes[1 - data] is not None:  # a kernel for each
        solve = partial(solve_with_xla, unknown=unknown, geometry=geometry)
        return jax.vmap(solve, tuple(axes))(*operands), 0
    # Batches that share a kernel are one larger batch.
    stacked = jnp.moveaxis(operands[data], axes[data] or 0, 0)
    x, w, y = geometry.shapes
    count = len(stacked) * x[0]
    merged = [stacked.reshape(count, *stacked.shape[2:]) if i == data else operands[i] for i in (0, 1)]
    larger = geometry._replace(shapes=((count, *x[1:]), w, (count, *y[1:])))
    return _solve(*merged, unknown=unknown, geometry=larger).reshape(len(stacked), *geometry.shapes[unknown]), 0


def _result_type(a: Any, b: Any, *, unknown: int, geometry: Geometry) -> Any:
    known = [shape for index, shape in enumerate(geometry.shapes) if index != unknown]
    if [a.shape, b.shape] != known or geometry.shapes[X][3] != geometry.shapes[W][2] or a.dtype != b.dtype:
        raise TypeError(f"These operands do not fit one convolution: {a} and {b}")
    return jax.core.ShapedArray(geometry.shapes[unknown], a.dtype)


_primitive = Primitive("jaxgan_conv")
_solve = _primitive.bind
_primitive.def_impl(jax.jit(_solve, static_argnames=("unknown", "geometry")))
_primitive.def_abstract_eval(_result_type)
ad.defjvp(
    _primitive,
    lambda tangent, a, b, **params: _solve(tangent, b, **params),
    lambda tangent, a, b, **params: _solve(a, tangent, **params),
)
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _vmap
mlir.register_lowering(_primitive, mlir.lower_fun(solve_with_xla, multiple_results=False))
mlir.register_lowering(_primitive, mlir.lower_fun(_solve_on_cpu, multiple_results=False), platform="cpu")
