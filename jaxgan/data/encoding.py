"""Between a data set's own values and what the networks see."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from jaxgan.errors import require

if TYPE_CHECKING:
    from jax import Array


class Coding(Protocol):
    """From uint8 images to what the networks see, and back."""

    def encode(self, images: "Array") -> "Array": ...

    def decode(self, x: "Array") -> "Array": ...


@dataclass(frozen=True)
class Pixels:
    """The values that the networks use for black and for white."""

    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        require(self.low < self.high, f"pixels.low ({self.low}) must be under pixels.high ({self.high}).")

    def encode(self, images: "Array") -> "Array":
        return images.astype("float32") * ((self.high - self.low) / 255) + self.low

    def decode(self, x: "Array") -> "Array":
        return ((x.astype("float32") - self.low) * (255 / (self.high - self.low))).round().clip(0, 255).astype("uint8")
