"""Pixels: between uint8 and the networks' range, into grids, and out to files."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image

from jaxgan.errors import require
from jaxgan.files import replacing


@dataclass(frozen=True)
class Pixels:
    """The values that the networks use for black and for white."""

    low: float = -1.0
    high: float = 1.0

    def __post_init__(self) -> None:
        require(self.low < self.high, f"pixels.low ({self.low}) must be under pixels.high ({self.high}).")

    def encode(self, images: Array) -> Array:
        return images.astype(jnp.float32) * ((self.high - self.low) / 255) + self.low

    def decode(self, x: Array) -> Array:
        return jnp.round((x - self.low) * (255 / (self.high - self.low))).clip(0, 255).astype(jnp.uint8)


def grid(images: np.ndarray) -> np.ndarray:
    """Lays uint8 NHWC images out in rows, as nearly square as their count allows."""
    count, height, width, channels = images.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    tiles = np.pad(images, ((0, rows * columns - count), (0, 0), (0, 0), (0, 0)))
    tiles = tiles.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return tiles.reshape(rows * height, columns * width, channels)


def to_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def save_png(image: np.ndarray, path: Path) -> None:
    with replacing(path) as file:
        to_pillow(image).save(file, "PNG")


def save_gif(frames: Iterable[np.ndarray], path: Path) -> None:
    first, *rest = map(to_pillow, frames)
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=60, loop=0)
