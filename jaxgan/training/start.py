"""From an experiment and a folder to a finished run: the checks, the first state, and then the loop."""

import dataclasses
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from jaxgan.config.description import describe, differences
from jaxgan.data.dataset import Dataset
from jaxgan.errors import Stopped, require
from jaxgan.game.state import State
from jaxgan.run import checkpoints, logs
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, Config, RunFolder, environment
from jaxgan.run.report import Report
from jaxgan.run.scores import scorer_for
from jaxgan.run.source import SourceCode, keep_trust
from jaxgan.sampling.inference import DataRows, Inference
from jaxgan.sampling.sampler import POINTS
from jaxgan.system import files, outputs
from jaxgan.system.console import say, warn
from jaxgan.system.signals import StopRequest, stop_requests
from jaxgan.system.xla import describe_devices, exact_jit
from jaxgan.training import checks, loop, memory, resume
from jaxgan.training.fine_tune import transferred
from jaxgan.training.hosts import Hosts, is_distributed, is_leader
from jaxgan.training.programs import read_metrics
from jaxgan.training.recorder import Recorder
from jaxgan.training.resume import Code
from jaxgan.training.stepper import Stepper


def train(experiment: Experiment, dataset: Dataset, code: Code, folder: RunFolder, hosts: Hosts) -> None:
    """Trains in the folder up to `experiment.steps`, from its newest good checkpoint if it has one."""
    say(headline(dataset, folder.path))
    with memory.explained(experiment.batch_size, experiment.microbatches):
        if not is_leader():
            _check_hosts_agree(experiment, dataset, code, hosts)
            stepper = Stepper(experiment, dataset)
            state = stepper.start(hosts.broadcast(_new_state(experiment, dataset)))
            with stop_requests() as stop:
                return loop.follow(state, stepper, hosts, stop)
        experiment, before = validate(experiment, dataset, folder)
        for path, value in before.get("kept_settings", {}).items():
            say(f"This run keeps {path}={value}, as it was when the run began.")
        _check_hosts_agree(experiment, dataset, code, hosts)
        with folder.locked():
            _train_in(folder, experiment, dataset, code, hosts)
    pictures, report = folder.grid(experiment.steps), folder.path / "report.html"
    say(f"Finished {experiment.steps:,} steps. Pictures: {pictures}\nReport: {report}")


def headline(dataset: Dataset, workdir: Path) -> str:
    return f"Devices: {describe_devices()}\nData: {dataset}\nRun folder: {workdir}"


def validate(experiment: Experiment, dataset: Dataset, folder: RunFolder) -> tuple[Experiment, Config]:
    """Refuses settings that cannot work, and a folder that holds another run.

    Returns the experiment as it is to be trained, and the folder's config, which is empty for a new run.
    """
    check_is_not_the_data(experiment, folder.path)
    before = resume.config_of_this_run(folder, experiment, dataset.summary)
    experiment = experiment.with_kept_settings(before)
    if not before:  # a run that has begun may go on, whatever has been learnt since about its settings
        checks.check_settings(experiment)
    elif experiment.steps != before["settings"]["steps"]:
        checks.check_rates(experiment)
    return experiment, before


def check_is_not_the_data(experiment: Experiment, workdir: Path) -> None:
    is_the_data = experiment.data_path and Path(experiment.data_path).resolve() == workdir.resolve()
    require(not is_the_data, f"{workdir} is the data itself. Choose another --workdir, which may be inside it.")


def _check_hosts_agree(experiment: Experiment, dataset: Dataset, code: Code, hosts: Hosts) -> None:
    if is_distributed():
        data, settings = dataset.summary, [e[:2] for e in describe(experiment) if e.root not in NOT_TRAINING]
        exact = {key: value for key, value in code.source().code.items() if not isinstance(value, dict)}
        hosts.check_alike(repr([data.identity(experiment.conditional), settings, exact]))


def _train_in(folder: RunFolder, experiment: Experiment, dataset: Dataset, code: Code, hosts: Hosts) -> None:
    # 1. What the folder holds. It is read again, now that no other trainer can change it.
    before = resume.config_of_this_run(folder, experiment, dataset.summary)
    checkpoint = checkpoints.restore(folder.checkpoints) if before else None
    is_finished = False
    if before:
        resume.check_code(folder, before, checkpoint, code, experiment.steps)
        is_finished = resume.is_finished(folder, before, checkpoint, experiment.steps)
        if is_finished and not resume.may_hide_a_change(checkpoint, code):
            return _leave_finished(experiment, folder, before)
        resume.check_nothing_is_lost(folder, before, checkpoint)

    # 2. The state, on the host if it is restored.
    stepper, transfer = Stepper(experiment, dataset), None
    if checkpoint:
        require(
            checkpoint.step <= experiment.steps,
            f"{folder.path} is at step {checkpoint.step} already, past steps={experiment.steps}. "
            "Choose another --workdir.",
        )
        state = experiment.restored_state(dataset.summary, checkpoint)
    else:
        state, transfer = transferred(experiment, dataset.summary, _new_state(experiment, dataset))
    state = hosts.broadcast(state)
    step = int(state.step)
    scorer = None if is_finished else scorer_for(experiment, dataset)
    held_out = scorer.reference if scorer else None
    inference = Inference.for_training(experiment, dataset, state, before.get("sampling_batch"), held_out)
    if step and inference.translates and folder.data_rows.exists():  # `check_code` redraws the grids so far from these
        kept = DataRows.load(folder.data_rows)
        inference.rows = inference.rows._replace(sources=kept.sources, targets=kept.targets)

    with stop_requests() as stop:
        # 3. Tracing. Nothing is written before this, so a faulty experiment does not claim the folder.
        stepper.prepare(state, range(step, step + 1))
        checks.check_traced(experiment, dataset, inference, state, is_new=not before)
        checkpoints.orbax()  # now, so that a broken install loses no work
        changes = [change for change in before.get("code_changes", []) if change["step"] < step]
        if checkpoint and step:
            first_step = partial(_first_step, experiment, dataset, stepper, step, stop)
            changes += resume.changes_here(folder, before, checkpoint, code, experiment.deterministic, first_step)
        if is_finished:
            return _leave_finished(experiment, folder, before)

        # 4. The folder.
        is_changed = any(change["step"] == step and change["changes"] for change in changes)
        if before:
            resume.mention_environment(before)
            keep_trust(folder.path, before["source"])
        else:
            folder.transfer.unlink(missing_ok=True)
        if checkpoint:
            say(f"Resuming from step {step}")
        history = {"kept_settings": before.get("kept_settings", {}), "code_changes": changes}
        _write_metadata(folder, experiment, inference, code.source(), history)
        if transfer:
            files.write_json(folder.transfer, transfer)
        if code.may_change:
            resume.forget_other_code(folder, step, is_changed)
        checkpoints.set_aside_after(folder.checkpoints, step)

        # 5. The loop.
        log_state: Config = ((checkpoint and checkpoint.log) or {}) | ({"first": {}} if is_changed else {})
        reals = None if dataset.summary.is_images else dataset.some(POINTS)
        recorder = Recorder(experiment, folder, inference, scorer, before.get("settings"), log_state, reals)
        state = stepper.start(state)
        loop.run_loop(state, stepper, recorder, hosts, stop)


def save_as_run(
    folder: RunFolder, experiment: Experiment, inference: Inference, source: SourceCode, state: State, history: Config
) -> None:
    """Writes a run that ends at this state, whose step is the experiment's last."""
    outputs.check_is_new_folder(folder.path)
    with folder.locked(), stop_requests() as stop:
        try:
            _write_metadata(folder, experiment, inference, source, history)
            recorder = Recorder(experiment, folder, inference)
            with recorder.recording(state, 0, stop):
                recorder.save()
            logs.Log(folder, experiment.steps, losses=False, scores=False).add(experiment.steps, {})
        except BaseException:
            shutil.rmtree(folder.path, ignore_errors=True)
            raise


def _write_metadata(
    folder: RunFolder, experiment: Experiment, inference: Inference, source: SourceCode, history: Config
) -> None:
    """Writes what the run is: its code, the rows of data that sampling needs, and last its config."""
    source.write(folder.path)
    inference.rows.save(folder.data_rows)
    config = {
        "path": str(folder.path.resolve()),
        "source": source.reference,
        "data": dataclasses.asdict(inference.data),
        "data_path": experiment.data_path,
        "inputs_path": experiment.inputs_path,
        "environment": environment(),
        "sampling_batch": inference.batch_size,
        **history,
        "settings": {entry.path: entry.value for entry in describe(experiment)},
    }
    folder.write_config(config)
    for path in filter(None, (experiment.data_path, experiment.inputs_path)):
        outputs.protect(Path(path))


def _leave_finished(experiment: Experiment, folder: RunFolder, before: Config) -> None:
    say("Nothing is left to train. To start afresh, choose another --workdir.")
    evaluation = [entry for entry in describe(experiment) if entry.root == "evaluation" and entry.value is not None]
    if differences(before["settings"], evaluation):
        warn(f"So the new evaluation scores nothing. Use `jaxgan eval {shlex.quote(str(folder.path))}`.")
    Report(folder).write("Finished", experiment.steps, animate=True)


def _new_state(experiment: Experiment, dataset: Dataset) -> State:
    seed = np.uint32(experiment.seed)  # an argument, so that all seeds share one compiled program
    initial = exact_jit(partial(experiment.initial_state, dataset), runs_once=True)
    return memory.checked(initial.lower(seed).compile())(seed)


def _first_step(
    experiment: Experiment, dataset: Dataset, stepper: Stepper, saved_step: int, stop: StopRequest
) -> dict[str, float]:
    """Takes the run's first step again, and returns its metrics."""
    try:
        _, calls = stepper.advance(stepper.start(_new_state(experiment, dataset)), range(1), stop.wait)
        return read_metrics(calls, experiment.diagnostics)[1]
    except Stopped:
        raise Stopped(f"Stopped at step {saved_step}, which is saved. The same command resumes.") from None
