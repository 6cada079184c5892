"""A rewrite of the traced gradient, for CPUs, that passes fewer times over large dense kernels.

A small batch leaves such a step bound by memory, and the rewrite saves a fifth of a step of tfgan_mnist. It changes
results only by rounding. Products inside a loop or a nested jit, as with microbatches, are left as they are.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.game.state import State

LARGE = 2**20  # numbers in a kernel that no core's own cache holds


def tuning_for(state: State) -> Callable[[Callable[[], Any]], Any]:
    """Returns `train_step`'s argument `run_gradient` for this back end."""
    if jax.default_backend() != "cpu":
        return operator.call
    return partial(_on_cpu, any(map(_is_large, jax.tree.leaves([state.generator.params, state.discriminator.params]))))


def _on_cpu(has_large_kernel: bool, gradient: Callable[[], Any]) -> Any:
    if has_large_kernel:
        traced, like = jax.make_jaxpr(gradient, return_shape=True)()
        # These are JAX's least stable interfaces. If they move, training must only get slower.
        with suppress(ImportError, AttributeError, KeyError, TypeError):
            from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

            rewritten = ClosedJaxpr(traced.jaxpr.replace(eqns=list(_fused(traced.jaxpr.eqns))), traced.consts)
            gradient = partial(jax.tree.unflatten, jax.tree.structure(like), jaxpr_as_fun(rewritten)())
    return lax.optimization_barrier(gradient())  # or XLA would sum a gradient's parts anew for each of its uses


class _Sum(NamedTuple):
    """A kernel's gradient, as variables: a product of two thin arrays for each pass, and other parts."""

    lefts: tuple[Any, ...] = ()
    rights: tuple[Any, ...] = ()
    others: tuple[Any, ...] = ()


def _fused(equations: Sequence[Any]) -> Iterator[Any]:
    """Turns each sum of outer products into one product. XLA drops the equations that are then unused."""
    sums: dict[Any, _Sum] = {}
    for equation in equations:
        name, inputs, outputs = equation.primitive.name, equation.invars, equation.outvars
        is_large = len(outputs) == 1 and _is_large(outputs[0].aval)
        if name == "dot_general" and all(v.aval.dtype == "float32" for v in (*inputs, *outputs)):
            left, right = (v.aval for v in inputs)
            (over, right_over), (batched, _) = equation.params["dimension_numbers"]
            leading = tuple(range(left.ndim - 1))
            if is_large and over == right_over == leading and 4 * (left.size + right.size) < outputs[0].aval.size:
                sums[outputs[0]] = _Sum((inputs[0],), (inputs[1],))
            elif (over, right_over, batched) == ((left.ndim - 1,), (1,), ()) and _is_large(right, 8 * left.size):
                equation = _call(_kernel_first, inputs, outputs)
        elif name == "transpose" and is_large and equation.params["permutation"] == (1, 0) and inputs[0] in sums:
            if not sums[inputs[0]].others:
                sums[outputs[0]] = _Sum(sums[inputs[0]].rights, sums[inputs[0]].lefts)
        elif name == "add_any" and is_large:
            first, second = (sums.get(v, _Sum(others=(v,))) for v in inputs)
            sums[outputs[0]] = total = _Sum(*(a + b for a, b in zip(first, second, strict=True)))
            if len(total.lefts) > 1:
                equation = _call(_one_product, total, outputs)
        yield equation


def _is_large(array: Any, least: int = 0) -> bool:
    return getattr(array, "ndim", 0) == 2 and array.size >= max(LARGE, least)


def _kernel_first(slopes: Array, kernel: Array) -> Array:
    """`slopes @ kernel.T`, for which XLA would first copy the kernel."""
    turned = lax.optimization_barrier(kernel @ slopes.reshape(-1, kernel.shape[1]).T)
    return turned.T.reshape(*slopes.shape[:-1], len(kernel))


def _one_product(lefts: Sequence[Array], rights: Sequence[Array], others: Sequence[Array]) -> Array:
    left, right = (jnp.concatenate([x.reshape(-1, x.shape[-1]) for x in side]) for side in (lefts, rights))
    return sum(others, jnp.einsum("ki,kj->ij", left, right))


def _call(function: Callable[..., Array], inputs: Any, outputs: Any) -> Any:
    (equation,) = jax.make_jaxpr(jax.jit(function))(*jax.tree.map(lambda v: v.aval, inputs)).jaxpr.eqns
    return equation.replace(invars=jax.tree.leaves(inputs), outvars=outputs)
