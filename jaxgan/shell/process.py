"""What the command changes in its whole process for speed, and a library therefore must not."""

import ctypes
import os
import platform
from contextlib import suppress
from pathlib import Path

from jaxgan.errors import InputError
from jaxgan.files import cache_root


def tune() -> None:
    _keep_freed_memory()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(InputError, OSError):  # a cache that cannot be written only costs time
            # A cluster's nodes share a home, and code for one's processor may not run on another's.
            _cache_compilations(cache_root() / "compiled" / platform.node())


def step_in_turn() -> None:
    """On CPU, steps that overlap on two threads split the heap up, to several times the size that they need."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)


def _cache_compilations(folder: Path) -> None:
    """Through the environment, which JAX reads if a command imports it."""
    # JAX writes an entry and then its time, and never mends an entry that a kill or a full disk cut short.
    for entry in folder.glob("*-cache"):
        if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
            entry.unlink(missing_ok=True)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def _keep_freed_memory() -> None:
    """XLA allocates its scratch memory anew for every call, and glibc would hand it back to the system each time.

    The page faults that follow are a quarter to a half of a step on CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
