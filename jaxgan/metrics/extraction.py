"""From examples to features. Reals and fakes take this one path, as uint8."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any

import jax
import numpy as np

from jaxgan.config.description import describe
from jaxgan.data import cache
from jaxgan.data.convert import copy
from jaxgan.data.dataset import Dataset, blocks
from jaxgan.errors import require
from jaxgan.metrics.metric import Extractor, Features, checked
from jaxgan.pretrained import ImageNetwork
from jaxgan.pretrained.frozen import jit_for_scores, using
from jaxgan.system.console import progress

OWN_BATCH_SIZE, FROZEN_BATCH_SIZE = 64, 16


def frozen_extractor(network: ImageNetwork) -> Extractor:
    """Loads a pretrained network, to take uint8 images to its "features", and to its "logits" if it has any."""
    arrays = network.load().arrays
    resize = jax.jit(network.resize)  # compiled apart, so that the network compiles once for images of all sizes

    @jit_for_scores
    def features(arrays: dict[str, jax.Array], pixels: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        with using({network: arrays}):
            outputs = network.from_pixels(pixels)
        return outputs["features"], outputs.get("logits")

    def apply(images: np.ndarray) -> Features:
        return Features(*jax.device_get(features(arrays, resize(images))))

    return Extractor(apply, FROZEN_BATCH_SIZE, network.protocol())


def own_extractor(function: Callable[[np.ndarray], Any]) -> Extractor:
    """Wraps a user's function from a batch of examples to an array with a row for each, or to `Features`."""

    def apply(examples: np.ndarray) -> Features:
        found = function(examples)
        vectors, logits = found if isinstance(found, Features) else (found, None)
        require(
            hasattr(vectors, "shape") and vectors.shape[:1] == examples.shape[:1],
            "The features function must return an array with a row for each example, or Features(vectors, logits).",
        )
        return Features(np.asarray(vectors).reshape(len(examples), -1), logits)

    named = {entry.path: entry.value for entry in describe({"features": function})}
    return Extractor(apply, OWN_BATCH_SIZE, named | {"weights": None, "resize": "none"})


def extract(extractor: Extractor, chunks: Iterable[np.ndarray], count: int, title: str = "Samples") -> Features:
    """The features of all the examples in `chunks`, of any sizes. `count` and `title` are for the progress bar."""
    parts = list(_by_batch(extractor, chunks, count, title))
    require(parts, "There are no samples to score.")
    logits = [part.logits for part in parts if part.logits is not None]
    return Features(np.concatenate([part.vectors for part in parts]), np.concatenate(logits) if logits else None)


def reference_features(extractor: Extractor, data: Dataset) -> Features:
    """The features of the real data. They are cached by the content of the data and of the weights, if any."""
    if not extractor.protocol.get("weights") or len(data) <= extractor.batch_size:
        return extract(extractor, blocks(data.examples), len(data), "Reference")
    start = extractor.batch_size
    first = extract(extractor, [data.examples[:start]], 0)

    def joined(part: Features) -> np.ndarray:
        return np.hstack([array.reshape(len(array), -1) for array in part if array is not None])

    def make(file: IO[bytes]) -> tuple[np.ndarray, cache.Facts]:
        rest = _by_batch(extractor, blocks(data.examples[start:]), len(data) - start, "Reference")
        return copy(map(joined, chain([first], rest)), file), {}

    # The first batch's features validate the cache, so those of other code or another kind of device are not reused.
    key = ("features", data.summary.fingerprint, json.dumps(extractor.protocol, sort_keys=True))
    table, _ = cache.cached(key, hashlib.sha256(joined(first).tobytes()).hexdigest(), make)
    vectors, logits = np.split(np.asarray(table), [first.vectors.shape[1]], axis=1)
    return Features(vectors, None if first.logits is None else logits.reshape(len(data), *first.logits.shape[1:]))


def _by_batch(extractor: Extractor, chunks: Iterable[np.ndarray], count: int, title: str) -> Iterator[Features]:
    size = extractor.batch_size
    for batch in progress(batches(chunks, size), title, math.ceil(count / size)):
        vectors, logits = checked(extractor.apply(filled(batch, size)))
        yield Features(vectors[: len(batch)], None if logits is None else logits[: len(batch)])


def filled(batch: np.ndarray, size: int) -> np.ndarray:
    """Fills a batch up with repeats, so that a network compiles once."""
    return np.resize(batch, (size, *batch.shape[1:]))


def batches(chunks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    waiting = None
    for chunk in chunks:
        waiting = chunk if waiting is None else np.concatenate([waiting, chunk])
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]
    if waiting is not None and len(waiting):
        yield waiting
