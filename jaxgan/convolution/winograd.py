"""Winograd's convolution at stride 1 (Lavin and Gray 2016), as matrix products with constant matrices.

Along one axis, a tile of m outputs of an r-tap kernel is a product of polynomials. Evaluated at m + r - 1 points, it
takes that many multiplications in place of m * r. In float32 the relative error is about 5e-6.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.convolution.forms import Geometry, W, X, Y

TILE = 4
POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])  # and infinity; more would lose too many digits


def winograd(x: Array, w: Array, geometry: Geometry) -> Array:
    (x_down, w_down, y_down), (x_across, w_across, y_across) = (_matrices(geometry, axis) for axis in (0, 1))
    batch, height, width, inputs = x.shape
    outputs, tile_rows = w.shape[3], x_down.shape[1]

    # With the pixels first, each transform is one product, and leaves its points where the next wants them.
    x = x_down.swapaxes(0, 1).reshape(-1, height) @ x.transpose(1, 2, 0, 3).reshape(height, -1)
    x = _each(x_across.reshape(-1, width), x.reshape(len(x), width, -1))
    w = (jnp.asarray(np.kron(w_down, w_across)) @ w.reshape(-1, inputs * outputs)).reshape(-1, inputs, outputs)
    w = jnp.broadcast_to(w, (tile_rows, *w.shape)).reshape(-1, inputs, outputs)
    y = (x.reshape(len(w), -1, inputs) @ w).reshape(len(x), -1, batch * outputs)
    y = _each(y_across.reshape(len(y_across), -1), y)
    y = y_down.swapaxes(1, 2).reshape(len(y_down), -1) @ y.reshape(len(y), -1)
    return y.reshape(len(y_down), len(y_across), batch, outputs).transpose(2, 0, 1, 3)


def cost(geometry: Geometry) -> float:
    """In multiplications. The constants stand for memory traffic, and fit measurements on two Zen 5 cores."""
    (batch, height, width, inputs), (*taps, _, outputs), (_, *size, _) = geometry.shapes
    if max(taps) + TILE - 2 > len(POINTS):
        return math.inf
    points, tiles = math.prod(TILE + count - 1 for count in taps), [math.ceil(side / TILE) for side in size]
    for_each_tile = inputs * outputs + (60 + height + width) * (inputs + outputs)
    return points * (batch * math.prod(tiles) * for_each_tile + (70 + 30 * tiles[0]) * inputs * outputs)


def _each(matrix: np.ndarray, stack: Array) -> Array:
    """`matrix @ stack`, for which XLA would transpose the stack."""
    return np.broadcast_to(matrix, (len(stack), *matrix.shape)) @ stack


def _matrices(geometry: Geometry, axis: int) -> tuple[np.ndarray, ...]:
    """The transforms of a whole axis, padding and all: (point, tile, input), (point, tap), (output, point, tile)."""
    inputs, taps, outputs = geometry.shapes[X][1 + axis], geometry.shapes[W][axis], geometry.shapes[Y][1 + axis]
    count, starts = TILE + taps - 1, np.arange(0, outputs, TILE)

    def evaluating(coefficients: int) -> np.ndarray:
        return np.vstack([POINTS[: count - 1, None] ** np.arange(coefficients), np.eye(coefficients)[-1]])

    def places(within: int, first: int, length: int) -> np.ndarray:
        return (first + starts + np.arange(within)[:, None])[..., None] == np.arange(length)

    x = np.einsum("jp,jti->pti", np.linalg.inv(evaluating(count)), places(count, -geometry.pads[axis][0], inputs))
    y = np.einsum("pj,jto->opt", evaluating(TILE), places(TILE, 0, outputs))
    return tuple(matrix.astype(np.float32) for matrix in (x, evaluating(taps), y))
