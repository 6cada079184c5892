"""Finding the runs under some folders, and reading their settings and logs."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jaxgan.config.fingerprint import Fingerprint
from jaxgan.data.dataset import Summary
from jaxgan.errors import require
from jaxgan.run import logs
from jaxgan.run.folder import RunFolder
from jaxgan.run.scores import Scoreboard
from jaxgan.system import files, outputs

PLAN = "sweep.json"  # the settings of each run that a sweep is to have, by its folder's name


@dataclass(frozen=True)
class Result:
    """One run's settings and logged values, and the hashes that tell its data and code from another's."""

    name: str
    path: Path
    settings: dict[str, Any]
    excluded: str | None  # why it is left out of the means, such as "diverged at step 12"
    curves: logs.Curves = field(default_factory=logs.Curves)
    data: str | None = None  # the data's fingerprint
    data_path: str | None = None
    start: str | None = None  # the step of the run that it was fine-tuned from
    code: Fingerprint | None = None
    code_changes: list[dict[str, Any]] = field(default_factory=list)  # during its training
    jaxgan: str | None = None  # the hash of jaxgan's own code
    source: str | None = None  # the hash of its files, where it has no fingerprint

    @cached_property
    def scoreboard(self) -> Scoreboard:
        return Scoreboard(RunFolder(self.path))


def read_plan(folder: Path) -> dict[str, Any]:
    """Returns the settings of each run that a sweep has planned, by its folder's name, or {} if there is no sweep."""
    plan = files.read_json(folder / PLAN) if (folder / PLAN).is_file() else {}
    is_ours = isinstance(plan, dict) and all(isinstance(run, dict) and "generator" in run for run in plan.values())
    require(is_ours, f"{folder / PLAN} is not jaxgan's. Move it away, or choose another folder.")
    return plan


def find(folders: Sequence[Path], metrics: Sequence[str] = ()) -> list[Result]:
    """Reads every run in or under these folders, once each. That includes the runs that a sweep has yet to start.

    From their logs, it keeps the scores, the two losses and `metrics`.
    """
    plans: dict[Path, dict[str, Any] | None] = {}
    for folder in folders:
        require(folder.is_dir(), f"There is no folder {folder}.")
        found = dict(_runs(Path(os.path.normpath(folder.absolute()))))
        require(found, f"There is no run in {folder}.")
        known = {path.resolve() for path in plans}
        plans |= {path: settings for path, settings in found.items() if path.resolve() not in known}
    root = os.path.commonpath([path.parent for path in plans])
    wanted = cache(lambda name: logs.is_score(name) or name.endswith("/loss") or name in metrics)
    return [_read(path.relative_to(root).as_posix(), path, settings, wanted) for path, settings in plans.items()]


def _runs(folder: Path) -> Iterator[tuple[Path, dict[str, Any] | None]]:
    """Yields each run's folder, with its planned settings if it belongs to a sweep."""
    is_ours = outputs.is_our_folder(folder)
    if is_ours and (folder / "config.json").is_file() and not (folder / PLAN).is_file():
        yield folder, None
        return
    plan = read_plan(folder) if is_ours else {}
    for name, settings in plan.items():
        yield folder / name, settings
    for path in sorted(folder.iterdir()):
        if path.is_dir() and path.name not in plan and not folder.resolve().is_relative_to(path.resolve()):
            yield from _runs(path)


def _read(name: str, path: Path, planned: dict[str, Any] | None, wanted: Callable[[str], bool]) -> Result:
    folder = RunFolder(path)
    if planned and not folder.is_started:
        return Result(name, path, planned, "not started")
    config, divergence = folder.read_config(), folder.divergence()
    # A sweep that was given more steps may not have come back to this run yet, so its plan has the true number.
    settings = config["settings"] | {"steps": max(config["settings"]["steps"], (planned or {}).get("steps", 0))}
    curves, excluded, source = logs.Curves(wanted).read(path / logs.NAME), None, config["source"]
    last = curves.last
    is_scored = any(map(logs.is_score, last)) or not Scoreboard(folder).periods or folder.grid(last["step"]).exists()
    if divergence and divergence["step"] <= settings["steps"]:
        excluded = f"diverged at step {divergence['step']:,}"
    elif last["step"] != settings["steps"] or not is_scored:
        excluded = f"unfinished, at step {last['step']:,} of {settings['steps']:,}"
    return Result(
        name,
        path,
        settings,
        excluded,
        curves,
        data=Summary.from_json(config["data"]).identity(settings.get("conditional")),
        data_path=config["data_path"],
        start=str(files.read_json(folder.transfer)["step"]) if folder.transfer.exists() else None,
        code=source.get("code"),
        code_changes=config["code_changes"],
        jaxgan=source.get("jaxgan"),
        source=None if "code" in source else source["folder"].split("/")[-1],
    )
