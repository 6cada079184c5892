"""Scores during training: which protocols the logged ones had, and which steps scored best."""

import json
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError, check_integer
from jaxgan.metrics.evaluation import ScoreProtocol, Scorer, protocol_differences
from jaxgan.run import logs
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import RunFolder
from jaxgan.run.frozen_weights import check_unseen, hashes, recorded_hashes
from jaxgan.run.reference import NOT_HELD_OUT, check_can_pair, reference_for, takes_images
from jaxgan.system import files
from jaxgan.system.console import say

NAME = "protocols.json"
MAX_SCORED = 1_000_000  # samples at each scoring in training


def scorer_for(experiment: Experiment, dataset: Dataset) -> Scorer | None:
    evaluation, data, conditional = experiment.evaluation, dataset.summary, bool(experiment.conditional)
    if evaluation is None:
        return None
    check_integer("evaluation.count", evaluation.count or 1, 1, MAX_SCORED)
    if not evaluation.has_features_for(dataset):
        left = f"only {', '.join(evaluation.paired_metrics)}" if evaluation.paired_metrics else "none"
        say(f"Scores: {left}, since no bundled features suit this data. Set evaluation.features=Inception for more.")
        if not evaluation.paired_metrics:
            return None
        evaluation = replace(evaluation, metrics=dict(evaluation.paired_metrics))
    reference = reference_for(experiment, evaluation.split, dataset)
    check_can_pair(evaluation, data, conditional, reference.summary)
    # With one named split, paired inputs are drawn like any other condition, which stored runs' protocols rely on.
    is_drawn = not isinstance(evaluation.split, tuple) and (data.condition is None or data.condition.is_paired)
    each_once = takes_images(data, conditional) and not is_drawn
    scorer = Scorer(build(evaluation), reference, ranks=True, conditional=conditional, each_once=each_once)
    check_unseen(scorer, recorded_hashes(hashes(experiment)))
    say(f"Scores: {', '.join(scorer.protocols)} against {reference.name}, every {experiment.evaluate_every:,} steps")
    if reference is dataset and takes_images(data, conditional):
        say(f"  {NOT_HELD_OUT}")
    if next(iter(scorer.protocols)) != next(iter(evaluation.metrics)):
        say("  KID chooses the best checkpoint, since a set has too few examples for the Fréchet distance.")
    return scorer


class Scoreboard:
    """`protocols.json` lists periods of the run: a first step, and each score's protocol from then on.

    Each period also has the values of its first score, so that the best checkpoint never depends on the log.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def begin(self, first_step: int, protocols: dict[str, ScoreProtocol] | None) -> None:
        """Removes all from `first_step` on, which is about to be trained again."""
        periods = [period for period in self.periods if period["first_step"] < first_step]
        for period in periods:
            period["ranked"] = [pair for pair in period["ranked"] if pair[0] < first_step]
        if protocols and not _end_with(periods, protocols):
            periods.append({"first_step": first_step, "protocols": protocols, "ranked": []})
        if periods or self.periods:
            self.periods = periods
            files.write_json(self._folder.path / NAME, periods)

    def add(self, step: int, scores: dict[str, float]) -> None:
        self.periods[-1]["ranked"].append([step, next(iter(scores.values()))])
        files.write_json(self._folder.path / NAME, self.periods)

    def goes_on_with(self, protocols: dict[str, ScoreProtocol] | None) -> bool:
        return _end_with(self.periods, protocols)

    def protocols_at(self, step: int) -> dict[str, ScoreProtocol]:
        return next((period["protocols"] for period in reversed(self.periods) if period["first_step"] <= step), {})

    def rankings(self) -> list[list[int]]:
        """Scored steps, the best first: one list for each first metric that the run has had, the latest last."""
        left = [
            (next(iter(period["protocols"].values())), period["ranked"]) for period in self.periods if period["ranked"]
        ]
        rankings: list[list[int]] = []
        while left:
            latest = left[-1][0]
            sign = -1 if latest["higher_is_better"] else 1
            pairs = [pair for protocol, some in left if not protocol_differences(protocol, latest) for pair in some]
            rankings.insert(0, [step for _, step in sorted((sign * value, step) for step, value in pairs)])
            left = [entry for entry in left if protocol_differences(entry[0], latest)]
        return rankings

    @cached_property
    def periods(self) -> list[dict[str, Any]]:
        path = self._folder.path / NAME
        try:
            periods = json.loads(path.read_bytes()) if path.exists() else []
        except ValueError as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or delete it to rank afresh.") from error
        if any("ranked" not in period for period in periods):  # run format 1 had the values only in the log
            curves = logs.Curves(logs.is_score).read(self._folder.path / logs.NAME)
            for period, end in zip(periods, [*(later["first_step"] for later in periods[1:]), math.inf], strict=True):
                pairs = curves[logs.SCORES + next(iter(period["protocols"]))].tolist()
                period["ranked"] = [[int(step), value] for step, value in pairs if period["first_step"] <= step < end]
        return periods


def _end_with(periods: list[dict[str, Any]], protocols: dict[str, ScoreProtocol] | None) -> bool:
    return bool(periods) and json.dumps(periods[-1]["protocols"]) == json.dumps(protocols)  # in which the order counts
