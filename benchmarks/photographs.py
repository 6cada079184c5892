"""Trains for a given time, start-up included, and scores the samples in DINOv2, which the training has never seen.

    python benchmarks/photographs.py images data=flowers.zip image_size=64 conditional=False flip=True

A run is stopped at each of the times, scored, and resumed, so its start-up counts once for each. Nothing is compiled
beforehand, but downloads and decoded data are used where they are cached. Beside each run, it leaves a picture of its
first samples above the training images that are nearest to them.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

import jaxgan
from jaxgan.metrics import DINOv2, nearest
from jaxgan.plots import figures


def train_for(seconds: float, words: list[str], workdir: Path, compiled: str) -> None:
    command = [sys.executable, "-m", "jaxgan", "train", *words, "steps=10000000", "--workdir", str(workdir)]
    with subprocess.Popen(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled}) as training:
        with suppress(subprocess.TimeoutExpired):
            sys.exit(f"Training ended early, with status {training.wait(seconds)}.")
        training.send_signal(signal.SIGTERM)  # which saves the step that it has reached


def draw_nearest(run: jaxgan.Run, path: Path) -> None:
    samples, data = run.sample(16), run.experiment.load_data().examples
    data = np.concatenate([data, data[:, :, ::-1]])  # a mirrored copy is a copy too
    rows, _ = nearest(samples / np.float32(255), data / np.float32(255))
    figures.save(figures.sheet(np.stack([samples, data[rows]]), ["sample", "training"], width=1000), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="+", help="the experiment and its overrides")
    parser.add_argument("--seconds", nargs="+", type=float, default=[60, 600], help="when to score (default: 60 600)")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--count", type=int, default=1_000, help="samples to score (default: 1000)")
    parser.add_argument("--reference-count", type=int, help="training images to score against (default: all)")
    parser.add_argument("--workdir", type=Path, default=Path("runs/photographs"), help="a new folder for the runs")
    options = parser.parse_args()
    if options.workdir.exists():
        parser.error(f"{options.workdir} exists, and its runs would start ahead. Choose another --workdir.")
    scoring = {"features": DINOv2("facebook/dinov2-small"), "metrics": "frechet,kid", "count": options.count}
    for seed in options.seeds:
        workdir = options.workdir / f"seed{seed}"
        with tempfile.TemporaryDirectory() as compiled:
            for start, end in pairwise([0, *sorted(options.seconds)]):
                train_for(end - start, [*options.words, f"seed={seed}"], workdir, compiled)
                run = jaxgan.load(workdir)
                scores = jaxgan.evaluate(run, **scoring, overrides=[f"reference_count={options.reference_count}"])
                listing = ", ".join(f"{name} {score.value:.4g}" for name, score in scores.items())
                print(f"Seed {seed} after {end:g} s and {run.step:,} steps: {listing}", flush=True)
        draw_nearest(run, workdir.with_suffix(".jpg"))


if __name__ == "__main__":
    main()
