"""Scores during training: which protocols the logged ones had, and which steps scored best."""

import json
import math
from functools import cached_property
from typing import Any

from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError, check_integer
from jaxgan.metrics.evaluation import Protocol, Scorer, protocol_differences
from jaxgan.run import logs
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import RunFolder
from jaxgan.system import files
from jaxgan.system.console import say

NAME = "protocols.json"
MOST_SCORED = 1_000_000  # samples at each scoring in training


def scorer_for(experiment: Experiment, dataset: Dataset) -> Scorer | None:
    evaluation = experiment.evaluation
    if evaluation is None:
        return None
    check_integer("evaluation.count", evaluation.count or 1, 1, MOST_SCORED)
    if not evaluation.suits(dataset):
        say("Scores: none, since no bundled features suit this data. Set evaluation.features=Inception to have some.")
        return None
    if evaluation.split is not None:
        dataset = experiment.reference(evaluation.split, dataset.summary)
    scorer = Scorer(build(evaluation), dataset, ranks=True)
    say(f"Scores: {', '.join(scorer.protocols)} against {dataset.name}, every {experiment.evaluate_every:,} steps")
    if next(iter(scorer.protocols)) != next(iter(evaluation.metrics)):
        say("  KID chooses the best checkpoint, since a set has too few examples for the Fréchet distance.")
    return scorer


class Scoreboard:
    """`protocols.json` lists eras: a first step, and the protocol of each score that was logged from then on.

    Each era also has the values of its first score, so that the best checkpoint never depends on the log.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def begin(self, first_step: int, protocols: dict[str, Protocol] | None) -> None:
        """Takes back all from `first_step` on, which is about to be trained again."""
        eras = [era for era in self.eras if era["first_step"] < first_step]
        for era in eras:
            era["ranked"] = [pair for pair in era["ranked"] if pair[0] < first_step]
        if protocols and not _end_with(eras, protocols):
            eras.append({"first_step": first_step, "protocols": protocols, "ranked": []})
        if eras or self.eras:
            self.eras = eras
            files.write_json(self._folder.path / NAME, eras)

    def add(self, step: int, scores: dict[str, float]) -> None:
        self.eras[-1]["ranked"].append([step, next(iter(scores.values()))])
        files.write_json(self._folder.path / NAME, self.eras)

    def goes_on_with(self, protocols: dict[str, Protocol] | None) -> bool:
        return _end_with(self.eras, protocols)

    def protocols_at(self, step: int) -> dict[str, Protocol]:
        return next((era["protocols"] for era in reversed(self.eras) if era["first_step"] <= step), {})

    def rankings(self) -> list[list[int]]:
        """Scored steps, the best first: one list for each first metric that the run has had, the latest last."""
        left = [(next(iter(era["protocols"].values())), era["ranked"]) for era in self.eras if era["ranked"]]
        rankings: list[list[int]] = []
        while left:
            latest = left[-1][0]
            sign = -1 if latest["higher_is_better"] else 1
            pairs = [pair for protocol, some in left if not protocol_differences(protocol, latest) for pair in some]
            rankings.insert(0, [step for _, step in sorted((sign * value, step) for step, value in pairs)])
            left = [entry for entry in left if protocol_differences(entry[0], latest)]
        return rankings

    @cached_property
    def eras(self) -> list[dict[str, Any]]:
        path = self._folder.path / NAME
        try:
            eras = json.loads(path.read_bytes()) if path.exists() else []
        except ValueError as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or delete it to rank afresh.") from error
        if any("ranked" not in era for era in eras):  # run format 1 had the values only in the log
            curves = logs.Curves(logs.is_score).read(self._folder.path / logs.NAME)
            for era, end in zip(eras, [*(later["first_step"] for later in eras[1:]), math.inf], strict=True):
                pairs = curves[logs.SCORES + next(iter(era["protocols"]))].tolist()
                era["ranked"] = [[int(step), value] for step, value in pairs if era["first_step"] <= step < end]
        return eras


def _end_with(eras: list[dict[str, Any]], protocols: dict[str, Protocol] | None) -> bool:
    return bool(eras) and json.dumps(eras[-1]["protocols"]) == json.dumps(protocols)  # in which the order counts
