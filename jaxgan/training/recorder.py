"""Keeps a run's folder as training goes: the log, checkpoints, snapshots, scores, grids and the page."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import jax
import numpy as np

from jaxgan.errors import Diverged, Stopped
from jaxgan.game.state import State
from jaxgan.metrics.evaluation import Scorer
from jaxgan.plots import pictures
from jaxgan.run import checkpoints, snapshots
from jaxgan.run.checkpoints import Arrays
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import Config, RunFolder
from jaxgan.run.logs import SCORES, Interval, Log
from jaxgan.run.report import Report
from jaxgan.run.scores import Scoreboard
from jaxgan.sampling.inference import Inference, sampled_weights
from jaxgan.sampling.sampler import Sampler
from jaxgan.system.console import TrainingProgress, say
from jaxgan.system.signals import StopRequest
from jaxgan.training.programs import CallMetrics, read_metrics


class Recorder:
    """Writes whatever is due at each step that it is given, in a folder that has its config.json.

    Args:
        before: the settings with which the run got to its present step. Empty for a new run.
        log_state: what the checkpoint that the run resumes from holds of the log.
        reals: some of the data, for plots of vectors.
    """

    def __init__(
        self,
        experiment: Experiment,
        folder: RunFolder,
        inference: Inference,
        scorer: Scorer | None = None,
        before: Config | None = None,
        log_state: Config | None = None,
        reals: np.ndarray | None = None,
    ) -> None:
        self.experiment, self._folder, self._inference, self._scorer = experiment, folder, inference, scorer
        self._before, self._reals, log_state = before or {}, reals, log_state or {}
        self._source = folder.read_config()["source"]
        self._report, self._scoreboard = Report(folder), Scoreboard(folder)
        self._interval, self._logged_step = Interval(log_state.get("totals")), log_state.get("step", 0)
        self._first_metrics = log_state.get("first", {})  # by which a later jaxgan can tell that it computes the same
        self._unread: deque[tuple[list[CallMetrics], int]] = deque()  # steps under way, and the images seen by then
        self._unsent: deque[dict[str, Any]] = deque()  # rows for the callbacks

    @contextmanager
    def recording(self, state: State, images_seen: int, stop: StopRequest) -> Iterator[None]:
        """Opens the log at the state's step, and in the end says on the page how training ended."""
        self._state, self.step, self._stop = state, int(state.step), stop
        self._rewind()
        try:
            with closing(TrainingProgress(self.step, self.experiment.steps)) as self._progress:
                self._catch_up(images_seen)
                yield
        except Stopped:
            self._report.write("Stopped", self.step)
            self._call_back()
            raise Stopped(f"Stopped and saved at step {self.step}. The same command resumes.") from None
        except Diverged as error:
            step = error.step or self.step
            message = f"Training diverged at step {step}: {error}"
            self._folder.mark_diverged(step, message)
            self._report.write(message, step, animate=True)
            self._call_back()
            saved = checkpoints.steps(self._folder.checkpoints)
            kept = f"The checkpoint of step {saved[-1]} is kept." if saved else "No checkpoint was due before it."
            raise Diverged(f"{message}\n{kept} Try a lower learning rate or another loss.", step) from None
        self._report.write("Finished", self.step, animate=True)

    def record(self, state: State, step: int, metrics: list[CallMetrics], images_seen: int) -> None:
        """Takes the state after some more steps, which the devices may still be computing."""
        self._state, self.step = state, step
        self._unread.append((metrics, images_seen))
        # While the devices are busy, the host reads one call behind, so that they never wait for it.
        self._read_metrics(leave=0 if metrics[-1].rows.values.is_ready() else 1)
        if self._is_due(self.experiment.checkpoint_every):
            self.save()
        self._snapshot()
        self._score_and_draw()
        self._report.keep_current(step)

    @contextmanager
    def saving_on_error(self) -> Iterator[None]:
        """Keeps the work so far on a stop, or on an error such as that of a phase which runs for the first time."""
        try:
            yield
        except (Stopped, SystemExit, Exception) as error:
            is_whole = not any(leaf.is_deleted() for leaf in jax.tree.leaves(self._state))
            if is_whole and self.step and not isinstance(error, Diverged):
                self.save()
            raise

    def save(self) -> None:
        self._read_metrics()
        if self.step in checkpoints.steps(self._folder.checkpoints):
            return
        folder, arrays = self._folder, _checked_finite(checkpoints.flatten(self._state))
        self._log.sync()
        log_state = {"step": self._logged_step, "totals": self._interval.totals, "first": self._first_metrics}
        # The runner-up too: if the best is the last step, training on removes its score.
        best = {step for ranking in self._scoreboard.rankings() for step in ranking[:2]}
        folder.write(lambda: checkpoints.save(folder.checkpoints, self.step, arrays, self._source, log_state, best))

    def _rewind(self) -> None:
        """Cuts the log and the scores back to what an unbroken run would have had at this step."""
        before, protocols = self._before, self._scorer.protocols if self._scorer else None
        keeps_losses = keeps_scores = True
        if before.get("steps") == self.step < self.experiment.steps:  # it was logged and scored for being the last
            keeps_losses = self.step % before["log_every"] == 0
            # Under another evaluation there is no unbroken run to be equal to.
            was_due = self.step % before.get("evaluate_every", 1) == 0
            keeps_scores = was_due or not self._scoreboard.goes_on_with(protocols)
        self._log = Log(self._folder, self.step, keeps_losses, keeps_scores)
        is_scored_again = not self.step or not keeps_scores or self._is_score_due()
        self._scoreboard.begin(self.step if is_scored_again else self.step + 1, protocols)

    def _catch_up(self, images_seen: int) -> None:
        """Writes what is due at the step from which the run resumes, and is missing."""
        is_last = self.step == self.experiment.steps
        if is_last and self._interval.totals and not self._log.has_losses(self.step):
            self._add_row(self.step, {"images": images_seen, **self._interval.means()})
        if is_last or self.step not in snapshots.steps(self._folder.snapshots):
            self._snapshot()
        self._score_and_draw(is_drawn=self._folder.grid(self.step).exists())

    def _read_metrics(self, leave: int = 0) -> None:
        """Waits for the steps under way, makes sure that each one's metrics are finite, and logs those due."""
        while len(self._unread) > leave:
            calls, images_seen = self._unread.popleft()
            for step, metrics in read_metrics(calls, self.experiment.diagnostics).items():
                self._interval.add(metrics)
                if step == 1 and self.experiment.start_from is None:
                    self._first_metrics = metrics
            self._progress.reach(step)
            if self._is_due(self.experiment.log_every, step):
                self._progress.report(step, means := self._interval.means())
                self._add_row(step, {"images": images_seen, **means})
            if step % self.experiment.log_every == 0:  # not at a last step, from which the run may go on
                self._interval, self._logged_step = Interval(), step

    def _snapshot(self) -> None:
        experiment, folder, every = self.experiment, self._folder, self.experiment.snapshot_every
        intervals = (experiment.sample_every, experiment.checkpoint_every) if every == "auto" else (every,)
        if every and any(map(self._is_due, intervals)):  # type: ignore[arg-type]
            self._read_metrics()
            arrays = _checked_finite(snapshots.arrays_of(self._state))
            lasting = every != "auto" or self.step == experiment.steps
            with self.saving_on_error():
                folder.write(lambda: snapshots.save(folder.snapshots, self.step, arrays, self._source, lasting))

    def _score_and_draw(self, is_drawn: bool = False) -> None:
        scores, draws = self._is_score_due(), self._is_due(self.experiment.sample_every) and not is_drawn
        if scores or draws:
            self._read_metrics()
            with self.saving_on_error():
                sampler = self._inference.sampler(self._inference.calibrated(sampled_weights(self._state)))
                if scores:
                    self._score(sampler)
                if draws:
                    self._draw(sampler)
        with self.saving_on_error():
            self._call_back()

    def _score(self, sampler: Sampler) -> None:
        scorer = self._scorer
        assert scorer
        chunks = sampler.following(scorer.reference).chunks(scorer.count, scorer.seed, scorer.inputs)
        scores = {name: score.value for name, score in scorer(self._stop.between(chunks)).items()}
        self._scoreboard.add(self.step, scores)
        self._add_row(self.step, {SCORES + name: value for name, value in scores.items()})
        is_best = self._scoreboard.rankings()[-1][0] == self.step
        listing = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
        say(f"Scores at step {self.step}: {listing}{' (best)' if is_best else ''}")
        if is_best:
            self.save()

    def _draw(self, sampler: Sampler) -> None:
        picture = sampler.picture(self._reals)
        self._folder.write(lambda: pictures.save_png(picture, self._folder.grid(self.step)))
        self._log.add_grid(self.step)
        self._unsent.append({"step": self.step, "samples": picture})

    def _add_row(self, step: int, values: dict[str, Any]) -> None:
        self._log.add(step, values)
        self._unsent.append({"step": step, **values})

    def _call_back(self) -> None:
        """Runs apart from the writing, so that a callback which fails cannot keep the run from being saved."""
        while self._unsent:
            row = self._unsent.popleft()
            for callback in self.experiment.callbacks or ():
                callback(dict(row))

    def _is_due(self, every: int, step: int | None = None) -> bool:
        step = self.step if step is None else step
        return step > 0 and (step % every == 0 or step == self.experiment.steps)

    def _is_score_due(self) -> bool:
        is_due = self._scorer is not None and self._is_due(self.experiment.evaluate_every)
        return is_due and not self._log.has_scores(self.step)


def _checked_finite(arrays: Arrays) -> Arrays:
    for path, array in arrays.items():
        # Not the states of optimisers and terms, where infinity may stand for "no best value yet".
        if (path[0] == "ema" or path[1:2] in (("params",), ("stats",))) and not np.isfinite(array).all():
            raise Diverged(f"{'.'.join(path)} is not finite.")
    return arrays
