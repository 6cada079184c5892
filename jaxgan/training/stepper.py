"""`train_step` compiled under pmap, on every device of every process."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError
from jaxgan.game.state import State
from jaxgan.game.step import Metrics, train_step
from jaxgan.pretrained import frozen
from jaxgan.run.experiment import Experiment
from jaxgan.run.frozen_weights import frozen_networks
from jaxgan.system.xla import describe_devices, is_slow_in_a_loop, step_options
from jaxgan.training import cpu_gradients, memory
from jaxgan.training.feed import Feed, gather
from jaxgan.training.hosts import AXIS, to_global, to_local
from jaxgan.training.programs import CallMetrics, MetricRows, Program, Segment, run_program, segments, streams

MAX_STEPS_PER_CALL = 256


class Stepper:
    """Holds the data and any frozen weights on the devices, and takes a state through steps."""

    def __init__(self, experiment: Experiment, dataset: Dataset) -> None:
        check_split(experiment.batch_size, jax.device_count(), experiment.microbatches)
        self._experiment, self._data, self._updates = experiment, dataset.summary, build(experiment.updates)
        self._replicated = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
        arrays = dataset.examples, dataset.labels if experiment.is_conditional(dataset.summary) else None
        paired = dataset.paired or arrays[1] is None
        self.feed = Feed(arrays, experiment.batch_size, experiment.seed, self._replicated, paired)
        self._frozen = frozen_networks(experiment)
        # Arguments of every call. As constants they would be compiled into each program.
        weights = jax.device_put([network.load().arrays for network in self._frozen], self._replicated)
        self._constants = self.feed.resident, weights
        self._global_constants = to_global(self._constants)
        self.max_steps_per_call = 1 if self.feed.resident is None else MAX_STEPS_PER_CALL
        self._compiler = ThreadPoolExecutor()
        self._programs: dict[tuple[Segment, ...], list[Program]] = {}  # that each kind of step calls, in order
        self._compiled: dict[Program, Future[Any]] = {}

    def start(self, state: State) -> State:
        """Puts a state on the devices, and moves the data on to its step."""
        self.feed.seek(stream for step in range(int(state.step)) for stream in streams(self._updates(step)))
        return jax.device_put(state, self._replicated)

    def advance(
        self, state: State, steps: range, wait: Callable[[Future[Any]], Any] = Future.result
    ) -> tuple[State, list[CallMetrics]]:
        """Starts these steps, which consume `state`. If `wait` raises during compilation, the state is still whole."""
        plan = self.prepare(state, steps)
        groups = [(program, [step for step, _ in group]) for program, group in groupby(plan, itemgetter(1))]
        compiled = {program: wait(self._compiled[program]) for program in dict(groups)}
        calls: list[CallMetrics] = []
        state = to_global(state)
        for program, numbers in groups:
            for first in range(0, len(numbers), program.max_repeats):
                some = numbers[first : first + program.max_repeats]
                data = to_global(self.feed.draw(program.streams, len(some), program.max_repeats), AXIS)
                state, rows = compiled[program](state, self._global_constants, data, to_global(np.int32(len(some))))
                # Simulated CPU devices deadlock when some tens of calls are queued.
                jax.block_until_ready([call.rows for call in calls[-4:-3]])
                calls.append(CallMetrics(some, rows))
        return to_local(state), calls

    def prepare(self, state: State, steps: range) -> list[tuple[int, Program]]:
        """Lists the programs that these steps call, with each step's number. Starts to compile any that is new."""
        plan = []
        for done in steps:
            if (its_segments := segments(self._updates(done))) not in self._programs:
                self._programs[its_segments] = self._start_compiling(its_segments, state)
            plan += [(done + 1, program) for program in self._programs[its_segments]]
        return plan

    def check(self, state: State) -> None:
        """Traces the first step, for which the state's shapes are enough."""
        self._lower(Program(segments(self._updates(0)), 1), state)

    def _lower(self, program: Program, state: State) -> Any:
        """Traces a program. This is the one place where training calls `train_step`."""
        # XLA computes a repeated pass only once, unless it holds a collective, as batch normalisation's does.
        axis = AXIS if jax.device_count() > 1 else None
        step = partial(train_step, self._experiment, axis=axis, run_gradient=cpu_gradients.tuning_for(state))

        def on_each_device(state: State, constants: Any, data: Any, repeats: Array) -> tuple[State, MetricRows]:
            resident, frozen_weights = constants

            def call_train_step(segment: Segment, state: State, data: Any) -> tuple[State, Metrics]:
                drawn = [jax.tree.map(itemgetter(index), data) for index in range(len(streams(segment.phases)))]
                pairs = drawn if resident is None else [gather(resident, rows) for rows in drawn]
                batches = [self._experiment.batch(examples, labels, self._data) for examples, labels in pairs]
                return step(segment.phases, state, batches, ends_step=segment.ends_step)

            with frozen.using(dict(zip(self._frozen, frozen_weights, strict=True))):
                return run_program(program, call_train_step, state, data, repeats)

        mapped = jax.pmap(on_each_device, AXIS, in_axes=(None, None, 0, None), out_axes=None, donate_argnums=0)
        data = self.feed.like(len(program.streams), program.max_repeats)
        return mapped.lower(state, self._constants, data, np.int32(1))

    def _start_compiling(self, segments: tuple[Segment, ...], state: State) -> list[Program]:
        """A step is one program that loops. Where it cannot loop, each segment is a program of its own."""
        looped = Program(segments, self.max_steps_per_call)
        if looped.max_repeats > 1 and not is_slow_in_a_loop(lowered := self._lower(looped, state)):
            programs, new = [looped], {looped: lowered}
        else:
            programs = [Program((segment,), 1) for segment in segments]
            new = {each: self._lower(each, state) for each in dict.fromkeys(programs) if each not in self._compiled}
        # On another thread, since Python handles no signal while its main one is inside XLA.
        options = step_options(self._experiment.deterministic)
        self._compiled |= {each: self._compiler.submit(_compile, options, lowered) for each, lowered in new.items()}
        return programs


def _compile(options: dict[str, Any], lowered: Any) -> Any:
    return memory.checked(lowered.compile(options))


def check_split(batch_size: int, devices: int, microbatches: int) -> None:
    if batch_size % (parts := devices * microbatches):
        below = batch_size // parts * parts
        sizes = " or ".join(str(size) for size in (below, below + parts) if size)
        among = f"{devices} devices" if microbatches == 1 else f"{microbatches} microbatches on {describe_devices()}"
        raise InputError(f"batch_size={batch_size} does not divide among {among}. Try {sizes}.")
