"""Settings of the whole process, which the command makes and a library must not: malloc, caches and distribution."""

import ctypes
import io
import os
import platform
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import Any

from jaxgan.errors import Diverged, InputError, Stopped
from jaxgan.system.files import cache_root

HEARTBEAT_SECONDS = 60  # a process that is silent for so long counts as dead
TRIM_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -4, -8  # the options of glibc's mallopt


def tune() -> None:
    """Makes the settings that every command wants, without importing JAX."""
    _keep_freed_memory()
    sys.unraisablehook = _report_unraisable
    # A stopped run exits at once. Python's helper process then frees its semaphores, and would warn of each.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(InputError, OSError):  # a cache that cannot be written only costs time
            # A cluster's nodes share a home, and code for one's processor may not run on another's.
            _cache_compilations(cache_root() / "compiled" / platform.node())


@cache
def keep_the_heap_small() -> None:
    """Limits the memory of training, in which each step allocates one large block."""
    import jax

    def return_the_compilers_memory(event: str, *_: Any, **__: Any) -> None:
        if event.endswith("backend_compile_duration"):
            _call_glibc("malloc_trim", 0)

    jax.monitoring.register_event_duration_secs_listener(return_the_compilers_memory)
    # On CPU, steps that overlap on two threads split the heap up, to several times the size that they need.
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def share_one_heap() -> None:
    """Gives all threads one heap, for commands that compute off the main thread.

    Another thread's own heap would not keep a freed block of over 64 MB. Training must not call this: small blocks
    would pin the step's large one, which would then be held twice.
    """
    _call_glibc("mallopt", ARENA_MAX, 1)


@contextmanager
def among_others(place: str) -> Iterator[None]:
    """Joins the run's other processes, by "ADDRESS:PORT,COUNT,INDEX", or by "auto" under Slurm and on a TPU pod."""
    import jax

    from jaxgan.system.signals import stop_requests

    options: dict[str, Any] = {}
    if place != "auto":
        match = re.fullmatch(r"(.+:\d+),(\d+),(\d+)", place)
        if not match or int(match[3]) >= int(match[2]):
            raise InputError(f"--distributed is auto, or HOST:PORT,COUNT,INDEX with INDEX from 0, not {place}.")
        options = {"coordinator_address": match[1], "num_processes": int(match[2]), "process_id": int(match[3])}
        options |= {"coordinator_bind_address": match[1], "cluster_detection_method": "deactivate"}
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    try:
        jax.distributed.initialize(heartbeat_timeout_seconds=HEARTBEAT_SECONDS, **options)
    except ValueError as error:
        raise InputError(f"Found no cluster ({error}) Give --distributed HOST:PORT,COUNT,INDEX.") from error
    try:
        # From here on the processes must stop together, so a signal is held until the first step.
        with stop_requests(), redirect_stdout(sys.stdout if jax.process_index() == 0 else io.StringIO()):
            yield
    except (InputError, Diverged, Stopped):  # all processes raise these together
        jax.distributed.shutdown()
        raise
    except Exception:
        traceback.print_exc()
        print("This process has failed, or has lost another. The same commands resume the run.", file=sys.stderr)
        os._exit(1)  # an orderly exit would wait for the others, which wait for this one's next step


def _report_unraisable(failure: Any) -> None:
    """Hides the complaints of a checkpoint's other writes when one fails and Orbax closes its event loop."""
    if str(failure.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(failure)


def _cache_compilations(folder: Path) -> None:
    """Turns on JAX's compilation cache through the environment, which JAX reads if a command imports it."""
    # JAX writes an entry and then its time, and never mends an entry that a kill or a full disk cut short.
    for entry in folder.glob("*-cache"):
        if not entry.with_name(entry.name.removesuffix("cache") + "atime").exists():
            entry.unlink(missing_ok=True)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def _keep_freed_memory() -> None:
    """Has glibc keep freed memory, which it would otherwise hand back to the system.

    XLA allocates its scratch memory anew for every call. The page faults would be a quarter to a half of a CPU step.
    """
    _call_glibc("mallopt", TRIM_THRESHOLD, 2**31 - 1)
    _call_glibc("mallopt", MMAP_MAX, 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        getattr(ctypes.CDLL(None), function)(*arguments)
