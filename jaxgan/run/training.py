"""From an experiment and a folder to a finished run: the checks, the first state, and each process's part."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.data.dataset import Dataset
from jaxgan.description import describe, differences
from jaxgan.errors import require
from jaxgan.game.players import State
from jaxgan.run import checkpoints
from jaxgan.run.compiling import exact_jit
from jaxgan.run.console import say, warn
from jaxgan.run.devices import Stepper, describe_devices
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, RunFolder, Source
from jaxgan.run.loop import Loop
from jaxgan.run.processes import Team, leads
from jaxgan.run.scores import scorer_for
from jaxgan.run.stopping import stop_requests
from jaxgan.run.transfer import Transfer, transferred


def train(experiment: Experiment, source: Source, folder: RunFolder, team: Team) -> None:
    """Trains in the folder up to `experiment.steps`, from its newest good checkpoint if it has one."""
    settings = list(describe(experiment))
    experiment.check_terms_are_used()
    dataset = experiment.load_data()
    say(headline(dataset, folder.path))
    team.check_alike(repr([dataset.summary.fingerprint, [s for s in settings if s.root not in NOT_TRAINING]]))
    if not leads():
        return _follow(experiment, dataset, team)
    loop = Loop(experiment, dataset, source, folder, team)
    with folder.locked():
        before = folder.check_is_same_run(settings, dataset.summary, source)
        folder.check_not_diverged(experiment.steps, source)
        state, transfer = _first_state(experiment, dataset, folder)
        loop.start(team.share(state))
        if loop.step == experiment.steps and loop.grid_path.exists():
            say("Nothing is left to train. To start afresh, choose another --workdir.")
            if differences(before, [entry for entry in settings if entry.root == "evaluation"]):
                warn(f"So the new evaluation scores nothing. Use `jaxgan eval {folder.path}`.")
        else:
            # Nothing is written until all is loaded and traced, so a faulty experiment does not claim the folder.
            loop.scorer = scorer_for(experiment, dataset)
            with stop_requests() as stop:
                loop.prepare()
                folder.write_config(settings, dataset.summary, source)
                if transfer:
                    folder.write_transfer(transfer)
                loop.run(stop, before)
        loop.reporter.write("Finished", loop.step, animate=True)
    say(f"Finished {experiment.steps:,} steps. Pictures: {loop.grid_path}\nReport: {folder.path / 'report.html'}")


def headline(dataset: Dataset, workdir: Path) -> str:
    return f"Devices: {describe_devices()}\nData: {dataset}\nRun folder: {workdir}"


def _follow(experiment: Experiment, dataset: Dataset, team: Team) -> None:
    stepper = Stepper(experiment, dataset)
    state = stepper.start(team.share(_initial(experiment, dataset)(np.uint32(experiment.seed))))
    with stop_requests() as stop:
        while steps := team.next_steps():
            state, _ = stepper.advance(state, steps)
            stop.check()


def _initial(experiment: Experiment, dataset: Dataset) -> Any:
    """The first state, as a function of the seed, so that all seeds share one compiled program."""
    return exact_jit(partial(experiment.initial_state, dataset), runs_once=True)


def _first_state(experiment: Experiment, dataset: Dataset, folder: RunFolder) -> tuple[State, Transfer | None]:
    initial, seed = _initial(experiment, dataset), np.uint32(experiment.seed)
    if (found := checkpoints.restore(folder.checkpoints)) is None:
        return transferred(experiment, dataset.summary, initial(seed))
    step, arrays, _ = found
    require(
        step <= experiment.steps,
        f"{folder.path} is at step {step} already, past steps={experiment.steps}. Choose another --workdir.",
    )
    state = checkpoints.unflatten(arrays, initial.eval_shape(seed))
    checkpoints.set_aside_after(folder.checkpoints, step)
    say(f"Resuming from step {step}")
    return state, None
