"""What the step knows of an optax optimiser: its learning rate, and StyleGAN2's correction for lazy terms."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import optax
from jax import Array

from jaxgan.errors import require
from jaxgan.settings import Call, build, children, replace

_ADAM = ("learning_rate", "b1", "b2")


def rate_schedule(optimizer: Any) -> Callable[[Any], Any] | None:
    """The learning rate as a function of the updates done, or None if the optimiser has no single rate.

    optax keeps rates in closures, so they are read from there: the product of the scalings in a chain.
    """
    held = [inspect.getclosurevars(link).nonlocals for link in _links(optimizer.update)]
    factors = [found[name] for found in held for name in ("step_size", "step_size_fn") if name in found]
    if not factors:
        return None
    return lambda count: -math.prod(factor(count) if callable(factor) else factor for factor in factors)


def learning_rate(optimizer: Any, before: optax.OptState, after: optax.OptState) -> Any:
    """The rate of the update that led from one of the optimiser's states to the other, or None."""
    if "learning_rate" in getattr(after, "hyperparams", {}):  # optax.inject_hyperparams
        return after.hyperparams["learning_rate"]  # type: ignore[union-attr]
    schedule = rate_schedule(optimizer)
    counts = [state.count for state in _parts(before, optax.ScaleByScheduleState)]
    return schedule(counts[0] if counts else 0) if schedule else None


def corrected_for_lazy_terms(optimizer: Any, state: optax.OptState, step: Array, ratio: float) -> Any:
    """Adam with its rate multiplied by `ratio`, and each decay raised to that power (Karras et al. 2020, appendix B).

    `ratio` is the share of the updates that are not lazy. Any other optimiser is left as it is.
    """
    if not _parts(state, optax.ScaleByAdamState):
        return build(optimizer, step)
    settings = children(optimizer)
    require(
        isinstance(optimizer, Call) and settings.keys() >= set(_ADAM),
        "Lazy corrects Adam's learning_rate, b1 and b2, and cannot reach them in this optimiser.\n"
        "Give it as a Call of a function with those three arguments, or set Lazy's correct_adam=False.",
    )
    rate, b1, b2 = (build(settings[name].value, step) for name in _ADAM)
    slower = (lambda count: ratio * rate(count)) if callable(rate) else ratio * rate
    return build(replace(optimizer, {"learning_rate": slower, "b1": b1**ratio, "b2": b2**ratio}), step)


def _links(update: Any) -> list[Any]:
    """The update functions of a chain. There are none if one is not optax's own, or wraps other optimisers."""
    if not inspect.isfunction(update) or not update.__module__.startswith("optax."):
        return []
    held = inspect.getclosurevars(update).nonlocals
    if update.__qualname__.startswith("with_extra_args_support"):
        return _links(held["tx"].update)
    if update.__qualname__.startswith("chain"):
        links = [_links(inner) for inner in held["update_fns"]]
        return [link for some in links for link in some] if all(links) else []
    return [] if _parts(held, optax.GradientTransformation) else [update]


def _parts(tree: Any, kind: type) -> list[Any]:
    return [part for part in jax.tree.leaves(tree, lambda x: isinstance(x, kind)) if isinstance(part, kind)]
