"""Products and distances between all pairs of rows, a tile at a time, so that no set is too large for memory.

They are in float64, on the host: every device gives the same score, and nothing is compiled. In float32 the
distance between close neighbours is lost to rounding.
"""

from collections.abc import Iterator

import numpy as np

from jaxgan.system.console import progress

TILE = 1024
Tiles = Iterator[tuple[slice, slice, np.ndarray]]  # the rows of the first set, those of the second, and the values


def spans(count: int) -> list[slice]:
    """Slices that cut `count` rows into tiles."""
    return [slice(first, first + TILE) for first in range(0, count, TILE)]


def products(a: np.ndarray, b: np.ndarray | None = None, origin: np.ndarray | float = 0.0) -> Tiles:
    """Yields (a - origin) (b - origin)ᵀ in tiles. Without `b`, it is `a` with itself, on and above the diagonal."""
    other = a if b is None else b
    for rows in progress(spans(len(a)), "Comparing", len(spans(len(a)))):
        left = np.subtract(a[rows], origin, dtype=np.float64)
        for columns in spans(len(other)):
            if b is not None or columns.start > rows.start:
                yield rows, columns, left @ np.subtract(other[columns], origin, dtype=np.float64).T
            elif columns == rows:
                yield rows, columns, left @ left.T


def squared_distances(a: np.ndarray, b: np.ndarray | None = None) -> Tiles:
    """Yields the squared Euclidean distances between the rows of `a` and `b`, in the tiles of `products`."""
    other = a if b is None else b
    origin = other.mean(axis=0, dtype=np.float64)  # rounding grows with the distance from the origin
    left, right = squared_norms(a, origin), squared_norms(other, origin)
    for rows, columns, tile in products(a, b, origin):
        tile *= -2
        tile += left[rows, None]
        tile += right[columns]
        yield rows, columns, tile


def squared_norms(x: np.ndarray, origin: np.ndarray | float = 0.0) -> np.ndarray:
    tiles = (np.subtract(x[rows], origin, dtype=np.float64) for rows in spans(len(x)))
    return np.concatenate([np.einsum("ij,ij->i", tile, tile) for tile in tiles])
