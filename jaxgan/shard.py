"""One device's part of the global batch, and randomness that does not depend on how the batch is split."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

SHARED_RNG = "all_devices"  # the Flax stream whose keys are the same on every device


def fold_in(key: Array, *parts: str | int | Array) -> Array:
    """`jax.random.fold_in`, with names as well as numbers. No key is consumed, so one more draw shifts no other."""
    for part in parts:
        key = jax.random.fold_in(key, zlib.crc32(part.encode()) if isinstance(part, str) else part)
    return key


def keys_at(key: Array, indices: Array) -> Array:
    """Returns one key for each index."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, indices)


@dataclass(frozen=True)
class Shard:
    """The examples that one device works on at one time. `Shard()` is the whole batch.

    Microbatches interleave, so that each has the same examples on any number of devices.

    Attributes:
        axis: the name of pmap's axis, or None outside pmap.
        microbatches, microbatch: how many a gradient is accumulated over, and which one this is.
    """

    axis: str | None = None
    microbatches: int = 1
    microbatch: int | Array = 0

    @property
    def index(self) -> int | Array:
        return self._device * self.microbatches + self.microbatch

    @property
    def devices(self) -> int:
        return 1 if self.axis is None else lax.axis_size(self.axis)

    @property
    def _device(self) -> int | Array:
        return 0 if self.axis is None else lax.axis_index(self.axis)

    def keys(self, key: Array, count: int) -> Array:
        """Returns a key for each of this shard's `count` examples, by its index in the global batch."""
        return keys_at(key, (self._device * count + jnp.arange(count)) * self.microbatches + self.microbatch)

    def normal(self, key: Array, shape: Sequence[int], dtype: Any) -> Array:
        """Draws a batch of standard normal noise, with each example's from its own key."""
        return jax.vmap(lambda key: jax.random.normal(key, shape[1:], dtype))(self.keys(key, shape[0]))

    def average(self, tree: Any) -> Any:
        """Takes the mean over devices of every floating-point leaf. Counters and keys pass as they are."""
        if self.axis is None:
            return tree
        return jax.tree.map(lambda x: lax.pmean(x, self.axis) if is_float(x) else x, tree)

    def gather(self, x: Array) -> Array:
        """Joins every device's rows into the global batch or microbatch."""
        return x if self.axis is None else lax.all_gather(x, self.axis, tiled=True)

    def own_rows(self, x: Array) -> Array:
        """Undoes `gather`."""
        count = len(x) // self.devices
        return x if self.axis is None else lax.dynamic_slice_in_dim(x, self._device * count, count)

    @contextmanager
    def made_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Shard | None] = ContextVar("shard", default=None)


def current_shard() -> Shard:
    """Returns the shard of the network that is being traced, for layers that couple examples or draw noise."""
    return _current.get() or Shard()


def is_float(x: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(x).dtype, jnp.inexact)
