"""What the step knows of an optax optimiser: its learning rate, and StyleGAN2's correction for lazy terms.

An optimiser comes here from `at_step`, so its schedules are numbers already, and its `Call`s can still be read.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import optax

from jaxgan.config.settings import Call, build, children, replace
from jaxgan.errors import require

_ADAM = ("learning_rate", "b1", "b2")
_COUNTING = (optax.ScaleByScheduleState, optax.ScaleByAdamState)


def rate_schedule(optimizer: Any) -> Callable[[Any], Any] | None:
    """Returns the learning rate at this step, as a function of the updates done, or None if there is no single rate.

    Unless it is an argument of one of optax's own, it is read from optax's closures: the product of a chain's scalings.
    """
    is_optaxs = isinstance(optimizer, Call) and str(getattr(optimizer.func, "__module__", "")).startswith("optax.")
    if is_optaxs and (schedule := rate_argument(optimizer)):
        return schedule
    held = [inspect.getclosurevars(link).nonlocals for link in _links(getattr(build(optimizer), "update", None))]
    factors = [found[name] for found in held for name in ("step_size", "step_size_fn") if name in found]
    if all(isinstance(factor, int | float) and abs(factor) == 1 for factor in factors):  # which only set the sign
        return None
    return lambda count: -math.prod(factor(count) if callable(factor) else factor for factor in factors)


def rate_argument(optimizer: Any) -> Callable[[Any], Any] | None:
    """Returns the optimiser's argument `learning_rate`, if it has one, as a function of the updates done."""
    setting = children(optimizer).get("learning_rate")
    rate = build(setting.value) if setting else None
    return rate if rate is None or callable(rate) else lambda count: rate


def learning_rate(optimizer: Any, before: optax.OptState, after: optax.OptState) -> Any:
    """Returns the rate of the update that led from one of the optimiser's states to the other, or None."""
    if "learning_rate" in getattr(after, "hyperparams", {}):  # optax.inject_hyperparams
        return after.hyperparams["learning_rate"]  # type: ignore[union-attr]
    schedule = rate_schedule(optimizer)
    counts = [state.count for kind in _COUNTING for state in _parts(before, kind)]
    return schedule(counts[0] if counts else 0) if schedule else None


def corrected_for_lazy_terms(optimizer: Any, state: optax.OptState, ratio: float) -> Any:
    """Adam with its rate multiplied by `ratio`, and each decay raised to that power (Karras et al. 2020, appendix B).

    `ratio` is the share of the updates that are not lazy. Any other optimiser is left as it is.
    """
    if not _parts(state, optax.ScaleByAdamState):
        return optimizer
    settings = children(optimizer)
    require(
        isinstance(optimizer, Call) and settings.keys() >= set(_ADAM) and not hasattr(state, "hyperparams"),
        "Lazy corrects Adam's learning_rate, b1 and b2, and cannot reach them in this optimiser.\nGive it as a "
        "Call with those three arguments and no inject_hyperparams, or set Lazy's correct_adam=False.",
    )
    rate, b1, b2 = (build(settings[name].value) for name in _ADAM)
    slower = (lambda count: ratio * rate(count)) if callable(rate) else ratio * rate
    return replace(optimizer, {"learning_rate": slower, "b1": b1**ratio, "b2": b2**ratio})


def _links(update: Any) -> list[Any]:
    """Lists the update functions that a gradient passes through: none if one is not optax's, or if the way forks."""
    if (
        not inspect.isfunction(update)
        or not str(update.__module__).startswith("optax.")
        or "contrib" in update.__module__
    ):
        return []
    held = inspect.getclosurevars(update).nonlocals
    wrapped = [inner.update for inner in _parts(held, (optax.GradientTransformation, optax.MultiSteps))]
    links = [_links(inner) for inner in held.get("update_fns", wrapped)]
    return [update, *(link for some in links for link in some)] if all(links) and len(wrapped) < 2 else []


def _parts(tree: Any, kind: Any) -> list[Any]:
    return [part for part in jax.tree.leaves(tree, lambda x: isinstance(x, kind)) if isinstance(part, kind)]
