"""`jaxgan reproduce`: trains the parts of a paper, saves what they measure, and draws from that."""

import json
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from jaxgan.config.description import describe, differences
from jaxgan.data.dataset import Summary
from jaxgan.errors import Diverged, InputError, require, suggest
from jaxgan.experiments.papers import Numbers, Part, Trial
from jaxgan.experiments.papers._table import markdown
from jaxgan.plots import figures
from jaxgan.run.experiment import WATCHING
from jaxgan.run.folder import RunFolder, summarise
from jaxgan.shell import bundled
from jaxgan.shell.api import train
from jaxgan.shell.experiment_file import ExperimentFile, Loaded
from jaxgan.shell.overrides import split
from jaxgan.shell.workdirs import default_workdir
from jaxgan.system import files, outputs
from jaxgan.system.console import say, warn

_ALWAYS_OVERRIDABLE = ("seed", "steps")  # a part derives its runs' seeds and steps from these
_FIGURES_DEPEND_ON = set(WATCHING) - {"steps", "checkpoint_every"}
_RECORD = "record"  # the key, among a part's numbers, of the JSON that says how they came about


class _Plan(NamedTuple):
    name: str  # of the bundled experiment
    loaded: Loaded
    own: list[str]  # the overrides that the part sets for this run


def reproduce(name: str, workdir: Path | None, overrides: Sequence[str]) -> None:
    """Reproduces a paper, or with NAME/PART one part of it. Other parts may run in the same folder meanwhile."""
    paper, parts = _find(name)
    workdir = outputs.local_path(workdir or default_workdir(f"reproduce_{paper}", overrides))
    # All are checked first, so that a mistake in the last part does not wait for hours of training.
    plans = {key: _plan(f"{paper}/{key}", part, overrides) for key, part in parts.items()}
    _write_metadata(workdir, paper)
    for key, part in parts.items():
        folder = workdir / "runs" / f"{paper}_{key}"
        trials = [_train(plan, folder / label) for label, plan in plans[key].items()]
        record = {
            "experiment": part.experiment,
            "overrides": sorted(set(overrides)),
            "runs": [_provenance(trial, plan) for trial, plan in zip(trials, plans[key].values(), strict=True)],
        }
        numbers, path = _measure(part, trials), _numbers_path(workdir, paper, key)
        if not numbers and path.is_file() and (earlier := _read(path)[0]):
            for ending in part.draw(earlier):  # a shorter run's figures must not stand for this one's
                path.with_name(f"{path.stem}_{ending}").unlink(missing_ok=True)
        with files.replacing(path) as file:
            np.savez_compressed(file, **{**numbers, _RECORD: json.dumps(record)})
        redraw(f"{paper}/{key}", workdir)


def redraw(name: str, workdir: str | Path) -> None:
    """Writes the figures and the table from the numbers that are saved in `workdir`. It needs no run."""
    (paper, named), workdir = _find(name), Path(workdir).expanduser()
    saved = [key for key in named if _numbers_path(workdir, paper, key).is_file()]
    require(saved, f"{workdir} holds no numbers of {name}. Run `jaxgan reproduce {name}` with that --workdir.")
    output = partial(outputs.output, command="reproduce", in_own_folder=True)
    with files.writing(workdir), filelock.FileLock(workdir / f".{paper}.lock"):
        for key in saved:
            numbers, _ = _read(_numbers_path(workdir, paper, key))
            for ending, figure in (named[key].draw(numbers) if numbers else {}).items():
                with output(path := workdir / f"{paper}_{key}_{ending}"):
                    figures.save(figure, path)
                say(f"Figure: {path}")
        results = {key: _result(part, _numbers_path(workdir, paper, key)) for key, part in _find(paper)[1].items()}
        table = {"paper": paper, "title": bundled.headline(bundled.bundled("papers")[paper]), "parts": results}
        texts = {"json": json.dumps(table, indent=2, allow_nan=False) + "\n", "md": markdown(table)}
        for ending, text in texts.items():
            with output(path := workdir / f"{paper}.{ending}"):
                files.write(path, text.encode())
    say(f"Table: {workdir / f'{paper}.md'}")


def _write_metadata(workdir: Path, paper: str) -> None:
    """Refuses a folder in which the paper's outputs would replace someone else's files."""
    has_numbers = any(_numbers_path(workdir, paper, key).exists() for key in _find(paper)[1])
    taken = [path.name for ending in (".md", ".json", "_*.png", "_*.jpg") for path in workdir.glob(paper + ending)]
    if taken and not has_numbers and not any(workdir.glob(f"runs/{paper}_*")):
        raise InputError(f"{workdir} holds {', '.join(taken)}, which would be replaced. Choose another --workdir.")
    if not any(workdir.glob("*")):
        files.write(workdir / outputs.FIGURES, b"")  # so that its figures are never read as data


def _find(name: str) -> tuple[str, dict[str, Part]]:
    """Returns the paper's name and its parts, or with NAME/PART only that part."""
    paper, slash, key = name.partition("/")
    papers = bundled.bundled("papers")
    require(paper in papers, f"There is no paper named {paper}. {suggest(paper, papers)}")
    parts = import_module(f"jaxgan.experiments.papers.{paper}").parts
    require(not slash or key in parts, f"{paper} has no part named {key}. {suggest(key, parts)}")
    return paper, {key: parts[key]} if slash else parts


def _plan(name: str, part: Part, overrides: Sequence[str]) -> dict[str, _Plan]:
    """Loads and checks each of a part's runs, and returns them by their folders' names."""
    file, given = cache(lambda experiment: ExperimentFile(bundled.find(experiment))), split(overrides)

    def planned(own: list[str], experiment: str = part.experiment) -> _Plan:
        merged = tuple(f"{key}={text}" for key, text in (split(part.defaults) | given | split(own)).items())
        return _Plan(experiment, file(experiment).load(merged), own)

    try:
        base, plans = planned([]).loaded.experiment, {}
        if not base.evaluation and file(part.experiment).load().experiment.evaluation:
            raise InputError("Its table needs scores. Leave evaluation on.")
        for label, own in part.runs(base).items():
            for fixed in split(own).keys() - _ALWAYS_OVERRIDABLE:
                clashes = [key for key in given if f"{fixed}.".startswith(f"{key}.")]
                require(not clashes, f"Its runs set {fixed} themselves. Leave out {', '.join(clashes)}.")
            plans[label] = planned(own, label if label in part.baselines else part.experiment)
        data = base.load_data().summary
        wanted = "images" if part.dimensions is None else f"vectors of {part.dimensions}"
        fits = data.is_images if part.dimensions is None else data.shape == (part.dimensions,)
        require(fits, f"Its figures show {wanted}, and the data is {data}. Choose other data.")
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__
    return plans


def _train(plan: _Plan, folder: Path) -> Trial:
    experiment = plan.loaded.experiment
    if (run := RunFolder(folder)).is_started:
        # Training lets these change, but what it has logged and drawn already would not follow.
        watched = [entry for entry in describe(experiment) if entry.root in _FIGURES_DEPEND_ON]
        changes = differences(run.read_config()["settings"], watched)
        require(not changes, f"{folder} holds another run: {summarise(changes)}.\nChoose another --workdir.")
    try:
        return Trial(experiment, folder, train(plan.loaded, folder))
    except Diverged as error:
        warn(f"{folder}: {_first_line(error)} The table will say so.")
        return Trial(experiment, folder, error)


def _measure(part: Part, trials: list[Trial]) -> Numbers:
    try:
        return part.measure(*trials)
    except Diverged:
        if not any(trial.diverged for trial in trials):
            raise
        return {}  # nothing is left to measure, and the table says why


def _provenance(trial: Trial, plan: _Plan) -> dict[str, Any]:
    """Returns what the paper's table records about one run."""
    config = RunFolder(trial.path).read_config()
    data = Summary.from_json(config["data"])
    return {
        "name": trial.path.name,
        "experiment": plan.name,
        "overrides": plan.own,
        "seed": trial.experiment.seed,
        "steps": trial.experiment.steps,
        "diverged": _first_line(trial.outcome) if trial.diverged else None,
        "data": str(data),
        "fingerprint": data.fingerprint,
        "environment": config["environment"],
    }


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0]


def _numbers_path(workdir: Path, paper: str, key: str) -> Path:
    return workdir / f"{paper}_{key}.npz"


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Returns a part's saved numbers, and the record of the runs that they came from."""
    with np.load(path) as file:
        numbers = dict(file)
    return numbers, json.loads(str(numbers.pop(_RECORD)))


def _result(part: Part, path: Path) -> dict[str, Any] | None:
    """Returns a part's record and its rows of the paper's table, or None if it has not been run."""
    if not path.is_file():
        return None
    numbers, record = _read(path)
    rows = part.tabulate(numbers) if numbers else []
    values = [np.ma.masked_invalid(row.measured).tolist() for row in rows]  # JSON has no NaN
    return record | {"rows": [row._replace(measured=x)._asdict() for row, x in zip(rows, values, strict=True)]}
