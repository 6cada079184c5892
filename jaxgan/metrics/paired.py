"""Metrics that compare each image with a target of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxgan.data.dataset import are_images
from jaxgan.errors import require
from jaxgan.metrics.metric import check_whole

MAX_PSNR = 100.0
WINDOW, SIGMA = 11, 1.5  # of SSIM


class Comparer(NamedTuple):
    """A paired metric with any weights loaded. `apply` takes two uint8 batches to a number for each pair, (N,)."""

    apply: Callable[[np.ndarray, np.ndarray], np.ndarray]
    protocol: dict[str, Any]


@dataclass(frozen=True)
class PairedMetric:
    """The mean of a number for each pair. Call it on images and their targets: uint8, (N, height, width, 1 or 3)."""

    higher_is_better: ClassVar[bool] = False

    def __call__(self, fake: np.ndarray, real: np.ndarray) -> float:
        fake, real = np.asarray(fake), np.asarray(real)
        check_pairs(fake, real)
        return float(self.load(real.shape[1:]).apply(fake, real).mean())

    def load(self, shape: tuple[int, ...]) -> Comparer:
        """Prepares for images of this (height, width, channels), or says why they cannot be measured."""
        raise NotImplementedError

    def _need(self, least: int, shape: tuple[int, ...]) -> None:
        require(
            min(shape[:2]) >= least,
            f"{type(self).__name__} needs images of at least {least}x{least}, and these are {shape[0]}x{shape[1]}.",
        )


@dataclass(frozen=True)
class PixelMetric(PairedMetric):
    """A paired metric of the pixels themselves, as floats from 0 to 1.

    Attributes:
        luma: measure only BT.601's Y, from 16 to 235, as papers on super-resolution do. Grey images stay as they are.
        border: so many pixels are left out on each side. Those papers leave out as many as the factor of enlargement.
    """

    luma: bool = False
    border: int = 0
    _window: ClassVar[int] = 1
    _protocol: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        check_whole(self, border=0)

    def load(self, shape: tuple[int, ...]) -> Comparer:
        self._need(2 * self.border + self._window, shape)

        def apply(fake: np.ndarray, real: np.ndarray) -> np.ndarray:
            return np.array([self.of_pair(self._pixels(x), self._pixels(y)) for x, y in zip(fake, real, strict=True)])

        channels = "grey" if shape[2] == 1 else "Y of BT.601" if self.luma else "RGB"
        return Comparer(apply, {"range": "0 to 1", "channels": channels, **self._protocol})

    def of_pair(self, x: np.ndarray, y: np.ndarray) -> float:
        """Compares two images of (height, width, channels)."""
        raise NotImplementedError

    def _pixels(self, image: np.ndarray) -> np.ndarray:
        (height, width, channels), border = image.shape, self.border
        x = image[border : height - border, border : width - border] / 255
        return (16 + x @ [[65.481], [128.553], [24.966]]) / 255 if self.luma and channels == 3 else x


@dataclass(frozen=True)
class L1(PixelMetric):
    """The mean absolute difference of the pixels."""

    def of_pair(self, x: np.ndarray, y: np.ndarray) -> float:
        return np.abs(x - y).mean()


@dataclass(frozen=True)
class PSNR(PixelMetric):
    """-10 log10 of each pair's mean squared error, in decibels. It stops at 100, so that equal images have a score."""

    higher_is_better = True
    _protocol: ClassVar[dict[str, Any]] = {"at_most": MAX_PSNR}

    def of_pair(self, x: np.ndarray, y: np.ndarray) -> float:
        return -10 * np.log10(max(np.square(x - y).mean(), 10 ** (-MAX_PSNR / 10)))


@dataclass(frozen=True)
class SSIM(PixelMetric):
    """Structural similarity: equation 13 of Wang et al. 2004, https://doi.org/10.1109/TIP.2003.819861.

    It is the mean over the channels, and over every place where their 11x11 Gaussian window fits in the image.
    """

    higher_is_better = True
    _window = WINDOW
    _protocol: ClassVar[dict[str, Any]] = {"window": f"{WINDOW}x{WINDOW} Gaussian of deviation {SIGMA}"}

    def of_pair(self, x: np.ndarray, y: np.ndarray) -> float:
        c1, c2 = 0.01**2, 0.03**2
        mean_x, mean_y = _local_mean(x), _local_mean(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        covariance, variances = _local_mean(x * y) - product, _local_mean(x**2 + y**2) - squares
        return np.mean((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2)))


def _local_mean(x: np.ndarray) -> np.ndarray:
    taps = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / SIGMA) ** 2)
    for axis in (0, 1):
        x = np.einsum("hwct,t->hwc", sliding_window_view(x, WINDOW, axis), taps / taps.sum())
    return x


def check_pairs(fake: np.ndarray, real: np.ndarray) -> None:
    require(
        are_images(fake) and are_images(real) and fake.shape == real.shape and len(fake),
        "Paired metrics take uint8 NHWC images and targets of one shape, "
        f"not {fake.dtype} of {fake.shape} and {real.dtype} of {real.shape}.",
    )
