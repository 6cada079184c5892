"""What the command changes in its whole process for speed, and a library therefore must not."""

import ctypes
import platform


def tune() -> None:
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """XLA allocates its scratch memory anew for every call, and glibc would hand it back to the system each time.

    The page faults that follow are a quarter to a half of a step on CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)
