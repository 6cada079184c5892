"""`train_step` under pmap, on every device of every process."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError
from jaxgan.game.players import State
from jaxgan.game.step import Metrics, train_step
from jaxgan.run.experiment import Experiment
from jaxgan.system.xla import describe_devices, is_slow_in_a_loop, step_options
from jaxgan.training import memory
from jaxgan.training.feed import Feed, take
from jaxgan.training.hosts import are_several
from jaxgan.training.programs import Piece, Program, Report, Table, pieces, repeat, streams

AXIS = "devices"
MOST_REPEATS = 256  # of its program, in one call


class Kind(NamedTuple):
    """Of a call to the devices."""

    program: Program
    room: int  # for so many repeats


class Stepper:
    """Holds the data on the devices, and takes a state through steps."""

    def __init__(self, experiment: Experiment, dataset: Dataset) -> None:
        self._experiment, self._classes = experiment, len(dataset.classes)
        self._updates = build(experiment.updates)
        check_split(experiment.batch_size, jax.device_count(), experiment.microbatches)
        self._everywhere = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
        self._feed = Feed(dataset, experiment.batch_size, experiment.seed, self._everywhere)
        self._resident = _joined(self._feed.resident)
        self.most_repeats = 1 if self._feed.resident is None else MOST_REPEATS
        self._compiler = ThreadPoolExecutor()
        self._kinds: dict[Program, list[Kind]] = {}  # of the calls that make each kind of step
        self._compiled: dict[Kind, Future[Any]] = {}

    @property
    def images_seen(self) -> int:
        return self._feed.images_seen

    def start(self, state: State) -> State:
        """Puts a state on the devices, and winds the data on to its step."""
        self._feed.wind(stream for step in range(int(state.step)) for stream in streams(pieces(self._updates(step))))
        return jax.device_put(state, self._everywhere)

    def prepare(self, state: State, steps: range) -> list[tuple[int, Kind]]:
        """The calls of these steps, counting from 0. Traces those that are new, and starts to compile them."""
        plan = []
        for step in steps:
            if (whole := pieces(self._updates(step))) not in self._kinds:
                self._kinds[whole] = self._start_compiling(whole, state)
            plan += [(step + 1, kind) for kind in self._kinds[whole]]
        return plan

    def advance(
        self, state: State, steps: range, wait: Callable[[Future[Any]], Any] = Future.result
    ) -> tuple[State, list[Report]]:
        """Starts these steps, which consume `state`. If `wait` raises, the state is still whole."""
        plan = self.prepare(state, steps)
        groups = [(kind, [step for step, _ in group]) for kind, group in groupby(plan, lambda pair: pair[1])]
        compiled = {kind: wait(self._compiled[kind]) for kind in dict(groups)}
        reports: list[Report] = []
        state = _joined(state)
        for kind, repeats in groups:
            for first in range(0, len(repeats), kind.room):
                some = repeats[first : first + kind.room]
                drawn = _joined(self._feed.draw(streams(kind.program), len(some), kind.room), AXIS)
                state, table = compiled[kind](state, self._resident, drawn, _joined(np.int32(len(some))))
                # Simulated CPU devices deadlock when some tens of calls are queued.
                jax.block_until_ready([report.table for report in reports[-4:-3]])
                reports.append(Report(some, table))
        return _own(state), reports

    def check(self, state: State) -> None:
        """Traces the first step, for which the state's shapes are enough."""
        self._lower(Kind(pieces(self._updates(0)), 1), state)

    def _start_compiling(self, whole: Program, state: State) -> list[Kind]:
        """Where a step cannot loop, each piece of it is a call of its own."""
        options = step_options(self._experiment.deterministic)
        looped = Kind(whole, self.most_repeats)
        if looped.room > 1 and not is_slow_in_a_loop(lowered := self._lower(looped, state)):
            kinds, new = [looped], {looped: lowered}
        else:
            kinds = [Kind((piece,), 1) for piece in whole]
            new = {kind: self._lower(kind, state) for kind in dict.fromkeys(kinds) if kind not in self._compiled}
        # On another thread, since Python handles no signal while its main one is inside XLA.
        self._compiled |= {kind: self._compiler.submit(_compile, lowered, options) for kind, lowered in new.items()}
        return kinds

    def _lower(self, kind: Kind, state: State) -> Any:
        experiment = self._experiment
        # XLA computes a repeated pass only once, unless it holds a collective, as batch normalisation's does.
        axis = AXIS if jax.device_count() > 1 else None

        def play(resident: Any, piece: Piece, state: State, drawn: Any) -> tuple[State, Metrics]:
            mine = [take(drawn, index) for index in range(len(streams((piece,))))]
            pairs = mine if resident is None else [take(resident, rows) for rows in mine]
            batches = [experiment.batch(examples, labels, self._classes) for examples, labels in pairs]
            return train_step(experiment, piece.phases, state, batches, axis=axis, ends_step=piece.ends_step)

        def call(state: State, resident: Any, drawn: Any, count: Array) -> tuple[State, Table]:
            return repeat(partial(play, resident), kind.program, state, drawn, count)

        mapped = jax.pmap(call, AXIS, in_axes=(None, None, 0, None), out_axes=None, donate_argnums=0)
        drawn = self._feed.like(len(streams(kind.program)), kind.room)
        return mapped.lower(state, self._feed.resident, drawn, np.int32(1))


def _compile(lowered: Any, options: dict[str, Any]) -> Any:
    return memory.checked(lowered.compile(options))


def _joined(tree: Any, *axes: str) -> Any:
    """Each process's arrays as parts of global ones. pmap would see to that, but not once it is compiled."""
    if not are_several():
        return tree
    return multihost_utils.host_local_array_to_global_array(tree, _all_devices(), PartitionSpec(*axes))


def _own(tree: Any) -> Any:
    if not are_several():
        return tree
    return multihost_utils.global_array_to_host_local_array(tree, _all_devices(), PartitionSpec())


def _all_devices() -> Mesh:
    """In pmap's order, which is by process."""
    return Mesh(np.array([d for index in range(jax.process_count()) for d in jax.local_devices(index)]), (AXIS,))


def check_split(batch_size: int, devices: int, microbatches: int) -> None:
    if batch_size % (parts := devices * microbatches):
        below = batch_size // parts * parts
        sizes = " or ".join(str(size) for size in (below, below + parts) if size)
        among = f"{devices} devices" if microbatches == 1 else f"{microbatches} microbatches on {describe_devices()}"
        raise InputError(f"batch_size={batch_size} does not divide among {among}. Try {sizes}.")
