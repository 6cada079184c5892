"""Inputs that are made from the target: smaller, grey, masked, noisy, or its edges.

Each maps a uint8 HWC image to another. What is random is seeded by the image, so the same data gives the same inputs.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from jaxgan.data import cache
from jaxgan.data.convert import copy
from jaxgan.data.dataset import are_images
from jaxgan.data.decode import as_array, as_image
from jaxgan.errors import check_integer, require
from jaxgan.system.console import progress

Derivation = Callable[[np.ndarray], np.ndarray]
_NEIGHBOURS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))  # down and right, 45 degrees apart


@dataclass(frozen=True)
class Smaller:
    """Reduces by `factor` with an antialiased bicubic filter, as the benchmarks of super-resolution do."""

    factor: int = 4

    def __post_init__(self) -> None:
        check_integer("Smaller's factor", self.factor, 1, 1024)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        height, width = (max(side // self.factor, 1) for side in image.shape[:2])
        return as_array(as_image(image).resize((width, height), Image.Resampling.BICUBIC))


@dataclass(frozen=True)
class Grey:
    """Keeps the luma of ITU-R 601, as one channel."""

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return as_array(as_image(image).convert("L"))


@dataclass(frozen=True)
class Masked:
    """Paints a box mid-grey. It spans this `share` of each side, and lies at the centre or else at a random place."""

    share: float = 0.5
    centred: bool = False

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, f"Masked's share must be over 0 and at most 1, not {self.share}.")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        size = np.array(image.shape[:2])
        box = np.ceil(size * self.share).astype(int)
        top, left = (size - box) // 2 if self.centred else _random(image).randint(size - box + 1)
        masked = image.copy()
        masked[top : top + box[0], left : left + box[1]] = 128
        return masked


@dataclass(frozen=True)
class Noisy:
    """Adds Gaussian noise of deviation `sigma`, where white is 255."""

    sigma: float = 25.0

    def __post_init__(self) -> None:
        require(self.sigma >= 0, f"Noisy's sigma must be at least 0, not {self.sigma}.")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return _random(image).normal(image, self.sigma).round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Edges:
    """Draws the edges of Canny (1986), black on white, as one channel.

    Attributes:
        sigma: the blur, in pixels.
        share: the share of the pixels whose slope is steep enough to start an edge. Half that slope continues one.
    """

    sigma: float = 1.0
    share: float = 0.15

    def __post_init__(self) -> None:
        require(self.sigma > 0 and 0 < self.share < 1, "Edges takes a sigma over 0, and a share between 0 and 1.")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        grey = _blurred(Grey()(image)[..., 0], self.sigma)
        down, right = (_moved(grey, *step) - _moved(grey, -step[0], -step[1]) for step in ((1, 0), (0, 1)))
        slope = np.hypot(down, right).round(3)  # so that the last bits, which differ among machines, break no tie
        heading = np.round(np.arctan2(down, right) * 4 / np.pi) % 4
        high, is_ridge = max(np.quantile(slope, 1 - self.share), 2), np.zeros(slope.shape, bool)
        for number, (y, x) in enumerate(_NEIGHBOURS[:4]):
            is_ridge |= (heading == number) & (slope > _moved(slope, y, x)) & (slope >= _moved(slope, -y, -x))
        weak, edges = is_ridge & (slope >= high / 2), is_ridge & (slope >= high)
        while (new := weak & ~edges & np.any([_moved(edges, *step) for step in _NEIGHBOURS], axis=0)).any():
            edges |= new
        return np.where(edges, 0, 255).astype(np.uint8)[..., None]


NAMES = {kind.__name__.lower(): kind for kind in (Smaller, Grey, Masked, Noisy, Edges)} | {"gray": Grey}


def derive(derivation: Derivation, image: np.ndarray) -> np.ndarray:
    """Calls a derivation, which may be a user's: it gets a copy to write on, and may return HW or a Pillow image."""
    found = np.asarray(derivation(np.array(image)))
    require(
        found.dtype == np.uint8 and found.ndim >= 2 and found.shape[2:] in ((), (1,), (3,)) and found.size,
        f"inputs must return a uint8 image of 1 or 3 channels, not {found.dtype} of shape {found.shape}.",
    )
    return np.atleast_3d(found)


def derive_all(derivation: Derivation, images: np.ndarray, channels: int | None) -> np.ndarray:
    """Returns the input of each image, mapped from a file."""
    require(are_images(images) and len(images), "It has no images to derive inputs from.")
    first = derive(derivation, images[0]).shape
    small, large = sorted((first[:2], images.shape[1:3]))
    require(
        all(side * (large[0] // small[0]) == other for side, other in zip(small, large, strict=True)),
        f"inputs makes {first[0]}x{first[1]} pixels of {images.shape[1]}x{images.shape[2]}, which is no whole factor. "
        "Set an image_size that divides.",
    )

    def rows() -> Iterator[np.ndarray]:
        for image in progress(images, "Deriving inputs", len(images)):
            found = derive(derivation, image)
            require(found.shape == first, f"inputs must return one shape, and returned {first} and {found.shape}.")
            yield as_array(as_image(found), channels)[None]

    with cache.scratch() as file:
        return copy(rows(), file)


def _blurred(grey: np.ndarray, sigma: float) -> np.ndarray:
    reach = math.ceil(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    grey = np.pad(grey, reach, "edge")
    for axis in (0, 1):
        grey = np.apply_along_axis(np.convolve, axis, grey, kernel / kernel.sum(), "valid")
    return grey


def _moved(values: np.ndarray, down: int, right: int) -> np.ndarray:
    """Returns each pixel's neighbour, which is at most one step away. The border repeats."""
    height, width = values.shape
    return np.pad(values, 1, "edge")[1 + down : 1 + down + height, 1 + right : 1 + right + width]


def _random(image: np.ndarray) -> np.random.RandomState:
    return np.random.RandomState(zlib.crc32(image.tobytes()))
