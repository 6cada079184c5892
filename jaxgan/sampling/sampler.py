"""From a generator to samples. Grids in training, and samples of runs and of exports, all come from here."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import batched, chain, repeat
from typing import Any, NamedTuple

import numpy as np

from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.order import stream_rows
from jaxgan.errors import Diverged, require
from jaxgan.plots import pictures
from jaxgan.run.reference import has_inputs, takes_images
from jaxgan.sampling.looped import Looped
from jaxgan.sampling.translator import Translator

CHUNK = 64  # samples of latents are made this many at a time, so sample i of a seed is the same whatever the count
WALK_STOPS, WALK_FRAMES = 5, 16
GRID_SIDE, POINTS = 10, 2_000
_CONDITIONS, _SOURCES = 2, 3  # the streams that order them. Training reads 0 and 1


class ChunkInputs(NamedTuple):
    """What the generator makes one chunk of samples from."""

    z: Any
    labels: Any  # as the data has them. An unconditional generator ignores them
    # The data of a key, for noise that the generator draws itself. With a mapping, the pair of that and the truncation,
    # which must wait for the labels.
    noise: Any

    def with_key(self, change: Callable[[Any], Any]) -> "ChunkInputs":
        key_data, *rest = self.noise if isinstance(self.noise, tuple) else [self.noise]
        return self._replace(noise=(change(key_data), *rest) if rest else change(key_data))


@dataclass(frozen=True)
class Sampler:
    """Wherever a method takes `labels`, they are one for each sample, or a single row for all, or None to draw them."""

    draw: Looped  # (seed, chunk, truncation) -> ChunkInputs, with classes drawn by their shares in the data
    generate: Looped | None  # (*weights, z, labels, noise) -> examples, and whether they are finite
    data: Summary
    is_conditional: bool
    weights: tuple[Any, ...] = ()
    conditions: np.ndarray | None = None  # labels that are no classes are drawn from these
    translator: Translator | None = None
    sources: np.ndarray | None = None  # pictures for it to translate
    targets: np.ndarray | None = None  # what they should become, if the data is paired

    @property
    def only_translates(self) -> bool:
        """Says whether each sample is the translation of a picture, since the generator takes no latent."""
        return self.generate is None

    @property
    def is_steered(self) -> bool:
        """Says whether the generator takes a picture and also a label, as StarGAN's does."""
        return self.translator is not None and not takes_images(self.data, self.is_conditional)

    @property
    def takes_arrays(self) -> bool:
        return self.is_conditional and self.data.condition is not None

    def following(self, reference: Dataset) -> "Sampler":
        """Returns a sampler that draws its conditions from the set that it is scored against, if that has them."""
        sampler = replace(self, sources=reference.examples) if self.is_steered else self
        if has_inputs(reference.summary, self.data):
            return replace(sampler, conditions=reference.labels)
        require(  # since the few pictures that a run keeps would only be repeated
            self.is_steered or not self.only_translates,
            f"Scores need inputs to translate, each {self.data.condition}, and {reference.name} has none.",
        )
        return sampler

    def inputs(self, seed: int, chunks: range, labels: Any = None, truncation: float = 1.0) -> Iterator[ChunkInputs]:
        drawn = self.draw((np.uint32(seed), np.int32(chunk), np.float32(truncation)) for chunk in chunks)
        for chunk, (z, own, noise) in zip(chunks, drawn, strict=True):
            if labels is not None:
                own = _chunk(labels, chunk - chunks.start)
            elif self.takes_arrays:
                own = self._drawn_conditions(seed, chunk)
            yield ChunkInputs(z, own, noise)

    def examples(self, inputs: Iterable[ChunkInputs]) -> Iterator[np.ndarray]:
        assert self.generate
        for examples, finite in self.generate(inputs, *self.weights):
            if not finite:
                raise Diverged("The generator's samples are not finite.")
            yield examples

    def chunks(
        self, count: int, seed: int, labels: Any = None, truncation: float = 1.0, z: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """Yields `count` samples in the data's units, a chunk at a time: a seed's, or those of the latents `z`."""
        if self.translator and self.only_translates:
            steering = chain.from_iterable(self.labels(count, seed, labels)) if self.is_steered else None
            results = self.translator(chain.from_iterable(self.originals(count, seed, labels)), steering)
            return map(np.stack, batched(results, CHUNK))
        inputs = self.inputs(seed, range(math.ceil(count / CHUNK)), labels, truncation)
        if z is not None:
            inputs = (found._replace(z=_chunk(z, index)) for index, found in enumerate(inputs))
        return _first(count, self.examples(inputs))

    def labels(self, count: int, seed: int, labels: Any = None) -> Iterator[np.ndarray]:
        """Yields the labels of those samples."""
        return _first(count, (found.labels for found in self.inputs(seed, range(math.ceil(count / CHUNK)), labels)))

    def originals(self, count: int, seed: int, labels: Any = None) -> Iterator[np.ndarray]:
        """Yields the pictures of which they are translations."""
        if not self.is_steered:
            return self.labels(count, seed, labels)
        sources = self.sources
        require(sources is not None, "Each sample needs a picture, and an export holds none. Use `jaxgan translate`.")
        return _first(count, (_drawn(sources, seed, chunk, _SOURCES) for chunk in range(math.ceil(count / CHUNK))))

    def latents(self, count: int, seed: int) -> Iterator[np.ndarray]:
        """Yields their latents."""
        return _first(count, (found.z for found in self.inputs(seed, range(math.ceil(count / CHUNK)), np.zeros(1))))

    def walk(self, count: int, seed: int, labels: Any, truncation: float) -> Iterator[np.ndarray]:
        """Yields frames of `count` images, whose latents move in straight lines round a loop from those of `chunks`."""
        size = math.ceil(count / CHUNK)
        stops = [
            list(self.inputs(seed, range(i * size, (i + 1) * size), labels, truncation)) for i in range(WALK_STOPS)
        ]
        for starts, ends in zip(stops, [*stops[1:], stops[0]], strict=True):
            for t in np.arange(WALK_FRAMES, dtype=np.float32) / WALK_FRAMES:
                trios = zip(stops[0], starts, ends, strict=True)
                moved = [first._replace(z=(1 - t) * a.z + t * b.z) for first, a, b in trios]
                yield np.concatenate(list(self.examples(moved)))[:count]

    def picture(self, reals: np.ndarray | None = None) -> np.ndarray:
        """Draws the run's progress, from the same latents each time. Vectors are plotted over the `reals`."""
        if self.translator and self.sources is not None:
            return self._translations_grid(self.translator, self.sources)
        if self.data.is_images:
            labels = self._grid_labels()
            count = GRID_SIDE**2 if labels is None else len(labels)
            return pictures.picture(np.concatenate(list(self.chunks(count, 0, labels))), labels, GRID_SIDE)
        labels = np.concatenate(list(self.labels(POINTS, 0))) if self.takes_arrays else None
        return pictures.plot(np.concatenate(list(self.chunks(POINTS, 0))), reals, labels)

    def _translations_grid(self, translator: Translator, sources: np.ndarray) -> np.ndarray:
        """Shows each input beside its output and any target, or beside its translation to each domain."""
        side = translations_per_side(self.data)
        steering = [repeat(domain) for domain in self._domains()[: side - 1]] if self.is_steered else [None]
        targets = [] if self.targets is None else [self.targets]
        width = 1 + len(steering) + len(targets)
        sources = sources[: side * (side // width)]
        results = [np.stack(list(translator(sources, labels))) for labels in steering]
        sides = [sources, *results, *(x[: len(sources)] for x in targets)]
        return pictures.side_by_side(sides, min(side, width * len(sources)))

    def _domains(self) -> np.ndarray:
        """Returns the classes that have examples, or else the data's rows of attributes, the commonest first."""
        if self.conditions is None:
            return np.flatnonzero(self.data.class_counts).astype(np.int32)
        rows, counts = np.unique(self.conditions, axis=0, return_counts=True)
        return rows[np.argsort(-counts, kind="stable")]

    def _grid_labels(self) -> np.ndarray | None:
        """Gives each row a class, or one of the conditions in rising order. Images as conditions all differ."""
        if not self.takes_arrays:
            classes = np.flatnonzero(self.data.class_counts).astype(np.int32)
            return np.resize(classes, GRID_SIDE).repeat(GRID_SIDE) if self.is_conditional else None
        drawn = self._drawn_conditions(0, 0)
        if drawn.ndim == 4:
            return drawn[: GRID_SIDE**2 // 2]
        rising = drawn[np.lexsort(drawn.reshape(CHUNK, -1).T[:8][::-1])]
        return rising[np.linspace(0, CHUNK - 1, GRID_SIDE).round().astype(int)].repeat(GRID_SIDE, axis=0)

    def _drawn_conditions(self, seed: int, chunk: int) -> np.ndarray:
        require(
            self.conditions is not None,
            f"Each sample needs a label, which is {self.data.condition}, and there is none of the data's to draw.\n"
            "Give --label, or label= in Python. To score, give data with such labels as --against.",
        )
        return _drawn(self.conditions, seed, chunk, _CONDITIONS)


def translations_per_side(data: Summary) -> int:
    """Returns how many pictures a grid of translations has along each side. Pairs and triples both fill it."""
    return 12 if max(data.shape[:2]) <= 64 else 6


def _drawn(array: Any, seed: int, chunk: int, stream: int) -> np.ndarray:
    return array[stream_rows(len(array), range(chunk * CHUNK, (chunk + 1) * CHUNK), seed, stream)]


def _chunk(array: np.ndarray, index: int) -> np.ndarray:
    """Returns one chunk of the rows, filled up by repeating them."""
    rows = array if len(array) == 1 else array[index * CHUNK : (index + 1) * CHUNK]
    return np.resize(rows, (CHUNK, *array.shape[1:]))


def _first(count: int, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return (chunk[: count - index * CHUNK] for index, chunk in enumerate(chunks))
