"""One small computation on many arguments, with several in each call to the device."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxgan.system.xla import exact_jit, is_slow_in_a_loop, scan_first

MAX_PER_CALL, MAX_BYTES = 16, 2**24  # of results


class Looped:
    """Yields `function(*shared, *own)` for each `own`, in NumPy. No result depends on the others, or on their number.

    The loop spares the host its calls, and lets XLA do once what depends on `shared` alone.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._call, self._per_call = jax.jit(function), exact_jit(self._loop), 0

    def __call__(self, arguments: Iterable[tuple[Any, ...]], *shared: Any) -> Iterator[Any]:
        arguments = iter(arguments)
        for first in arguments:
            self._per_call = self._per_call or self._choose_per_call(shared, first)
            some = [first, *islice(arguments, self._per_call - 1)]
            found = jax.device_get(self._call(shared, _stacked(some, self._per_call), np.int32(len(some))))
            yield from (jax.tree.map(itemgetter(index), found) for index in range(len(some)))

    def _choose_per_call(self, shared: Any, own: Any) -> int:
        size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self._function.eval_shape(*shared, *own)))
        count = int(np.clip(MAX_BYTES // max(size, 1), 1, MAX_PER_CALL))
        return 1 if is_slow_in_a_loop(self._call.lower(shared, _stacked([own], count), np.int32(1))) else count

    def _loop(self, shared: Any, stacked: Any, count: Array) -> Any:
        return scan_first(count, lambda _, own: (None, self._function(*shared, *own)), None, stacked)[1]


def _stacked(trees: list[Any], length: int) -> Any:
    """Stacks the trees' leaves, with the first repeated to fill the length."""
    filling = [trees[0]] * (length - len(trees))
    return jax.tree.map(lambda *arrays: np.stack(arrays), *trees, *filling)
