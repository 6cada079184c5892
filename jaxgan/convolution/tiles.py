"""Cutting images into tiles, and pasting tiles into images, at the speed of a copy on CPU.

`pixels` numbers the pixel at each (place in a tile, tile), with -1 for padding. Tiles have the axes (place, example,
tile, channel). The barriers keep each gather a loop of its own, since XLA does not vectorise one that holds a reshape.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgan.convolution.forms import Shape


def cut(images: Array, pixels: np.ndarray) -> Array:
    count, height, width, channels = images.shape
    rows = pixels[:, None] + height * width * jnp.arange(count)[:, None]
    tiles = lax.optimization_barrier(_take(images.reshape(-1, channels), rows, pixels[:, None] >= 0))
    return tiles.reshape(len(pixels), count, -1, channels)


def paste(tiles: Array, pixels: np.ndarray, shape: Shape) -> Array:
    """The transpose of `cut`, which sums where tiles overlap. As gathers, since a scatter is slow."""
    count, height, width, channels = shape
    order = np.argsort(pixels, axis=None, kind="stable")
    bounds = np.searchsorted(pixels.ravel()[order], np.arange(height * width + 1))

    def layer(depth: int) -> Array:
        at = bounds[:-1] + depth
        place, tile = np.divmod(order.take(at, mode="clip"), pixels.shape[1])
        rows = (place * count + jnp.arange(count)[:, None]) * pixels.shape[1] + tile
        return _take(tiles.reshape(-1, channels), rows, at < bounds[1:])

    return lax.optimization_barrier(sum(map(layer, range(1, np.diff(bounds).max())), layer(0))).reshape(shape)


def _take(array: Array, rows: Array, exist: np.ndarray) -> Array:
    array, rows = lax.optimization_barrier(array), jnp.where(exist, rows, -1).reshape(-1, 1)
    taken = lax.gather(array, rows, lax.GatherDimensionNumbers((1,), (0,), (0,)), (1, array.shape[1]), mode="clip")
    return taken if exist.all() else jnp.where(rows >= 0, taken, 0)
