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
    @property
    def counts_images(self) -> bool:
        return getattr(self, "images", None) is not None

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

    def at(self, step: Array, batch_size: int = 1) -> Array:
        return jnp.asarray(self.function(step), float)


@dataclass(frozen=True)
class Ramp(_Schedule):
    """A number that moves from `start` to `end` over `steps` steps, after waiting for `delay` steps, and then stays.

    Its value is (1 - t) * start + t * end, where t = clip((step - delay) / steps, 0, 1). With `cosine`, t is replaced
    by (1 - cos(pi * t)) / 2. Given `images` in place of `steps`, it and its delay count `batch_size` for each step.
    """

    start: float
    end: float
    steps: int | None = None
    delay: int = 0
    cosine: bool = False
    images: int | None = None

    def __post_init__(self) -> None:
        require((self.steps is None) != (self.images is None), "A Ramp takes its length as steps or as images.")
        require(self.length > 0 and self.delay >= 0, "A Ramp takes at least 1 step, after a delay of 0 or more.")

    @property
    def length(self) -> int:
        return self.steps or self.images or 0

    def at(self, step: Array, batch_size: int = 1) -> Array:
        done = step if self.images is None else step * float(batch_size)  # a float, since images may outgrow int32
        t = jnp.clip((done - self.delay) / self.length, 0, 1)
        t = (1 - jnp.cos(jnp.pi * t)) / 2 if self.cosine else t
        return (1 - t) * self.start + t * self.end


@dataclass(frozen=True)
class HalfLife(_Schedule):
    """The decay for each step of an average that forgets half in so many images: `ema=HalfLife(500_000)`.

    Attributes:
        images: a number or a schedule. Each step counts `batch_size` of them.
        ramp: holds the half-life to this share of the images seen so far. StyleGAN2-ADA's is 0.05.
    """

    images: Scalar
    ramp: float | None = None

    def __post_init__(self) -> None:
        require(min(known_values(self.images), default=0) >= 0, "A HalfLife takes 0 images or more.")
        require(self.ramp is None or self.ramp > 0, "A HalfLife's ramp is above 0, or None.")

    def at(self, step: Array, batch_size: int = 1) -> Array:
        steps = self.images / batch_size
        steps = steps if self.ramp is None else jnp.minimum(steps, self.ramp * step)
        return 0.5 ** (1 / jnp.maximum(steps, 1e-3))


SCHEDULES = (Schedule, Ramp, HalfLife)


def known_values(value: Scalar) -> list[Any]:
    """Returns the values that can be checked before training: a number itself, or the two ends of a ramp."""
    require(not inspect.isfunction(value), "A function cannot stand for this number. Wrap it in Schedule(...).")
    if isinstance(value, Ramp):
        return [value.start, value.end]
    return [value] if isinstance(value, Real) else []
