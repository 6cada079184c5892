"""The training loop: start or resume, step, log, draw, save, and stop."""

import math
from contextlib import closing
from pathlib import Path

import jax
import numpy as np

from jaxgan import pictures
from jaxgan.data.dataset import Dataset
from jaxgan.errors import Diverged, Stopped, require
from jaxgan.game.players import State
from jaxgan.game.step import Metrics
from jaxgan.run import checkpoints
from jaxgan.run.console import Progress, say
from jaxgan.run.devices import DETERMINISTIC, Stepper, describe_devices
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import RunFolder, Source
from jaxgan.run.logs import Log
from jaxgan.run.sampling import Sampler
from jaxgan.run.stopping import StopRequest, stop_requests
from jaxgan.settings import describe

GRID_SIDE = 10


def train(experiment: Experiment, source: Source, folder: RunFolder) -> None:
    """Trains in the folder up to `experiment.steps`, from its newest good checkpoint if it has one."""
    settings = list(describe(experiment))
    dataset = experiment.load_data()
    stepper = Stepper(experiment, dataset)
    say(headline(dataset, folder.path))
    with folder.locked():
        folder.check_is_same_run(settings, dataset.summary, source)
        folder.check_not_diverged(experiment.steps, source)
        state = stepper.start(_first_state(experiment, dataset, folder))
        with stop_requests() as stop:
            if int(state.step) < experiment.steps:
                # Traced before anything is written, so that a faulty experiment does not claim the folder.
                stepper.prepare(state, int(state.step))
            folder.write_config(settings, dataset.summary, source)
            loop = _Loop(experiment, dataset, folder, stepper, state)
            try:
                with closing(Progress(loop.step, experiment.steps)) as progress:
                    loop.run(stop, progress)
            except Diverged as error:
                message = f"Training diverged at step {loop.checked}: {error}"
                folder.mark_diverged(loop.checked, message, source)
                saved = checkpoints.steps(folder.checkpoints)
                kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "No checkpoint was due before it."
                raise Diverged(f"{message}\n{kept} Try a lower learning rate or another loss.") from None
    say(f"Finished {experiment.steps:,} steps. Pictures: {loop.grid_path}")


def headline(dataset: Dataset, workdir: Path) -> str:
    return f"Devices: {describe_devices()}\nData: {dataset.summary}\nRun folder: {workdir}"


def _first_state(experiment: Experiment, dataset: Dataset, folder: RunFolder) -> State:
    initial = jax.jit(lambda: experiment.initial_state(dataset), compiler_options=DETERMINISTIC)
    if (found := checkpoints.restore(folder.checkpoints)) is None:
        return initial()
    step, arrays = found
    require(
        step <= experiment.steps,
        f"{folder.path} is at step {step} already, past steps={experiment.steps}. Choose another --workdir.",
    )
    state = checkpoints.unflatten(arrays, initial.eval_shape())
    checkpoints.set_aside_after(folder.checkpoints, step)
    say(f"Resuming from step {step}")
    return state


class _Loop:
    def __init__(self, experiment: Experiment, dataset: Dataset, folder: RunFolder, stepper: Stepper, state: State):
        self.experiment, self.folder, self.stepper, self.state = experiment, folder, stepper, state
        self.classes, self.sampler = len(dataset.classes), Sampler(experiment, dataset.summary)
        self.step = self.checked = int(state.step)
        self.unchecked: list[list[Metrics]] = []  # of the steps after `checked`
        self.metrics: dict[str, float] = {}  # of step `checked`
        # A run's last step is logged even when it is not due. Going on from there takes that line back.
        self.log = Log(folder.path, self.step, including=self.due(experiment.log_every))

    def run(self, stop: StopRequest, progress: Progress) -> None:
        experiment = self.experiment
        if self.due(experiment.sample_every) and not self.grid_path.exists():
            self.draw()
        try:
            while self.step < experiment.steps:
                self.state, metrics = self.stepper.step(self.state, self.step, stop.wait)
                self.step += 1
                self.unchecked.append(metrics)
                self.check(through=self.step - 1)  # one step behind, so that the devices never wait for the host
                progress.advance()
                if self.due(experiment.log_every):
                    self.check(through=self.step)
                    self.log.append(self.step, self.metrics)
                    progress.report(self.step, self.metrics)
                if self.due(experiment.checkpoint_every):
                    self.save()
                if self.due(experiment.sample_every):
                    self.draw()
        except Stopped:
            self.save()
            raise Stopped(f"Stopped and saved at step {self.step}. The same command resumes.") from None

    def due(self, every: int) -> bool:
        return self.step > 0 and (self.step % every == 0 or self.step == self.experiment.steps)

    def check(self, through: int) -> None:
        """Reads each step's metrics, which waits for that step, and makes sure that they are finite."""
        while self.checked < through:
            self.checked += 1
            self.metrics = {}
            for found in jax.device_get(self.unchecked.pop(0)):
                self.metrics |= {name: float(value) for name, value in found.items()}
                if bad := [f"{name} is {x}" for name, x in self.metrics.items() if not math.isfinite(x)]:
                    raise Diverged(f"{', '.join(bad)}.")

    def save(self) -> None:
        self.check(through=self.step)
        if self.step in checkpoints.steps(self.folder.checkpoints):
            return
        arrays = checkpoints.flatten(self.state)
        for path, array in arrays.items():
            # Not the states of optimisers and terms, where infinity may stand for "no best value yet".
            if (path[0] == "ema" or path[1:2] in (("params",), ("stats",))) and not np.isfinite(array).all():
                raise Diverged(f"{'.'.join(path)} is not finite.")
        self.log.sync()
        checkpoints.save(self.folder.checkpoints, self.step, arrays)

    @property
    def grid_path(self) -> Path:
        return self.folder.samples / f"{self.step:07d}.png"

    def draw(self) -> None:
        """A grid from the same latents each time, with a class for each row if there are classes."""
        self.check(through=self.step)
        weights = self.sampler.calibrated(self.sampler.weights_in(checkpoints.flatten(self.state)))
        rows = np.arange(GRID_SIDE).repeat(GRID_SIDE)
        labels = rows % self.classes if self.experiment.conditional else None
        images = np.concatenate(list(self.sampler.chunks(weights, len(rows), 0, labels)))
        pictures.save_png(pictures.grid(images), self.grid_path)
