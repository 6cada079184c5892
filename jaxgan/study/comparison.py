"""Runs in groups that differ only by seed, and their values under one protocol."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxgan.config import fingerprint
from jaxgan.config.settings import is_plain
from jaxgan.config.syntax import digest
from jaxgan.errors import require, suggest
from jaxgan.metrics.evaluation import Protocol, protocol_differences
from jaxgan.run import logs
from jaxgan.run.experiment import WATCHING, Experiment
from jaxgan.study.results import Result

_IGNORED = {"seed", *WATCHING} - {"steps"}  # protocols speak for the evaluation
_LOSSES = ["generator/loss", "discriminator/loss"]
# For runs that are older than a setting.
_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Experiment) if is_plain(field.default)}


@dataclasses.dataclass
class Group:
    settings: dict[str, Any]  # those that differ between the groups
    runs: list[Result]

    @property
    def finished(self) -> list[Result]:
        return [run for run in self.runs if not run.trouble]

    def kinds(self, name: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (getattr(run, name) for run in self.runs))))


class Comparison:
    """`metrics` are names in the logs, by default the scores. Values are of the "last" or the "best" checkpoint."""

    def __init__(self, runs: Sequence[Result], metrics: Sequence[str] = (), checkpoint: str = "last") -> None:
        require(checkpoint in ("last", "best"), f"checkpoint is last or best, not {checkpoint}.")
        self.checkpoint, self.groups = checkpoint, _grouped(runs)
        logged = list(dict.fromkeys(name for run in runs for name in run.curves.names))
        self.metrics = [_logged_name(name, logged) for name in metrics] or [*filter(logs.is_score, logged)] or _LOSSES
        finished = [run for run in runs if not run.trouble]
        self._rows = {run.name: self._chosen_row(run) for run in finished}
        # The metric that chose the best checkpoints has to be one too.
        firsts = {run.name: next(iter(self._protocols(run)), None) for run in finished if checkpoint == "best"}
        self.ranked_by = next(iter(firsts.values()), None)
        for name, first in firsts.items():
            require(
                first == self.ranked_by, f"{name} is ranked by {first}, and others by {self.ranked_by}. Use the last."
            )
        shown = [name.removeprefix(logs.SCORES) for name in self.metrics if logs.is_score(name)]
        found = {name: self._protocol(name, runs) for name in [*shown, *filter(None, [self.ranked_by])]}
        self.protocols = {name: protocol for name, protocol in found.items() if protocol}

    def values(self, group: Group, metric: str) -> list[float]:
        """One for each finished run that has the metric."""
        return [row[metric] for run in group.finished if metric in (row := self._rows[run.name])]

    def curve(self, run: Result, metric: str) -> dict[int, float]:
        """By step. Scores from before the run's protocol became the table's are left out."""
        name, scoreboard = metric.removeprefix(logs.SCORES), run.scoreboard

        def counts(step: int) -> bool:
            own = scoreboard.protocols_at(step).get(name, {})
            return not logs.is_score(metric) or not protocol_differences(own, self.protocols.get(name, {}))

        return {int(step): value for step, value in run.curves[metric].tolist() if counts(step)}

    @property
    def code_differences(self) -> list[str]:
        """Between the first run that has some code and a later one."""
        seen: fingerprint.Fingerprint = {}
        found: list[str] = []
        for run in (run for group in self.groups for run in group.runs):
            found += fingerprint.changes(seen, run.code or {})
            seen = (run.code or {}) | seen
        return list(dict.fromkeys(found))

    def _chosen_row(self, run: Result) -> dict[str, Any]:
        step = run.settings["steps"]
        if self.checkpoint == "best":
            rankings = run.scoreboard.rankings()
            require(rankings, f"{run.name} has no best checkpoint, since it has logged no score. Use the last.")
            step = rankings[-1][0]
        found = {metric: run.curves[metric] for metric in self.metrics}
        return {"step": step} | {
            name: x for name, pairs in found.items() for x in pairs[pairs[:, 0] == step, 1].tolist()
        }

    def _protocols(self, run: Result) -> dict[str, Protocol]:
        return run.scoreboard.protocols_at(self._rows.get(run.name, {}).get("step", run.settings["steps"]))

    def _protocol(self, name: str, runs: Sequence[Result]) -> Protocol | None:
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
    """The mean, and the sample standard deviation, where there are enough values for them."""
    return float(np.mean(values)) if values else None, float(np.std(values, ddof=1)) if len(values) > 1 else None


def _logged_name(name: str, logged: list[str]) -> str:
    names = {other.removeprefix(logs.SCORES): other for other in logged} | {other: other for other in logged}
    require(name in names, f"No run has logged {name}. {suggest(name, logged)}")
    return names[name]


def _grouped(runs: Sequence[Result]) -> list[Group]:
    rows = [{k: x for k, x in (_DEFAULTS | run.settings).items() if k.split(".")[0] not in _IGNORED} for run in runs]
    spellings: dict[str, Any] = {}  # one set of examples is one value of `data`, wherever it lay
    for run, row in zip(runs, rows, strict=True):
        if run.data_path:
            row["data"] = spellings.setdefault(run.data or "", row["data"])
    keys = sorted({key for row in rows for key in row})  # a part comes before its own settings
    shown = [key for key in keys if _differs(key, rows)]
    groups: dict[str, Group] = {}
    for run, row in zip(runs, rows, strict=True):
        # Every setting decides the groups, whichever are shown.
        group = groups.setdefault(json.dumps(row, sort_keys=True), Group({key: row.get(key, "") for key in shown}, []))
        group.runs.append(run)
    return [part for group in groups.values() for part in _checked(group)]


def _differs(key: str, rows: list[dict[str, Any]]) -> bool:
    """Among runs that have the same parts above it. Another network's fields only say that it is another."""
    above = [key.rsplit(".", up)[0] for up in range(1, key.count(".") + 1)]
    seen: dict[str, set[str]] = {}
    for row in rows:
        parts = [row.get(part) for part in above]
        seen.setdefault(json.dumps(parts), set()).add(json.dumps(row.get(key)))
    return any(len(values) > 1 for values in seen.values())


def _checked(group: Group) -> list[Group]:
    """Equal settings may still hide other data, other first weights or other code."""
    if len(versions := _by_code(group.runs)) > 1:
        apart = [Group(group.settings | {"code": name}, runs) for name, runs in versions.items()]
        return [part for one in apart for part in _checked(one)]
    seeds = [run.settings["seed"] for run in group.runs]
    repeats = len(set(seeds)) < len(seeds)
    # In run format 1, other files may be no more than another comment, so they part runs only where they must.
    columns = {"data": "data hash", "start": "start_from step"} | ({"source": "source hash"} if repeats else {})
    for name, column in columns.items():
        if len(kinds := group.kinds(name)) > 1:
            parts = {kind: [run for run in group.runs if (getattr(run, name) or kinds[0]) == kind] for kind in kinds}
            apart = [Group(group.settings | {column: kind[:8]}, runs) for kind, runs in parts.items()]
            return [part for one in apart for part in _checked(one)]
    twins = [run.name for run in group.runs if seeds.count(run.settings["seed"]) > 1]
    require(
        not repeats, f"{' and '.join(twins)} have the same settings and seed, and would count twice. Leave one out."
    )
    return [group]


def _by_code(runs: list[Result]) -> dict[str, list[Result]]:
    """Runs of the same code, under a short name for it. One whose code changed as it trained is of no other's."""
    versions: dict[tuple[str, str], list[Result]] = {}
    for run in runs:
        history = [change for change in run.code_changes if change["changes"]]
        when = "".join(f", changed at step {change['step']:,}" for change in history)
        same = (key for key, others in versions.items() if key[1] == when and _have_one_code(others, run))
        versions.setdefault(next(same, (digest([run.code, history])[1:9], when)), []).append(run)
    return {name + when: some for (name, when), some in versions.items()}


def _have_one_code(others: list[Result], run: Result) -> bool:
    return not any(fingerprint.changes(other.code or {}, run.code or {}) for other in others)
