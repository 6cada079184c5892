"""The order in which training reads a data set."""

import functools

import numpy as np


def batch_rows(count: int, batch_size: int, number: int, seed: int, stream: int) -> np.ndarray:
    """The rows of a stream's batch with this `number`.

    A stream is one shuffled epoch after another. Batches run across the joins, so they are always full.
    """
    epochs, places = np.divmod(number * batch_size + np.arange(batch_size), count)
    rows = [_shuffled(count, seed, stream, epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
    return np.concatenate(rows).astype(np.int32)


@functools.lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, stream: int, epoch: int) -> np.ndarray:
    # NumPy promises that RandomState never changes, and makes no such promise for Generator.
    return np.random.RandomState([seed, stream, epoch]).permutation(count)
