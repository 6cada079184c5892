"""Numbers that change with the training step. The step sees each as its present value."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxgan.errors import InputError, require

Scalar = float | Any  # a number or a schedule, and inside the step the schedule's value


class _Schedule:
    def __mul__(self, _: Any) -> Any:
        raise InputError(f"{self} is out of the step's sight. Give it as in Call(optax.adam, learning_rate=Ramp(...)).")

    __rmul__ = __rsub__ = __mul__


@dataclass(frozen=True)
class Schedule(_Schedule):
    """Any function of the steps done, such as one of optax's schedules."""

    function: Callable[[Array], Any]

    def at(self, step: Array) -> Array:
        return jnp.asarray(self.function(step), float)


@dataclass(frozen=True)
class Ramp(_Schedule):
    """From `start` to `end` over `steps`, in a line or along half a cosine, after a `delay`. Then it stays."""

    start: float
    end: float
    steps: int
    delay: int = 0
    cosine: bool = False

    def __post_init__(self) -> None:
        require(self.steps > 0 and self.delay >= 0, "A Ramp takes at least 1 step, after a delay of 0 or more.")

    def at(self, step: Array) -> Array:
        share = jnp.clip((step - self.delay) / self.steps, 0, 1)
        share = (1 - jnp.cos(jnp.pi * share)) / 2 if self.cosine else share
        return (1 - share) * self.start + share * self.end


SCHEDULES = (Schedule, Ramp)


def known_values(value: Scalar) -> list[Any]:
    """What can be checked before training: a number, or the ends of a ramp."""
    require(not inspect.isfunction(value), "A function cannot stand for this number. Wrap it in Schedule(...).")
    return [value.start, value.end] if isinstance(value, Ramp) else [value] if isinstance(value, Real) else []
