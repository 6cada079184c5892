"""`jaxgan sweep`: a run for every combination of some settings, each in a folder of its own."""

import itertools
import json
import math
import os
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax

from jaxgan.config import fingerprint
from jaxgan.config.description import Entry, describe
from jaxgan.config.fingerprint import Fingerprint
from jaxgan.errors import Diverged, InputError, require
from jaxgan.run.experiment import WATCHING
from jaxgan.run.folder import DATA_SETTINGS, RunFolder, summarise
from jaxgan.run.reference import reference_for
from jaxgan.run.source import SourceCode
from jaxgan.shell import bundled, stored_run
from jaxgan.shell.api import code_of, fit
from jaxgan.shell.experiment_file import ExperimentFile, Loaded
from jaxgan.shell.override_values import split_commas
from jaxgan.shell.overrides import split
from jaxgan.shell.workdirs import folder_name
from jaxgan.study.results import PLAN, read_plan
from jaxgan.system import files
from jaxgan.system.console import say, warn
from jaxgan.system.outputs import local_path
from jaxgan.training import resume, start
from jaxgan.training.stepper import check_split

MAX_RUNS = 10_000
CODE = "sweep.code.json"  # the fingerprint of the code with which the runs were planned


class _Planned(NamedTuple):
    label: str  # its folder's name
    loaded: Loaded
    settings: list[Entry]
    varied: set[str]  # the first parts of the grid's keys

    def identity(self, recorded: dict[str, Any]) -> str:
        """Returns the settings that tell this sweep's runs apart, as text. More steps do not make another run."""
        free = set(WATCHING) - self.varied
        recorded = recorded | {"data": os.path.normpath(recorded["data"])}
        return json.dumps({key: x for key, x in recorded.items() if key.partition(".")[0] not in free})

    @property
    def recorded(self) -> dict[str, Any]:
        return {entry.path: entry.value for entry in self.settings}


def sweep(
    name: str,
    workdir: Path,
    grid: Sequence[str],
    overrides: Sequence[str],
    index: int | None,
    dry: bool,
    allow_code_change: bool = False,
    trust: bool = False,
) -> None:
    """Plans and checks every run of the grid, and then trains all of them in turn, or only the one at `index`."""
    workdir = local_path(workdir)
    require(not RunFolder(workdir).is_started, f"{workdir} is a run. Choose another --workdir.")
    runs = _keep_folders(_plan(stored_run.experiment_file(bundled.find(name)), grid, overrides), workdir)
    last = len(runs) - 1
    require(index is None or 0 <= index <= last, f"--index is from 0 to {last} for this grid, not {index}.")
    _check(runs, workdir, allow_code_change, trust)
    code = _code(runs, workdir, allow_code_change)
    chosen = list(enumerate(runs)) if index is None else [(index, runs[index])]
    if dry:
        return say("\n".join(f"{number}  {workdir / run.label}" for number, run in chosen))
    with files.writing(workdir):
        workdir.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(workdir / ".lock"):  # the jobs of an array all write this
            started = {label: x for label, x in read_plan(workdir).items() if RunFolder(workdir / label).is_started}
            plan = {run.label: run.recorded for run in runs}
            files.write_json(workdir / PLAN, plan | {label: x for label, x in started.items() if label not in plan})
            files.write_json(workdir / CODE, code)
    diverged = []
    for number, run in chosen:
        say(f"\nRun {number + 1} of {len(runs)}: {run.label}")
        try:
            loaded = run.loaded._replace(source=partial(_as_planned, run.loaded, code, workdir, allow_code_change))
            fit(loaded, workdir / run.label, allow_code_change=allow_code_change, trust=trust)
        except Diverged as error:
            warn(str(error).partition("\n")[0])
            diverged.append(run.label)
        jax.clear_caches()  # or every run's programs would stay in memory
    say(f"\nFor the table: jaxgan compare {shlex.quote(str(workdir))}")
    if diverged:
        raise Diverged(f"{len(diverged)} of {len(chosen)} runs diverged: {summarise(diverged)}.")


def _plan(file: ExperimentFile, grid: Sequence[str], overrides: Sequence[str]) -> list[_Planned]:
    """Loads the experiment with each combination of the grid's values."""
    axes: dict[str, list[str]] = {}
    for key, text in split(grid).items():
        axes[key] = split_commas(text)
        require(all(axes[key]), f"--grid {key}={text} has an empty value.")
    both = sorted(axes.keys() & split(overrides).keys())
    require(not both, f"{', '.join(both)} is in the grid, and is also set for every run. Leave out one.")
    count = math.prod(map(len, axes.values()))
    require(count <= MAX_RUNS, f"The grid has {count:,} combinations, and a sweep takes up to {MAX_RUNS:,}.")
    roots = {key: key.partition(".")[0] for key in axes}
    varied = {root for key, root in roots.items() if len(axes[key]) > 1 or root not in WATCHING}  # not a lone steps=500
    runs: dict[str, _Planned] = {}
    for values in itertools.product(*axes.values()):
        combination = {key: f"{key}={value}" for key, value in zip(axes, values, strict=True)}
        label = folder_name(sorted(word for key, word in combination.items() if roots[key] in varied) or ["run"])
        loaded = file.load((*overrides, *combination.values()))
        with loaded.modules():
            run = _Planned(label, loaded, list(describe(loaded.experiment)), varied)
        first = runs.setdefault(run.identity(run.recorded), run)
        require(first is run, f"{first.label} and {run.label} are the same run. Give each value once.")
    return list(runs.values())


def _keep_folders(runs: list[_Planned], workdir: Path) -> list[_Planned]:
    """Gives each run that an earlier grid also had its old folder, so that a grid can gain a setting."""
    plan = read_plan(workdir)
    # A setting that is newer than the plan cannot tell its runs apart, unless the grid varies it.
    known = {key for settings in plan.values() for key in settings}
    earlier = {runs[0].identity(settings): label for label, settings in plan.items()}

    def label(run: _Planned) -> str:
        settings = {entry.path: entry.value for entry in run.settings if entry.path in known or entry.chosen}
        return earlier.get(run.identity(settings), run.label) if plan else run.label

    runs = [run._replace(label=label(run)) for run in runs]
    require(len({run.label for run in runs}) == len(runs), f"{workdir} holds another sweep. Choose another --workdir.")
    return runs


def _check(runs: list[_Planned], workdir: Path, allow_code_change: bool, trust: bool) -> None:
    """Checks every run before any trains, so that a mistake in the last one does not show only after hours."""

    def data_settings(run: _Planned) -> str:
        return repr([entry[:2] for entry in run.settings if entry.root in (*DATA_SETTINGS, "conditional", "pixels")])

    checked = set()
    for _, alike in itertools.groupby(sorted(runs, key=data_settings), data_settings):
        dataset = None  # runs with the same data load it once
        for run in alike:
            experiment, folder = run.loaded.experiment, RunFolder(workdir / run.label)
            try:
                with run.loaded.modules():
                    dataset = dataset or experiment.load_data()
                    if before := resume.config_of_this_run(folder, experiment, dataset.summary):
                        code = code_of(run.loaded, folder, allow_code_change, trust)
                        resume.code_changes(folder, stored_run.latest_source(folder), code)
                    unseeded = repr([bool(before), [entry[:2] for entry in run.settings if entry.path != "seed"]])
                    if unseeded not in checked:  # these checks are slow, and hold for every seed
                        checked.add(unseeded)
                        start.validate(experiment, dataset, folder)
                        check_split(experiment.batch_size, jax.device_count(), experiment.microbatches)
                        if experiment.evaluation and experiment.evaluation.split:
                            reference_for(experiment, experiment.evaluation.split, dataset)
            except InputError as error:
                raise InputError(f"{run.label}: {error}") from error.__cause__
            start.check_is_not_the_data(experiment, workdir)


def _code(runs: list[_Planned], workdir: Path, may_change: bool) -> Fingerprint:
    """Returns the fingerprint that every run must have, and refuses code that differs from that of started runs."""
    now = {key: value for run in runs for key, value in run.loaded.code.items()}
    configs = [config for label in read_plan(workdir) if (config := resume.earlier_config(RunFolder(workdir / label)))]
    planned = files.read_json(workdir / CODE) if configs and (workdir / CODE).exists() else {}
    # The files that the code opens as it is traced are known only to the runs.
    planned = {key: x for config in configs for key, x in config["source"].get("code", {}).items()} | planned
    _check_is_planned(planned, now, workdir, may_change)
    return {key: value for key, value in planned.items() if not (may_change and key.startswith(fingerprint.FILE))} | now


def _as_planned(loaded: Loaded, planned: Fingerprint, workdir: Path, may_change: bool) -> SourceCode:
    """Returns a run's source as it starts, after checking that its code is still what the sweep planned."""
    source = loaded.source()
    _check_is_planned(planned, source.code, workdir, may_change)
    return source


def _check_is_planned(planned: Fingerprint, now: Fingerprint, workdir: Path, may_change: bool) -> None:
    changes = fingerprint.changes(planned, now)
    require(
        may_change or not changes,
        f"{workdir} was planned with other code: {summarise(changes)}.\nChoose another --workdir; or give the copy of "
        "the experiment file that is under a run's source/; or add --allow-code-change.",
    )
