"""Running out of memory, as a message that names the settings which use it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
import psutil

from jaxgan.errors import InputError


@contextmanager
def explained(batch_size: int, microbatches: int) -> Iterator[None]:
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in cause and "Out of memory" not in cause:
            raise
        raise InputError(
            f"Out of memory at batch_size={batch_size} and microbatches={microbatches} ({cause[:200]}).\n"
            "Raise microbatches, which keeps the batch, or lower batch_size, image_size or the networks' widths."
        ) from error


def checked(compiled: Any) -> Any:
    """Refuses a program that cannot fit. Linux would grant the memory, and later kill the process without a word."""
    if jax.default_backend() == "cpu" and (sizes := compiled.memory_analysis()):
        needed = (sizes.temp_size_in_bytes + sizes.output_size_in_bytes) * jax.local_device_count()
        if needed > (limit := _limit()):
            raise MemoryError(f"it needs {needed / 1e9:.1f} GB, and this machine has {limit / 1e9:.1f}")
    return compiled


def _limit() -> int:
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's own limit, which psutil does not see
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total + psutil.swap_memory().total
