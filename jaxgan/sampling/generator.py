"""A trained generator: what a run and an export have in common."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import cycle
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.data.dataset import Dataset, Summary
from jaxgan.errors import check_integer, require
from jaxgan.run.folder import Config
from jaxgan.sampling.labels import label_rows, means_all
from jaxgan.sampling.sampler import Sampler
from jaxgan.sampling.translator import Translator, as_picture, is_one_picture

MAX_SAMPLES = 10_000_000
Context = Callable[[], AbstractContextManager[Any]]  # in which the experiment's code can run


class TrainedGenerator:
    """Makes samples in the data's units: uint8 images of (N, H, W, C), or float32 vectors or signals.

    A `label` is one for all samples, or an array of one for each, in the data's form: a class's name or number,
    numbers in their own units, or a uint8 image. "all" stands for each class in turn.
    """

    sampler: Sampler
    reverser: Translator | None
    can_truncate: bool
    frozen_hashes: list[str]  # of the pretrained weights that it was trained with

    def __init__(
        self, path: Path, config: Config, step: int, conditional: bool, context: Context = nullcontext
    ) -> None:
        self.path, self.step, self.settings, self.context = path, step, config["settings"], context
        self.data, self.data_path = Summary.from_json(config["data"]), config.get("data_path")
        self.is_conditional, self.classes = conditional, self.data.classes if conditional else ()

    def sample(self, count: int, seed: int = 0, label: Any = None, truncation: float = 1.0) -> np.ndarray:
        """Returns `count` samples. Sample i of a seed is the same whatever the count.

        Without a `label`, a conditional generator's labels follow its data's. A `truncation` under 1 scales the
        latents, or the w of a generator with a mapping, toward their mean. That trades variety for typical samples.
        """
        return np.concatenate(list(self.chunks(count, seed, label, truncation)))

    def latents(self, count: int, seed: int = 0) -> np.ndarray:
        """Returns the latents from which `sample` makes its samples."""
        self._check(count, seed)
        return np.concatenate(list(self._in_context(self.sampler.latents(count, seed))))

    def labels(self, count: int, seed: int = 0, label: Any = None) -> np.ndarray:
        """Returns the labels for which `sample` makes its samples. Classes come as their numbers."""
        return np.concatenate(list(self.label_chunks(count, seed, label)))

    def generate(self, z: np.ndarray, label: Any = None) -> np.ndarray:
        """Returns the samples of these latents."""
        self._check_has_label(label)
        like = self.latents(1)
        z = np.asarray(z, like.dtype)
        require(
            z.shape[1:] == like.shape[1:], f"z must be a batch of latents of shape {like.shape[1:]}, not {z.shape}."
        )
        self._check(len(z), 0)
        return np.concatenate(list(self._in_context(self.sampler.chunks(len(z), 0, self._rows(label, len(z)), z=z))))

    def translate(self, images: Any, label: Any = None, reverse: bool = False) -> Any:
        """Runs an image-to-image generator on uint8 pictures of any size, up to 64 megapixels.

        Args:
            images: one picture (H, W) or (H, W, C), a batch (N, H, W, C), or a list of pictures that may differ in
                size. The result is one picture (H, W, C), a batch or a list in turn.
            label: the domain to translate to, for a generator that takes one, as StarGAN's does.
            reverse: translates from the targets' side to the inputs', as CycleGAN's second generator does.
        """
        if isinstance(images, list | tuple):
            pictures = [as_picture(image) for image in images]
            return list(self.translations(pictures, len(pictures), label, reverse))
        array = np.asarray(images)
        if array.ndim not in (3, 4) or is_one_picture(array):
            return self.translate([images], label, reverse)[0]
        require(len(array), "There is no picture to translate.")
        return np.stack(self.translate(list(array), label, reverse))

    def translator(self, reverse: bool = False) -> Translator:
        require(self.sampler.translator, f"{self.path} makes samples from latents, and translates no pictures.")
        found = self.reverser if reverse else self.sampler.translator
        require(found, f"{self.path} translates one way only: its generator has no method reverse.")
        assert found
        return found

    def translations(
        self, pictures: Iterable[np.ndarray], count: int, label: Any, reverse: bool
    ) -> Iterator[np.ndarray]:
        """Yields the results of `translate` one at a time, for `count` uint8 HWC pictures."""
        translator, labels = self.translator(reverse), None
        if self.sampler.is_steered:
            domains = self.data.condition or f"one of {', '.join(self.classes[:20])}"
            require(label is not None, f"{self.path} needs the domain to translate to as a label: {domains}.")
            require(not means_all(label, self.data), "Each picture is translated to one domain, so name one.")
            labels = cycle(self._rows(label, count))
        else:
            require(label is None, f"{self.path} translates a picture by itself, so it takes no label.")
        return self._in_context(translator(pictures, labels))

    def chunks(
        self, count: int, seed: int, label: Any = None, truncation: float = 1.0, reference: Dataset | None = None
    ) -> Iterator[np.ndarray]:
        """Yields the samples of `sample` a few at a time. Conditions are drawn from the `reference`, if it has them."""
        self._check(count, seed, truncation)
        sampler = self.sampler if reference is None else self.sampler.following(reference)
        return self._in_context(sampler.chunks(count, seed, self._rows(label, count), truncation))

    def label_chunks(self, count: int, seed: int, label: Any) -> Iterator[np.ndarray]:
        self._check(count, seed)
        require(self.is_conditional, f"{self.path} is not conditional, so it has no labels.")
        return self._in_context(self.sampler.labels(count, seed, self._rows(label, count)))

    def walk(self, count: int, seed: int, label: Any, truncation: float) -> Iterator[np.ndarray]:
        self._check(count, seed, truncation)
        require(not self.sampler.only_translates, f"{self.path} has no latent to walk through.")
        return self._in_context(self.sampler.walk(count, seed, self._rows(label, count), truncation))

    def _in_context(self, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        with self.context():
            yield from chunks

    def _rows(self, label: Any, count: int | None) -> Any:
        if label is None:
            return None
        require(self.is_conditional, f"{self.path} is not conditional, so it takes no label.")
        return label_rows(label, count, self.data)

    def _check_has_label(self, label: Any) -> None:
        require(label is not None or not self.is_conditional, f"{self.path} is conditional, so it needs a label.")

    def _check(self, count: int, seed: int, truncation: Any = 1.0) -> None:
        check_integer("count", count, 1, MAX_SAMPLES)
        check_integer("seed", seed, 0)
        require(
            isinstance(truncation, Real) and 0 <= float(truncation) <= 1,
            f"truncation is from 0 to 1, not {truncation}.",
        )
        require(
            truncation == 1 or self.can_truncate,
            f"The latent of {self.path} cannot be truncated: it has no method truncate(z, factor).",
        )
