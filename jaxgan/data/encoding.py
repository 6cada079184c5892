"""Between a data set's own values and what the networks see."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from jaxgan.errors import require

Array = Any  # NumPy's or JAX's


class Coding(Protocol):
    """From a batch in the data's units to floats in the networks' range, and back."""

    def encode(self, examples: Array, /) -> Array: ...

    def decode(self, x: Array, /) -> Array: ...


@dataclass(frozen=True)
class Pixels:
    """Maps uint8 images to floats from `low`, for black, to `high`, for white."""

    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        require(self.low < self.high, f"pixels.low ({self.low}) must be under pixels.high ({self.high}).")

    def encode(self, images: Array) -> Array:
        return images.astype("float32") * ((self.high - self.low) / 255) + self.low

    def decode(self, x: Array) -> Array:
        return ((x.astype("float32") - self.low) * (255 / (self.high - self.low))).round().clip(0, 255).astype("uint8")


@dataclass(frozen=True)
class Standardization:
    """(x - mean) / std, for each entry of the last axis. An entry that never varies decodes to its one value."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_unit_scale: bool  # the values suit a network as they are

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray]) -> "Standardization":
        """Measures an array that comes in blocks of rows."""
        rows = (block.reshape(-1, block.shape[-1]).astype(float) for block in blocks)
        found = [(len(x), x.mean(axis=0), x.var(axis=0), x.min(axis=0), x.max(axis=0)) for x in rows]
        counts, means, variances, lows, highs = map(np.array, zip(*found, strict=True))
        mean, low, high = np.average(means, 0, counts), lows.min(axis=0), highs.max(axis=0)
        require(np.isfinite([low, high]).all(), "The data holds NaN, infinity or a number too large for float32.")
        std = np.where(low < high, np.sqrt(np.average(variances + (means - mean) ** 2, 0, counts)), 0)
        # Data that was prepared: roughly standard already, or scaled for a generator that ends in tanh or a sigmoid.
        is_standard = (abs(mean) <= 1.5) & ((low == high) | ((std >= 0.4) & (std <= 2.5)))
        is_bounded = (low >= -1.001) & (high <= 1.001) & ((low == high) | (high - low >= 0.5))
        means, stds = np.array([mean, std], np.float32).tolist()
        return cls(tuple(means), tuple(stds), bool(is_standard.all() or is_bounded.all()))

    def encode(self, examples: Array) -> Array:
        std = np.array(self.std, np.float32)
        return (examples - np.array(self.mean, np.float32)) / np.where(std > 0, std, 1)

    def decode(self, x: Array) -> Array:
        return x * np.array(self.std, np.float32) + np.array(self.mean, np.float32)


class Unchanged:
    def encode(self, x: Array) -> Array:
        return x

    decode = encode
