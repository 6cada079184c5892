"""One small computation on many arguments, with several in each call to the device."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgan.system.xla import exact_jit, is_slow_in_a_loop

MOST_IN_A_CALL, MOST_BYTES = 16, 2**24  # results


class Repeated:
    """`function(*shared, *own)` for each `own`, as NumPy arrays. No result depends on the others, or on their number.

    The loop spares the host its calls, and lets XLA do once what depends on `shared` alone.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._call, self._room = jax.jit(function), exact_jit(self._loop), 0

    def __call__(self, arguments: Iterable[tuple[Any, ...]], *shared: Any) -> Iterator[Any]:
        arguments = iter(arguments)
        for first in arguments:
            self._room = self._room or self._choose_room(shared, first)
            some = [first, *islice(arguments, self._room - 1)]
            found = jax.device_get(self._call(shared, _stacked(some, self._room), np.int32(len(some))))
            yield from (jax.tree.map(itemgetter(index), found) for index in range(len(some)))

    def _choose_room(self, shared: Any, own: Any) -> int:
        size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self._function.eval_shape(*shared, *own)))
        room = int(np.clip(MOST_BYTES // max(size, 1), 1, MOST_IN_A_CALL))
        return 1 if is_slow_in_a_loop(self._call.lower(shared, _stacked([own], room), np.int32(1))) else room

    def _loop(self, shared: Any, stacked: Any, count: Array) -> Any:
        def result(index: int | Array) -> Any:
            return self._function(*shared, *jax.tree.map(itemgetter(index), stacked))

        def fill(index: Array, results: Any) -> Any:
            return jax.tree.map(lambda rows, row: rows.at[index].set(row), results, result(index))

        if (room := len(jax.tree.leaves(stacked)[0])) == 1:
            return jax.tree.map(itemgetter(None), result(0))
        empty = jax.tree.map(lambda x: jnp.zeros((room, *x.shape), x.dtype), jax.eval_shape(lambda: result(0)))
        return lax.fori_loop(jnp.int32(0), count, fill, empty)


def _stacked(trees: list[Any], room: int) -> Any:
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees, *trees[:1] * (room - len(trees)))
