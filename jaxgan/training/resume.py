"""What a folder already holds, and whether an experiment may go on from there."""

import shlex
import shutil
from collections.abc import Callable
from typing import NamedTuple

from jaxgan.config.description import Entry, differences
from jaxgan.config.fingerprint import FILE
from jaxgan.config.settings import replace_at
from jaxgan.data.dataset import Summary
from jaxgan.errors import require
from jaxgan.run import checkpoints, logs, snapshots
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, Config, RunFolder, environment, summarise, summary_of
from jaxgan.run.source import TRANSCRIPT, Reference, Source
from jaxgan.system import files
from jaxgan.system.console import say, warn


class Code(NamedTuple):
    """An experiment's code, as training needs to know it."""

    source: Callable[[], Source]  # which grows as tracing imports modules and opens files
    changes_since: Callable[[Reference], list[str]]  # the code that a run has stored
    may_change: bool = False


def earlier_config(folder: RunFolder) -> Config:
    """Empty if the folder is free: it is new, or nothing was ever trained in it."""
    folder.check_is_ours()
    if not folder.is_started:
        return {}
    config = folder.read_config()
    is_trained = checkpoints.steps(folder.checkpoints) or snapshots.steps(folder.snapshots)
    return config if is_trained or logs.last_row(folder.path / logs.NAME)["step"] or folder.divergence() else {}


def changed_settings(config: Config, settings: list[Entry]) -> list[str]:
    compared = [entry for entry in settings if entry.path not in config["kept_settings"]]
    return differences(config["settings"], compared, ignore=NOT_TRAINING)


def check_is_same_run(folder: RunFolder, config: Config, settings: list[Entry], data: Summary) -> None:
    changes = changed_settings(config, settings)
    if (old := summary_of(config)).fingerprint != data.fingerprint or old.classes != data.classes:
        changes.insert(0, f"data was ({old}, {old.fingerprint[:8]}) and is ({data}, {data.fingerprint[:8]})")
    require(
        not changes,
        f"{folder.path} holds another run: {summarise(changes)}.\nUndo that to resume, or choose another --workdir.",
    )


def with_kept_settings(experiment: Experiment, config: Config) -> Experiment:
    """A run goes on as it began, where a default has changed since."""
    for path, value in config.get("kept_settings", {}).items():
        say(f"This run keeps {path}={value}, as it was when the run began.")
        experiment = replace_at(experiment, path, tuple(value) if isinstance(value, list) else value)
    return experiment


def code_changes(folder: RunFolder, trained: Reference, code: Code) -> list[str]:
    changes = code.changes_since(trained)
    check_may_change(folder, trained, changes, code.may_change)
    return changes


def check_may_change(folder: RunFolder, trained: Reference, changes: list[str], allowed: bool) -> None:
    own = f"resume with the run's own code, by `jaxgan train {shlex.quote(str(folder.path))}`"
    is_replayable = trained["entry"] != TRANSCRIPT and not any(
        change.startswith((FILE, "jaxgan's")) for change in changes
    )
    require(
        allowed or not changes,
        f"{folder.path} was trained with other code: {summarise(changes)}.\n"
        f"Choose another --workdir; or {own if is_replayable else 'undo that'}; or add --allow-code-change.",
    )


def mention_environment(config: Config) -> None:
    now = environment()
    if config["environment"].get("jaxgan code") not in (None, code := now.pop("jaxgan code")):
        warn(f"jaxgan's own code has changed ({config['environment']['jaxgan code']} -> {code}). The run will say so.")
    if moved := [f"{k} {was} -> {now[k]}" for k, was in config["environment"].items() if now.get(k, was) != was]:
        warn(f"Resuming in another environment ({', '.join(moved)}), so the last bits may differ.")


def is_finished(folder: RunFolder, config: Config, step: int) -> bool:
    """The grid is the last thing that a step writes. Where the checkpoints are gone, a snapshot is proof enough."""
    has_only_snapshot = step in snapshots.steps(folder.snapshots) and not checkpoints.steps(folder.checkpoints)
    return step == config["settings"]["steps"] and (folder.grid(step).exists() or has_only_snapshot)


def check_nothing_is_lost(folder: RunFolder, config: Config, checkpoint: Checkpoint | None) -> None:
    """Resuming cuts the log back to the checkpoint, which must cost no more than a crash would."""
    log, every = folder.path / logs.NAME, config["settings"]["checkpoint_every"]
    logged = logs.last_row(log)["step"]
    if checkpoint is None:
        require(
            logged <= every and not is_finished(folder, config, logged),
            f"{folder.path} was trained for {logged:,} steps, and its checkpoints are gone, so it cannot go on.\n"
            "Put them back, or choose another --workdir.",
        )
    step = checkpoint.step if checkpoint else 0
    if logged > step + every or (not checkpoint and logged == config["settings"]["steps"]):
        with files.writing(copy := log.with_name(f"metrics.to_step_{logged}.jsonl")):
            shutil.copyfile(log, copy)
        warn(f"With no later checkpoint, the log goes back to step {step}. All of it is in {copy}.")
    elif checkpoint and logged < (due := _logged_by(checkpoint, config)):
        warn(f"{log} was cut short: it has lost its rows after step {logged}, up to step {due}.")


def set_aside_after(folder: RunFolder, step: int) -> None:
    """The grids and snapshots that the earlier code made past this step are no longer the run's own."""
    for path in [*folder.samples.glob("*.png"), *folder.snapshots.glob("*.npz")]:
        if path.stem.isdecimal() and int(path.stem) > step:
            path.replace(path.with_stem(f"{path.stem}.other_code"))


def _logged_by(checkpoint: Checkpoint, config: Config) -> int:
    return (
        checkpoint.log["step"]
        if checkpoint.log
        else checkpoint.step - checkpoint.step % config["settings"]["log_every"]
    )
