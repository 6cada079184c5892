"""What a feature network gives, and what all metrics have in common."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxgan.data.dataset import Summary, blocks
from jaxgan.errors import check_integer, require

Measured = dict[str, float]  # the "value", and whatever else was found on the way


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


@dataclass(frozen=True)
class Metric:
    """A function of the fake and the real features. Called on arrays, it takes them as the vectors."""

    higher_is_better: ClassVar[bool] = False
    needs_reference: ClassVar[bool] = True

    def __call__(self, fake: Features | np.ndarray, real: Features | np.ndarray | None = None) -> float:
        require(real is not None or not self.needs_reference, f"{type(self).__name__} needs the real features too.")
        fake, real = checked(fake), checked(real if real is not None and self.needs_reference else fake)
        check_widths(fake, real)
        self.check(len(fake.vectors), real)
        return float(self.measure(fake, real)["value"])

    def for_data(self, reference: Summary) -> Self:
        """Returns the metric with any settings that follow from the data, such as a mixture's centres, filled in."""
        return self

    def check(self, count: int, real: Features) -> None:
        """Refuses what cannot be measured. It needs only the count of the fakes, so it comes before training."""

    def measure(self, fake: Features, real: Features) -> Measured:
        """Computes the score, under "value", and any details beside it."""
        raise NotImplementedError

    def _need(self, least: int, *counts: int) -> None:
        require(min(counts) >= least, f"{self} needs at least {least:,} samples in a set, and has {min(counts):,}.")


class FewSamples(UserWarning):
    """The score can be computed, but says more about the count than about the samples."""


def warn_of_count(message: str) -> None:
    warnings.warn(message, FewSamples, stacklevel=2)


def check_whole(settings: object, **least: int) -> None:
    """Checks that each named field is an integer, and no less than the bound given for it."""
    for name, low in least.items():
        check_integer(f"{type(settings).__name__}'s {name}", getattr(settings, name), low)


def checked(features: Features | np.ndarray) -> Features:
    """Returns the features as NumPy arrays, once they are known to be finite and of shape (N, D)."""
    vectors, logits = features if isinstance(features, Features) else (features, None)
    vectors, logits = np.asarray(vectors), None if logits is None else np.asarray(logits)
    require(vectors.ndim == 2 and vectors.size, f"Features are one vector for each sample, not {vectors.shape}.")
    for array in (vectors,) if logits is None else (vectors, logits):
        require(
            all(np.isfinite(block).all() for block in blocks(array)),
            "Some features are NaN or infinite. Check the feature network and its weights.",
        )
    return Features(vectors, logits)


def check_widths(fake: Features, real: Features) -> None:
    widths = fake.vectors.shape[1], real.vectors.shape[1]
    require(
        widths[0] == widths[1],
        f"The samples have {widths[0]:,} features and the reference has {widths[1]:,}. Give them the same shape.",
    )
