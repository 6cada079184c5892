"""Several processes on one run. The first leads: it alone reads and writes the folder, and chooses the steps.

Before each range of steps, and once at the end, all processes exchange a `SyncMessage`. With one process, nothing here
has any effect.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, PartitionSpec

from jaxgan.errors import Diverged, InputError, Stopped, require
from jaxgan.run.checkpoints import flatten, unflatten

AXIS = "devices"
_ERRORS = {kind.exit_code: kind for kind in (InputError, Diverged, Stopped)}
_MAX_TEXT_BYTES = 1_000


def is_leader() -> bool:
    return jax.process_index() == 0


def is_distributed() -> bool:
    return jax.process_count() > 1


def to_global(tree: Any, *axes: str) -> Any:
    """Makes each process's arrays parts of global ones. pmap would see to that, but not once it is compiled."""
    if not is_distributed():
        return tree
    return multihost_utils.host_local_array_to_global_array(tree, _all_devices(), PartitionSpec(*axes))


def to_local(tree: Any) -> Any:
    if not is_distributed():
        return tree
    return multihost_utils.global_array_to_host_local_array(tree, _all_devices(), PartitionSpec())


def _all_devices() -> Mesh:
    """Lists them in pmap's order, which is by process."""
    return Mesh(np.array([d for index in range(jax.process_count()) for d in jax.local_devices(index)]), (AXIS,))


class SyncMessage(NamedTuple):
    """What each process sends to all the others."""

    start: int = 0  # the range of steps to take next
    stop: int = 0
    checksum: int = 0  # of the process's settings and data
    exit_code: int = 0  # of an error that ends the run
    is_done: int = 0


class Hosts:
    """Keeps the processes in step. Where one ends with an exit code, all end with it, at the same step."""

    def __init__(self) -> None:
        self._has_ended = False

    @contextmanager
    def together(self) -> Iterator["Hosts"]:
        """Shares the end of the block, or its error. Any other exception ends the process, which the others notice."""
        try:
            yield self
        except (InputError, Diverged, Stopped) as error:
            self._all_gather(SyncMessage(exit_code=error.exit_code), str(error))
            raise
        self._all_gather(SyncMessage(is_done=True))

    def check_alike(self, description: str) -> None:
        """Processes that differ would average gradients of different games."""
        messages = self._all_gather(SyncMessage(checksum=zlib.crc32(description.encode()) % 2**31))
        others = [str(index) for index, message in enumerate(messages) if message.checksum != messages[0].checksum]
        require(not others, f"Process {', '.join(others)} has other settings or data than process 0. Start all alike.")

    def next_steps(self, steps: range = range(0)) -> range:
        """Returns the leader's steps, which are none at the end."""
        leaders = self._all_gather(SyncMessage(steps.start, steps.stop))[0]
        return range(leaders.start, leaders.stop)

    def broadcast(self, state: Any) -> Any:
        """Returns the leader's state, bit for bit. The others give any of the same shapes."""
        # The leader may have an error to tell instead, or nothing to train.
        if not is_distributed() or self._all_gather(SyncMessage())[0].is_done:
            return state
        arrays = flatten(state)
        raw = multihost_utils.broadcast_one_to_all([np.frombuffer(x.tobytes(), np.uint8) for x in arrays.values()])
        pairs = zip(arrays.items(), raw, strict=True)
        return unflatten({path: found.view(x.dtype).reshape(x.shape) for (path, x), found in pairs}, state)

    def _all_gather(self, own: SyncMessage, error: str = "") -> list[SyncMessage]:
        """Returns every process's message, or raises another process's error."""
        if self._has_ended or not is_distributed():
            return [own]
        text = np.frombuffer(error.encode()[:_MAX_TEXT_BYTES].ljust(_MAX_TEXT_BYTES), np.int32)
        rows = multihost_utils.process_allgather(np.concatenate([np.array(own, np.int32), text]))
        messages = [SyncMessage(*row[: len(own)].tolist()) for row in rows]
        failed = [index for index, message in enumerate(messages) if message.exit_code]
        self._has_ended = bool(failed or messages[0].is_done)
        if failed and not own.exit_code:
            cause = rows[failed[0], len(own) :].tobytes().decode(errors="ignore").rstrip()
            raise _ERRORS[messages[failed[0]].exit_code](f"Process {failed[0]}: {cause}")
        return messages
