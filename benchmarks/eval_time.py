"""Times `jaxgan eval` beside torch-fidelity: FID of two folders of images, in float32 on the CPU.

    python benchmarks/eval_time.py FAKE REAL --weights FILE [--torch-python PYTHON]

FAKE and REAL hold PNG files of one size, such as 1,000 each. The two commands run in turn, each in a new process
that is timed from start to exit, with the same allocator settings. Neither has a cache, so jaxgan compiles each time.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from peer import ALLOCATOR


def timed(command: list[str]) -> tuple[float, Any]:
    """The seconds that a command took, and the JSON that it printed."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ALLOCATOR | {"JAXGAN_CACHE": cache, "JAX_PLATFORMS": "cpu"}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        start = time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(done.stderr)
    return seconds, json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fake")
    parser.add_argument("real")
    parser.add_argument("--weights", required=True, help="the standard Inception's file, or eval_stand_in.py's")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch-fidelity")
    parser.add_argument("--torch-batch-size", default="64", help="(default: torch-fidelity's own)")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ours = [sys.executable, "-m", "jaxgan", "eval", options.fake, "--against", options.real, "--json"]
    ours += ["--features", "inception", "--weights", options.weights]
    theirs = [options.torch_python, "-m", "torch_fidelity.fidelity", "--input1", options.fake, "--input2", options.real]
    theirs += ["--fid", "--cpu", "--no-cache", "--json", "--batch-size", options.torch_batch_size]
    theirs += ["--feature-extractor-weights-path", options.weights]
    our_runs, their_runs = zip(*[(timed(ours), timed(theirs)) for _ in range(options.rounds)], strict=True)
    distances = our_runs[0][1]["frechet"]["value"], their_runs[0][1]["frechet_inception_distance"]
    medians = []
    for name, runs, distance in zip(("jaxgan", "torch-fidelity"), (our_runs, their_runs), distances, strict=True):
        times = [seconds for seconds, _ in runs]
        medians.append(statistics.median(times))
        print(f"{name:<16}{medians[-1]:>7.1f} s  ({min(times):.1f}-{max(times):.1f})  distance {distance:.4f}")
    print(f"jaxgan is {medians[1] / medians[0]:.2f} times as fast")


if __name__ == "__main__":
    main()
