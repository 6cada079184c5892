"""`jaxgan.train` and `jaxgan.load`, which the commands call too."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from jaxgan.config.fingerprint import fingerprint
from jaxgan.data.dataset import Dataset
from jaxgan.errors import require
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, RunFolder
from jaxgan.sampling.export import Export, is_export, write_export
from jaxgan.sampling.run import Run
from jaxgan.shell import bundled, stored_run
from jaxgan.shell.experiment_file import Loaded
from jaxgan.shell.overrides import apply
from jaxgan.shell.transcribe import transcribed
from jaxgan.shell.workdirs import find_workdir
from jaxgan.system.outputs import local_path
from jaxgan.training import start
from jaxgan.training.hosts import Team, leads
from jaxgan.training.resume import Code

Given = Experiment | str | Path | Loaded


def train(
    experiment: Given,
    workdir: str | Path | None = None,
    overrides: Sequence[str] = (),
    *,
    allow_code_change: bool = False,
    trust: bool = False,
) -> Run:
    """Trains, or resumes if `workdir` holds this run, and returns the finished run.

    Among several processes, all but the first return None.

    Args:
        experiment: an `Experiment`, a bundled experiment's name, the path of a Python file, or a run's folder, which
            is then trained with the code that it holds.
        workdir: by default a folder under `runs/`, named for the file and the overrides.
        overrides: as on the command line, such as `["steps=100", "loss=hinge"]`.
        allow_code_change: resumes even though the code has changed. The run is marked.
        trust: lets the Python run that is in a folder which this account did not make.

    Raises:
        InputError, Diverged, Stopped: where the command would exit with 2, 3 or 75.
    """
    folder, loaded = fit(experiment, workdir, overrides, allow_code_change=allow_code_change, trust=trust)
    if not leads():
        return None  # type: ignore[return-value]
    checkpoint = stored_run.restore(folder, "last")
    if allow_code_change and checkpoint.source["folder"] != loaded.source().folder:  # nothing was left to train
        return load(folder.path, trust=trust)
    return Run(folder, checkpoint, loaded.experiment, loaded.modules)


def fit(
    experiment: Given,
    workdir: str | Path | None,
    overrides: Sequence[str] = (),
    *,
    allow_code_change: bool = False,
    trust: bool = False,
) -> tuple[RunFolder, Loaded]:
    """`train`, without opening the run afterwards."""
    with Team().together() as team:
        loaded, dataset, folder = prepared(experiment, workdir, overrides, trust)
        with loaded.modules():
            start.train(loaded.experiment, dataset, code_of(loaded, folder, allow_code_change, trust), folder, team)
    return folder, loaded


def prepared(
    given: Given, workdir: str | Path | None, overrides: Sequence[str], trust: bool
) -> tuple[Loaded, Dataset, RunFolder]:
    require(not isinstance(overrides, str | dict), 'overrides is a list, such as ["steps=100"].')
    path, name = None if workdir is None else local_path(workdir), ""
    if isinstance(given, Loaded):
        loaded = given
    elif isinstance(given, Experiment):
        require(path, "An Experiment has no name to make a folder from. Give a workdir.")
        loaded = transcribed(apply(given, overrides, {}))
    elif given not in bundled.bundled() and (run := RunFolder(local_path(given))).is_started:
        loaded, path = stored_run.to_train(run, trust, overrides), path or run.path
    else:
        file = bundled.find(given)
        loaded, name = stored_run.experiment_file(file).load(overrides), file.stem
    with loaded.modules():
        dataset = loaded.experiment.load_data()
        return loaded, dataset, RunFolder(path or find_workdir(name, overrides, loaded.experiment, dataset.summary))


def code_of(loaded: Loaded, folder: RunFolder, may_change: bool, trust: bool) -> Code:
    return Code(
        loaded.source, lambda trained: stored_run.code_changes(folder, trained, loaded, may_change, trust), may_change
    )


def load(
    run: str | Path,
    experiment: Experiment | None = None,
    checkpoint: str | int = "last",
    raw: bool = False,
    *,
    allow_code_change: bool = False,
    trust: bool = False,
) -> Any:
    """Opens a run folder as a `Run`, or an export as an `Export`.

    For a run folder, this runs the experiment file that is stored in it, unless `experiment` is given.

    Args:
        checkpoint: "last", "best" by the scores in training, or the step of a checkpoint or a snapshot.
        raw: samples come from the generator's own weights, where the run also keeps their average.
        allow_code_change: opens it even though the generator's code, or jaxgan's, no longer gives its pictures.
        trust: lets the Python run that is in a folder which this account did not make.
    """
    path = local_path(run)
    if is_export(path):
        require(
            experiment is None and checkpoint == "last" and not raw,
            f"{path} is an export, which holds one generator. Choose the checkpoint and the weights when exporting.",
        )
        return Export(path)
    folder = RunFolder(path)
    folder.read_config()  # which names a folder that is no run
    chosen = stored_run.restore(folder, str(checkpoint))
    if experiment is None:
        loaded = stored_run.stored_experiment(folder, chosen.source, trust)
        opened = Run(folder, chosen, loaded.experiment, loaded.modules, raw)
        code = loaded.source().code  # now with the files that the generator has opened
    else:
        opened, code = Run(folder, chosen, experiment, nullcontext, raw), fingerprint(experiment, NOT_TRAINING)
    if not allow_code_change:
        opened._check_code(chosen, code)
    return opened


def export(run: Run, out: str | Path) -> None:
    """Writes the run's generator alone to a new folder, which `load` opens without running any stored Python."""
    require(isinstance(run, Run), f"export takes a run, and {getattr(run, 'path', run)} is not an opened one.")
    write_export(run, local_path(out))
