"""Affine warps of an image, without aliasing and with a gradient that is quick and deterministic on a GPU."""

from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# The low-pass filter of the wavelet sym6. It is orthogonal, so halving by its mirror image undoes doubling by it.
SYM6 = (
    *(0.015404109, 0.003490712, -0.117990111, -0.048311743, 0.491055942, 0.787641141),
    *(0.337929422, -0.072637523, -0.021060293, 0.044724902, 0.001767712, -0.007800708),
)
MARGIN = len(SYM6) // 2  # the half pixels past each edge that halving reads


def warp(image: Array, matrix: Array) -> Array:
    """Returns the image (H, W, C) whose pixel at (y, x) is read from `matrix @ (y, x, 1)`, both about the centre.

    It is sampled bilinearly at twice the size, and continued by reflection. See Karras et al. 2020, appendix B:
    https://arxiv.org/abs/2006.06676.
    """
    sides = image.shape[:2]
    doubled = _filtered(image, *(_doubling(side, "reflect") for side in sides))
    # Here lengths are in half pixels, so the outermost pixels lie side - 1 from the centre.
    y, x = jnp.ix_(*(jnp.arange(1 - side - MARGIN, side + MARGIN, dtype=float) for side in sides))
    places = (_reflected(a * y + b * x + 2 * c, side - 1) for (a, b, c), side in zip(matrix[:2], sides, strict=True))
    return _filtered(_bilinear(doubled, *places), *(_doubling(side, "constant").T for side in sides))


def _doubling(side: int, padding: Literal["reflect", "constant"]) -> np.ndarray:
    """Returns the matrix that doubles a line by SYM6, with a margin. `upfirdn` is slow to compile with so many taps."""
    spread = np.zeros((2 * (side + 2 * MARGIN), side), np.float32)
    spread[::2] = np.pad(np.eye(side), ((MARGIN, MARGIN), (0, 0)), padding)
    return np.lib.stride_tricks.sliding_window_view(spread[:-2], len(SYM6), axis=0) @ np.array(SYM6[::-1], np.float32)


def _filtered(image: Array, down: np.ndarray, across: np.ndarray) -> Array:
    return jnp.einsum("yh,hwc,xw->yxc", down, image, across, precision="highest")


def _reflected(place: Array, edge: int) -> Array:
    """Folds a place that is past the margin back between -edge and edge, and returns its distance from the start."""
    period = max(4 * edge, 1)
    turns = (place + edge) / period
    folded = period * jnp.abs(turns - jnp.floor(turns + 0.5)) - edge
    return jnp.where(jnp.abs(place) <= edge + MARGIN, place, folded) + edge + MARGIN


def _bilinear(image: Array, y: Array, x: Array) -> Array:
    """Reads an image (H, W, C) between its pixels."""
    height, width, channels = image.shape
    top, left = jnp.floor(y).clip(0, height - 2), jnp.floor(x).clip(0, width - 2)
    corner, down, across = top.astype(int) * width + left.astype(int), (y - top)[..., None], (x - left)[..., None]
    neighbours = corner + np.array([0, 1, width, width + 1])[:, None, None]
    a, b, c, d = _take(height * width, image.reshape(-1, channels), neighbours)
    return (1 - down) * ((1 - across) * a + across * b) + down * ((1 - across) * c + across * d)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _take(count: int, rows: Array, index: Array) -> Array:
    """`rows[index]`, of `count` rows."""
    return rows.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _add_up(count: int, values: Array, index: Array) -> Array:
    """The transpose of `_take`. It adds integers: to be deterministic, a GPU would add floats one at a time.

    The largest value gets 23 bits, as in a float. That leaves room for 256 such in a row, where ADA puts a few.
    """
    unit = jnp.maximum(jnp.abs(values).max(), 1e-30) / 2**23
    totals = jnp.zeros((count, values.shape[-1]), jnp.int32).at[index]
    whole = jnp.rint(values / unit).astype(jnp.int32)
    return totals.add(whole, mode="promise_in_bounds", wrap_negative_indices=False).astype(values.dtype) * unit


_take.defvjp(lambda n, x, index: (_take(n, x, index), index), lambda n, index, x: (_add_up(n, x, index), None))
_add_up.defvjp(lambda n, x, index: (_add_up(n, x, index), index), lambda n, index, x: (_take(n, x, index), None))
