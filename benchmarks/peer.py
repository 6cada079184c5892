"""What the peers' programs share: their arguments, and a loop that logs as `jaxgan train` does."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

# The allocator settings that the jaxgan command makes for itself, given to every side.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
WARM_UP = 5  # steps: enough for kernels to be chosen and for CUDA graphs to be recorded


def arguments(description: str | None, recipes: Iterable[str], modes: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=list(recipes))
    parser.add_argument("images", help="a .npy file of uint8 images (NHWC) of the recipe's size")
    parser.add_argument("--mode", choices=list(modes), required=True)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--log-every", type=int, default=100)
    return parser.parse_args()


def train(step: Callable[[], tuple[Any, Any]], steps: int, log_every: int) -> None:
    """Only a log line waits for the device. An early one says that the warm-up is over."""
    for done in range(1, steps + 1):
        losses = step()
        if done % log_every == 0 or done == WARM_UP:
            print(f"step {done}/{steps}  D {float(losses[0]):.4g}  G {float(losses[1]):.4g}", flush=True)
        del losses  # the next step's CUDA graphs write over them
