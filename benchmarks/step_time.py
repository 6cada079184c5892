"""Times `jaxgan train tfgan_mnist` beside the same recipe in eager PyTorch, in turn, on the CPU.

    python benchmarks/step_time.py [--torch-python PYTHON]

Both are whole processes, timed from outside by when their log lines arrive. jaxgan's time therefore includes
its logging and its grids. The first interval of each process is its warm-up, and is reported apart.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxgan.data.spec import DataSpec

LOG_EVERY = 50
# The allocator settings that the jaxgan command makes for itself, given to the peer as well.
ALLOCATOR = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


class Timing(NamedTuple):
    step_ms: float
    warm_up_s: float
    peak_mb: float


def measure(command: list[str], environment: dict[str, str]) -> Timing:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    stamps = [time.perf_counter() for line in process.stdout or () if line.startswith("step ")]
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    step_ms = 1000 * (stamps[-1] - stamps[0]) / (LOG_EVERY * (len(stamps) - 1))
    return Timing(step_ms, stamps[0] - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def version(python: str, library: str) -> str:
    code = f"from importlib.metadata import version; print(version({library!r}))"
    found = subprocess.run([python, "-c", code], capture_output=True, text=True, check=False)
    if found.returncode:
        sys.exit(f"{python} has no {library}. Install it, or name another Python with --torch-python.")
    return f"{library} {found.stdout.strip()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--data", default="mnist", choices=["mnist", "mnist_5k"])
    parser.add_argument("--steps", type=int, default=450, choices=range(100, 5001, LOG_EVERY), metavar="N")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    ours, peer = (f"jaxgan, {version(sys.executable, 'jax')}", f"eager {version(options.torch_python, 'torch')}")
    timings: dict[str, list[Timing]] = {ours: [], peer: []}
    with tempfile.TemporaryDirectory() as scratch:
        np.save(images := f"{scratch}/images.npy", DataSpec(data=options.data).load().examples)
        script = str(Path(__file__).with_name("tfgan_mnist_torch.py"))
        for number in range(options.rounds):
            train = [sys.executable, "-m", "jaxgan", "train", "tfgan_mnist", "--workdir", f"{scratch}/{number}"]
            overrides = [f"data={options.data}", f"steps={options.steps}", f"log_every={LOG_EVERY}"]
            timings[ours].append(measure(train + overrides, {"JAX_PLATFORMS": "cpu"}))
            torch = [options.torch_python, script, images, str(options.steps), str(LOG_EVERY)]
            timings[peer].append(measure(torch, ALLOCATOR))

    print(f"tfgan_mnist on {os.cpu_count()} cores; medians of {options.rounds} rounds of {options.steps} steps\n")
    print(f"{'':<26}{'ms/step':>8}{'range':>14}{f'first {LOG_EVERY} steps':>16}{'peak MB':>9}")
    medians = {name: Timing(*map(statistics.median, zip(*found, strict=True))) for name, found in timings.items()}
    for name, median in medians.items():
        spread = f"{min(timings[name]).step_ms:.1f}-{max(timings[name]).step_ms:.1f}"
        print(f"{name:<26}{median.step_ms:>8.1f}{spread:>14}{median.warm_up_s:>14.1f} s{median.peak_mb:>9.0f}")
    print(f"\njaxgan's speed is {medians[peer].step_ms / medians[ours].step_ms:.2f} times PyTorch's.")


if __name__ == "__main__":
    main()
