"""What is compiled: `train_step`, several times over if the device can loop."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgan.errors import Diverged
from jaxgan.game.phases import Phase
from jaxgan.game.players import State
from jaxgan.game.step import Metrics

Table = dict[tuple[str, ...], Array]  # one entry, from the metrics' names to their values at each repeat


class Piece(NamedTuple):
    """What one `train_step` does."""

    phases: tuple[Phase, ...]
    ends_step: bool


Program = tuple[Piece, ...]
Play = Callable[[Piece, State, Any], tuple[State, Metrics]]  # given what was drawn for the piece's fresh phases


class Report(NamedTuple):
    """The metrics of one call, which stay on the device until they are read."""

    steps: list[int]  # to which each repeat belongs, counting from 1
    table: Table

    def read(self, diagnostics: Container[str]) -> Iterator[tuple[int, dict[str, float]]]:
        """Each repeat's step and values. Waits for the call, and makes sure that all are finite.

        A diagnostic that is not finite harms no weight, and is only left out.
        """
        ((names, table),) = self.table.items()
        values = np.asarray(table)[: len(self.steps)]
        bad = ~np.isfinite(values) & np.array([name not in diagnostics for name in names])
        for repeat in np.flatnonzero(bad.any(axis=1)):
            causes = [f"{names[column]} is {values[repeat, column]}" for column in np.flatnonzero(bad[repeat])]
            raise Diverged(f"{', '.join(causes)}.", self.steps[repeat])
        for step, row in zip(self.steps, values.tolist(), strict=True):
            yield step, {name: x for name, x in zip(names, row, strict=True) if math.isfinite(x)}


def by_step(reports: Sequence[Report], diagnostics: Container[str]) -> dict[int, dict[str, float]]:
    """Each step's metrics, from its last updates."""
    steps: dict[int, dict[str, float]] = defaultdict(dict)
    for report in reports:
        for step, metrics in report.read(diagnostics):
            steps[step] |= metrics
    return steps


def pieces(phases: Sequence[Phase]) -> Program:
    """Cuts a step wherever a fresh phase repeats, so that 100 critic updates compile as quickly as 2."""
    groups: list[list[Phase]] = [[]]
    for phase in phases:
        if phase.fresh and phase in groups[-1]:
            groups.append([])
        groups[-1].append(phase)
    return tuple(Piece(tuple(group), group is groups[-1]) for group in groups)


def streams(program: Program) -> list[int]:
    """The generator's own updates read a stream apart, so the discriminator sees all of every epoch."""
    return [0 if phase.discriminator else 1 for piece in program for phase in piece.phases if phase.fresh]


def repeat(play: Play, program: Program, state: State, drawn: Any, count: Array) -> tuple[State, Table]:
    """Runs the program `count` times. `drawn` has the axes (repeat, fresh phase, example), and room for more."""
    room = len(jax.tree.leaves(drawn)[0])

    @jax.jit  # so that it is traced once
    def once(state: State, index: Array) -> tuple[State, Table]:
        return _run(play, program, state, jax.tree.map(lambda x: x[index], drawn))

    if room == 1:
        return once(state, jnp.int32(0))
    (names,) = once.eval_shape(state, count)[1]

    def body(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, table = once(carry[0], index)
        return state, carry[1].at[index].set(table[names][0])

    # The count is an argument: a loop that was compiled for another length could differ in its last bits.
    state, values = lax.fori_loop(jnp.int32(0), count, body, (state, jnp.zeros((room, len(names)))))
    return state, {names: values}


def _run(play: Play, program: Program, state: State, drawn: Any) -> tuple[State, Table]:
    found, first = defaultdict(list), 0
    for piece, group in groupby(program):
        count, each = len(list(group)), len(streams((piece,)))
        mine = jax.tree.map(partial(_rows, first=first, shape=(count, each)), drawn)
        if count == 1:
            state, metrics = play(piece, state, jax.tree.map(itemgetter(0), mine))
        else:
            state, metrics = lax.scan(partial(play, piece), state, mine)
        for name, values in metrics.items():
            found[name].append(values)
        first += count * each
    names = tuple(sorted(found))
    return state, {names: jnp.stack([_latest(jnp.hstack(found[name])) for name in names])[None]}


def _rows(array: Array, first: int, shape: tuple[int, int]) -> Array:
    return array[first : first + shape[0] * shape[1]].reshape(*shape, *array.shape[1:])


def _latest(values: Array) -> Array:
    """The last, unless an earlier one is not finite."""
    return jnp.where(jnp.isfinite(values).all(), values[-1], values.sum())
