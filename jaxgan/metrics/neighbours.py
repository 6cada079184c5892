"""Metrics that put a ball round each sample, out to its k-th nearest neighbour in its own set."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxgan.data.dataset import blocks
from jaxgan.errors import require
from jaxgan.metrics.metric import Features, Measured, Metric, check_whole
from jaxgan.metrics.pairs import squared_distances, squared_norms


@dataclass(frozen=True)
class _NeighbourMetric(Metric):
    higher_is_better: ClassVar[bool] = True
    statistic: ClassVar[str]
    k: int = 3

    def __post_init__(self) -> None:
        check_whole(self, k=1)

    def check(self, count: int, real: Features) -> None:
        self._need(self.k + 1, count, len(real.vectors))

    def measure(self, fake: Features, real: Features) -> Measured:
        ks = tuple(sorted({Precision.k, Density.k, self.k}))  # one pass serves all four metrics
        return {"value": _statistics(fake.vectors, real.vectors, ks)[self.statistic][ks.index(self.k)]}


@dataclass(frozen=True)
class Precision(_NeighbourMetric):
    """The share of fakes that lie in some real's ball, which reaches to that real's k-th nearest neighbour.

    See Kynkäänniemi et al. 2019, https://arxiv.org/abs/1904.06991, equations 1 and 2.
    """

    statistic = "precision"


@dataclass(frozen=True)
class Recall(_NeighbourMetric):
    """The share of reals that lie in some fake's ball: `Precision` with the two sets exchanged."""

    statistic = "recall"


@dataclass(frozen=True)
class Density(_NeighbourMetric):
    """The mean number of reals' balls that hold a fake, divided by k. Real samples score about 1.

    The balls are those of `Precision`. See Naeem et al. 2020, https://arxiv.org/abs/2002.09797.
    """

    statistic = "density"
    k: int = 5


@dataclass(frozen=True)
class Coverage(_NeighbourMetric):
    """The share of reals whose ball holds at least one fake (Naeem et al. 2020, https://arxiv.org/abs/2002.09797)."""

    statistic = "coverage"
    k: int = 5


def nearest(samples: np.ndarray, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each of N images or vectors the index of its closest example, and the Euclidean distance to it."""
    samples, examples = np.asarray(samples), np.asarray(examples)
    require(samples.shape[1:] == examples.shape[1:], f"Cannot compare {samples.shape} with {examples.shape}.")
    found, least = np.zeros(len(samples), int), np.full(len(samples), np.inf)
    for rows, columns, tile in squared_distances(*(x.reshape(len(x), -1) for x in (samples, examples))):
        found[rows] = np.where(tile.min(axis=1) < least[rows], columns.start + tile.argmin(axis=1), found[rows])
        least[rows] = np.minimum(least[rows], tile.min(axis=1))
    return found, np.sqrt(least.clip(0))


def _cached_by_content(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the last two results by the arrays' content, since hashing them is nothing beside comparing all pairs."""
    known: dict[tuple[Any, ...], Any] = {}

    def content(array: np.ndarray) -> tuple[Any, ...]:
        return array.shape, array.dtype, *(hashlib.sha256(block.tobytes()).digest() for block in blocks(array))

    @functools.wraps(function)
    def cached(*arguments: Any) -> Any:
        key = tuple(content(x) if isinstance(x, np.ndarray) else x for x in arguments)
        known[key] = known.pop(key) if key in known else function(*arguments)
        for old in list(known)[:-2]:
            del known[old]
        return known[key]

    return cached


@_cached_by_content
def _squared_radii(x: np.ndarray, ks: tuple[int, ...]) -> np.ndarray:
    """The squared distance from each sample to its k-th nearest neighbour, of shape (len(ks), N)."""
    closest = np.full((len(x), max(ks) + 1), np.inf)  # a sample's closest is itself

    def keep(rows: slice, tile: np.ndarray) -> None:
        candidates = np.hstack([closest[rows], tile])
        candidates.partition(max(ks), axis=1)
        closest[rows] = candidates[:, : max(ks) + 1]

    for rows, columns, tile in squared_distances(x):
        keep(rows, tile)
        if rows != columns:
            keep(columns, tile.T)
    return np.sort(closest, axis=1).T[list(ks)]


@_cached_by_content
def _statistics(fake: np.ndarray, real: np.ndarray, ks: tuple[int, ...]) -> dict[str, np.ndarray]:
    real_radii, fake_radii = _squared_radii(real, ks)[:, None, :], _squared_radii(fake, ks)[:, :, None]
    # Copies lie exactly on a ball's edge, where rounding must not decide. As in the two papers, the edge is
    # inside for precision and recall, and outside for density and coverage.
    edge = 1e-13 * squared_norms(real, real.mean(axis=0, dtype=np.float64)).mean()
    precise, recalled = np.zeros((len(ks), len(fake)), bool), np.zeros((len(ks), len(real)), bool)
    held = np.zeros((len(ks), len(real)), int)
    for rows, columns, tile in squared_distances(fake, real):
        precise[:, rows] |= (tile <= real_radii[..., columns] + edge).any(axis=2)
        recalled[:, columns] |= (tile <= fake_radii[:, rows] + edge).any(axis=1)
        held[:, columns] += (tile < real_radii[..., columns] - edge).sum(axis=1, dtype=np.int16)
    return {
        "precision": precise.mean(axis=1),
        "recall": recalled.mean(axis=1),
        "density": held.sum(axis=1) / np.array(ks) / len(fake),
        "coverage": (held > 0).mean(axis=1),
    }
