"""Times 10,000 uint8 samples from Python, beside the same generator in eager PyTorch, in turn, on the CPU.

    python benchmarks/sample_time.py [--torch-python PYTHON]

Each side has its weights in memory and has sampled once before, so jaxgan's compilation is not counted. PyTorch gets
the better of two batch sizes.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
from peer import ALLOCATOR

COUNT = 10_000
SHAPES = {"mlp_mnist": (28, 28, 1), "tfgan_mnist": (28, 28, 1), "quickdraw": (28, 28, 1), "dcgan": (64, 64, 3)}


def seconds(sample: Callable[[int], object]) -> float:
    sample(500)
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        sample(COUNT)
        times.append(time.perf_counter() - start)
    return median(times)


def time_jaxgan(recipe: str) -> float:
    import jaxgan

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        np.save(data := f"{folder}/images.npy", np.random.RandomState(0).randint(0, 256, (8, *SHAPES[recipe]), "uint8"))
        return seconds(jaxgan.train(recipe, f"{folder}/run", [f"data={data}", "steps=1", "batch_size=2"]).sample)


def time_torch(recipe: str) -> float:
    import torch
    from torch_recipes import RECIPES

    torch.set_flush_denormal(True)
    peer = RECIPES[recipe](torch.zeros(1)).eval()

    @torch.inference_mode()
    def sample(batch: int, count: int) -> np.ndarray:
        batches = (peer.g(z) for z in torch.randn(count, peer.latent).split(batch))
        return torch.cat([x.add_(1).mul_(127.5).round_().clamp_(0, 255).byte() for x in batches]).numpy()

    return min(seconds(partial(sample, batch)) for batch in (64, 500))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)  # a side and a recipe, in a process of its own
    options = parser.parse_args()
    if options.one:
        print({"jaxgan": time_jaxgan, "torch": time_torch}[options.one[0]](options.one[1]))
        return
    environment = os.environ | ALLOCATOR | {"JAX_PLATFORMS": "cpu"}
    for recipe in SHAPES:
        ours, theirs = (
            float(subprocess.check_output([python, __file__, "--one", side, recipe], env=environment))
            for side, python in (("jaxgan", sys.executable), ("torch", options.torch_python))
        )
        print(
            f"{recipe:<13} jaxgan {ours:.3g} s, PyTorch {theirs:.3g} s: {theirs / ours:.2f} times as fast", flush=True
        )


if __name__ == "__main__":
    main()
