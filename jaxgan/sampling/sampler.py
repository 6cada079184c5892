"""From a generator to images. Grids in training, and samples of runs and of exports, all come from here."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from jaxgan.data.dataset import Dataset, Summary
from jaxgan.errors import Diverged
from jaxgan.plots import pictures
from jaxgan.sampling.looped import Repeated

CHUNK = 64  # images are always made this many at a time, so image i of a seed is the same whatever the count
WALK_STOPS, WALK_FRAMES = 5, 16
GRID_SIDE, POINTS = 10, 2_000


class Inputs(NamedTuple):
    """What makes one chunk of images."""

    z: Any
    labels: Any  # class numbers, which an unconditional generator ignores
    noise: Any  # the data of a key, for noise that the generator draws itself


@dataclass(frozen=True)
class Sampler:
    draw: Repeated  # (seed, chunk, truncation) -> Inputs, whose labels follow the data's
    generate: Repeated  # (*weights, z, labels, noise) -> examples, and whether they are finite
    is_conditional: bool
    weights: tuple[Any, ...] = ()

    def inputs(self, seed: int, chunks: range, label: Any = None, truncation: float = 1.0) -> Iterator[Inputs]:
        """Of these chunks of a seed's images. `label` is one for all, or one for each."""
        drawn = self.draw((np.uint32(seed), np.int32(chunk), np.float32(truncation)) for chunk in chunks)
        for index, (z, labels, noise) in enumerate(drawn):
            yield Inputs(z, labels if label is None else _chunk(np.asarray(label, np.int32), index), noise)

    def images(self, inputs: Iterable[Inputs]) -> Iterator[np.ndarray]:
        for images, finite in self.generate(inputs, *self.weights):
            if not finite:
                raise Diverged("The generator's samples are not finite.")
            yield images

    def chunks(
        self, count: int, seed: int, label: Any = None, truncation: float = 1.0, z: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """`count` uint8 images, a chunk at a time: a seed's, or those of the latents `z`."""
        inputs = self.inputs(seed, range(math.ceil(count / CHUNK)), label, truncation)
        if z is not None:
            inputs = (found._replace(z=_chunk(z, index)) for index, found in enumerate(inputs))
        for index, images in enumerate(self.images(inputs)):
            yield images[: count - index * CHUNK]

    def picture(self, dataset: Dataset) -> np.ndarray:
        """From the same latents each time: a grid, with a class for each row if there are classes."""
        if not dataset.summary.is_images:
            return pictures.plot(np.concatenate(list(self.chunks(POINTS, 0))), dataset.some(POINTS))
        return self.grid(dataset.summary)

    def grid(self, data: Summary) -> np.ndarray:
        classes = np.flatnonzero(data.class_counts)
        labels = np.resize(classes, GRID_SIDE).repeat(GRID_SIDE) if self.is_conditional else None
        return pictures.grid(np.concatenate(list(self.chunks(GRID_SIDE**2, 0, labels))))

    def walk(self, count: int, seed: int, label: int | None, truncation: float) -> Iterator[np.ndarray]:
        """Frames of `count` images, whose latents move in straight lines round a loop that starts at `chunks`."""
        size = math.ceil(count / CHUNK)
        drawn = self.inputs(seed, range(WALK_STOPS * size), label, truncation)
        stops = [list(islice(drawn, size)) for _ in range(WALK_STOPS)]
        for starts, ends in zip(stops, [*stops[1:], stops[0]], strict=True):
            for t in np.arange(WALK_FRAMES, dtype=np.float32) / WALK_FRAMES:
                trios = zip(stops[0], starts, ends, strict=True)
                moved = [first._replace(z=(1 - t) * a.z + t * b.z) for first, a, b in trios]
                yield np.concatenate(list(self.images(moved)))[:count]


def _chunk(array: np.ndarray, index: int) -> np.ndarray:
    """Filled up by repeating it, as a single number is."""
    return np.resize(array[index * CHUNK :][:CHUNK] if array.ndim else array, (CHUNK, *array.shape[1:]))
