"""Distances between two sets of features."""

import math
from dataclasses import dataclass

import numpy as np

from jaxgan.metrics.metric import Features, Measured, Metric, check_whole, warn_of_count
from jaxgan.metrics.pairs import products, spans, squared_norms
from jaxgan.system.console import progress


@dataclass(frozen=True)
class Frechet(Metric):
    """|m - m'|² + tr(C + C' - 2 (C C')^½), for the means m and covariances C of two sets of features, each (N, D).

    This is the squared Fréchet distance between Gaussians (Heusel et al. 2017, https://arxiv.org/abs/1706.08500,
    equation 6). On the standard Inception's features it is FID.
    """

    def check(self, count: int, real: Features) -> None:
        fewest, width = min(count, len(real.vectors)), real.vectors.shape[1]
        self._need(2, fewest)
        if fewest <= width:
            warn_of_count(
                f"{fewest:,} samples cannot fix the covariance of {width:,} features, so the Fréchet distance "
                "comes out too high. Use more, or KID."
            )

    def measure(self, fake: Features, real: Features) -> Measured:
        (fake_mean, fake_covariance), (real_mean, real_covariance) = _moments(fake.vectors), _moments(real.vectors)
        # With R R' = C, the eigenvalues of C D are those of the symmetric R' D R, which stay real if C is singular.
        variances, axes = np.linalg.eigh(real_covariance)
        root = axes * np.sqrt(variances.clip(0))
        shared = np.sqrt(np.linalg.eigvalsh(root.T @ fake_covariance @ root).clip(0)).sum()
        spread = fake_covariance.trace() + real_covariance.trace() - 2 * shared
        return {"value": np.square(fake_mean - real_mean).sum() + max(spread, 0.0)}


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, scatter = x.mean(axis=0, dtype=np.float64), np.zeros((x.shape[1], x.shape[1]))
    for rows in spans(len(x)):
        centred = x[rows] - mean
        scatter += centred.T @ centred
    return mean, scatter / (len(x) - 1)


@dataclass(frozen=True)
class KID(Metric):
    """The unbiased squared MMD between two sets of features (N, D), with the kernel k(x, y) = (x·y / D + 1)³.

    That is E k(x, x') + E k(y, y') - 2 E k(x, y) over pairs of distinct samples, averaged over random subsets
    (Bińkowski et al. 2018, https://arxiv.org/abs/1801.01401).
    The defaults, and the subsets that a seed draws, are torch-fidelity's. Subsets shrink to fit a small set.
    """

    subsets: int = 100
    subset_size: int = 1_000
    seed: int = 2020

    def __post_init__(self) -> None:
        check_whole(self, subsets=1, subset_size=2, seed=0)

    def check(self, count: int, real: Features) -> None:
        self._need(2, count, len(real.vectors))

    def measure(self, fake: Features, real: Features) -> Measured:
        x, y = fake.vectors, real.vectors
        size, random = min(self.subset_size, len(x), len(y)), np.random.RandomState(self.seed)
        draws = [[random.choice(len(z), size, replace=False) for z in (x, y)] for _ in range(self.subsets)]
        if len(x) + len(y) < 2 * size * math.sqrt(self.subsets):  # then subsets share most of their pairs
            in_x, in_y = np.zeros((len(x), self.subsets)), np.zeros((len(y), self.subsets))
            for subset, (xs, ys) in enumerate(draws):
                in_x[xs, subset] = in_y[ys, subset] = 1
            values = _mmd(x, y, in_x, in_y, size)
        else:
            whole = np.ones((size, 1))
            subsets = progress(draws, "KID", len(draws))
            values = np.concatenate([_mmd(x[xs], y[ys], whole, whole, size) for xs, ys in subsets])
        return {"value": values.mean(), "deviation": values.std()}


def _mmd(x: np.ndarray, y: np.ndarray, in_x: np.ndarray, in_y: np.ndarray, size: int) -> np.ndarray:
    """One estimate for each column of `in_x` and `in_y`, whose ones mark the members of a subset."""

    def kernel(dots: np.ndarray) -> np.ndarray:
        base = dots / x.shape[1] + 1
        return base * base * base

    def total(a: np.ndarray, b: np.ndarray | None, in_a: np.ndarray, in_b: np.ndarray) -> np.ndarray:
        sums = np.zeros(in_a.shape[1])
        for rows, columns, dots in products(a, b):
            times = 2 if b is None and rows != columns else 1
            sums += times * (in_a[rows] * (kernel(dots) @ in_b[columns])).sum(axis=0)
        return sums

    within = sum(total(z, None, in_z, in_z) - kernel(squared_norms(z)) @ in_z for z, in_z in ((x, in_x), (y, in_y)))
    return within / (size * (size - 1)) - 2 * total(x, y, in_x, in_y) / size**2
