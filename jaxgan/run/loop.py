"""The training loop: step, log, draw, save, and stop."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path

import jax
import numpy as np

from jaxgan import pictures
from jaxgan.data.dataset import Dataset
from jaxgan.errors import Diverged, Stopped, require
from jaxgan.game.phases import PLAYERS
from jaxgan.game.players import State
from jaxgan.metrics.evaluation import Scorer
from jaxgan.run import checkpoints
from jaxgan.run.console import Progress, say, warn
from jaxgan.run.devices import Stepper
from jaxgan.run.experiment import PACING, Experiment
from jaxgan.run.folder import Config, RunFolder, Source
from jaxgan.run.inference import Inference, weights_of
from jaxgan.run.logs import SCORES, Log
from jaxgan.run.processes import Team, are_several
from jaxgan.run.programs import Report
from jaxgan.run.report import Reporter
from jaxgan.run.sampling import Sampler
from jaxgan.run.scores import Scoreboard
from jaxgan.run.stopping import StopRequest

STRIDE_SECONDS = 0.25  # a stop waits for two strides


def _strides(experiment: Experiment, step: int, most: int) -> Iterator[range]:
    """The steps left, in the runs that the devices take without the host. Their lengths change no result."""
    length = 1
    while step < experiment.steps:
        stops = [(step // every + 1) * every for every in (getattr(experiment, name) for name in PACING)]
        steps, start = range(step, min(step + length, *stops)), time.perf_counter()
        yield steps
        is_quick = time.perf_counter() - start < STRIDE_SECONDS
        length = min(max(length, 2 * len(steps)), most) if is_quick else max(length * 3 // 4, 1)
        step = steps.stop


class Loop:
    def __init__(self, experiment: Experiment, dataset: Dataset, source: Source, folder: RunFolder, team: Team) -> None:
        self.experiment, self.dataset, self.source, self.folder, self.team = experiment, dataset, source, folder, team
        self.stepper, self.inference = Stepper(experiment, dataset), Inference(experiment, dataset.summary)
        self.reporter = Reporter(folder)
        self.diagnostics = {f"{p}/{name}" for p in PLAYERS for name in getattr(experiment, p).diagnostics}
        self.scorer: Scorer | None = None
        self.scoreboard = Scoreboard(folder.path)
        self.unread: deque[list[Report]] = deque()  # of each stride that is under way

    def start(self, state: State) -> None:
        self.state = self.stepper.start(state)
        self.step = int(state.step)

    def prepare(self) -> None:
        self.stepper.prepare(self.state, range(self.step, self.step + 1))
        self.inference.check()
        checkpoints.orbax()  # now, so that a broken install loses no work
        stats = checkpoints.flatten([self.state.generator.stats, self.state.discriminator.stats])
        if self.experiment.microbatches > 1 and any(path[-1] == "var" for path in stats):
            size = self.experiment.batch_size // self.experiment.microbatches
            require(size > 1, "Batch normalisation needs more than 1 example in a microbatch. Lower microbatches.")
            warn(f"Batch normalisation sees one microbatch at a time, of {size} examples.")

    def run(self, stop: StopRequest, before: Config) -> None:
        """`before` has the settings with which the run got to its present step."""
        ended_here = self.step == before.get("steps")
        logged, scored = (not ended_here or self.due(before.get(name, 1)) for name in ("log_every", "evaluate_every"))
        # Under another evaluation there is no unbroken run to be equal to.
        scored = scored or not (self.scorer and self.scoreboard.goes_on_with(self.scorer.protocols))
        self.stop, self.log = stop, Log(self.folder.path, self.step, logged, scored)
        if self.scorer:
            self.scoreboard.begin(self.step + self.log.has_scores(self.step), self.scorer.protocols)
        try:
            with closing(Progress(self.step, self.experiment.steps)) as self.progress:
                self.take_steps()
        except Stopped:
            self.reporter.write("Stopped", self.step)
            raise Stopped(f"Stopped and saved at step {self.step}. The same command resumes.") from None
        except Diverged as error:
            step = error.step or self.step
            message = f"Training diverged at step {step}: {error}"
            self.folder.mark_diverged(step, message, self.source)
            self.reporter.write(message, step, animate=True)
            saved = checkpoints.steps(self.folder.checkpoints)
            kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "No checkpoint was due before it."
            raise Diverged(f"{message}\n{kept} Try a lower learning rate or another loss.", step) from None

    def take_steps(self) -> None:
        self.watch(drawn=self.grid_path.exists())
        for steps in _strides(self.experiment, self.step, self.stepper.most_repeats):
            with self.saving_if_cut_short():
                self.stop.check()
                # Once the others have set out on these steps, there is no stopping before their end.
                wait = Future.result if are_several() else self.stop.wait
                self.state, reports = self.stepper.advance(self.state, self.team.next_steps(steps), wait)
            self.step = steps.stop
            self.unread.append(reports)
            # While the devices are busy, one stride behind, so that they never wait for the host.
            self.read(leave=int(not jax.tree.leaves(reports[-1].table)[0].is_ready()))
            if self.due(self.experiment.checkpoint_every):
                self.save()
            self.watch()
            self.reporter.keep_current(self.step)

    def watch(self, drawn: bool = False) -> None:
        """Scores and draws this step, where that is due and not yet done."""
        scores = self.scorer and self.due(self.experiment.evaluate_every) and not self.log.has_scores(self.step)
        draws = self.due(self.experiment.sample_every) and not drawn
        if scores or draws:
            self.read()
            with self.saving_if_cut_short():
                sampler = self.inference.sampler(self.inference.calibrated(weights_of(self.state)))
                if scores:
                    self.score(sampler)
                if draws:
                    pictures.save_png(sampler.picture(self.dataset), self.grid_path)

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

    def due(self, every: int, step: int | None = None) -> bool:
        step = self.step if step is None else step
        return step > 0 and (step % every == 0 or step == self.experiment.steps)

    def read(self, leave: int = 0) -> None:
        """Waits for the strides under way, makes sure that each step's metrics are finite, and logs those due."""
        while len(self.unread) > leave:
            reports = self.unread.popleft()
            step = reports[-1].steps[-1]
            metrics = {name: value for report in reports for name, value in report.read(step, self.diagnostics).items()}
            self.progress.reach(step)
            if self.due(self.experiment.log_every, step):
                self.progress.report(step, metrics)
                self.log.add(step, metrics)

    def save(self) -> None:
        self.read()
        if self.step in checkpoints.steps(self.folder.checkpoints):
            return
        arrays = checkpoints.flatten(self.state)
        for path, array in arrays.items():
            # Not the states of optimisers and terms, where infinity may stand for "no best value yet".
            if (path[0] == "ema" or path[1:2] in (("params",), ("stats",))) and not np.isfinite(array).all():
                raise Diverged(f"{'.'.join(path)} is not finite.")
        self.log.sync()
        # The runner-up too: if the best is the last step, training on takes its score back.
        best = {step for ranking in self.scoreboard.rankings() for step in ranking[:2]}
        checkpoints.save(self.folder.checkpoints, self.step, arrays, self.source.reference, keep=best)

    def score(self, sampler: Sampler) -> None:
        evaluation = self.experiment.evaluation
        assert self.scorer and evaluation
        chunks = sampler.chunks(evaluation.count, evaluation.seed)
        scores = {name: score.value for name, score in self.scorer(self.stop.between(chunks)).items()}
        self.log.add(self.step, {SCORES + name: value for name, value in scores.items()})
        is_best = self.scoreboard.rankings()[-1][0] == self.step
        say(f"Scores at step {self.step}: {', '.join(f'{k} {x:.4g}' for k, x in scores.items())}{' (best)' * is_best}")
        if is_best:
            self.save()

    @property
    def grid_path(self) -> Path:
        return self.folder.grid(self.step)
