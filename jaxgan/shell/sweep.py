"""`jaxgan sweep`: a run for every combination of some settings, each in a folder of its own."""

import itertools
import json
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax

from jaxgan import files
from jaxgan.description import Entry, describe, differences
from jaxgan.errors import Diverged, require
from jaxgan.run.console import say, warn
from jaxgan.run.experiment import WATCHING
from jaxgan.run.folder import NOT_TRAINING, RunFolder, summarise
from jaxgan.shell import bundled
from jaxgan.shell.api import fit, folder_name
from jaxgan.shell.overrides import split
from jaxgan.shell.sources import execute
from jaxgan.study.results import PLAN, read_plan

MOST_RUNS = 10_000


class _Planned(NamedTuple):
    label: str  # its folder's name
    overrides: tuple[str, ...]
    settings: list[Entry]
    varied: set[str]  # the first parts of the grid's keys

    def identity(self, recorded: dict[str, Any]) -> str:
        """Of a run's settings, those that make it another run of this sweep. More steps do not."""
        free = set(WATCHING) - self.varied
        return json.dumps({key: x for key, x in recorded.items() if key.partition(".")[0] not in free})

    @property
    def recorded(self) -> dict[str, Any]:
        return {entry.path: entry.value for entry in self.settings}


def sweep(
    name: str, workdir: Path, grid: Sequence[str], overrides: Sequence[str], index: int | None, dry: bool
) -> None:
    workdir = workdir.expanduser()
    require(not RunFolder(workdir).is_started, f"{workdir} is a run. Choose another --workdir.")
    runs = _placed(_plan(bundled.find(name), grid, overrides), workdir)
    require(
        index is None or 0 <= index < len(runs), f"--index is from 0 to {len(runs) - 1} for this grid, not {index}."
    )
    chosen = list(enumerate(runs)) if index is None else [(index, runs[index])]
    if dry:
        return say("\n".join(f"{number}  {workdir / run.label}" for number, run in chosen))
    with files.writing(workdir):
        workdir.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(workdir / ".lock"):  # the jobs of an array all write this
            files.write_json(workdir / PLAN, read_plan(workdir) | {run.label: run.recorded for run in runs})
    diverged = []
    for number, run in chosen:
        say(f"\nRun {number + 1} of {len(runs)}: {run.label}")
        try:
            fit(name, workdir / run.label, run.overrides)
        except Diverged as error:
            warn(str(error).partition("\n")[0])
            diverged.append(run.label)
        jax.clear_caches()  # or every run's programs would stay in memory
    say(f"\nFor the table: jaxgan compare {shlex.quote(str(workdir))}")
    if diverged:
        raise Diverged(f"{len(diverged)} of {len(chosen)} runs diverged: {summarise(diverged)}.")


def _plan(path: Path, grid: Sequence[str], overrides: Sequence[str]) -> list[_Planned]:
    """All are read first, so that a mistake in the last does not wait for hours of training."""
    axes = [[f"{key}={value}" for value in _values(key, text)] for key, text in split(grid).items()]
    both = sorted(split(grid).keys() & split(overrides).keys())
    require(not both, f"{', '.join(both)} is in the grid, and is also set for every run. Leave out one.")
    count = math.prod(map(len, axes))
    require(count <= MOST_RUNS, f"The grid has {count:,} combinations, and a sweep takes up to {MOST_RUNS:,}.")
    roots = [(re.split("[.=]", axis[0])[0], len(axis)) for axis in axes]
    varied = {root for root, size in roots if size > 1 or root not in WATCHING}  # a lone steps=500 is no axis
    runs: dict[str, _Planned] = {}
    for combination in itertools.product(*axes):
        every = (*overrides, *combination)
        label = folder_name(sorted(word for word in combination if re.split("[.=]", word)[0] in varied) or ["run"])
        run = _Planned(label, every, list(describe(execute(path, every)[0])), varied)
        first = runs.setdefault(json.dumps(run.recorded), run)
        require(first is run, f"{first.label} and {run.label} are the same run. Give each value once.")
    return list(runs.values())


def _placed(runs: list[_Planned], workdir: Path) -> list[_Planned]:
    """A run that an earlier grid had too keeps its folder, so that a grid can gain a setting."""
    earlier = {runs[0].identity(settings): label for label, settings in read_plan(workdir).items()}
    runs = [run._replace(label=earlier.get(run.identity(run.recorded), run.label)) for run in runs]
    require(len({run.label for run in runs}) == len(runs), f"{workdir} holds another sweep. Choose another --workdir.")
    for run in runs:
        if (folder := RunFolder(workdir / run.label)).is_started:
            changes = differences(folder.read_config()["settings"], run.settings, NOT_TRAINING)
            require(not changes, f"{folder.path} holds another run: {summarise(changes)}.\nChoose another --workdir.")
    return runs


def _values(key: str, text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    depths = itertools.accumulate((character in "([{") - (character in ")]}") for character in text)
    marked = "".join("\0" if c == "," and not depth else c for c, depth in zip(text, depths, strict=True))
    values = [value.strip() for value in marked.split("\0")]
    require(all(values), f"--grid {key}={text} has an empty value.")
    return values
