"""Opening what a run folder holds: one of its checkpoints or snapshots, and the experiment that trained it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxgan.config import fingerprint
from jaxgan.config.description import describe
from jaxgan.errors import InputError, require
from jaxgan.run import checkpoints, snapshots
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.experiment import PACING
from jaxgan.run.folder import Config, RunFolder, summarise
from jaxgan.run.scores import Scoreboard
from jaxgan.run.source import TRANSCRIPT, Reference, SourceCode, read_source
from jaxgan.shell.experiment_file import ExperimentFile, Loaded, execute_stored
from jaxgan.shell.overrides import split
from jaxgan.shell.transcribe import IN_MEMORY


def restore(folder: RunFolder, which: str) -> Checkpoint:
    """Reads the checkpoint `which`; or else that step's snapshot, which holds the generator alone."""
    require(which in ("last", "best") or which.isdecimal(), f"checkpoint is last, best or a step, not {which}.")
    whole, kept = checkpoints.steps(folder.checkpoints), snapshots.steps(folder.snapshots)
    if which == "last" and (checkpoint := checkpoints.restore(folder.checkpoints)):
        return checkpoint
    require(whole or kept, f"{folder.path} has no checkpoint yet.")
    if which == "best":
        # A step that is scored but not yet saved is still being trained, or will be again.
        rankings, newest = Scoreboard(folder).rankings(), (whole or kept)[-1]
        ranked = [step for ranking in rankings[-1:] for step in ranking if step <= newest]
        require(ranked, f"{folder.path} has no best checkpoint, since it has logged no score. Use the last.")
        step = ranked[0]
    else:
        step = kept[-1] if which == "last" else int(which)
    steps = ", ".join(map(str, sorted({*whole, *kept})))
    require(step in whole + kept, f"{folder.path} has no checkpoint or snapshot of step {step}. It has {steps}.")
    if step in whole:
        return checkpoints.restore_at(folder.checkpoints, step)
    return snapshots.restore(folder.snapshots, step)


def stored_experiment(folder: RunFolder, reference: Reference, trust: bool, overrides: Sequence[str] = ()) -> Loaded:
    """Runs the Python that the folder holds. `overrides` go on top of those that it was trained with."""
    source, config = read_source(folder.path, reference), folder.read_config()
    source.check_is_trusted(folder.path, trust)
    source, new = replace(source, moved_origin=_moved(source.origin, config, folder)), split(overrides)
    old = {
        key: text for key, text in split(source.overrides).items() if not any(_is_under(key, other) for other in new)
    }
    # A file may make the data's path from its own, or from a working folder that is another now.
    settings = {name: config["settings"][name] for name in (*PACING, "snapshot_every") if name in config["settings"]}
    for name in ("data", "inputs"):
        recorded = config.get(f"{name}_path")
        if (data := _moved(recorded, config, folder) or recorded) and name not in new:
            given = config["settings"][name]
            is_same = Path(given).expanduser().absolute() == Path(data) or not Path(data).exists()
            settings[name] = given if is_same else data
            old.pop(name, None)
    return execute_stored(source, folder.path).load([f"{key}={text}" for key, text in (old | new).items()], **settings)


def experiment_file(path: Path) -> ExperimentFile:
    """Runs an experiment file. A run's copy of one imports the run's copies of its modules."""
    for copy in path.parents:
        if copy.parent.name == "source" and (folder := RunFolder(copy.parent.parent)).is_started:
            place = {"folder": f"source/{copy.name}", "entry": path.relative_to(copy).as_posix(), "overrides": ()}
            source = read_source(folder.path, place | {"origin": folder.read_config()["source"].get("origin")})
            return execute_stored(source, folder.path)
    return ExperimentFile(path)


def latest_source(folder: RunFolder) -> Reference:
    """Returns the code that trained the newest weights, with the latest overrides if it has not changed since."""
    latest, trained = folder.read_config()["source"], checkpoints.newest_source(folder.checkpoints)
    return latest if trained is None or trained["folder"] == latest["folder"] else trained


def code_changes(folder: RunFolder, trained: Reference, source: SourceCode, may_change: bool, trust: bool) -> list[str]:
    """Run format 1 has no fingerprint. Unless its files say the same as today's, its Python is run to take one."""
    if "code" in trained:
        return fingerprint.changes(trained["code"], source.code)
    try:
        if set(source.texts) <= set(read_source(folder.path, trained).texts):
            return []
        stored = stored_experiment(folder, trained, trust).code
    except InputError as error:
        require(may_change, f"Only the run's stored code can tell whether yours is the same. {error}")
        return ["the experiment's files have changed"]
    unstored = [key for key in source.code if " > " not in key and key not in stored and trained["entry"] == TRANSCRIPT]
    return fingerprint.changes(stored, source.code) + [
        f"{key}, or the file that it is in, has changed" for key in unstored
    ]


def to_train(folder: RunFolder, trust: bool, overrides: Sequence[str]) -> Loaded:
    """Loads the run's own experiment, and refuses a copy that does not make all of it again."""
    reference = latest_source(folder)
    loaded = stored_experiment(folder, reference, trust, overrides)
    unnamed = [entry.path for entry in describe(loaded.experiment) if entry.value == "unnamed"]
    lacking = [*unnamed, *(["data"] if loaded.experiment.data == IN_MEMORY else [])]
    require(
        not lacking,
        f"{folder.path} was built in Python, and has no copy of its {', '.join(lacking)}. Train it from there.",
    )
    changes = fingerprint.changes(reference.get("code", {}), loaded.code)
    require(not changes, f"The copy in {folder.path} does not give the code that was trained: {summarise(changes)}.")
    return loaded


def _moved(path: str | None, config: Config, folder: RunFolder) -> str | None:
    """Finds a path that is gone because it has moved along with the run."""
    if not path or not config["path"] or Path(path).exists():
        return None
    moved = os.path.normpath(folder.path.resolve() / os.path.relpath(path, config["path"]))
    return moved if Path(moved).exists() else None


def _is_under(key: str, other: str) -> bool:
    return f"{key}.".startswith(f"{other}.")
