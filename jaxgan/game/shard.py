"""One device's part of the global batch, and randomness that does not depend on how the batch is split."""

import zlib
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def derive(key: Array, *purpose: str | int | Array) -> Array:
    """The key for one purpose. Nothing is consumed, so one more draw never shifts another."""
    for part in purpose:
        key = jax.random.fold_in(key, zlib.crc32(part.encode()) if isinstance(part, str) else part)
    return key


def keys_at(key: Array, places: Array) -> Array:
    """One key for each example, by the example's number."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, places)


@dataclass(frozen=True)
class Shard:
    """`axis` is the name of pmap's axis, or None outside pmap, where this device has the whole batch.

    Where gradients accumulate, a shard is one of the device's `parts`. Those interleave, so that a part of the
    global batch has the same examples on any number of devices.
    """

    axis: str | None = None
    parts: int = 1
    part: int | Array = 0

    @property
    def index(self) -> int | Array:
        return self._device * self.parts + self.part

    @property
    def devices(self) -> int:
        return 1 if self.axis is None else lax.axis_size(self.axis)

    @property
    def _device(self) -> int | Array:
        return 0 if self.axis is None else lax.axis_index(self.axis)

    def keys(self, key: Array, count: int) -> Array:
        """One key for each of this shard's `count` examples, by its place in the global batch."""
        return keys_at(key, (self._device * count + jnp.arange(count)) * self.parts + self.part)

    def average(self, tree: Any) -> Any:
        """The mean over devices of every floating-point leaf. Counters and keys pass as they are."""
        if self.axis is None:
            return tree
        return jax.tree.map(lambda x: lax.pmean(x, self.axis) if is_float(x) else x, tree)

    def gather(self, x: Array) -> Array:
        """The global batch, from every device's part of it."""
        return x if self.axis is None else lax.all_gather(x, self.axis, tiled=True)


def is_float(x: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(x).dtype, jnp.inexact)
