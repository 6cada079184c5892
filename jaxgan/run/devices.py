"""`train_step` under pmap, on every local device. One device takes the same path as many."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError, require
from jaxgan.game.phases import Phase
from jaxgan.game.players import State
from jaxgan.game.step import Metrics, train_step
from jaxgan.run.experiment import Experiment
from jaxgan.run.feed import Feed, take
from jaxgan.settings import build

AXIS = "devices"
DETERMINISTIC = {"xla_gpu_deterministic_ops": True}
# Spares copies of donated parameters: 5% of a step of tfgan_mnist on jax 0.10.
_IN_PLACE = {"xla_cpu_copy_insertion_use_region_analysis": True}


class Program(NamedTuple):
    """What one compiled call of `train_step` does."""

    phases: tuple[Phase, ...]
    ends_step: bool


def programs(phases: Sequence[Phase]) -> list[Program]:
    """Cuts a step wherever a fresh phase repeats: 100 critic updates are more calls, not a longer program."""
    groups: list[list[Phase]] = [[]]
    for phase in phases:
        if phase.fresh and phase in groups[-1]:
            groups.append([])
        groups[-1].append(phase)
    return [Program(tuple(group), group is groups[-1]) for group in groups]


def describe_devices() -> str:
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"


class Stepper:
    """Holds the data on the devices, and takes a state from one step to the next."""

    def __init__(self, experiment: Experiment, dataset: Dataset) -> None:
        self._experiment, self._classes = experiment, len(dataset.classes)
        self._updates = build(experiment.updates)
        _check_split(experiment.batch_size, jax.local_device_count())
        self._everywhere = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
        self._feed = Feed(dataset, experiment.batch_size, experiment.seed, self._everywhere)
        self._compiler = ThreadPoolExecutor()
        self._compiled: dict[Program, Future[Any]] = {}

    def start(self, state: State) -> State:
        """Puts a state on the devices, and winds the data on to its step."""
        self._feed.wind(stream for step in range(int(state.step)) for stream in _streams(self._updates(step)))
        return jax.device_put(state, self._everywhere)

    def prepare(self, state: State, step: int) -> list[Program]:
        """Traces the programs that follow `step` steps, if they are new, and starts to compile them."""
        plan = programs(self._updates(step))
        for program in plan:
            if program not in self._compiled:
                lowered = self._lower(program, state)
                # On another thread, since Python handles no signal while its main one is inside XLA.
                self._compiled[program] = self._compiler.submit(lowered.compile, DETERMINISTIC | _IN_PLACE)
        return plan

    def step(
        self, state: State, step: int, wait: Callable[[Future[Any]], Any] = Future.result
    ) -> tuple[State, list[Metrics]]:
        """Starts the next step, which consumes `state`. If `wait` raises, the state is still whole."""
        plan = self.prepare(state, step)
        compiled = [wait(self._compiled[program]) for program in plan]
        metrics: list[Metrics] = []
        for program, call in zip(plan, compiled, strict=True):
            drawn = [self._feed.draw(stream) for stream in _streams(program.phases)]
            state, found = call(state, self._feed.resident, drawn)
            # Simulated CPU devices deadlock when some tens of calls are queued.
            jax.block_until_ready(metrics[-1:])
            metrics.append(found)
        return state, metrics

    def check(self, state: State) -> None:
        """Traces the first step, for which the state's shapes are enough."""
        for program in dict.fromkeys(programs(self._updates(0))):
            self._lower(program, state)

    def _lower(self, program: Program, state: State) -> Any:
        experiment = build(self._experiment)

        def step(state: State, resident: Any, drawn: list[Any]) -> tuple[State, Metrics]:
            pairs = drawn if resident is None else [take(resident, rows) for rows in drawn]
            batches = [experiment.batch(examples, labels, self._classes) for examples, labels in pairs]
            return train_step(experiment, program.phases, state, batches, axis=AXIS, ends_step=program.ends_step)

        mapped = jax.pmap(step, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)
        return mapped.lower(state, self._feed.resident, [self._feed.peek() for _ in _streams(program.phases)])


def _streams(phases: Sequence[Phase]) -> list[int]:
    """The generator's own updates read a stream apart, so the discriminator sees all of every epoch."""
    return [0 if phase.discriminator else 1 for phase in phases if phase.fresh]


def _check_split(batch_size: int, devices: int) -> None:
    require(jax.process_count() == 1, "jaxgan trains on the devices of one process, and JAX has several.")
    if batch_size % devices:
        below = batch_size // devices * devices
        sizes = " or ".join(str(size) for size in (below, below + devices) if size)
        raise InputError(f"batch_size={batch_size} does not divide among {devices} devices. Try {sizes}.")
