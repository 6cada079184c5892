"""The convolution as one JAX primitive, so that a fast form, chosen once, serves derivatives of any order.

A convolution ties together an image `x` (NHWC), a kernel `w` (HWIO) and an output `y` (NHWC). Given any two,
the gradient of `sum(conv(x, w) * y)` with respect to the third is a bilinear function of them: for `y` the
convolution itself, for `x` the transposed convolution, for `w` the kernel's gradient. These three are each
other's transposes, so one primitive that solves for the missing operand is closed under differentiation.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxgan.convolution import choice
from jaxgan.convolution.forms import Form, Geometry, Pair, Shape, W, X, Y, depthwise, direct, known, patches

Choice = Callable[[int, Geometry], Form]  # one of the functions of `choice`


def conv(x: Array, w: Array, strides: Pair, padding: str) -> Array:
    """Computes `lax.conv_general_dilated` for NHWC images and an HWIO kernel, or a depthwise one (H, W, 1, C).

    Padding is "SAME" or "VALID".
    """
    return _bind(x, w, Y, _geometry(x.shape, w.shape, strides, padding))


def conv_transpose(y: Array, w: Array, strides: Pair, padding: str) -> Array:
    """Computes the transpose of `conv`, as `lax.conv_transpose(..., transpose_kernel=True)` and TensorFlow do."""
    size = [
        length * stride + (max(taps - stride, 0) if padding == "VALID" else 0)
        for length, stride, taps in zip(y.shape[1:3], strides, w.shape[:2], strict=True)
    ]
    return _bind(w, y, X, _geometry((y.shape[0], *size, w.shape[2]), w.shape, strides, padding))


def _geometry(x: Shape, w: Shape, strides: Pair, padding: str) -> Geometry:
    pads = tuple(lax.padtype_to_pads(x[1:3], w[:2], strides, padding))
    size = [max((x[1 + axis] + sum(pads[axis]) - w[axis]) // strides[axis] + 1, 0) for axis in (0, 1)]
    return Geometry((x, w, (x[0], *size, w[3])), strides, pads)


def _bind(a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
    # Read now: the primitive is lowered later, outside any `jax.default_matmul_precision`.
    return _solve(a, b, unknown=unknown, geometry=geometry, precision=jax.default_matmul_precision.value)


def _compute(choose: Choice | None, a: Array, b: Array, *, unknown: int, geometry: Geometry, precision: Any) -> Array:
    is_empty = any(0 in shape for shape in geometry.shapes)
    if choose and jax.export.is_symbolic_dim(geometry.shapes[X][0]):
        choose = choice.for_any_batch
    form = direct if choose is None or is_empty else choose(unknown, geometry)
    with jax.default_matmul_precision(precision):
        return form(a, b, unknown, geometry)


def _compute_on_cpu(a: Array, b: Array, **params: Any) -> Array:
    """Computes narrow floats in float32, which is faster. float64 gets XLA's own, as Winograd's loses digits."""
    if a.dtype.itemsize > 4 or not jnp.issubdtype(a.dtype, jnp.floating):
        return _compute(None, a, b, **params)
    return _compute(choice.on_cpu, a.astype("float32"), b.astype("float32"), **params).astype(a.dtype)


def _transpose(cotangent: Array, a: Any, b: Any, *, unknown: int, **params: Any) -> list[Array | None]:
    operands = [a, b]
    operands.insert(unknown, ad.instantiate_zeros(cotangent))
    wanted = [ad.is_undefined_primal(operand) for operand in operands].index(True)
    del operands[wanted]
    result = _solve(*operands, unknown=wanted, **params)
    return [result, None] if ad.is_undefined_primal(a) else [None, result]


def _vmap(
    _: Any, operands: Sequence[Array], axes: Sequence[int | None], *, geometry: Geometry, **params: Any
) -> tuple[Array, int | None]:
    unknown = params["unknown"]
    if all(axis is None for axis in axes):
        return _solve(*operands, geometry=geometry, **params), None
    data = 0 if unknown == Y else 1
    if unknown == W or axes[1 - data] is not None:  # a kernel for each
        # That is a grouped convolution, whose gradients take XLA up to 400 times as long on CPU.
        form = depthwise if geometry.is_depthwise else patches
        choose = (lambda *_: form) if jax.default_backend() == "cpu" else None
        return jax.vmap(partial(_compute, choose, geometry=geometry, **params), tuple(axes))(*operands), 0
    # Batches that share a kernel are one larger batch.
    stacked = jnp.moveaxis(operands[data], axes[data] or 0, 0)
    x, w, y = geometry.shapes
    count = stacked.shape[0] * x[0]
    merged = [stacked.reshape(count, *stacked.shape[2:]) if i == data else operands[i] for i in (0, 1)]
    larger = geometry._replace(shapes=((count, *x[1:]), w, (count, *y[1:])))
    return _solve(*merged, geometry=larger, **params).reshape(stacked.shape[0], *geometry.shapes[unknown]), 0


def _result_type(a: Any, b: Any, *, unknown: int, geometry: Geometry, **_: Any) -> Any:
    shapes = [geometry.shapes[operand] for operand in known(unknown)]
    channels_fit = geometry.shapes[X][3] == geometry.shapes[W][2] or geometry.is_depthwise
    if [a.shape, b.shape] != shapes or not channels_fit or a.dtype != b.dtype:
        raise TypeError(f"These operands do not fit one convolution: {a} and {b}")
    return jax.core.ShapedArray(geometry.shapes[unknown], a.dtype)


_primitive = Primitive("jaxgan_conv")
_solve = _primitive.bind
_primitive.def_impl(jax.jit(_solve, static_argnames=("unknown", "geometry", "precision")))
_primitive.def_abstract_eval(_result_type)
ad.defjvp(
    _primitive,
    lambda tangent, a, b, **params: _solve(tangent, b, **params),
    lambda tangent, a, b, **params: _solve(a, tangent, **params),
)
ad.primitive_transposes[_primitive] = _transpose
batching.fancy_primitive_batchers[_primitive] = _vmap
_lowering = partial(mlir.lower_fun, multiple_results=False)
mlir.register_lowering(_primitive, _lowering(partial(_compute, None)))
mlir.register_lowering(_primitive, _lowering(_compute_on_cpu), "cpu")
mlir.register_lowering(_primitive, _lowering(partial(_compute, choice.on_gpu)), "cuda")
