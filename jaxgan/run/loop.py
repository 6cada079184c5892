"""The training loop: start or resume, step, log, draw, save, and stop."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import jax
import numpy as np

from jaxgan import pictures
from jaxgan.data.dataset import Dataset
from jaxgan.description import describe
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

GRID_SIDE, POINTS = 10, 2_000


def train(experiment: Experiment, source: Source, folder: RunFolder) -> None:
    """Trains in the folder up to `experiment.steps`, from its newest good checkpoint if it has one."""
    settings = list(describe(experiment))
    experiment.check_terms_are_used()
    dataset = experiment.load_data()
    loop = _Loop(experiment, dataset, source, folder)
    say(headline(dataset, folder.path))
    with folder.locked():
        before = folder.check_is_same_run(settings, dataset.summary, source)
        folder.check_not_diverged(experiment.steps, source)
        loop.start(_first_state(experiment, dataset, folder))
        if loop.step == experiment.steps and loop.grid_path.exists():
            say("Nothing is left to train. To start afresh, choose another --workdir.")
        else:
            with stop_requests() as stop:
                # Traced before anything is written, so that a faulty experiment does not claim the folder.
                loop.prepare()
                folder.write_config(settings, dataset.summary, source)
                loop.run(stop, logged_every=before.get("log_every", 1))
    say(f"Finished {experiment.steps:,} steps. Pictures: {loop.grid_path}")


def headline(dataset: Dataset, workdir: Path) -> str:
    return f"Devices: {describe_devices()}\nData: {dataset}\nRun folder: {workdir}"


def _first_state(experiment: Experiment, dataset: Dataset, folder: RunFolder) -> State:
    initial = jax.jit(partial(experiment.initial_state, dataset), compiler_options=DETERMINISTIC)
    seed = np.uint32(experiment.seed)  # an argument, so that all seeds share one compiled program
    if (found := checkpoints.restore(folder.checkpoints)) is None:
        return initial(seed)
    step, arrays, _ = found
    require(
        step <= experiment.steps,
        f"{folder.path} is at step {step} already, past steps={experiment.steps}. Choose another --workdir.",
    )
    state = checkpoints.unflatten(arrays, initial.eval_shape(seed))
    checkpoints.set_aside_after(folder.checkpoints, step)
    say(f"Resuming from step {step}")
    return state


class _Loop:
    def __init__(self, experiment: Experiment, dataset: Dataset, source: Source, folder: RunFolder) -> None:
        self.experiment, self.dataset, self.source, self.folder = experiment, dataset, source, folder
        self.stepper, self.sampler = Stepper(experiment, dataset), Sampler(experiment, dataset.summary)
        self.unchecked: list[list[Metrics]] = []  # of the steps after `checked`
        self.metrics: dict[str, float] = {}  # of step `checked`

    def start(self, state: State) -> None:
        self.state = self.stepper.start(state)
        self.step = self.checked = int(state.step)

    def prepare(self) -> None:
        self.stepper.prepare(self.state, self.step)
        self.sampler.check()

    def run(self, stop: StopRequest, logged_every: int) -> None:
        # A run's last step is logged even when it is not due. Going on from there takes that line back.
        self.log = Log(self.folder.path, self.step, including=self.due(logged_every))
        try:
            with closing(Progress(self.step, self.experiment.steps)) as progress:
                self.take_steps(stop, progress)
        except Stopped:
            raise Stopped(f"Stopped and saved at step {self.step}. The same command resumes.") from None
        except Diverged as error:
            message = f"Training diverged at step {self.checked}: {error}"
            self.folder.mark_diverged(self.checked, message, self.source)
            saved = checkpoints.steps(self.folder.checkpoints)
            kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "No checkpoint was due before it."
            raise Diverged(f"{message}\n{kept} Try a lower learning rate or another loss.") from None

    def take_steps(self, stop: StopRequest, progress: Progress) -> None:
        experiment = self.experiment
        if self.due(experiment.sample_every) and not self.grid_path.exists():
            self.draw()
        while self.step < experiment.steps:
            with self.saving_if_cut_short():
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
                with self.saving_if_cut_short():
                    self.draw()

    @contextmanager
    def saving_if_cut_short(self) -> Iterator[None]:
        """Keeps the work so far on a stop, and on an error in a phase that runs for the first time."""
        try:
            yield
        except (Stopped, Exception) as error:
            is_whole = not any(leaf.is_deleted() for leaf in jax.tree.leaves(self.state))
            if is_whole and not isinstance(error, Diverged):
                self.save()
            raise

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
        checkpoints.save(self.folder.checkpoints, self.step, arrays, self.source.reference)

    @property
    def grid_path(self) -> Path:
        return self.folder.samples / f"{self.step:07d}.png"

    def draw(self) -> None:
        """A picture from the same latents each time: a grid, with a class for each row if there are classes."""
        self.check(through=self.step)
        weights = self.sampler.calibrated(self.sampler.weights_in(checkpoints.flatten(self.state)))

        def sample(count: int, labels: np.ndarray | None = None) -> np.ndarray:
            return np.concatenate(list(self.sampler.chunks(weights, count, 0, labels)))

        if not self.dataset.summary.is_images:
            picture = pictures.plot(sample(POINTS), self.dataset.some(POINTS))
        elif self.experiment.conditional:
            rows = np.resize(np.flatnonzero(self.dataset.summary.class_counts), GRID_SIDE)
            picture = pictures.grid(sample(GRID_SIDE**2, rows.repeat(GRID_SIDE)))
        else:
            picture = pictures.grid(sample(GRID_SIDE**2))
        pictures.save_png(picture, self.grid_path)
