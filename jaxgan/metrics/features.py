"""What a feature network gives, and what a metric reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Features(NamedTuple):
    """The features of N samples: `vectors` of shape (N, D), and a classifier's `logits`, (N, classes), or None."""

    vectors: np.ndarray
    logits: np.ndarray | None = None


class Extractor(NamedTuple):
    """A feature network with its weights loaded: what the network's `load()` returns.

    `apply` takes uint8 images as (batch, height, width, 1 or 3), always `batch_size` of them so
    that it compiles once. `protocol` is JSON: the name of the "features", the SHA-256 of the
    "weights", and the "resize" in words.
    """

    apply: Callable[[np.ndarray], Features]
    batch_size: int
    protocol: dict[str, Any]
