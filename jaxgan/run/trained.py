"""A trained run, as `jaxgan.train` and `jaxgan.load` return it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np

from jaxgan.description import describe, differences
from jaxgan.errors import require, suggest
from jaxgan.run import logs
from jaxgan.run.checkpoints import Checkpoint
from jaxgan.run.experiment import Experiment, check_integer, check_seed
from jaxgan.run.folder import RunFolder, summarise, summary_of
from jaxgan.run.sampling import CHUNK, Sampler, Weights, logits

MOST_SAMPLES = 10_000_000
Context = Callable[[], AbstractContextManager[None]]  # in which the user's modules can be imported


class Run:
    """A run's networks at one checkpoint. The generator is the average of the weights, if the run keeps one."""

    def __init__(self, folder: RunFolder, checkpoint: Checkpoint, experiment: Experiment, modules: Context) -> None:
        self._config = folder.read_config()
        data = summary_of(self._config)
        self.path, self.step, self.experiment = folder.path, checkpoint.step, experiment
        self.classes = data.classes if experiment.is_conditional(len(data.classes)) else ()
        self._data, self._modules = data, modules
        self._check_is_trained("generator", "latent.", "pixels.", "conditional.")
        kept = (("discriminator", "params"), ("discriminator", "stats"), ("step",))
        self._discriminator = {path: array for path, array in checkpoint.arrays.items() if path[:2] in kept}
        with modules():
            self._sampler = Sampler(experiment, data)
            self._stored = self._sampler.weights_in(checkpoint.arrays)

    def sample(self, count: int, seed: int = 0, label: int | str | None = None) -> np.ndarray:
        """uint8 NHWC images, or vectors if the data was. Sample i of a seed is the same whatever the count.

        `label` is a class's name or number. Without one, a conditional run's labels follow its data's.
        """
        return np.concatenate(list(self._chunks(count, seed, label)))

    def latents(self, count: int, seed: int = 0) -> np.ndarray:
        """The latents from which `sample` makes its images."""
        self._labels(count, seed, None)
        with self._modules():
            return np.concatenate([self._sampler.latents(seed, chunk).z for chunk in range(-(-count // CHUNK))])[:count]

    def generate(self, z: np.ndarray, label: int | str | None = None) -> np.ndarray:
        """As `sample`, from these latents."""
        self._check_has_label(label)
        like = self.latents(1)
        z = np.asarray(z, like.dtype)
        require(
            z.shape[1:] == like.shape[1:], f"z must be a batch of latents of shape {like.shape[1:]}, not {z.shape}."
        )
        return np.concatenate(list(self._chunks(len(z), 0, label, z)))

    def discriminate(self, x: np.ndarray, label: int | str | None = None) -> np.ndarray:
        """The discriminator's logits, with train=False, for uint8 images or vectors like the data's."""
        x = np.asarray(x, None if self._data.is_images else np.float32)
        require(
            x.shape[1:] == self._data.shape and (x.dtype == np.uint8 or not self._data.is_images),
            f"x must be a batch like the data ({self._data}), in uint8 if that is images, not {x.dtype} of {x.shape}.",
        )
        self._check_has_label(label)
        self._check_is_trained("discriminator")
        with self._modules():
            return logits(self.experiment, self._discriminator, x, self._labels(len(x), 0, label), len(self.classes))

    def log(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        return logs.read(self.path / logs.NAME)

    def _check_has_label(self, label: int | str | None) -> None:
        require(label is not None or not self.classes, f"{self.path} is conditional, so it needs a label.")

    def _check_is_trained(self, player: str, *others: str) -> None:
        """Weights may fit a network that they were not trained in."""
        with self._modules():
            wanted = (f"{player}.network.", *others)
            settings = [entry for entry in describe(self.experiment) if f"{entry.path}.".startswith(wanted)]
        changes = differences(self._config["settings"], settings)
        require(
            not changes,
            f"The {player} is not the one that {self.path} trained: {summarise(changes)}.\n"
            "Call jaxgan.load(run, experiment) with the experiment that was trained.",
        )

    def _chunks(self, count: int, seed: int, label: int | str | None, z: Any = None) -> Iterator[np.ndarray]:
        labels = self._labels(count, seed, label)
        with self._modules():
            yield from self._sampler.chunks(self._weights, count, seed, labels, z)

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
