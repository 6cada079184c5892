"""From an experiment and a folder to a finished run: the checks, the first state, and each process's part."""

import dataclasses
import math
import shlex
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgan.config import fingerprint
from jaxgan.config.description import describe, differences
from jaxgan.data.dataset import Dataset
from jaxgan.errors import require
from jaxgan.game.players import State
from jaxgan.run import checkpoints, logs, migrations
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, Config, RunFolder, environment
from jaxgan.run.report import Reporter
from jaxgan.run.scores import scorer_for
from jaxgan.run.source import TRANSCRIPT, Reference, Source, keep_trust
from jaxgan.sampling.inference import sampling_batch
from jaxgan.system import files, outputs
from jaxgan.system.console import say, warn
from jaxgan.system.signals import StopRequest, stop_requests
from jaxgan.system.xla import describe_devices, exact_jit
from jaxgan.training import checks, memory, resume
from jaxgan.training.fine_tune import transferred
from jaxgan.training.hosts import Team, are_several, leads
from jaxgan.training.loop import Loop
from jaxgan.training.resume import Code
from jaxgan.training.stepper import Stepper


def train(experiment: Experiment, dataset: Dataset, code: Code, folder: RunFolder, team: Team) -> None:
    """Trains in the folder up to `experiment.steps`, from its newest good checkpoint if it has one."""
    say(headline(dataset, folder.path))
    with memory.explained(experiment.batch_size, experiment.microbatches):
        if not leads():
            _check_alike(experiment, dataset, code, team)
            return _follow(experiment, dataset, team)
        if before := examined(experiment, dataset, folder):
            experiment = resume.with_kept_settings(experiment, before)
        check_can_work(experiment, before)
        _check_alike(experiment, dataset, code, team)
        with folder.locked():
            _lead(experiment, dataset, code, folder, team)
    pictures, report = folder.grid(experiment.steps), folder.path / "report.html"
    say(f"Finished {experiment.steps:,} steps. Pictures: {pictures}\nReport: {report}")


def headline(dataset: Dataset, workdir: Path) -> str:
    return f"Devices: {describe_devices()}\nData: {dataset}\nRun folder: {workdir}"


def examined(experiment: Experiment, dataset: Dataset, folder: RunFolder) -> Config:
    """The folder's config, which is empty if it is free. Refuses another run."""
    check_is_not_the_data(experiment, folder.path)
    if before := resume.earlier_config(folder):
        resume.check_is_same_run(folder, before, list(describe(experiment)), dataset.summary)
    return before


def check_is_not_the_data(experiment: Experiment, workdir: Path) -> None:
    is_the_data = experiment.data_path and Path(experiment.data_path).resolve() == workdir.resolve()
    require(not is_the_data, f"{workdir} is the data itself. Choose another --workdir, which may be inside it.")


def check_can_work(experiment: Experiment, before: Config) -> None:
    """A run that has begun may go on, whatever has been learnt since about its settings."""
    if not before:
        checks.check_settings(experiment)
    elif experiment.steps != before["settings"]["steps"]:
        checks.check_rates(experiment)


def _check_alike(experiment: Experiment, dataset: Dataset, code: Code, team: Team) -> None:
    if are_several():
        settings = [entry[:2] for entry in describe(experiment) if entry.root not in NOT_TRAINING]
        exact = {key: value for key, value in code.source().code.items() if not isinstance(value, dict)}
        team.check_alike(repr([dataset.summary.fingerprint, settings, exact]))


def _follow(experiment: Experiment, dataset: Dataset, team: Team) -> None:
    stepper = Stepper(experiment, dataset)
    state = stepper.start(team.share(_fresh(experiment, dataset)))
    with stop_requests() as stop:
        while steps := team.next_steps():
            state, _ = stepper.advance(state, steps)
            stop.check()


def _lead(experiment: Experiment, dataset: Dataset, code: Code, folder: RunFolder, team: Team) -> None:
    before = examined(experiment, dataset, folder)  # again, now that no other trainer can change it
    checkpoint, is_finished = checkpoints.restore(folder.checkpoints) if before else None, False
    if before:
        trained = checkpoint.source if checkpoint else before["source"]
        if not resume.code_changes(folder, trained, code) and not code.may_change:
            folder.check_not_diverged(experiment.steps)
        step = checkpoint.step if checkpoint else logs.last_row(folder.path / logs.NAME)["step"]
        is_finished = step == experiment.steps and resume.is_finished(folder, before, step)
        if is_finished and not (checkpoint and _has_other_text(trained, code) and not are_several()):
            return _leave_finished(experiment, folder, before)
        resume.check_nothing_is_lost(folder, before, checkpoint)

    size = before.get("sampling_batch") or sampling_batch(experiment, dataset.summary)
    loop, transfer = Loop(experiment, dataset, folder, team, size), None
    if checkpoint:
        loop.start(team.share(_restored(experiment, dataset, folder, checkpoint)), checkpoint)
    else:
        state, transfer = transferred(experiment, dataset.summary, _fresh(experiment, dataset))
        loop.start(team.share(state), None)
    loop.scorer = None if is_finished else scorer_for(experiment, dataset)
    with stop_requests() as stop:
        # Nothing is written until all is loaded and traced, so a faulty experiment does not claim the folder.
        loop.prepare()
        history = [change for change in before.get("code_changes", []) if change["step"] < loop.step]
        if checkpoint and loop.step:
            history += _change_here(loop, checkpoint, code, before, stop)
        if is_finished:
            return _leave_finished(experiment, folder, before)
        if before:
            resume.mention_environment(before)
            keep_trust(folder.path, before["source"])
        else:
            checks.check_labels_are_used(experiment, dataset, loop.state)
            folder.transfer.unlink(missing_ok=True)
        if checkpoint:
            say(f"Resuming from step {loop.step}")
        source = code.source()
        kept = {"sampling_batch": size, "kept_settings": before.get("kept_settings", {}), "code_changes": history}
        _claim(folder, experiment, dataset, source, kept)
        if code.may_change:
            (folder.path / "diverged.json").unlink(missing_ok=True)
            if not loop.step or any(change["step"] == loop.step and change["changes"] for change in history):
                resume.set_aside_after(folder, loop.step)
        if transfer:
            files.write_json(folder.transfer, transfer)
        checkpoints.set_aside_after(folder.checkpoints, loop.step)
        loop.run(stop, source.reference, before.get("settings", {}))
    loop.reporter.write("Finished", loop.step, animate=True)


def _claim(folder: RunFolder, experiment: Experiment, dataset: Dataset, source: Source, kept: Config) -> None:
    source.write(folder.path)
    config = {
        "path": str(folder.path.resolve()),
        "source": source.reference,
        "data": dataclasses.asdict(dataset.summary),
        "data_path": experiment.data_path,
        "environment": environment(),
        **kept,
        "settings": {entry.path: entry.value for entry in describe(experiment)},
    }
    folder.write_config(config)
    if experiment.data_path:
        outputs.protect(Path(experiment.data_path))


def _leave_finished(experiment: Experiment, folder: RunFolder, before: Config) -> None:
    say("Nothing is left to train. To start afresh, choose another --workdir.")
    evaluation = [entry for entry in describe(experiment) if entry.root == "evaluation" and entry.value is not None]
    if differences(before["settings"], evaluation):
        warn(f"So the new evaluation scores nothing. Use `jaxgan eval {shlex.quote(str(folder.path))}`.")
    Reporter(folder).write("Finished", experiment.steps, animate=True)


def _has_other_text(trained: Reference, code: Code) -> bool:
    return "texts" in trained and not set(code.source().texts) <= set(trained["texts"])


def _change_here(loop: Loop, checkpoint: Checkpoint, code: Code, before: Config, stop: StopRequest) -> list[Config]:
    """The entry for the run's history, if it goes on with other code than that which wrote the checkpoint."""
    trained = checkpoint.source
    changes = resume.code_changes(loop.folder, trained, code)  # now with the files that tracing opened
    is_other_jaxgan = trained.get("jaxgan", fingerprint.of_jaxgan()) != fingerprint.of_jaxgan()
    may_differ = is_other_jaxgan or _has_other_text(trained, code) or trained["entry"] == TRANSCRIPT
    can_tell = loop.first_metrics and before["environment"]["devices"] == describe_devices() and not are_several()
    if may_differ and can_tell and not changes:
        is_exact = before["environment"] == environment() and loop.experiment.deterministic
        changes = _first_step_changes(loop, stop, 1e-3 if is_exact else 0.02)
        changes = [f"jaxgan's own code has changed, and {change}" if is_other_jaxgan else change for change in changes]
        resume.check_may_change(loop.folder, trained, changes, code.may_change)
    if changes:
        loop.first_metrics = {}
    return [{"step": loop.step, "changes": changes}] if changes or is_other_jaxgan else []


def _first_step_changes(loop: Loop, stop: StopRequest, tolerance: float) -> list[str]:
    """Takes the run's first step again, which shows a change that no reading of the code can."""
    now = loop.try_first_step(partial(_fresh, loop.experiment, loop.dataset), stop)
    return [
        f"the first step's {name} was {was:.4g} and is {now[name]:.4g}"
        for name, was in loop.first_metrics.items()
        if not math.isclose(was, now.get(name, was), rel_tol=tolerance, abs_tol=tolerance / 20)
    ][:1]


def _initial(experiment: Experiment, dataset: Dataset) -> Any:
    """The first state, as a function of the seed, so that all seeds share one compiled program."""
    return exact_jit(partial(experiment.initial_state, dataset), runs_once=True)


def _fresh(experiment: Experiment, dataset: Dataset) -> State:
    seed = np.uint32(experiment.seed)
    return memory.checked(_initial(experiment, dataset).lower(seed).compile())(seed)


def _restored(experiment: Experiment, dataset: Dataset, folder: RunFolder, checkpoint: Checkpoint) -> State:
    step, arrays = checkpoint.step, checkpoint.arrays
    require(
        step <= experiment.steps,
        f"{folder.path} is at step {step} already, past steps={experiment.steps}. Choose another --workdir.",
    )
    like = jax.eval_shape(partial(experiment.initial_state, dataset), np.uint32(0))
    if like.ema_weight is not None and ("ema_weight",) not in arrays:
        arrays = arrays | {("ema_weight",): migrations.ema_weight(experiment.ema, step)}
    return checkpoints.unflatten(arrays, like)
