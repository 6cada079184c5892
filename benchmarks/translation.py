"""Trains an image-to-image recipe for a given time, start-up included, and scores its held-out translations.

    python benchmarks/translation.py pix2pix_fast data=facades.zip direction=BtoA image_size=64 --seconds 60 300
    python benchmarks/translation.py pix2pix data=facades.zip direction=BtoA image_size=64 --seconds 600 3000 --torch

It prints the KID against the held-out targets in DINOv2, which no training has seen. With that goes the LPIPS to each
target, or for unpaired data the SSIM to each input, which falls as the layout is lost. It leaves a picture of held-out
inputs, and of their translations at each time.

jaxgan's run is stopped at each of the times and resumed, so its start-up counts once for each. With --torch, the
paper's recipe in PyTorch starts once, and its clock stops while it translates. It takes only the data and the seed from
the overrides. Both sides get data that is already decoded, and compile from scratch.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from peer import ALLOCATOR

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # this process scores on the GPU that trains

import jaxgan
from jaxgan.metrics import KID, LPIPS, SSIM, DINOv2
from jaxgan.plots import figures
from jaxgan.run.reference import HELD_OUT, reference_for
from jaxgan.shell import bundled
from jaxgan.shell.experiment_file import ExperimentFile

Results = Iterator[tuple[int, np.ndarray]]  # at each time, the steps done and the held-out translations
SHOWN = 12


def in_jaxgan(inputs: np.ndarray, scratch: str, options: argparse.Namespace) -> Results:
    workdir = options.workdir / "run"
    command = [sys.executable, "-m", "jaxgan", "train", *options.words, "--workdir", str(workdir)]
    for start, end in pairwise([0, *options.seconds]):
        with subprocess.Popen(command, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": scratch}) as training:
            with suppress(subprocess.TimeoutExpired):
                if status := training.wait(end - start):
                    sys.exit(f"Training failed, with status {status}.")
                print(f"The run has finished before {end:g} s. Raise steps= to use all of the time.")
            training.send_signal(signal.SIGTERM)  # which saves the step that it has reached
        run = jaxgan.load(workdir)
        yield run.step, run.translate(inputs)


def in_pytorch(
    data: jaxgan.Dataset, inputs: np.ndarray, seed: int, scratch: str, options: argparse.Namespace
) -> Results:
    np.savez(path := Path(scratch, "data.npz"), inputs=data.labels, targets=data.examples, held_out=inputs)
    command = [options.torch_python, Path(__file__).with_name("torch_for_a_time.py"), options.words[0], path]
    command += [options.workdir, "--mode", options.torch, "--seed", seed, "--since", time.time()]
    environment = os.environ | ALLOCATOR | {"TORCHINDUCTOR_CACHE_DIR": scratch}
    if subprocess.run([*map(str, [*command, "--seconds", *options.seconds])], env=environment).returncode:
        sys.exit("PyTorch's training failed.")
    for seconds in options.seconds:
        with np.load(options.workdir / f"{seconds:g}.npz") as saved:
            yield int(saved["steps"]), saved["images"]


def in_colour(images: np.ndarray) -> np.ndarray:
    return images.repeat(3 // images.shape[3], axis=3)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("words", nargs="+", help="the experiment and its overrides")
    add("--seconds", nargs="+", type=float, default=[60, 300], help="when to score (default: 60 300)")
    add("--torch", nargs="?", const="eager", metavar="MODE", help="one of torch_train.py's modes (default: eager)")
    add("--torch-python", default=sys.executable, metavar="PYTHON", help="a Python that has torch")
    add("--split", default=HELD_OUT, help="to score on (default: validation, or else test)")
    add("--workdir", type=Path, default=Path("runs/translation"), help="a new folder for the run and the picture")
    options = parser.parse_args()
    if options.workdir.exists():
        parser.error(f"{options.workdir} exists, and its run would start ahead. Choose another --workdir.")
    options.seconds = sorted(set(options.seconds))
    return options


def main() -> None:
    options = parse()
    name, *overrides = options.words
    experiment = ExperimentFile(Path(name) if name.endswith(".py") else bundled.find(name)).load(overrides).experiment
    data = experiment.load_data()
    if (reference := reference_for(experiment, options.split, data)) is data:
        sys.exit("The data has nothing held out. Add split=fit.")
    inputs, features = np.asarray(reference.labels), DINOv2("facebook/dinov2-small")
    metrics: dict = {"kid": KID(), "lpips": LPIPS()} if reference.paired else {"kid": KID()}
    scorer = jaxgan.Evaluation(features=features, metrics=metrics, count=len(inputs)).scorer(reference)
    rows = {"input": inputs, "target": reference.examples} if reference.paired else {"input": inputs}
    options.workdir.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        if options.torch:
            results = in_pytorch(data, inputs, experiment.seed, scratch, options)
        else:
            results = in_jaxgan(inputs, scratch, options)
        for seconds, (steps, images) in zip(options.seconds, results, strict=True):
            scores = {name: score.value for name, score in scorer(images).items()}
            if not reference.paired:
                scores["ssim to the input"] = SSIM()(in_colour(images), in_colour(inputs))
            listing = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
            print(f"After {seconds:g} s and {steps:,} steps, on {len(inputs):,} inputs: {listing}", flush=True)
            rows[f"{seconds:g} s"] = images
            sheet = np.stack([in_colour(row[:SHOWN]) for row in rows.values()])
            figures.save(figures.sheet(sheet, list(rows), width=1500), options.workdir / "held_out.jpg")


if __name__ == "__main__":
    main()
