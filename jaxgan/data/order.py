"""The order in which training reads a data set."""

import functools

import numpy as np


def stream_rows(count: int, places: range, seed: int, stream: int) -> np.ndarray:
    """Returns the rows at these places of a stream, in a set of `count`.

    A stream is one shuffled epoch after another. Batches run across the joins, so they are always full.
    """
    starts = range(places.start // count * count, places.stop, count)
    parts = [_shuffled(count, seed, stream, at // count)[max(places.start - at, 0) : places.stop - at] for at in starts]
    return np.concatenate(parts).astype(np.int32)


@functools.lru_cache(maxsize=8)
def _shuffled(count: int, seed: int, stream: int, epoch: int) -> np.ndarray:
    # NumPy promises that RandomState never changes, and makes no such promise for Generator.
    return np.random.RandomState([seed, stream, epoch]).permutation(count)
