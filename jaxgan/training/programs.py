"""What is compiled: `train_step`, in a loop over many steps where the device can loop."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array, lax

from jaxgan.errors import Diverged
from jaxgan.game.phases import Phase
from jaxgan.game.state import State
from jaxgan.game.step import Metrics
from jaxgan.system.xla import scan_first


class Segment(NamedTuple):
    """The phases of one call of `train_step`. Most steps are one segment."""

    phases: tuple[Phase, ...]
    ends_step: bool


class Program(NamedTuple):
    """One compiled function, which runs these segments up to `max_repeats` times in a call."""

    segments: tuple[Segment, ...]
    max_repeats: int

    @property
    def streams(self) -> list[int]:
        return streams(phase for segment in self.segments for phase in segment.phases)


@struct.dataclass
class MetricRows:
    """Metrics as one array, since each output of a compiled function costs the host time."""

    names: tuple[str, ...] = struct.field(pytree_node=False)
    values: Any  # (repeats, names)


class CallMetrics(NamedTuple):
    """The metrics of one call of a program, which stay on the device until they are read."""

    steps: list[int]  # to which each repeat belongs, counting from 1
    rows: MetricRows


Train = Callable[[Segment, State, Any], tuple[State, Metrics]]  # `train_step`, given the data of the fresh phases


def segments(phases: Sequence[Phase]) -> tuple[Segment, ...]:
    """Splits a step wherever a fresh phase repeats, so that 100 critic updates compile as quickly as 2."""
    groups: list[list[Phase]] = [[]]
    for phase in phases:
        if phase.fresh and phase in groups[-1]:
            groups.append([])
        groups[-1].append(phase)
    return tuple(Segment(tuple(group), group is groups[-1]) for group in groups)


def streams(phases: Iterable[Phase]) -> list[int]:
    """Says which stream of data each fresh phase reads.

    The generator's own updates read a stream apart, so the discriminator sees all of every epoch.
    """
    return [0 if phase.discriminator else 1 for phase in phases if phase.fresh]


def run_program(program: Program, train: Train, state: State, data: Any, repeats: Array) -> tuple[State, MetricRows]:
    """Runs the segments `repeats` times. `data` has the axes (max_repeats, fresh phase, example)."""

    def once(state: State, data: Any) -> tuple[State, MetricRows]:
        found, first = defaultdict(list), 0
        for segment, group in groupby(program.segments):
            times, batches = len(list(group)), len(streams(segment.phases))
            own = jax.tree.map(partial(_rows, first=first, shape=(times, batches)), data)
            if times == 1:
                state, metrics = train(segment, state, jax.tree.map(itemgetter(0), own))
            else:
                state, metrics = lax.scan(partial(train, segment), state, own)
            for name, values in metrics.items():
                found[name].append(values)
            first += times * batches
        names = tuple(sorted(found))
        return state, MetricRows(names, jnp.stack([_latest(jnp.hstack(found[name])) for name in names]))

    return scan_first(repeats, once, state, data)


def _rows(array: Array, first: int, shape: tuple[int, int]) -> Array:
    return array[first : first + shape[0] * shape[1]].reshape(*shape, *array.shape[1:])


def _latest(values: Array) -> Array:
    """Returns the last value, unless an earlier one is not finite."""
    return jnp.where(jnp.isfinite(values).all(), values[-1], values.sum())


def read_metrics(calls: Sequence[CallMetrics], diagnostics: Container[str]) -> dict[int, dict[str, float]]:
    """Waits for the calls, and returns each step's metrics. Raises Diverged at the first that is not finite.

    A diagnostic that is not finite harms no weight, and is only left out.
    """
    by_step: dict[int, dict[str, float]] = defaultdict(dict)
    for steps, rows in calls:
        for step, row in zip(steps, np.asarray(rows.values).tolist(), strict=False):
            values = dict(zip(rows.names, row, strict=True))
            finite = {name: x for name, x in values.items() if math.isfinite(x)}
            if causes := [
                f"{name} is {x}" for name, x in values.items() if name not in finite and name not in diagnostics
            ]:
                raise Diverged(f"{', '.join(causes)}.", step)
            by_step[step] |= finite
    return by_step
