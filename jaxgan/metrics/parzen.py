"""The Parzen window estimate of log-likelihood, as in table 1 of Goodfellow et al. 2014."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxgan.errors import require
from jaxgan.metrics.metric import Features, Measured, Metric, check_widths, checked
from jaxgan.metrics.pairs import squared_distances

SIGMAS = tuple(10 ** (i / 9 - 1) for i in range(10))  # from 0.1 to 1
VALIDATION_COUNT = 1_000


@dataclass(frozen=True)
class Parzen(Metric):
    """The mean over the reals x of log mean_i N(x; fake_i, sigma² I), in nats.

    This is the protocol of Goodfellow et al. 2014, section 5 (https://arxiv.org/abs/1406.2661).
    Sigma is the best of `sigmas` on the first 1,000 reals. For a test set, give the one sigma that was
    chosen on validation data, or call `parzen_likelihood`.
    """

    higher_is_better: ClassVar[bool] = True
    sigmas: tuple[float, ...] = SIGMAS

    def __post_init__(self) -> None:
        require(len(self.sigmas) and min(self.sigmas) > 0, f"Parzen's sigmas must be above 0, not {self.sigmas}.")

    def measure(self, fake: Features, real: Features) -> Measured:
        return parzen_likelihood(fake.vectors, real.vectors, real.vectors, self.sigmas)


def parzen_likelihood(
    samples: np.ndarray, test: np.ndarray, validation: np.ndarray, sigmas: Sequence[float] = SIGMAS
) -> Measured:
    """The mean log-likelihood of `test`, in nats, under Gaussians centred on `samples`.

    Returns it as "value", with its standard "error" and the "sigma" that did best on `validation`'s first 1,000.
    Each set is vectors (N, D), or uint8 images, whose pixels are taken as 0 to 1.
    """
    samples, test, validation = map(_vectors, (samples, test, validation[:VALIDATION_COUNT]))
    for points in (test, validation):
        check_widths(Features(samples), Features(points))
    sigma = sigmas[_log_densities(samples, validation, sigmas).mean(axis=1).argmax()]
    (values,) = _log_densities(samples, test, [sigma])
    return {"value": float(values.mean()), "error": float(values.std()) / math.sqrt(len(values)), "sigma": sigma}


def _vectors(x: np.ndarray) -> np.ndarray:
    return checked(x.reshape(len(x), -1) / np.float32(255) if x.dtype == np.uint8 else x).vectors


def _log_densities(centres: np.ndarray, points: np.ndarray, sigmas: Sequence[float]) -> np.ndarray:
    """The log-density of each point under the Parzen estimate of each sigma, of shape (len(sigmas), N)."""
    sums = np.full((len(sigmas), len(points)), -np.inf)
    for rows, _, tile in squared_distances(points, centres):
        least = tile.min(axis=1)
        tile -= least[:, None]
        for total, sigma in zip(sums, sigmas, strict=True):
            scale = -0.5 / sigma**2
            terms = np.exp(np.maximum(scale * tile, -100))  # underflow is slow, and adds nothing to the largest term, 1
            total[rows] = np.logaddexp(total[rows], scale * least + np.log(terms.sum(axis=1)))
    volumes = centres.shape[1] * np.log(math.sqrt(2 * math.pi) * np.array(sigmas))
    return sums - math.log(len(centres)) - volumes[:, None]
