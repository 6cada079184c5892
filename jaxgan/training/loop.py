"""The training loop: step, log, draw, save, and stop."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager

import jax
import numpy as np

from jaxgan.data.dataset import Dataset
from jaxgan.errors import Diverged, Stopped
from jaxgan.game.checks import has_batch_norm
from jaxgan.game.phases import PLAYERS
from jaxgan.game.players import State
from jaxgan.metrics.evaluation import Scorer
from jaxgan.plots import pictures
from jaxgan.run import checkpoints, snapshots
from jaxgan.run.checkpoints import Arrays, Checkpoint
from jaxgan.run.experiment import PACING, Experiment
from jaxgan.run.folder import Config, RunFolder
from jaxgan.run.logs import SCORES, Interval, Log
from jaxgan.run.report import Reporter
from jaxgan.run.scores import Scoreboard
from jaxgan.run.source import Reference
from jaxgan.sampling.inference import Inference, weights_of
from jaxgan.sampling.sampler import Sampler
from jaxgan.system.console import TrainingProgress, say, warn
from jaxgan.system.signals import StopRequest
from jaxgan.training.hosts import Team, are_several
from jaxgan.training.programs import Report, by_step
from jaxgan.training.stepper import Stepper

STRIDE_SECONDS = 0.25  # a stop waits for two strides


def _strides(experiment: Experiment, step: int, most: int) -> Iterator[range]:
    """The steps left, in the runs that the devices take without the host. Their lengths change no result."""
    length, intervals = 1, [getattr(experiment, name) for name in (*PACING, "snapshot_every")]
    while step < experiment.steps:
        stops = [(step // every + 1) * every for every in intervals if every not in ("auto", None)]
        steps, start = range(step, min(step + length, *stops)), time.perf_counter()
        yield steps
        is_quick = time.perf_counter() - start < STRIDE_SECONDS
        length = min(max(length, 2 * len(steps)), most) if is_quick else max(length * 3 // 4, 1)
        step = steps.stop


class Loop:
    def __init__(
        self, experiment: Experiment, dataset: Dataset, folder: RunFolder, team: Team, sampling_batch: int
    ) -> None:
        self.experiment, self.dataset, self.folder, self.team = experiment, dataset, folder, team
        self.stepper = Stepper(experiment, dataset)
        self.inference = Inference(experiment, dataset.summary, sampling_batch)
        self.reporter, self.scoreboard = Reporter(folder), Scoreboard(folder)
        self.diagnostics = {f"{p}/{name}" for p in PLAYERS for name in getattr(experiment, p).diagnostics}
        self.scorer: Scorer | None = None
        self.unread: deque[tuple[list[Report], int]] = deque()  # each stride under way, and the images seen by its end

    def start(self, state: State, checkpoint: Checkpoint | None) -> None:
        self.state = self.stepper.start(state)
        self.step = int(state.step)
        log = (checkpoint and checkpoint.log) or {}
        self.interval, self.logged_step = Interval(log.get("totals")), log.get("step", 0)
        self.first_metrics = log.get("first", {})  # by which a later jaxgan can tell that it computes the same

    def prepare(self) -> None:
        self.stepper.prepare(self.state, range(self.step, self.step + 1))
        self.inference.check()
        checkpoints.orbax()  # now, so that a broken install loses no work
        if self.experiment.microbatches > 1 and has_batch_norm([self.state.generator, self.state.discriminator]):
            size = self.experiment.batch_size // self.experiment.microbatches
            warn(f"Batch normalisation sees one microbatch at a time, of {size} examples.")

    def try_first_step(self, fresh: Callable[[], State], stop: StopRequest) -> dict[str, float]:
        """The metrics of a new state's first step. The run's own waits on the host, since two may not fit."""
        self.state = jax.device_get(self.state)
        try:
            _, reports = self.stepper.advance(self.stepper.start(fresh()), range(1), stop.wait)
            return by_step(reports, self.diagnostics)[1]
        except Stopped:
            raise Stopped(f"Stopped at step {self.step}, which is saved. The same command resumes.") from None
        finally:
            self.state = self.stepper.start(self.state)

    def run(self, stop: StopRequest, source: Reference, before: Config) -> None:
        """`before` has the settings with which the run got to its present step."""
        self.stop, self.source = stop, source
        self.take_back(before)
        try:
            with closing(TrainingProgress(self.step, self.experiment.steps)) as self.progress:
                self.take_steps()
        except Stopped:
            self.reporter.write("Stopped", self.step)
            raise Stopped(f"Stopped and saved at step {self.step}. The same command resumes.") from None
        except Diverged as error:
            step = error.step or self.step
            message = f"Training diverged at step {step}: {error}"
            self.folder.mark_diverged(step, message)
            self.reporter.write(message, step, animate=True)
            saved = checkpoints.steps(self.folder.checkpoints)
            kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "No checkpoint was due before it."
            raise Diverged(f"{message}\n{kept} Try a lower learning rate or another loss.", step) from None

    def take_back(self, before: Config) -> None:
        """Cuts the log and the scores to what an unbroken run would have had at this step."""
        protocols = self.scorer.protocols if self.scorer else None
        logged = scored = True
        if before.get("steps") == self.step < self.experiment.steps:  # it was logged and scored for being the last
            logged = self.step % before["log_every"] == 0
            # Under another evaluation there is no unbroken run to be equal to.
            scored = self.step % before.get("evaluate_every", 1) == 0 or not self.scoreboard.goes_on_with(protocols)
        self.log = Log(self.folder, self.step, logged, scored)
        is_redone = not self.step or not scored or self.score_is_due()
        self.scoreboard.begin(self.step if is_redone else self.step + 1, protocols)

    def take_steps(self) -> None:
        if self.step == self.experiment.steps and self.interval.totals and not self.log.has_losses(self.step):
            self.log.add(self.step, {"images": self.stepper.images_seen, **self.interval.means()})  # it now ends here
        if self.step not in snapshots.steps(self.folder.snapshots) or self.step == self.experiment.steps:
            self.snapshot()
        self.watch(drawn=self.folder.grid(self.step).exists())
        for steps in _strides(self.experiment, self.step, self.stepper.most_repeats):
            with self.saving_if_cut_short():
                self.stop.check()
                # Once the others have set out on these steps, there is no stopping before their end.
                wait = Future.result if are_several() else self.stop.wait
                self.state, reports = self.stepper.advance(self.state, self.team.next_steps(steps), wait)
            self.step = steps.stop
            self.unread.append((reports, self.stepper.images_seen))
            # While the devices are busy, one stride behind, so that they never wait for the host.
            self.read(leave=int(not jax.tree.leaves(reports[-1].table)[0].is_ready()))
            if self.due(self.experiment.checkpoint_every):
                self.save()
            self.snapshot()
            self.watch()
            self.reporter.keep_current(self.step)

    def watch(self, drawn: bool = False) -> None:
        """Scores and draws this step, where that is due and not yet done."""
        scores, draws = self.score_is_due(), self.due(self.experiment.sample_every) and not drawn
        if scores or draws:
            self.read()
            with self.saving_if_cut_short():
                sampler = self.inference.sampler(self.inference.calibrated(weights_of(self.state)))
                if scores:
                    self.score(sampler)
                if draws:
                    picture = sampler.picture(self.dataset)
                    self.folder.write(lambda: pictures.save_png(picture, self.folder.grid(self.step)))

    @contextmanager
    def saving_if_cut_short(self) -> Iterator[None]:
        """Keeps the work so far on a stop, and on an error in a phase that runs for the first time."""
        try:
            yield
        except (Stopped, Exception) as error:
            is_whole = not any(leaf.is_deleted() for leaf in jax.tree.leaves(self.state))
            if is_whole and self.step and not isinstance(error, Diverged):
                self.save()
            raise

    def due(self, every: int, step: int | None = None) -> bool:
        step = self.step if step is None else step
        return step > 0 and (step % every == 0 or step == self.experiment.steps)

    def score_is_due(self) -> bool:
        return bool(self.scorer) and self.due(self.experiment.evaluate_every) and not self.log.has_scores(self.step)

    def read(self, leave: int = 0) -> None:
        """Waits for the strides under way, makes sure that each step's metrics are finite, and logs those due."""
        while len(self.unread) > leave:
            reports, images = self.unread.popleft()
            for step, metrics in by_step(reports, self.diagnostics).items():
                self.interval.add(metrics)
                if step == 1 and self.experiment.start_from is None:
                    self.first_metrics = metrics
            self.progress.reach(step)
            if self.due(self.experiment.log_every, step):
                self.progress.report(step, means := self.interval.means())
                self.log.add(step, {"images": images, **means})
            if step % self.experiment.log_every == 0:  # not at a last step, from which the run may go on
                self.interval, self.logged_step = Interval(), step

    def save(self) -> None:
        self.read()
        if self.step in checkpoints.steps(self.folder.checkpoints):
            return
        arrays = _finite(checkpoints.flatten(self.state))
        self.log.sync()
        log = {"step": self.logged_step, "totals": self.interval.totals, "first": self.first_metrics}
        # The runner-up too: if the best is the last step, training on takes its score back.
        best = {step for ranking in self.scoreboard.rankings() for step in ranking[:2]}
        self.folder.write(lambda: checkpoints.save(self.folder.checkpoints, self.step, arrays, self.source, log, best))

    def snapshot(self) -> None:
        experiment, every = self.experiment, self.experiment.snapshot_every
        intervals = (experiment.sample_every, experiment.checkpoint_every) if every == "auto" else (every,)
        if every and any(map(self.due, intervals)):  # type: ignore[arg-type]
            self.read()
            arrays, lasting = _finite(snapshots.arrays_of(self.state)), every != "auto" or self.step == experiment.steps
            with self.saving_if_cut_short():
                self.folder.write(
                    lambda: snapshots.save(self.folder.snapshots, self.step, arrays, self.source, lasting)
                )

    def score(self, sampler: Sampler) -> None:
        assert self.scorer
        chunks = sampler.chunks(self.scorer.count, self.scorer.seed)
        scores = {name: score.value for name, score in self.scorer(self.stop.between(chunks)).items()}
        self.scoreboard.add(self.step, scores)
        self.log.add(self.step, {SCORES + name: value for name, value in scores.items()})
        is_best = self.scoreboard.rankings()[-1][0] == self.step
        say(f"Scores at step {self.step}: {', '.join(f'{k} {x:.4g}' for k, x in scores.items())}{' (best)' * is_best}")
        if is_best:
            self.save()


def _finite(arrays: Arrays) -> Arrays:
    for path, array in arrays.items():
        # Not the states of optimisers and terms, where infinity may stand for "no best value yet".
        if (path[0] == "ema" or path[1:2] in (("params",), ("stats",))) and not np.isfinite(array).all():
            raise Diverged(f"{'.'.join(path)} is not finite.")
    return arrays
