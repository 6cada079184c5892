"""`jaxgan.train` and `jaxgan.load`, which the commands call too."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np

from jaxgan.description import describe, differences
from jaxgan.errors import InputError, require, suggest
from jaxgan.run import checkpoints, loop
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.console import warn
from jaxgan.run.experiment import PACING, Experiment, check_integer, check_seed
from jaxgan.run.folder import RunFolder, summarise, summary_of
from jaxgan.run.sampling import Sampler, Weights
from jaxgan.shell import bundled
from jaxgan.shell.overrides import apply, split
from jaxgan.shell.sources import execute
from jaxgan.shell.transcribe import Transcript

MOST_SAMPLES = 10_000_000
_FOR_SAMPLING = ("generator.network.", "latent.", "pixels.", "conditional.")
Context = Callable[[], AbstractContextManager[None]]  # in which the user's modules can be imported


def train(
    experiment: Experiment | str | Path, workdir: str | Path | None = None, overrides: Sequence[str] = ()
) -> "Run":
    """Trains, or resumes if `workdir` holds this run, and returns the finished run.

    Args:
        experiment: an `Experiment`, a bundled experiment's name, or the path of a Python file.
        workdir: by default a folder under `runs/`, named for the file and the overrides.
        overrides: as on the command line, such as `["steps=100", "loss=hinge"]`.

    Raises:
        InputError, Diverged, Stopped: where the command would exit with 2, 3 or 75.
    """
    require(not isinstance(overrides, str | dict), 'overrides is a list, such as ["steps=100"].')
    modules: Context = nullcontext
    if isinstance(experiment, Experiment):
        if workdir is None:
            raise InputError("An Experiment has no name to make a folder from. Give a workdir.")
        experiment = apply(experiment, overrides, {})
        transcript = Transcript(experiment)
        source = transcript.source()
        if not transcript.can_sample:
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
        loop.train(experiment, source, folder)
    checkpoint = _newest(folder)
    if checkpoint.source["folder"] != source.folder:  # the source has changed, and nothing was left to train
        return load(folder.path)
    return Run(folder, checkpoint, experiment, modules)


def load(run: str | Path, experiment: Experiment | None = None) -> "Run":
    """Opens a run folder. This runs the experiment file that is stored in it, unless `experiment` is given."""
    folder = RunFolder(Path(run).expanduser())
    config, checkpoint = folder.read_config(), _newest(folder)
    modules: Context = nullcontext
    if experiment is None:
        stored = checkpoint.source
        path = folder.path / stored["folder"] / stored["entry"]
        require(path.is_file(), f"{path} is missing. Put it back, or call jaxgan.load(run, experiment).")
        experiment, _, modules = execute(path.resolve(), tuple(stored["overrides"]))
    with modules():
        settings = [entry for entry in describe(experiment) if f"{entry.path}.".startswith(_FOR_SAMPLING)]
    changes = differences(config["settings"], settings)
    require(
        not changes,
        f"The generator is not the one that {folder.path} trained: {summarise(changes)}.\n"
        "Call jaxgan.load(run, experiment) with the experiment that was trained.",
    )
    return Run(folder, checkpoint, experiment, modules)


def _newest(folder: RunFolder) -> Checkpoint:
    if (checkpoint := checkpoints.restore(folder.checkpoints)) is None:
        raise InputError(f"{folder.path} has no checkpoint yet.")
    return checkpoint


def default_workdir(name: str, overrides: Sequence[str]) -> Path:
    """Leaves out the settings that a run can change, so that the same command with more steps goes on."""
    chosen = [f"{key}={text}" for key, text in sorted(split(overrides).items()) if key not in PACING]
    exact = ",".join([name, *chosen])
    safe = re.sub(r"[^\w.,=+-]+", "_", exact, flags=re.ASCII)[:120]
    return Path("runs", safe if safe == exact else f"{safe}-{hashlib.sha256(ascii(exact).encode()).hexdigest()[:8]}")


class Run:
    """A run's generator at its newest good checkpoint: the average of the weights, if it keeps one."""

    def __init__(self, folder: RunFolder, checkpoint: Checkpoint, experiment: Experiment, modules: Context) -> None:
        data = summary_of(folder.read_config())
        self.path, self.step = folder.path, checkpoint.step
        self.classes = data.classes if experiment.conditional else ()
        self._data, self._modules = data, modules
        with modules():
            self._sampler = Sampler(experiment, data)
            self._stored = self._sampler.weights_in(checkpoint.arrays)

    def sample(self, count: int, seed: int = 0, label: int | str | None = None) -> np.ndarray:
        """uint8 NHWC images, or vectors if the data was. Sample i of a seed is the same whatever the count.

        `label` is a class's name or number. Without one, a conditional run's labels follow its data's.
        """
        return np.concatenate(list(self._chunks(count, seed, label)))

    def _chunks(self, count: int, seed: int, label: int | str | None) -> Iterator[np.ndarray]:
        labels = self._labels(count, seed, label)
        with self._modules():
            yield from self._sampler.chunks(self._weights, count, seed, labels)

    def _walk(self, count: int, seed: int, label: int | str | None) -> Iterator[np.ndarray]:
        labels = self._labels(count, seed, label)
        with self._modules():
            yield from self._sampler.walk(self._weights, count, seed, labels)

    def _labels(self, count: int, seed: int, label: int | str | None) -> np.ndarray | None:
        check_integer("count", count, 1, MOST_SAMPLES)
        check_seed(seed)
        if label is None:
            return None
        require(self.classes, f"{self.path} is not conditional, so it takes no label.")
        numbers = {str(number): number for number in range(len(self.classes))}
        if isinstance(label, str):
            numbers |= {name: number for number, name in enumerate(self.classes)}
        require(str(label) in numbers, f"There is no class {label}. {suggest(str(label), self.classes)}")
        return np.full(count, numbers[str(label)])

    @cached_property
    def _weights(self) -> Weights:
        return self._sampler.calibrated(self._stored)
