"""Fewer passes over large dense kernels on CPU, where a small batch leaves a step bound by memory.

Together these save a fifth of a step of tfgan_mnist. They change results only by rounding. Products inside
a loop or a nested jit, as with microbatches, are left as they are.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from jaxgan.game.players import State, Tree

LARGE = 2**20  # numbers in a kernel that no core's own cache holds


def norm(gradient: Tree) -> Array:
    if jax.default_backend() == "cpu":  # or XLA would store the squares, to share them with Adam
        gradient = jax.tree.map(jnp.ravel, gradient)
    return optax.tree.norm(gradient)


def for_this_backend(differentiate: Callable[[], Any], state: State) -> Any:
    """What `differentiate` returns."""
    if jax.default_backend() != "cpu":
        return differentiate()
    if any(map(_is_large, jax.tree.leaves([state.generator.params, state.discriminator.params]))):
        traced, like = jax.make_jaxpr(differentiate, return_shape=True)()
        rewritten = ClosedJaxpr(traced.jaxpr.replace(eqns=list(_rewritten(traced.jaxpr.eqns))), traced.consts)
        found = jax.tree.unflatten(jax.tree.structure(like), jaxpr_as_fun(rewritten)())
    else:
        found = differentiate()
    return lax.optimization_barrier(found)  # or XLA would sum a gradient's parts anew for each of its uses


class _Sum(NamedTuple):
    """A kernel's gradient, as variables: a product of two thin arrays for each pass, and other parts."""

    lefts: tuple[Any, ...] = ()
    rights: tuple[Any, ...] = ()
    others: tuple[Any, ...] = ()


def _rewritten(equations: Sequence[Any]) -> Iterator[JaxprEqn]:
    """What is then left unused, XLA drops."""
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


def _call(function: Callable[..., Array], inputs: Any, outputs: Any) -> JaxprEqn:
    (equation,) = jax.make_jaxpr(jax.jit(function))(*jax.tree.map(lambda v: v.aval, inputs)).jaxpr.eqns
    return equation.replace(invars=jax.tree.leaves(inputs), outvars=outputs)
