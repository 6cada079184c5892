"""`jaxgan.train`, `load`, `save` and `export`. The commands call them too."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgan.config.fingerprint import fingerprint
from jaxgan.data.dataset import Dataset
from jaxgan.data.spec import DataSpec
from jaxgan.errors import require
from jaxgan.game.state import State
from jaxgan.run import frozen_weights
from jaxgan.run.checkpoints import flatten, unflatten
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING, RunFolder
from jaxgan.run.source import SourceCode
from jaxgan.sampling.export import Export, is_export, write_export
from jaxgan.sampling.inference import Inference
from jaxgan.sampling.run import Run
from jaxgan.shell import bundled, stored_run
from jaxgan.shell.experiment_file import Loaded
from jaxgan.shell.overrides import apply, split
from jaxgan.shell.transcribe import transcribed
from jaxgan.shell.workdirs import find_workdir
from jaxgan.system.outputs import local_path
from jaxgan.training import start
from jaxgan.training.hosts import Hosts, is_distributed, is_leader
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
    if not is_leader():
        return None  # type: ignore[return-value]
    checkpoint = stored_run.restore(folder, "last")
    if allow_code_change and checkpoint.source["folder"] != loaded.source().folder:  # nothing was left to train
        return load(folder.path, trust=trust)
    return Run(folder, checkpoint, loaded.experiment, loaded.source, loaded.modules)


def fit(
    experiment: Given,
    workdir: str | Path | None,
    overrides: Sequence[str] = (),
    *,
    allow_code_change: bool = False,
    trust: bool = False,
) -> tuple[RunFolder, Loaded]:
    """`train`, without opening the run afterwards."""
    with Hosts().together() as hosts:
        loaded, dataset, folder = load_inputs(experiment, workdir, overrides, trust)
        with loaded.modules():
            start.train(loaded.experiment, dataset, code_of(loaded, folder, allow_code_change, trust), folder, hosts)
    return folder, loaded


def load_inputs(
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
    """Returns the code as training compares and records it, with the hashes of any frozen weights."""
    hashes = cache(lambda: frozen_weights.hashes(loaded.experiment))

    def source() -> SourceCode:
        entries, found = hashes(), loaded.source()
        return replace(found, code=found.code | entries)

    return Code(source, lambda old: stored_run.code_changes(folder, old, source(), may_change, trust), may_change)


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
        opened = Run(folder, chosen, loaded.experiment, loaded.source, loaded.modules, raw)
        code = loaded.source().code  # now with the files that the generator has opened
    else:
        opened = Run(folder, chosen, experiment, lambda: transcribed(experiment).source(), nullcontext, raw)
        code = fingerprint(experiment, NOT_TRAINING)
    if not allow_code_change:
        opened.check_code(code)
    return opened


def save(run: Run | Given, state: State, workdir: str | Path, overrides: Sequence[str] = ()) -> Run:
    """Writes a state from your own loop over `train_step` as a new run folder, which every command opens.

    Args:
        run: the run that the state came from; or else its experiment and `overrides`, as `train` takes them.
    """
    require(isinstance(state, State), f"save takes a jaxgan.State, not {type(state).__name__}.")
    require(not is_distributed(), "save works in one process.")
    folder, step = RunFolder(local_path(workdir)), state.step
    require(not np.ndim(step), "The state has an axis for devices or seeds. Save one of its entries.")
    require(step > 0 and not state.phase, "A run starts with a whole step, and this state is before or inside one.")
    if isinstance(run, Run):
        require(not overrides, "A run's experiment takes no overrides here.")
        experiment, context, inference = run.experiment, run.context, run.inference
        source, history = run.source(), {name: run.config[name] for name in ("kept_settings", "code_changes")}
        source = replace(source, code=source.code | run.frozen_entries)
    else:
        loaded, dataset, _ = load_inputs(run, workdir, overrides, trust=False)
        experiment, context, history = loaded.experiment, loaded.modules, {"kept_settings": {}, "code_changes": []}
        require(
            not experiment.standardizes_unasked(dataset.summary),
            "Training would standardise this data, and your loop may not have. Say which: set standardize.",
        )
        with context():
            inference = Inference.for_training(experiment, dataset, state, None)
            source = code_of(loaded, folder, may_change=False, trust=False).source()
    since = min(run.step if isinstance(run, Run) else 0, int(step) - 1)
    history["code_changes"] = [*history["code_changes"], {"step": since, "changes": ["another loop trained it"]}]
    own = split(source.overrides) | {"steps": str(int(step)), "seed": str(int(state.seed))}
    source = replace(source, overrides=tuple(f"{key}={text}" for key, text in own.items()))
    experiment = replace(experiment, steps=int(step), seed=int(state.seed), callbacks=None)
    with context():
        state = unflatten(flatten(state), experiment.state_shapes(inference.data))  # which names what does not fit
        start.save_as_run(folder, experiment, inference, source, jax.device_put(state), history)
    return Run(folder, stored_run.restore(folder, "last"), experiment, lambda: source, context)


def load_data(data: Any, **settings: Any) -> Dataset:
    """Reads data as training would. `settings` are an experiment's, such as `split` and `image_size`."""
    return DataSpec(data=data, **settings).load()


def export(run: Run, out: str | Path) -> None:
    """Writes the run's generator alone to a new folder, which `load` opens without running any stored Python."""
    require(isinstance(run, Run), f"export takes a run, and {getattr(run, 'path', run)} is not an opened one.")
    write_export(run, local_path(out))
