"""Winograd's convolution as products with constant matrices. Lavin and Gray 2016: https://arxiv.org/abs/1509.09308.

Along one axis, a tile of m pixels and an r-tap kernel meet m + r - 1 pixels of the other image, as in a product of
polynomials. Evaluated at that many points, it takes as many multiplications in place of m * r. A stride's phases
count as channels. In float32 the error is up to 3e-5 of the largest value, and usually a tenth of that.

Each operand has one transform to the points, whose transpose leads back. So a layer's gradients share their transforms.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgan.convolution.forms import Geometry, Pair, Shape, W, X, Y, block_geometry, known, leads

POINTS = np.array([0, 1, -1, 2, -0.5, -2, 0.5])  # and infinity; more would lose too many digits
PRODUCTS = {X: "pio,pto->pti", W: "pti,pto->pio", Y: "pti,pio->pto"}  # point, tile, input, output


@dataclass(frozen=True)
class Winograd:
    """Winograd's form of the convolution, at one size of tile."""

    overlapping: int  # X or Y: the image that is cut into the larger tiles
    tile: Pair  # the size of the other image's tiles

    def __call__(self, a: Array, b: Array, unknown: int, geometry: Geometry) -> Array:
        down, across = self._axes(geometry)
        points = len(down[W].matrix) * len(across[W].matrix)
        channels = [geometry.shapes[X][3] * math.prod(geometry.strides), geometry.shapes[W][3], geometry.shapes[Y][3]]

        def matrix(operand: int) -> Array:
            both = np.einsum("psi,qtj->pqstij", down[operand].matrix, across[operand].matrix)
            return jnp.asarray(both.reshape(math.prod(both.shape[:4]), -1), "float32")

        def pixels(operand: int) -> np.ndarray:
            rows, columns = down[operand].pixels[:, None, :, None, :, None], across[operand].pixels[:, None, :, None]
            both = np.where((rows >= 0) & (columns >= 0), rows * geometry.shapes[operand][2] + columns, -1)
            return both.reshape(len(rows) * len(columns), -1)

        def at_points(array: Array, operand: int) -> Array:
            array, transform = array if operand == W else cut(array, pixels(operand)), matrix(operand)
            return (transform @ array.reshape(transform.shape[1], -1)).reshape(points, -1, channels[operand])

        found, back = jnp.einsum(PRODUCTS[unknown], *map(at_points, (a, b), known(unknown))), matrix(unknown).T
        found, shape = back @ found.reshape(back.shape[1], -1), geometry.shapes[unknown]
        return found.reshape(shape) if unknown == W else paste(found, pixels(unknown), shape)

    def cost(self, geometry: Geometry) -> float:
        """Estimates the time of all three operands in multiplications, as `choice` does for the other forms."""
        down, across = self._axes(geometry)
        (*taps, inputs, outputs), phases = geometry.shapes[W], math.prod(geometry.strides)
        points = len(down[W].matrix) * len(across[W].matrix)
        tiles = geometry.shapes[X][0] * down[Y].pixels.shape[1] * across[Y].pixels.shape[1]
        cost = points * phases * inputs * outputs * (tiles + math.prod(taps) + 48)
        for operand, count, channels in ((X, phases * tiles, inputs), (Y, tiles, outputs)):
            places = len(down[operand].pixels) * len(across[operand].pixels)
            cost += count * (channels * (points * places + 20 * points + 95 * places) + 560 * places)
        return cost

    def _axes(self, geometry: Geometry) -> list[tuple["Transform", ...]]:
        return [_transforms(geometry, axis, self.overlapping, tile) for axis, tile in enumerate(self.tile)]


def candidates(geometry: Geometry) -> list[Winograd]:
    """Returns the form at every size of tile for which there are enough points."""
    down, across = (range(1, len(POINTS) + 3 - taps) for taps in block_geometry(geometry).shapes[W][:2])
    return [Winograd(overlapping, tile) for overlapping in (X, Y) for tile in product(down, across)]


class Transform(NamedTuple):
    """One operand's transform to the points, along one axis."""

    matrix: np.ndarray  # (point, phase, place in a tile). Only the kernel's has more than one phase.
    pixels: np.ndarray  # (place, tile, phase), with -1 for padding. Only an image has them.


@cache
def _transforms(geometry: Geometry, axis: int, overlapping: int, tile: int) -> tuple[Transform, ...]:
    (x, w, y), stride, lead = geometry.shapes, geometry.strides[axis], leads(geometry, axis)[W]
    taps, low = math.ceil(w[axis] / stride), geometry.pads[axis][0] + lead
    count = tile + taps - 1

    def evaluating(coefficients: int) -> np.ndarray:
        return np.vstack([POINTS[: count - 1, None] ** np.arange(coefficients), np.eye(coefficients)[-1]])

    def of_image(operand: int, length: int, phases: int, first: int) -> Transform:
        matrix = np.linalg.inv(evaluating(count)).T if operand == overlapping else evaluating(tile)
        pixels = first + (np.arange(matrix.shape[1])[:, None, None] + starts[:, None]) * phases + np.arange(phases)
        inside = (pixels >= 0) & (pixels < length)
        used = inside.any(axis=(1, 2))
        return Transform(matrix[:, None, used], np.where(inside, pixels, -1)[used])

    if overlapping == X:
        starts, kernel, back = np.arange(0, y[1 + axis], tile), evaluating(taps), 0
    else:  # a pixel of x meets the outputs behind it, so the kernel turns round
        starts = np.arange(low // stride, math.ceil((low + x[1 + axis]) / stride), tile)
        kernel, back = evaluating(taps)[:, ::-1], taps - 1
    kernel = np.kron(kernel, np.eye(stride))[:, lead : lead + w[axis]].reshape(count, stride, -1)
    return of_image(X, x[1 + axis], stride, -low), Transform(kernel, np.empty(0)), of_image(Y, y[1 + axis], 1, -back)


def cut(images: Array, pixels: np.ndarray) -> Array:
    """Cuts images into tiles with the axes (place in a tile, example, tile, channel), at the speed of a copy on CPU.

    `pixels` numbers the pixel at each (place, tile), with -1 for padding. The barriers here and in `paste` keep each
    gather a loop of its own, since XLA does not vectorise one that holds a reshape.
    """
    count, height, width, channels = images.shape
    rows = pixels[:, None] + height * width * jnp.arange(count)[:, None]
    tiles = lax.optimization_barrier(_take(images.reshape(-1, channels), rows, pixels[:, None] >= 0))
    return tiles.reshape(len(pixels), count, -1, channels)


def paste(tiles: Array, pixels: np.ndarray, shape: Shape) -> Array:
    """Transposes `cut`: it sums where tiles overlap. It is written as gathers, since a scatter is slow."""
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
