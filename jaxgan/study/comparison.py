"""Grouping runs that differ only by seed, and checking that their scores can be compared."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxgan.config import fingerprint
from jaxgan.config.settings import is_plain
from jaxgan.config.syntax import digest
from jaxgan.errors import require, suggest
from jaxgan.metrics.evaluation import ScoreProtocol, protocol_differences
from jaxgan.run import logs
from jaxgan.run.experiment import WATCHING, Experiment
from jaxgan.study.results import Result

_IGNORED = {"seed", *WATCHING} - {"steps"}  # the evaluation's settings are compared through its protocols
_LOSSES = ["generator/loss", "discriminator/loss"]
# A run that is older than a setting counts as having its default.
_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Experiment) if is_plain(field.default)}


@dataclasses.dataclass
class Group:
    """Runs that differ only by seed. They make one row of the table."""

    settings: dict[str, Any]  # those that differ between the groups
    runs: list[Result]

    @property
    def finished(self) -> list[Result]:
        return [run for run in self.runs if not run.excluded]

    def distinct(self, name: str) -> list[str]:
        """Returns the different values that the runs have in the field `name` of `Result`."""
        return list(dict.fromkeys(filter(None, (getattr(run, name) for run in self.runs))))


class Comparison:
    """Groups of runs, with each finished run's values at one checkpoint.

    Args:
        metrics: names in the logs. The default is the scores, or without any the two losses.
        checkpoint: "last" or "best".
    """

    def __init__(self, runs: Sequence[Result], metrics: Sequence[str] = (), checkpoint: str = "last") -> None:
        require(checkpoint in ("last", "best"), f"checkpoint is last or best, not {checkpoint}.")
        self.checkpoint, self.groups = checkpoint, _grouped(runs)
        self.runs = [run for group in self.groups for run in group.runs]  # in the table's order
        logged = list(dict.fromkeys(name for run in runs for name in run.curves.names))
        scores = [name for name in logged if logs.is_score(name)]
        self.metrics = [_logged_name(name, logged) for name in metrics] or scores or _LOSSES
        finished = [run for run in runs if not run.excluded]
        self._rows = {run.name: self._chosen_row(run) for run in finished}
        # Each run chose its best checkpoint by its first score, which must be the same score in all.
        firsts = {run.name: next(iter(self._protocols(run)), None) for run in finished if checkpoint == "best"}
        self.ranked_by = next(iter(firsts.values()), None)
        for name, first in firsts.items():
            message = f"{name} is ranked by {first}, and others by {self.ranked_by}. Use the last."
            require(first == self.ranked_by, message)
        shown = [name.removeprefix(logs.SCORES) for name in self.metrics if logs.is_score(name)]
        found = {name: self._protocol(name, runs) for name in [*shown, *filter(None, [self.ranked_by])]}
        self.protocols = {name: protocol for name, protocol in found.items() if protocol}

    def values(self, group: Group, metric: str) -> list[float]:
        """Returns the metric's value in each of the group's finished runs that has it."""
        return [row[metric] for run in group.finished if metric in (row := self._rows[run.name])]

    def curve(self, run: Result, metric: str) -> dict[int, float]:
        """Returns the metric's values by step, without scores taken under another protocol than the table's."""
        name = metric.removeprefix(logs.SCORES)

        def is_comparable(step: int) -> bool:
            own = run.scoreboard.protocols_at(step).get(name, {})
            return not logs.is_score(metric) or not protocol_differences(own, self.protocols.get(name, {}))

        return {int(step): value for step, value in run.curves[metric].tolist() if is_comparable(step)}

    @property
    def code_differences(self) -> list[str]:
        """Lists where a run's code differs from that of the first run which has the same function or file."""
        seen: fingerprint.Fingerprint = {}
        found: list[str] = []
        for run in self.runs:
            found += fingerprint.changes(seen, run.code or {})
            seen = (run.code or {}) | seen
        return list(dict.fromkeys(found))

    def _chosen_row(self, run: Result) -> dict[str, Any]:
        """Returns the "step" of the chosen checkpoint, and the metrics that were logged there."""
        step = run.settings["steps"]
        if self.checkpoint == "best":
            rankings = run.scoreboard.rankings()
            require(rankings, f"{run.name} has no best checkpoint, since it has logged no score. Use the last.")
            step = rankings[-1][0]
        curves = {metric: dict(run.curves[metric].tolist()) for metric in self.metrics}
        return {"step": step} | {metric: curve[step] for metric, curve in curves.items() if step in curve}

    def _protocols(self, run: Result) -> dict[str, ScoreProtocol]:
        return run.scoreboard.protocols_at(self._rows.get(run.name, {}).get("step", run.settings["steps"]))

    def _protocol(self, name: str, runs: Sequence[Result]) -> ScoreProtocol | None:
        """Returns the protocol of a score, and refuses runs that disagree on it."""
        found = [(run.name, protocols[name]) for run in runs if name in (protocols := self._protocols(run))]
        for other, protocol in found:
            keys = protocol_differences(found[0][1], protocol)
            changes = "; ".join(f"{key} is {found[0][1].get(key)} and {protocol.get(key)}" for key in keys[:3])
            require(
                not keys,
                f"{found[0][0]} and {other} have scored {name} under different protocols: {changes}.\n"
                "Compare them apart, choose other --metrics, or score them alike with `jaxgan eval`.",
            )
        return found[0][1] if found else None


def spread(values: Sequence[float]) -> tuple[float | None, float | None]:
    """Returns the mean and the sample standard deviation, or None where there are too few values."""
    return float(np.mean(values)) if values else None, float(np.std(values, ddof=1)) if len(values) > 1 else None


def _logged_name(name: str, logged: list[str]) -> str:
    names = {other.removeprefix(logs.SCORES): other for other in logged} | {other: other for other in logged}
    require(name in names, f"No run has logged {name}. {suggest(name, logged)}")
    return names[name]


def _grouped(runs: Sequence[Result]) -> list[Group]:
    rows = [{k: x for k, x in (_DEFAULTS | run.settings).items() if k.split(".")[0] not in _IGNORED} for run in runs]
    spellings: dict[str, Any] = {}  # the same data under two paths counts as one value of `data`
    for run, row in zip(runs, rows, strict=True):
        if run.data_path:
            row["data"] = spellings.setdefault(run.data or "", row["data"])
    keys = sorted({key for row in rows for key in row})  # so a network comes before its own fields
    shown = [key for key in keys if _differs(key, rows)]
    groups: dict[str, Group] = {}
    for run, row in zip(runs, rows, strict=True):
        # All settings decide the groups, including those that get no column.
        group = groups.setdefault(json.dumps(row, sort_keys=True), Group({key: row.get(key, "") for key in shown}, []))
        group.runs.append(run)
    return [part for group in groups.values() for part in _split_by_hashes(group)]


def _differs(key: str, rows: list[dict[str, Any]]) -> bool:
    """Tells if a setting needs a column: if it differs among runs that agree on the settings above it.

    So two kinds of network get one column for the kind, and none for the fields that only one of them has.
    """
    above = [key.rsplit(".", up)[0] for up in range(1, key.count(".") + 1)]
    seen: dict[str, set[str]] = {}
    for row in rows:
        parts = [row.get(part) for part in above]
        seen.setdefault(json.dumps(parts), set()).add(json.dumps(row.get(key)))
    return any(len(values) > 1 for values in seen.values())


def _split_by_hashes(group: Group) -> list[Group]:
    """Splits a group whose equal settings hide other code, other data or other initial weights."""
    if len(versions := _by_code(group.runs)) > 1:
        return _subgroups(group, "code", versions.items())
    seeds = [run.settings["seed"] for run in group.runs]
    repeats = len(set(seeds)) < len(seeds)
    columns = {"data": "data hash", "start": "start_from step"}
    if repeats:  # format 1 hashes whole files, comments too, so that hash parts runs only where it must
        columns["source"] = "source hash"
    for name, column in columns.items():
        if len(values := group.distinct(name)) > 1:
            parts = [(x[:8], [run for run in group.runs if (getattr(run, name) or values[0]) == x]) for x in values]
            return _subgroups(group, column, parts)
    twins = " and ".join(run.name for run in group.runs if seeds.count(run.settings["seed"]) > 1)
    require(not repeats, f"{twins} have the same settings and seed, and would count twice. Leave one out.")
    return [group]


def _subgroups(group: Group, column: str, parts: Iterable[tuple[str, list[Result]]]) -> list[Group]:
    return [part for value, runs in parts for part in _split_by_hashes(Group(group.settings | {column: value}, runs))]


def _by_code(runs: list[Result]) -> dict[str, list[Result]]:
    """Groups runs by their code, under a short hash. A change of code during training makes a version of its own."""
    versions: dict[tuple[str, str], list[Result]] = {}
    for run in runs:
        history = [change for change in run.code_changes if change["changes"]]
        when = "".join(f", changed at step {change['step']:,}" for change in history)
        same = (key for key, others in versions.items() if key[1] == when and _have_one_code(others, run))
        versions.setdefault(next(same, (digest([run.code, history])[1:9], when)), []).append(run)
    return {name + when: some for (name, when), some in versions.items()}


def _have_one_code(others: list[Result], run: Result) -> bool:
    return not any(fingerprint.changes(other.code or {}, run.code or {}) for other in others)
