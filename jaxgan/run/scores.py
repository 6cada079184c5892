"""Scores during training: which protocols the logged ones had, and which steps scored best."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from jaxgan import files
from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError
from jaxgan.metrics.evaluation import Protocol, Scorer, protocol_differences
from jaxgan.run import logs
from jaxgan.run.console import say
from jaxgan.run.experiment import Experiment


def scorer_for(experiment: Experiment, dataset: Dataset) -> Scorer | None:
    evaluation = experiment.evaluation
    if evaluation is None:
        return None
    if not evaluation.suits(dataset):
        say("Scores: none, since no bundled features suit this data. Set evaluation.features=Inception to have some.")
        return None
    if evaluation.split is not None:
        dataset = experiment.reference(evaluation.split, dataset.summary)
    say(f"Scores: {', '.join(evaluation.metrics)} against {dataset.name}, every {experiment.evaluate_every:,} steps")
    return evaluation.scorer(dataset)


class Scoreboard:
    """`protocols.json` lists eras: a first step, and the protocol of each score that was logged from then on."""

    def __init__(self, folder: Path) -> None:
        self._log, self._path = folder / logs.NAME, folder / "protocols.json"

    def begin(self, first_step: int, protocols: dict[str, Protocol]) -> None:
        eras = [era for era in self.eras if era["first_step"] < first_step]
        if not _end_with(eras, protocols):
            eras.append({"first_step": first_step, "protocols": protocols})
        files.write_json(self._path, eras)
        self.eras = eras

    def goes_on_with(self, protocols: dict[str, Protocol]) -> bool:
        return _end_with(self.eras, protocols)

    def protocols_at(self, step: int) -> dict[str, Protocol]:
        return next((era["protocols"] for era in reversed(self.eras) if era["first_step"] <= step), {})

    def rankings(self) -> list[list[int]]:
        """Scored steps, the best first: one list for each first metric that the run has had, the latest last."""
        found = []
        for row in logs.read(self._log) if self.eras else []:
            for name, protocol in list(self.protocols_at(row["step"]).items())[:1]:
                if (value := row.get(logs.SCORES + name)) is not None:
                    found.append((protocol, -value if protocol["higher_is_better"] else value, row["step"]))
        rankings: list[list[int]] = []
        while found:
            latest = found[-1][0]
            comparable = sorted(entry[1:] for entry in found if not protocol_differences(entry[0], latest))
            rankings.insert(0, [step for _, step in comparable])
            found = [entry for entry in found if protocol_differences(entry[0], latest)]
        return rankings

    @cached_property
    def eras(self) -> list[dict[str, Any]]:
        try:
            return json.loads(self._path.read_bytes()) if self._path.exists() else []
        except ValueError as error:
            raise InputError(f"{self._path} is damaged ({error}). Restore it, or delete it to rank afresh.") from error


def _end_with(eras: list[dict[str, Any]], protocols: dict[str, Protocol]) -> bool:
    return bool(eras) and json.dumps(eras[-1]["protocols"]) == json.dumps(protocols)  # in which the order counts
