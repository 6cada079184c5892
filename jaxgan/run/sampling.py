"""From a generator to images. Grids in training, and samples of runs and of exports, all come from here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxgan import pictures
from jaxgan.data.dataset import Dataset
from jaxgan.errors import Diverged

CHUNK = 64  # images are always made this many at a time, so image i of a seed is the same whatever the count
AHEAD = 16
WALK_STOPS, WALK_FRAMES = 5, 16
GRID_SIDE, POINTS = 10, 2_000


class Inputs(NamedTuple):
    """What makes one chunk of images."""

    z: Any
    labels: Any  # class numbers, which an unconditional generator ignores
    noise: Any  # the data of a key, for noise that the generator draws itself


@dataclass(frozen=True)
class Sampler:
    draw: Callable[..., Any]  # (seed, chunk, truncation) -> Inputs, whose labels follow the data's
    generate: Callable[..., tuple[Array, Array]]  # (z, labels, noise) -> examples, and whether they are finite
    is_conditional: bool

    def inputs(self, seed: int, chunk: int, label: Any = None, truncation: float = 1.0) -> Inputs:
        """Of one chunk of a seed's images. `label` is one for all, or one for each."""
        inputs = Inputs(*self.draw(np.uint32(seed), np.int32(chunk), np.float32(truncation)))
        return inputs if label is None else inputs._replace(labels=np.resize(np.int32(label), CHUNK))

    def images(self, inputs: Iterable[Inputs]) -> Iterator[np.ndarray]:
        """Starts several chunks before it reads any, so that the device does not wait for the host."""
        inputs = iter(inputs)
        while started := [self.generate(*some) for some in islice(inputs, AHEAD)]:
            for images, finite in jax.device_get(started):
                if not finite:
                    raise Diverged("The generator's samples are not finite.")
                yield images

    def chunks(
        self, count: int, seed: int, label: Any = None, truncation: float = 1.0, z: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """`count` uint8 images, a chunk at a time: a seed's, or those of the latents `z`."""

        def inputs(first: int) -> Inputs:
            found = self.inputs(seed, first // CHUNK, label[first:] if np.ndim(label) else label, truncation)
            return found if z is None else found._replace(z=np.resize(z[first : first + CHUNK], found.z.shape))

        firsts = range(0, count, CHUNK)
        for first, images in zip(firsts, self.images(map(inputs, firsts)), strict=True):
            yield images[: count - first]

    def picture(self, dataset: Dataset) -> np.ndarray:
        """From the same latents each time: a grid, with a class for each row if there are classes."""
        if not dataset.summary.is_images:
            return pictures.plot(np.concatenate(list(self.chunks(POINTS, 0))), dataset.some(POINTS))
        classes = np.flatnonzero(dataset.summary.class_counts)
        labels = np.resize(classes, GRID_SIDE).repeat(GRID_SIDE) if self.is_conditional else None
        return pictures.grid(np.concatenate(list(self.chunks(GRID_SIDE**2, 0, labels))))

    def walk(self, count: int, seed: int, label: int | None, truncation: float) -> Iterator[np.ndarray]:
        """Frames of `count` images, whose latents move in straight lines round a loop that starts at `chunks`."""
        size = -(-count // CHUNK)
        stops = [
            [self.inputs(seed, stop * size + c, label, truncation) for c in range(size)] for stop in range(WALK_STOPS)
        ]
        for starts, ends in zip(stops, [*stops[1:], stops[0]], strict=True):
            for t in np.arange(WALK_FRAMES) / WALK_FRAMES:
                trios = zip(stops[0], starts, ends, strict=True)
                moved = [first._replace(z=(1 - t) * a.z + t * b.z) for first, a, b in trios]
                yield np.concatenate(list(self.images(moved)))[:count]
