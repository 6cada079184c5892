"""Metrics of the classes, or modes, that the samples fall in."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from jax.scipy.special import gammainc

from jaxgan.data.dataset import Summary
from jaxgan.data.toys import MIXTURES
from jaxgan.errors import require
from jaxgan.metrics.default_features import set_name
from jaxgan.metrics.metric import Features, Measured, Metric, check_whole, warn_of_count
from jaxgan.metrics.neighbours import nearest


@dataclass(frozen=True)
class ClassifierScore(Metric):
    """exp E_x KL(p(y|x) ‖ p(y)), from the fakes' logits (N, classes), averaged over splits of the shuffled fakes.

    With the standard Inception it is the Inception Score (Salimans et al. 2016, section 4,
    https://arxiv.org/abs/1606.03498). The defaults and the shuffle are torch-fidelity's.
    """

    higher_is_better: ClassVar[bool] = True
    needs_reference: ClassVar[bool] = False
    splits: int = 10
    seed: int = 2020

    def __post_init__(self) -> None:
        check_whole(self, splits=1, seed=0)

    def check(self, count: int, real: Features) -> None:
        self._need(2 * self.splits, count)
        require(real.logits is not None, "ClassifierScore needs features from a classifier.")
        _, *classes = np.shape(real.logits)  # type: ignore[arg-type]
        require(len(classes) == 1, "ClassifierScore needs one row of logits for each sample. Use Modes.")
        if count // self.splits < classes[0]:
            warn_of_count(
                f"A split has {count // self.splits:,} samples for {classes[0]:,} classes, so the classifier score "
                "comes out too low. Use more samples, or fewer splits."
            )

    def measure(self, fake: Features, real: Features) -> Measured:
        logits, values = np.asarray(fake.logits), []
        order = np.random.RandomState(self.seed).permutation(len(logits))
        for rows in np.split(order, np.arange(1, self.splits) * len(order) // self.splits):
            p = _softmax(logits[rows])
            values.append(np.exp(_entropy(p.mean(axis=0)) - _entropy(p).mean()))
        return {"value": float(np.mean(values)), "deviation": float(np.std(values))}


def _softmax(logits: np.ndarray) -> np.ndarray:
    p = np.exp(np.subtract(logits, logits.max(axis=-1, keepdims=True), dtype=np.float64))
    return p / p.sum(axis=-1, keepdims=True)


def _entropy(p: np.ndarray) -> np.ndarray:
    return -(p * np.log(np.where(p > 0, p, 1))).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of equally likely Gaussians, with `centres` of shape (modes, D) and one standard `deviation`."""

    centres: Any
    deviation: float


@dataclass(frozen=True)
class _Modes(Metric):
    """A sample's mode is the nearest centre of `mixture`, or else the classifier's label.

    `mixture` is filled in for jaxgan's own mixtures, such as gaussians25.
    """

    statistic: ClassVar[str]  # the one that is the metric's value; the others are its details
    mixture: Mixture | None = None

    def for_data(self, reference: Summary) -> Self:
        name = set_name(reference)
        return replace(self, mixture=Mixture(*MIXTURES[name])) if self.mixture is None and name in MIXTURES else self

    def check(self, count: int, real: Features) -> None:
        require(
            self.mixture is not None or real.logits is not None,
            f"{type(self).__name__} needs features from a classifier, or mixture=Mixture(centres, deviation).",
        )

    def measure(self, fake: Features, real: Features) -> Measured:
        self.check(len(fake.vectors), fake)
        if self.mixture is None:
            statistics = _among_labels(np.asarray(fake.logits), np.asarray(real.logits))
        else:
            statistics = _among_centres(fake.vectors, np.asarray(self.mixture.centres), self.mixture.deviation)
        return {"value": statistics.pop(self.statistic), **statistics}


@dataclass(frozen=True)
class Modes(_Modes):
    """The number of modes that have a sample (Lin et al. 2018, https://arxiv.org/abs/1712.04086).

    A mode is a classifier's label, or a centre of `mixture`, which counts once a sample is within 3 deviations of it.
    """

    higher_is_better: ClassVar[bool] = True
    statistic = "modes"


@dataclass(frozen=True)
class ModeKL(_Modes):
    """KL(fake ‖ real) between the shares of the modes, in nats. A perfect sampler scores (modes - 1) / (2 count)."""

    statistic = "kl"


@dataclass(frozen=True)
class NearModes(_Modes):
    """The share of samples within 3 deviations of a mixture's centre: 98.9% of real ones, in two dimensions."""

    higher_is_better: ClassVar[bool] = True
    statistic = "near"

    def check(self, count: int, real: Features) -> None:
        require(self.mixture is not None, "NearModes needs data such as gaussians25, or mixture=Mixture(...).")


def _among_centres(points: np.ndarray, centres: np.ndarray, deviation: float) -> dict[str, float]:
    labels, distances = nearest(points, centres)
    near = distances <= 3 * deviation
    kl = _kl(np.bincount(labels), np.full(len(centres), 1 / len(centres)))
    found = [points[near & (labels == label)] for label in np.unique(labels[near])]
    # Each mode's spread is divided by that of a true Gaussian which is also cut off at 3 deviations.
    true = deviation * math.sqrt(_within_three(centres.shape[1] + 2) / _within_three(centres.shape[1]))
    spreads = [np.sqrt(mode.var(axis=0, ddof=1).mean()) / true for mode in found if len(mode) > 1]
    statistics = {"modes": len(found), "kl": kl, "near": near.mean()}
    return statistics | {"least_spread": min(spreads, default=0), "most_spread": max(spreads, default=0)}


def _within_three(dimensions: int) -> float:
    """The share of a Gaussian that lies within 3 deviations of its centre."""
    return float(gammainc(dimensions / 2, 9 / 2))


def _among_labels(fake: np.ndarray, real: np.ndarray) -> dict[str, float]:
    """Logits are (count, classes), or (count, parts, classes) where a sample has independent parts."""
    classes = fake.shape[-1]
    confident = (_softmax(fake).max(axis=-1) > 0.9).mean()
    fake, real = (logits.argmax(axis=-1).reshape(len(logits), -1).T for logits in (fake, real))
    # A class that no real has counts as half of one, which keeps the divergence finite.
    counts = [np.bincount(part, minlength=classes).clip(0.5) for part in real]
    expected = functools.reduce(np.kron, [count / real.shape[1] for count in counts])
    found = np.bincount(np.ravel_multi_index(tuple(fake), [classes] * len(fake)))
    return {"modes": int(np.count_nonzero(found)), "kl": _kl(found, expected), "sure": confident}


def _kl(counts: np.ndarray, expected: np.ndarray) -> float:
    (seen,) = counts.nonzero()
    shares = counts[seen] / counts.sum()
    return max(float(shares @ np.log(shares / expected[seen])), 0.0)
