"""What each run under some folders came to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from jaxgan import files
from jaxgan.errors import require
from jaxgan.run import logs
from jaxgan.run.folder import RunFolder
from jaxgan.run.scores import Scoreboard

PLAN = "sweep.json"  # the settings of each run that a sweep is to have, by its folder's name


@dataclass(frozen=True)
class Result:
    name: str
    path: Path
    settings: dict[str, Any]
    trouble: str | None  # why it does not count, such as "diverged at step 12"
    rows: list[dict[str, Any]] = field(default_factory=list)
    data: str | None = None  # the fingerprint
    source: str | None = None  # the hash of its code
    start: str | None = None  # the step of the run that it started from

    @cached_property
    def scoreboard(self) -> Scoreboard:
        return Scoreboard(self.path)


def read_plan(folder: Path) -> dict[str, Any]:
    return files.read_json(folder / PLAN) if (folder / PLAN).is_file() else {}


def find(folders: Sequence[Path]) -> list[Result]:
    """Every run in these folders or under them, once each. Runs that a sweep has yet to start are among them."""
    plans: dict[Path, dict[str, Any] | None] = {}
    for folder in folders:
        require(folder.is_dir(), f"There is no folder {folder}.")
        found = dict(_runs(Path(os.path.normpath(folder.absolute()))))
        require(found, f"There is no run in {folder}.")
        known = {path.resolve() for path in plans}
        plans |= {path: settings for path, settings in found.items() if path.resolve() not in known}
    root = os.path.commonpath([path.parent for path in plans])
    return [_read(path.relative_to(root).as_posix(), path, settings) for path, settings in plans.items()]


def _runs(folder: Path) -> Iterator[tuple[Path, dict[str, Any] | None]]:
    if (folder / "config.json").is_file() and b'"jaxgan_format"' in (folder / "config.json").read_bytes():
        yield folder, None
        return
    plan = read_plan(folder)
    for name, settings in plan.items():
        yield folder / name, settings
    for path in sorted(folder.iterdir()):
        if path.is_dir() and path.name not in plan and not folder.resolve().is_relative_to(path.resolve()):
            yield from _runs(path)


def _read(name: str, path: Path, planned: dict[str, Any] | None) -> Result:
    folder = RunFolder(path)
    if planned and not folder.is_started:
        return Result(name, path, planned, "not started")
    config, mark = folder.read_config(), folder.divergence()
    # A sweep that is given more steps has not yet told the runs that it has not come back to.
    settings = config["settings"] | {"steps": max(config["settings"]["steps"], (planned or {}).get("steps", 0))}
    start = str(files.read_json(folder.transfer)["step"]) if folder.transfer.exists() else None
    rows, trouble = logs.read(path / logs.NAME), None
    last = rows[-1] if rows else {"step": 0}
    is_scored = any(map(logs.is_score, last)) or not Scoreboard(path).eras or folder.grid(last["step"]).exists()
    if mark and mark["step"] <= settings["steps"]:
        trouble = f"diverged at step {mark['step']:,}"
    elif last["step"] != settings["steps"] or not is_scored:
        trouble = f"unfinished, at step {last['step']:,} of {settings['steps']:,}"
    return Result(
        name,
        path,
        settings,
        trouble,
        rows,
        config["data"]["fingerprint"],
        config["source"]["folder"].split("/")[-1],
        start,
    )
