"""The training loop. It drives the devices, and hands what they make to a `Recorder`."""

import time
from collections.abc import Iterator
from concurrent.futures import Future

from jaxgan.game.state import State
from jaxgan.run.experiment import PACING, Experiment
from jaxgan.system.signals import StopRequest
from jaxgan.training.hosts import Hosts, is_distributed
from jaxgan.training.recorder import Recorder
from jaxgan.training.stepper import Stepper

SECONDS_PER_CALL = 0.25  # a stop waits for two calls


def run_loop(state: State, stepper: Stepper, recorder: Recorder, hosts: Hosts, stop: StopRequest) -> None:
    """Trains from the state to the experiment's last step."""
    # Once other processes have set out on some steps, there is no stopping before their end.
    wait = Future.result if is_distributed() else stop.wait
    with recorder.recording(state, stepper.feed.images_seen, stop):
        for steps in step_ranges(recorder.experiment, recorder.step, stepper.max_steps_per_call):
            with recorder.saving_on_error():
                stop.check()
                state, metrics = stepper.advance(state, hosts.next_steps(steps), wait)
            recorder.record(state, steps.stop, metrics, stepper.feed.images_seen)


def follow(state: State, stepper: Stepper, hosts: Hosts, stop: StopRequest) -> None:
    """Takes the steps that the leading process takes, and writes nothing."""
    while steps := hosts.next_steps():
        state, _ = stepper.advance(state, steps)
        stop.check()


def step_ranges(experiment: Experiment, step: int, max_length: int) -> Iterator[range]:
    """Yields the steps left, in ranges that the devices take without the host. Their lengths change no result.

    A range ends wherever something is due to be recorded. Otherwise it grows for as long as it stays quick.
    """
    length, intervals = 1, [getattr(experiment, name) for name in (*PACING, "snapshot_every")]
    while step < experiment.steps:
        due = [(step // every + 1) * every for every in intervals if every not in ("auto", None)]
        steps, start = range(step, min(step + length, *due)), time.perf_counter()
        yield steps
        is_quick = time.perf_counter() - start < SECONDS_PER_CALL
        length = min(max(length, 2 * len(steps)), max_length) if is_quick else max(length * 3 // 4, 1)
        step = steps.stop
