"""A trained generator, and a whole run, as `jaxgan.train` and `jaxgan.load` return it."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxgan.config import fingerprint
from jaxgan.config.description import describe, differences
from jaxgan.config.fingerprint import FILE
from jaxgan.errors import InputError, check_integer, require, suggest
from jaxgan.run import logs
from jaxgan.run.checkpoints import Checkpoint, under
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import Config, RunFolder, summarise, summary_of
from jaxgan.sampling.inference import Inference, Weights, logits, saved_weights
from jaxgan.sampling.sampler import CHUNK, Sampler
from jaxgan.system.console import warn

MOST_SAMPLES = 10_000_000
_SAMPLING = ("generator.network", "latent", "pixels")  # the settings that make a picture of the weights
Context = Callable[[], AbstractContextManager[None]]  # in which the user's modules can be imported
Label = int | str | None


class Generator:
    """What a run and an export have in common."""

    _sampler: Sampler
    _can_truncate: bool

    def __init__(
        self, path: Path, config: Config, step: int, conditional: bool, modules: Context = nullcontext
    ) -> None:
        self.path, self.step, self.settings = path, step, config["settings"]
        self._data, self._data_path, self._modules = summary_of(config), config.get("data_path"), modules
        self.classes = self._data.classes if conditional else ()

    def sample(self, count: int, seed: int = 0, label: Label = None, truncation: float = 1.0) -> np.ndarray:
        """uint8 NHWC images, or vectors if the data was. Sample i of a seed is the same whatever the count.

        `label` is a class's name or number. Without one, a conditional generator's labels follow its data's.
        A `truncation` under 1 scales the latents toward their mean, which trades variety for typical samples.
        """
        return np.concatenate(list(self._chunks(count, seed, label, truncation)))

    def latents(self, count: int, seed: int = 0) -> np.ndarray:
        """The latents from which `sample` makes its images."""
        self._check(count, seed)
        with self._modules():
            return np.concatenate([found.z for found in self._sampler.inputs(seed, range(-(-count // CHUNK)))])[:count]

    def generate(self, z: np.ndarray, label: Label = None) -> np.ndarray:
        """As `sample`, from these latents."""
        self._check_has_label(label)
        like = self.latents(1)
        z = np.asarray(z, like.dtype)
        require(
            z.shape[1:] == like.shape[1:], f"z must be a batch of latents of shape {like.shape[1:]}, not {z.shape}."
        )
        return np.concatenate(list(self._chunks(len(z), 0, label, z=z)))

    def _chunks(
        self, count: int, seed: int, label: Label = None, truncation: float = 1.0, z: Any = None
    ) -> Iterator[np.ndarray]:
        self._check(count, seed, truncation)
        number = self._number(label)
        with self._modules():
            yield from self._sampler.chunks(count, seed, number, truncation, z)

    def _walk(self, count: int, seed: int, label: Label, truncation: float) -> Iterator[np.ndarray]:
        self._check(count, seed, truncation)
        number = self._number(label)
        with self._modules():
            yield from self._sampler.walk(count, seed, number, truncation)

    def _check(self, count: int, seed: int, truncation: Any = 1.0) -> None:
        check_integer("count", count, 1, MOST_SAMPLES)
        check_integer("seed", seed, 0)
        require(
            isinstance(truncation, Real) and 0 <= float(truncation) <= 1,
            f"truncation is from 0 to 1, not {truncation}.",
        )
        require(
            truncation == 1 or self._can_truncate,
            f"The latent of {self.path} cannot be truncated: it has no method truncate(z, factor).",
        )

    def _check_has_label(self, label: Label) -> None:
        require(label is not None or not self.classes, f"{self.path} is conditional, so it needs a label.")

    def _number(self, label: Label) -> int | None:
        if label is None:
            return None
        require(self.classes, f"{self.path} is not conditional, so it takes no label.")
        numbers = {str(number): number for number in range(len(self.classes))}
        if isinstance(label, str):
            label = unicodedata.normalize("NFC", label)  # macOS and keyboards spell an accent differently
            numbers |= {unicodedata.normalize("NFC", name): number for number, name in enumerate(self.classes)}
        require(str(label) in numbers, f"There is no class {label}. {suggest(str(label), self.classes)}")
        return numbers[str(label)]


class Run(Generator):
    """A run's networks at one checkpoint. The generator is the average of the weights, if any, unless `raw`."""

    def __init__(
        self, folder: RunFolder, checkpoint: Checkpoint, experiment: Experiment, modules: Context, raw: bool = False
    ) -> None:
        config = folder.read_config()
        conditional = experiment.is_conditional(len(config["data"]["classes"]))
        super().__init__(folder.path, config, checkpoint.step, conditional, modules)
        self.experiment, self._is_average = experiment, experiment.ema is not None and not raw
        self._check_is_trained("generator", "latent.", "pixels.", "conditional.")
        require(
            not raw or experiment.ema is None or under(checkpoint.arrays, "generator", "params"),
            f"Of step {self.step}, {self.path} keeps only the average of the weights. Leave out --raw.",
        )
        self._data_path = self._data_path or experiment.data_path
        self._is_whole = ("step",) in checkpoint.arrays  # and no snapshot
        self._discriminator = saved_weights(checkpoint.arrays, "discriminator")
        try:
            with modules():
                self._inference = Inference(experiment, self._data, config["sampling_batch"])
                self._weights = self._inference.restored(saved_weights(checkpoint.arrays, "generator", raw))
        except FileNotFoundError as error:
            raise InputError(
                f"The generator of {self.path} reads a file that is not there: {error}\n"
                f"Put it back. If it is small, the run has a copy under {self.path / checkpoint.source['folder']}."
            ) from error
        self._can_truncate = self._inference.can_truncate

    def discriminate(self, x: np.ndarray, label: Label = None) -> np.ndarray:
        """The discriminator's logits, with train=False, for uint8 images or vectors like the data's."""
        x = np.asarray(x, None if self._data.is_images else np.float32)
        require(
            x.shape[1:] == self._data.shape and (x.dtype == np.uint8 or not self._data.is_images),
            f"x must be a batch like the data ({self._data}), in uint8 if that is images, not {x.dtype} of {x.shape}.",
        )
        self._check(len(x), 0)
        self._check_has_label(label)
        require(self._is_whole, f"Of step {self.step}, {self.path} keeps only the generator.")
        self._check_is_trained("discriminator")
        labels = None if label is None else np.full(len(x), self._number(label))
        with self._modules():
            return logits(self.experiment, self._discriminator, self.step, x, labels, len(self.classes))

    def log(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl."""
        return logs.read(self.path / logs.NAME)

    @cached_property
    def _calibrated(self) -> Weights:
        return self._inference.calibrated(self._weights)

    @cached_property
    def _sampler(self) -> Sampler:  # type: ignore[override]
        return self._inference.sampler(self._calibrated)

    def _check_code(self, checkpoint: Checkpoint, code: fingerprint.Fingerprint) -> None:
        """Where the generator's code or jaxgan's is not what trained it, it must still draw the run's own grid."""
        recorded = {
            key: x for key, x in checkpoint.source.get("code", {}).items() if key.startswith((*_SAMPLING, FILE))
        }
        changes = fingerprint.changes(recorded, code)
        if not changes and checkpoint.source.get("jaxgan") == fingerprint.of_jaxgan():
            return
        error = self._error_of_grid(checkpoint)
        if error is None and not changes:
            warn(f"{self.path} was trained by other code of jaxgan's, and step {self.step} has no images to check by.")
            return
        cause = summarise(changes) or "with this jaxgan, it draws other pictures from these weights than training did"
        require(
            error is not None and error < 0.5,
            f"The generator is not the one that {self.path} trained: {cause}.\n"
            "Undo that, give jaxgan.load(run, experiment) the experiment that was trained, or add --allow-code-change.",
        )

    def _error_of_grid(self, checkpoint: Checkpoint) -> float | None:
        """In levels of 255, on average. None if training drew no grid at this step."""
        drawn = None
        with suppress(OSError), Image.open(RunFolder(self.path).grid(self.step)) as image:
            drawn = np.atleast_3d(np.asarray(image, np.int16))
        if drawn is None or not self._data.is_images:
            return None
        with self._modules():
            if self._is_average or self.experiment.ema is None:
                sampler = self._sampler
            else:
                average = self._inference.restored(saved_weights(checkpoint.arrays, "generator"))
                sampler = self._inference.sampler(self._inference.calibrated(average))
            grid = sampler.grid(self._data)
        return float(np.abs(grid - drawn).mean()) if grid.shape == drawn.shape else None

    def _check_is_trained(self, player: str, *others: str) -> None:
        """Weights may fit a network that they were not trained in."""
        with self._modules():
            wanted = (f"{player}.network.", *others)
            settings = [entry for entry in describe(self.experiment) if f"{entry.path}.".startswith(wanted)]
        changes = differences(self.settings, settings)
        require(
            not changes,
            f"The {player} is not the one that {self.path} trained: {summarise(changes)}.\n"
            "Call jaxgan.load(run, experiment) with the experiment that was trained.",
        )
