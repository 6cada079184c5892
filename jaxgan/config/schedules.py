"""Numbers that change with the training step. Each step replaces them in the settings by their current values."""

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
        """Explains the mistake of handing a schedule straight to optax, where the step cannot replace it."""
        raise InputError(f"{self} must be an argument of Call, as in Call(optax.adam, learning_rate=Ramp(...)).")

    __rmul__ = __rsub__ = __mul__


@dataclass(frozen=True)
class Schedule(_Schedule):
    """A number that is any function of the step, as in `Schedule(optax.cosine_decay_schedule(1e-3, 10_000))`.

    Attributes:
        function: takes the number of steps done, as a traced integer scalar, and returns a scalar.
    """

    function: Callable[[Array], Any]

    def at(self, step: Array) -> Array:
        return jnp.asarray(self.function(step), float)


@dataclass(frozen=True)
class Ramp(_Schedule):
    """A number that moves from `start` to `end` over `steps` steps, after waiting for `delay` steps, and then stays.

    Its value is (1 - t) * start + t * end, where t = clip((step - delay) / steps, 0, 1). With `cosine`, t is replaced
    by (1 - cos(pi * t)) / 2.
    """

    start: float
    end: float
    steps: int
    delay: int = 0
    cosine: bool = False

    def __post_init__(self) -> None:
        require(self.steps > 0 and self.delay >= 0, "A Ramp takes at least 1 step, after a delay of 0 or more.")

    def at(self, step: Array) -> Array:
        t = jnp.clip((step - self.delay) / self.steps, 0, 1)
        t = (1 - jnp.cos(jnp.pi * t)) / 2 if self.cosine else t
        return (1 - t) * self.start + t * self.end


SCHEDULES = (Schedule, Ramp)


def known_values(value: Scalar) -> list[Any]:
    """Returns the values that can be checked before training: a number itself, or the two ends of a ramp."""
    require(not inspect.isfunction(value), "A function cannot stand for this number. Wrap it in Schedule(...).")
    if isinstance(value, Ramp):
        return [value.start, value.end]
    return [value] if isinstance(value, Real) else []
