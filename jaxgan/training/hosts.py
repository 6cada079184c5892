"""Several processes on one run. The first leads: it alone reads and writes the folder, and tells the others what to do.

They meet before each stride of steps, and once at the end. With one process, a meeting is nothing.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxgan.errors import Diverged, InputError, Stopped, require
from jaxgan.run.checkpoints import flatten, unflatten

_ENDINGS = {kind.exit_code: kind for kind in (InputError, Diverged, Stopped)}
_MOST_BYTES = 1_000  # of an error's message


def leads() -> bool:
    return jax.process_index() == 0


def are_several() -> bool:
    return jax.process_count() > 1


class Word(NamedTuple):
    """What a process brings to a meeting."""

    first: int = 0  # of the steps to take next, and the one after their last. Both are 0 at the end
    stop: int = 0
    exit_code: int = 0


class Team:
    """Where one process ends with an exit code, all end with it, at the same step."""

    def __init__(self) -> None:
        self._has_parted = False

    @contextmanager
    def together(self) -> Iterator["Team"]:
        """Any other exception is left to end the process, which the others then notice."""
        try:
            yield self
        except (InputError, Diverged, Stopped) as error:
            self._meet(Word(exit_code=error.exit_code), str(error))
            raise
        self._meet(Word())

    def check_alike(self, description: str) -> None:
        """Processes that differ would average gradients of different games."""
        sums = self._meet(Word(first=zlib.crc32(description.encode()) >> 1 | 1))
        others = [str(index) for index, word in enumerate(sums) if word.first != sums[0].first]
        require(not others, f"Process {', '.join(others)} has other settings or data than process 0. Start all alike.")

    def next_steps(self, steps: range = range(0)) -> range:
        """The leader's steps, which are none at the end."""
        word = self._meet(Word(steps.start, steps.stop))[0]
        return range(word.first, word.stop)

    def share(self, state: Any) -> Any:
        """The leader's state, bit for bit. The others give any of the same shapes."""
        if not are_several():
            return state
        arrays = flatten(state)
        if self._meet(Word(first=1))[0] == Word():  # the leader may have an error to tell instead, or nothing to train
            return state
        raw = multihost_utils.broadcast_one_to_all([np.frombuffer(x.tobytes(), np.uint8) for x in arrays.values()])
        pairs = zip(arrays.items(), raw, strict=True)
        return unflatten({path: found.view(x.dtype).reshape(x.shape) for (path, x), found in pairs}, state)

    def _meet(self, word: Word, message: str = "") -> list[Word]:
        if self._has_parted or not are_several():
            return [word]
        text = np.frombuffer(message.encode()[:_MOST_BYTES].ljust(_MOST_BYTES), np.int32)
        rows = multihost_utils.process_allgather(np.concatenate([np.array(word, np.int32), text]))
        words = [Word(*row[: len(word)].tolist()) for row in rows]
        ending = [index for index, other in enumerate(words) if other.exit_code]
        self._has_parted = bool(ending) or words[0] == Word()
        if ending and not word.exit_code:
            cause = rows[ending[0], len(word) :].tobytes().decode(errors="ignore").rstrip()
            raise _ENDINGS[words[ending[0]].exit_code](f"Process {ending[0]}: {cause}")
        return words
