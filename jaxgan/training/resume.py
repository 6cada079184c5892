"""What a folder already holds, and whether an experiment may go on from there."""

import math
import shlex
import shutil
from collections.abc import Callable
from typing import NamedTuple

from jaxgan.config import fingerprint
from jaxgan.config.description import Entry, describe, differences
from jaxgan.config.fingerprint import FILE
from jaxgan.data.dataset import Summary
from jaxgan.errors import require
from jaxgan.run import checkpoints, logs, snapshots
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, Config, RunFolder, environment, summarise
from jaxgan.run.source import TRANSCRIPT, Reference, SourceCode
from jaxgan.system import files
from jaxgan.system.console import warn
from jaxgan.system.xla import describe_devices
from jaxgan.training.hosts import is_distributed


class Code(NamedTuple):
    """An experiment's code, as training needs to know it."""

    source: Callable[[], SourceCode]  # which grows as tracing imports modules and opens files
    changes_since: Callable[[Reference], list[str]]  # how it differs from the code that a run has stored
    may_change: bool = False


def earlier_config(folder: RunFolder) -> Config:
    """Returns the config, or an empty one if the folder is free: it is new, or nothing was ever trained in it."""
    folder.check_is_ours()
    if not folder.is_started:
        return {}
    config = folder.read_config()
    is_trained = checkpoints.steps(folder.checkpoints) or snapshots.steps(folder.snapshots)
    return config if is_trained or logs.last_row(folder.path / logs.NAME)["step"] or folder.divergence() else {}


def config_of_this_run(folder: RunFolder, experiment: Experiment, data: Summary) -> Config:
    """Returns the folder's config, which is empty if it is free. Refuses a folder that holds another run."""
    if config := earlier_config(folder):
        check_is_same_run(folder, config, list(describe(experiment)), data)
    return config


def check_is_same_run(folder: RunFolder, config: Config, settings: list[Entry], data: Summary) -> None:
    changes = differences(config["settings"], settings, ignore=(*NOT_TRAINING, *config["kept_settings"]))
    old = Summary.from_json(config["data"])
    was, now = (summary.identity(config["settings"]["conditional"]) for summary in (old, data))
    if was != now or old.classes != data.classes:
        changes.insert(0, f"data was ({old}, {was[:8]}) and is ({data}, {now[:8]})")
    require(
        not changes,
        f"{folder.path} holds another run: {summarise(changes)}.\nUndo that to resume, or choose another --workdir.",
    )


def check_code(folder: RunFolder, config: Config, checkpoint: Checkpoint | None, code: Code, steps: int) -> None:
    """Refuses other code; and the same code, if it has diverged here before."""
    if not code_changes(folder, checkpoint.source if checkpoint else config["source"], code) and not code.may_change:
        folder.check_not_diverged(steps)


def code_changes(folder: RunFolder, trained: Reference, code: Code) -> list[str]:
    changes = code.changes_since(trained)
    _check_may_change(folder, trained, changes, code.may_change)
    return changes


def may_hide_a_change(checkpoint: Checkpoint | None, code: Code) -> bool:
    """Says whether the files have been edited, perhaps in a way that their fingerprint does not show."""
    trained = checkpoint.source if checkpoint else {}
    return "texts" in trained and not set(code.source().texts) <= set(trained["texts"]) and not is_distributed()


def changes_here(
    folder: RunFolder,
    config: Config,
    checkpoint: Checkpoint,
    code: Code,
    deterministic: bool,
    first_step: Callable[[], dict[str, float]],
) -> list[Config]:
    """Returns the entry for the run's history, if it goes on with other code than that which wrote the checkpoint.

    Where the code may differ unseen, `first_step` takes the run's first step again, whose metrics the checkpoint has.
    """
    trained, recorded = checkpoint.source, (checkpoint.log or {}).get("first")
    changes = code_changes(folder, trained, code)  # again, now with the files that tracing opened
    is_other_jaxgan = trained.get("jaxgan", fingerprint.of_jaxgan()) != fingerprint.of_jaxgan()
    may_differ = is_other_jaxgan or may_hide_a_change(checkpoint, code) or trained["entry"] == TRANSCRIPT
    can_tell = config["environment"]["devices"] == describe_devices() and not is_distributed()
    if may_differ and can_tell and recorded and not changes:
        now, tolerance = first_step(), 1e-3 if config["environment"] == environment() and deterministic else 0.02
        cause = "jaxgan's own code has changed, and " if is_other_jaxgan else ""
        changes = [
            f"{cause}the first step's {name} was {was:.4g} and is {now[name]:.4g}"
            for name, was in recorded.items()
            if not math.isclose(was, now.get(name, was), rel_tol=tolerance, abs_tol=tolerance / 20)
        ][:1]
        _check_may_change(folder, trained, changes, code.may_change)
    return [{"step": checkpoint.step, "changes": changes}] if changes or is_other_jaxgan else []


def _check_may_change(folder: RunFolder, trained: Reference, changes: list[str], allowed: bool) -> None:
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


def is_finished(folder: RunFolder, config: Config, checkpoint: Checkpoint | None, steps: int) -> bool:
    """Says whether the last step has its grid, which is written last; or, with no checkpoint left, its snapshot."""
    step = checkpoint.step if checkpoint else logs.last_row(folder.path / logs.NAME)["step"]
    has_only_snapshot = step in snapshots.steps(folder.snapshots) and not checkpoints.steps(folder.checkpoints)
    return step == steps == config["settings"]["steps"] and (folder.grid(step).exists() or has_only_snapshot)


def check_nothing_is_lost(folder: RunFolder, config: Config, checkpoint: Checkpoint | None) -> None:
    """Resuming cuts the log back to the checkpoint, which must cost no more than a crash would."""
    log, every = folder.path / logs.NAME, config["settings"]["checkpoint_every"]
    logged = logs.last_row(log)["step"]
    if checkpoint is None:
        require(
            logged <= every and not is_finished(folder, config, None, logged),
            f"{folder.path} was trained for {logged:,} steps, and its checkpoints are gone, so it cannot go on.\n"
            "Put them back, or choose another --workdir.",
        )
    step = checkpoint.step if checkpoint else 0
    due = checkpoint.log["step"] if checkpoint and checkpoint.log else step - step % config["settings"]["log_every"]
    if logged > step + every or (not checkpoint and logged == config["settings"]["steps"]):
        with files.writing(copy := log.with_name(f"metrics.to_step_{logged}.jsonl")):
            shutil.copyfile(log, copy)
        warn(f"With no later checkpoint, the log goes back to step {step}. All of it is in {copy}.")
    elif logged < due:
        warn(f"{log} was cut short: it has lost its rows after step {logged}, up to step {due}.")


def forget_other_code(folder: RunFolder, step: int, is_changed: bool) -> None:
    """Sets aside what the earlier code left past this step: a divergence, grids and snapshots."""
    (folder.path / "diverged.json").unlink(missing_ok=True)
    if step and not is_changed:
        return
    for path in [*folder.samples.glob("*.png"), *folder.snapshots.glob("*.npz")]:
        if path.stem.isdecimal() and int(path.stem) > step:
            path.replace(path.with_stem(f"{path.stem}.other_code"))
