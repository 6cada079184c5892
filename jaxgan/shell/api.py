"""`jaxgan.train` and `jaxgan.load`, which the commands call too."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from jaxgan.errors import InputError, require
from jaxgan.run import checkpoints, training
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.console import warn
from jaxgan.run.experiment import WATCHING, Experiment
from jaxgan.run.export import Export, is_export, write_export
from jaxgan.run.folder import RunFolder, Source
from jaxgan.run.processes import Team, leads
from jaxgan.run.scores import Scoreboard
from jaxgan.run.trained import Context, Run
from jaxgan.shell import bundled
from jaxgan.shell.overrides import apply, split
from jaxgan.shell.sources import execute
from jaxgan.shell.transcribe import Transcript


def train(experiment: Experiment | str | Path, workdir: str | Path | None = None, overrides: Sequence[str] = ()) -> Run:
    """Trains, or resumes if `workdir` holds this run, and returns the finished run.

    Among several processes, all but the first return None.

    Args:
        experiment: an `Experiment`, a bundled experiment's name, or the path of a Python file.
        workdir: by default a folder under `runs/`, named for the file and the overrides.
        overrides: as on the command line, such as `["steps=100", "loss=hinge"]`.

    Raises:
        InputError, Diverged, Stopped: where the command would exit with 2, 3 or 75.
    """
    folder, experiment, source, modules = fit(experiment, workdir, overrides)
    if not leads():
        return None  # type: ignore[return-value]
    checkpoint = _restore(folder, "last")
    if source and checkpoint.source["folder"] != source.folder:  # it has changed, and nothing was left to train
        return load(folder.path)
    return Run(folder, checkpoint, experiment, modules)


class Fitted(NamedTuple):
    folder: RunFolder
    experiment: Experiment
    source: Source | None  # None where it does not make the generator again
    modules: Context


def fit(experiment: Experiment | str | Path, workdir: str | Path | None, overrides: Sequence[str]) -> Fitted:
    """`train`, without opening the run afterwards."""
    require(not isinstance(overrides, str | dict), 'overrides is a list, such as ["steps=100"].')
    modules: Context = nullcontext
    can_sample = True
    with Team().together() as team:
        if isinstance(experiment, Experiment):
            if workdir is None:
                raise InputError("An Experiment has no name to make a folder from. Give a workdir.")
            experiment = apply(experiment, overrides, {})
            transcript = Transcript(experiment)
            source, can_sample = transcript.source(), transcript.can_sample
            if not can_sample:
                warn(
                    "The generator has parts that cannot be imported, so only jaxgan.load(workdir, experiment) will "
                    "open this run. Define them in a module, "
                    "or parse arguments and train under `if __name__ == '__main__':`."
                )
        else:
            path = bundled.find(experiment)
            experiment, source, modules = execute(path, tuple(overrides))
            workdir = default_workdir(path.stem, overrides) if workdir is None else workdir
        folder = RunFolder(Path(workdir).expanduser())
        with modules():
            training.train(experiment, source, folder, team)
    return Fitted(folder, experiment, source if can_sample else None, modules)


def load(
    run: str | Path, experiment: Experiment | None = None, checkpoint: str | int = "last", raw: bool = False
) -> Any:
    """Opens a run folder as a `Run`, or an export as an `Export`.

    For a run folder, this runs the experiment file that is stored in it, unless `experiment` is given.

    Args:
        checkpoint: "last", "best" by the scores in training, or the step of one that is kept.
        raw: samples come from the generator's own weights, where the run also keeps their average.
    """
    path = Path(run).expanduser()
    if is_export(path):
        require(
            experiment is None and checkpoint == "last" and not raw,
            f"{path} is an export, which holds one generator. Choose the checkpoint and the weights when exporting.",
        )
        return Export(path)
    folder = RunFolder(path)
    folder.read_config()  # which names a folder that is no run
    chosen = _restore(folder, str(checkpoint))
    modules: Context = nullcontext
    if experiment is None:
        stored = chosen.source
        path = folder.path / stored["folder"] / stored["entry"]
        require(path.is_file(), f"{path} is missing. Put it back, or call jaxgan.load(run, experiment).")
        experiment, _, modules = execute(path.resolve(), tuple(stored["overrides"]))
    return Run(folder, chosen, experiment, modules, raw)


def export(run: Run, out: str | Path) -> None:
    """Writes the run's generator alone to a new folder, which `load` opens without running any stored Python."""
    require(isinstance(run, Run), f"export takes a run, and {getattr(run, 'path', run)} is not an opened one.")
    write_export(run, Path(out).expanduser())


def _restore(folder: RunFolder, which: str) -> Checkpoint:
    require(which in ("last", "best") or which.isdecimal(), f"checkpoint is last, best or a step, not {which}.")
    if which == "best":
        # A step that is scored but not yet saved is still being trained, or will be again.
        newest = max(checkpoints.steps(folder.checkpoints), default=0)
        ranked = [step for ranking in Scoreboard(folder.path).rankings()[-1:] for step in ranking if step <= newest]
        require(ranked, f"{folder.path} has no best checkpoint, since it has logged no score. Use the last.")
        return checkpoints.restore_at(folder.checkpoints, ranked[0])
    if which != "last":
        return checkpoints.restore_at(folder.checkpoints, int(which))
    if (checkpoint := checkpoints.restore(folder.checkpoints)) is None:
        raise InputError(f"{folder.path} has no checkpoint yet.")
    return checkpoint


def default_workdir(name: str, overrides: Sequence[str]) -> Path:
    """Leaves out the settings that a run can change, so that the same command with more steps goes on."""
    chosen = [f"{key}={text}" for key, text in sorted(split(overrides).items()) if key.split(".")[0] not in WATCHING]
    return Path("runs", folder_name([name, *chosen]))


def folder_name(parts: Sequence[str]) -> str:
    """One that any shell and file system takes, and that differs wherever the parts do."""
    exact = ",".join(parts)
    safe = re.sub(r"[^\w.,=+-]+", "_", exact, flags=re.ASCII)[:120]
    return safe if safe == exact else f"{safe}-{hashlib.sha256(ascii(exact).encode()).hexdigest()[:8]}"
