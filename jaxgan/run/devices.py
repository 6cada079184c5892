"""`train_step` under pmap, on every local device. One device takes the same path as many."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxgan.data.dataset import Dataset
from jaxgan.errors import Diverged, InputError, require
from jaxgan.game.phases import Phase
from jaxgan.game.players import State
from jaxgan.game.step import train_step
from jaxgan.run.experiment import Experiment
from jaxgan.run.feed import Feed, take
from jaxgan.settings import build

AXIS = "devices"
DETERMINISTIC = {"xla_gpu_deterministic_ops": True}
# These change no result.
_FASTER = {
    # Spares copies of donated parameters: 5% of a step of tfgan_mnist on jax 0.10.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # The whole step as one CUDA graph, in which independent kernels overlap: a quarter of a step on digits.
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONVOLUTION",
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
    "xla_gpu_graph_min_graph_size": 1,
}
# How often one call can repeat its program. On CPU, gradients inside a loop are many times slower.
MOST_REPEATS = {"cpu": 1, "accelerator": 256}

Table = dict[tuple[str, ...], Array]  # one entry, from the metrics' names to their values at each repeat


class Program(NamedTuple):
    """What one `train_step` does."""

    phases: tuple[Phase, ...]
    ends_step: bool


class Report(NamedTuple):
    """The metrics of one call, which stay on the device until they are read."""

    steps: list[int]  # to which each repeat belongs, counting from 1
    table: Table

    def read(self, step: int) -> dict[str, float]:
        """The last values, if they are of this step. Waits for the call, and makes sure that all are finite."""
        ((names, table),) = self.table.items()
        values = np.asarray(table)[: len(self.steps)]
        for repeat in np.flatnonzero(~np.isfinite(values).all(axis=1)):
            bad = [f"{name} is {x}" for name, x in zip(names, values[repeat], strict=True) if not np.isfinite(x)]
            raise Diverged(f"{', '.join(bad)}.", self.steps[repeat])
        return dict(zip(names, values[-1].tolist(), strict=True)) if self.steps[-1] == step else {}


def programs(phases: Sequence[Phase]) -> list[Program]:
    """Cuts a step wherever a fresh phase repeats: 100 critic updates are more repeats, not a longer program."""
    groups: list[list[Phase]] = [[]]
    for phase in phases:
        if phase.fresh and phase in groups[-1]:
            groups.append([])
        groups[-1].append(phase)
    return [Program(tuple(group), group is groups[-1]) for group in groups]


def describe_devices() -> str:
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"


class Stepper:
    """Holds the data on the devices, and takes a state through steps."""

    def __init__(self, experiment: Experiment, dataset: Dataset) -> None:
        self._experiment, self._classes = experiment, len(dataset.classes)
        self._updates = build(experiment.updates)
        _check_split(experiment.batch_size, jax.local_device_count())
        self._everywhere = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
        self._feed = Feed(dataset, experiment.batch_size, experiment.seed, self._everywhere)
        platform = "cpu" if jax.default_backend() == "cpu" else "accelerator"
        self.most_repeats = 1 if self._feed.resident is None else MOST_REPEATS[platform]
        self._compiler = ThreadPoolExecutor()
        self._compiled: dict[Program, Future[Any]] = {}

    def start(self, state: State) -> State:
        """Puts a state on the devices, and winds the data on to its step."""
        self._feed.wind(stream for step in range(int(state.step)) for stream in _streams(self._updates(step)))
        return jax.device_put(state, self._everywhere)

    def prepare(self, state: State, steps: range) -> list[tuple[int, Program]]:
        """The programs of these steps, counting from 0. Traces those that are new, and starts to compile them."""
        plan = [(step + 1, program) for step in steps for program in programs(self._updates(step))]
        options = _FASTER | (DETERMINISTIC if self._experiment.deterministic else {})
        for _, program in plan:
            if program not in self._compiled:
                # On another thread, since Python handles no signal while its main one is inside XLA.
                self._compiled[program] = self._compiler.submit(self._lower(program, state).compile, options)
        return plan

    def advance(
        self, state: State, steps: range, wait: Callable[[Future[Any]], Any] = Future.result
    ) -> tuple[State, list[Report]]:
        """Starts these steps, which consume `state`. If `wait` raises, the state is still whole."""
        plan = self.prepare(state, steps)
        groups = [(program, [step for step, _ in group]) for program, group in groupby(plan, lambda pair: pair[1])]
        compiled = {program: wait(self._compiled[program]) for program in dict(groups)}
        reports: list[Report] = []
        for program, repeats in groups:
            for first in range(0, len(repeats), self.most_repeats):
                some = repeats[first : first + self.most_repeats]
                drawn = self._feed.draw(_streams(program.phases), len(some), self.most_repeats)
                state, table = compiled[program](state, self._feed.resident, drawn, np.int32(len(some)))
                # Simulated CPU devices deadlock when some tens of calls are queued.
                jax.block_until_ready([report.table for report in reports[-4:-3]])
                reports.append(Report(some, table))
        return state, reports

    def check(self, state: State) -> None:
        """Traces the first step, for which the state's shapes are enough."""
        for program in dict.fromkeys(programs(self._updates(0))):
            self._lower(program, state)

    def _lower(self, program: Program, state: State) -> Any:
        experiment = build(self._experiment)

        def step(state: State, resident: Any, drawn: Any, repeat: int | Array) -> tuple[State, Table]:
            mine = [take(drawn, (repeat, batch)) for batch in range(len(_streams(program.phases)))]
            pairs = mine if resident is None else [take(resident, rows) for rows in mine]
            batches = [experiment.batch(examples, labels, self._classes) for examples, labels in pairs]
            state, found = train_step(
                experiment, program.phases, state, batches, axis=AXIS, ends_step=program.ends_step
            )
            names, values = zip(*sorted(found.items()), strict=True)
            return state, {names: jnp.stack(values)[None]}

        def repeated(state: State, resident: Any, drawn: Any, count: Array) -> tuple[State, Table]:
            if self.most_repeats == 1:
                return step(state, resident, drawn, 0)
            traced_once = jax.jit(step, inline=True)
            (names,) = traced_once.eval_shape(state, resident, drawn, count)[1]

            def body(repeat: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
                state, table = traced_once(carry[0], resident, drawn, repeat)
                return state, carry[1].at[repeat].set(table[names][0])

            # The count is an argument: a loop compiled for another length could differ in its last bits.
            empty = jnp.zeros((self.most_repeats, len(names)))
            state, values = lax.fori_loop(jnp.int32(0), count, body, (state, empty))
            return state, {names: values}

        mapped = jax.pmap(repeated, AXIS, in_axes=(None, None, 0, None), out_axes=None, donate_argnums=0)
        drawn = self._feed.like(len(_streams(program.phases)), self.most_repeats)
        return mapped.lower(state, self._feed.resident, drawn, np.int32(1))


def _streams(phases: Sequence[Phase]) -> list[int]:
    """The generator's own updates read a stream apart, so the discriminator sees all of every epoch."""
    return [0 if phase.discriminator else 1 for phase in phases if phase.fresh]


def _check_split(batch_size: int, devices: int) -> None:
    require(jax.process_count() == 1, "jaxgan trains on the devices of one process, and JAX has several.")
    if batch_size % devices:
        below = batch_size // devices * devices
        sizes = " or ".join(str(size) for size in (below, below + devices) if size)
        raise InputError(f"batch_size={batch_size} does not divide among {devices} devices. Try {sizes}.")
