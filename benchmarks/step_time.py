"""Times a training step of `jaxgan train` beside the same recipe in PyTorch and Keras, on the CPU or a GPU.

    python benchmarks/step_time.py [--torch-python PYTHON] [--keras-python PYTHON]

Every side is a whole process, timed from outside by its log lines. The sides take turns, and only one runs at a
time. The data is random pixels of the recipe's shape, and every compiler's cache starts empty. Peers that are not
installed are left out. torch_train.py and keras_train.py describe their sides.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np
from ceiling import operations
from peer import ALLOCATOR
from trainer import Trainer

HERE = Path(__file__).parent
STEPS = 10_000_000  # never reached
SHARE_THE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}


class Recipe(NamedTuple):
    shape: tuple[int, int, int]
    log_every: dict[str, int]  # by device: enough steps that the line itself costs next to nothing
    words: tuple[str, ...] = ()  # a variant's experiment and overrides


def variant(height: int, width: int, batch: int, *overrides: str, experiment: str = "dcgan") -> Recipe:
    words = (experiment, f"image_size={height}x{width}", f"batch_size={batch}", *overrides)
    return Recipe((height, width, 3), {"cpu": 1, "gpu": 50}, words)


def translation(name: str) -> Recipe:
    """The same random pixels are both sides. The rates are constant, since the run has no end."""
    rates = [f"{player}.optimizer.learning_rate=2e-4" for player in ("generator", "discriminator")]
    return Recipe((64, 64, 3), {"cpu": 2, "gpu": 50}, (name, "inputs=DATA", "image_size=64", "evaluation=None", *rates))


RECIPES = {
    "mlp_mnist": Recipe((28, 28, 1), {"cpu": 50, "gpu": 200}),
    "tfgan_mnist": Recipe((28, 28, 1), {"cpu": 10, "gpu": 100}),
    "quickdraw": Recipe((28, 28, 1), {"cpu": 3, "gpu": 100}),
    "dcgan": Recipe((64, 64, 3), {"cpu": 1, "gpu": 50}),
}
# Shapes and updates that jaxgan was not tuned to. Only PyTorch has peers for them.
VARIANTS = {
    "batch8": variant(64, 64, 8),
    "32x32": variant(32, 32, 100),
    "48x80": variant(48, 80, 24),
    "128x128": variant(128, 128, 16),
    "five_critics": variant(32, 32, 32, "updates=Alternating(critic_steps=5)"),
    "penalty": variant(32, 32, 32, "discriminator.terms.penalty=GradientPenalty"),
    "residual": variant(32, 32, 16, experiment=str(HERE / "residual.py")),
    "images": variant(64, 64, 16, "evaluation=None", experiment="images"),
    "pix2pix": translation("pix2pix"),
    "cyclegan": translation("cyclegan"),
}
CASES = RECIPES | VARIANTS
SIDES = ["jaxgan", "jaxgan-nondeterministic"]
SIDES += ["torch-eager", "torch-compile", "torch-graph", "torch-compile-graph", "keras-graph", "keras-xla"]
GPU_ONLY = {"jaxgan-nondeterministic", "torch-graph", "torch-compile-graph"}
DEFAULTS: dict[str, dict[str, object]] = {
    "cpu": {"seconds": 3, "start": "in-turn"},
    "gpu": {"seconds": 0.5, "start": "together"},
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--torch-python", default=sys.executable, metavar="PYTHON", help="a Python that has torch")
    add("--keras-python", default=sys.executable, metavar="PYTHON", help="a Python that has tensorflow")
    add("--recipes", nargs="+", choices=CASES, default=list(RECIPES), metavar="RECIPE", help="from %(choices)s")
    add("--sides", nargs="+", choices=SIDES, default=SIDES, metavar="SIDE", help="from %(choices)s")
    add("--precision", choices=["float32", "bfloat16"], default="float32")
    add("--rounds", type=int, default=3, help="measurements of each side (default: 3)")
    add("--seconds", type=float, help="for each measurement, at least (default: 3 on CPU, 0.5 on a GPU)")
    add("--limit", type=float, default=200, metavar="SECONDS", help="for a side to start (default: 200)")
    add("--start", choices=["in-turn", "together"], help="together, the default on a GPU, gives no first-step times")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def ask(*command: str) -> str:
    """What a short program prints, or nothing if it fails."""
    try:
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, env=os.environ | ALLOCATOR).stdout.strip()
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")


def installed_sides(options: argparse.Namespace) -> list[str]:
    code = "import sys, importlib.metadata as m; print(*{d.version for d in m.distributions(name=sys.argv[1])})"
    libraries = {"jaxgan": (sys.executable, "jax"), "torch": (options.torch_python, "torch")}
    libraries["keras"] = (options.keras_python, "tensorflow")
    sides = []
    for family, (python, library) in libraries.items():
        wanted = [side for side in SIDES if side in options.sides and side.startswith(family)]
        if wanted := [side for side in wanted if options.device == "gpu" or side not in GPU_ONLY]:
            version = ask(python, "-c", code, library)
            print(f"{library} {version}" if version else f"{library} is not installed: see --{family}-python")
            sides += wanted if version else []
    return sides


def command(recipe: str, side: str, images: Path, folder: Path, options: argparse.Namespace) -> list[str]:
    family, _, mode = side.partition("-")
    settings = {"steps": STEPS, "log_every": CASES[recipe].log_every[options.device], "precision": options.precision}
    if family == "jaxgan":
        settings |= dict.fromkeys(["sample_every", "checkpoint_every", "evaluate_every"], STEPS)
        settings |= {"data": images, "deterministic": not mode}
        program = [
            sys.executable,
            "-m",
            "jaxgan",
            "train",
            *(word.replace("=DATA", f"={images}") for word in CASES[recipe].words or [recipe]),
            "--workdir",
            str(folder / "run"),
        ]
        return program + [f"{name}={value}" for name, value in settings.items()]
    settings |= {"mode": mode, "device": options.device}
    program = [getattr(options, f"{family}_python"), str(HERE / f"{family}_train.py"), recipe, str(images)]
    return program + [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def start(recipe: str, side: str, scratch: Path, options: argparse.Namespace) -> Trainer:
    folder, images = scratch / recipe / side, scratch / f"{recipe}.npy"
    if not images.exists():
        np.save(images, np.random.default_rng(0).integers(0, 256, (2048, *CASES[recipe].shape), np.uint8))
    caches = {name: str(folder / name) for name in ("JAXGAN_CACHE", "TORCHINDUCTOR_CACHE_DIR")}
    # Every compiling process would otherwise start a worker for each core.
    workers = {"TORCHINDUCTOR_COMPILE_THREADS": "4"} if options.start == "together" else {}
    environment = ALLOCATOR | SHARE_THE_GPU | caches | workers
    return Trainer(command(recipe, side, images, folder, options), environment, options.limit)


def note(recipe: str, side: str, trainer: Trainer, news: str) -> None:
    """Progress, as it happens."""
    print(f"  {recipe} {side}: {trainer.failure or news}", file=sys.stderr)
    # A compiled side that is silently without its CUDA graphs would pass for a slow peer.
    shown = trainer.output[-12:] if trainer.failure else [x for x in trainer.output if "cudagraph" in x.lower()][:3]
    for line in shown:
        print(f"    | {line[:200]}", file=sys.stderr)
    trainer.output.clear()


def warm_up(recipe: str, side: str, trainer: Trainer) -> None:
    trainer.wait_until_warm()
    note(recipe, side, trainer, f"warm after {trainer.warm_s:.0f} s")


def take_turns(recipe: str, trainers: dict[str, Trainer], options: argparse.Namespace) -> None:
    for _ in range(options.rounds):
        for side, trainer in trainers.items():
            if not trainer.failure:
                trainer.measure(options.seconds)
                note(recipe, side, trainer, "".join(f"{1000 * s:.4g} ms" for s in trainer.step_s[-1:]))
                if options.device == "gpu":  # it goes on with the work that was queued: two intervals at most
                    time.sleep(2 * trainer.interval_s)
    for trainer in trainers.values():
        trainer.end()


def report(recipe: str, trainers: dict[str, Trainer], rate: float, alone: bool) -> dict[str, float]:
    """Prints a recipe's table, and returns each side's speed as a multiple of the fastest peer's."""
    medians = {side: median(trainer.step_s) for side, trainer in trainers.items() if not trainer.failure}
    peers = [seconds for side, seconds in medians.items() if not side.startswith("jaxgan")]
    speeds = {side: min(peers) / seconds for side, seconds in medians.items() if peers}
    row = "{:<26}{:>9}{:>17}{:>7}{:>12}{:>12}{:>9}".format
    title = f"{recipe}, {operations(recipe) / 1e9:.3g} GFLOP" if recipe in RECIPES else recipe
    print("\n" + row(title, "ms/step", "range", "speed", "of ceiling", "first step", "host MB"))
    for side, trainer in trainers.items():
        if trainer.failure:
            print(f"{side:<26}{trainer.failure:>9}")
            continue
        step, low, high = (f"{1000 * pick(trainer.step_s):.4g}" for pick in (median, min, max))
        speed = f"{speeds[side]:.2f}" if speeds else "-"
        share = f"{operations(recipe) / medians[side] / rate:.1%}" if recipe in RECIPES else "-"
        first = f"{trainer.first_step_s(medians[side]):.1f} s" if alone else "-"
        print(row(side, step, f"{low}-{high}", speed, share, first, f"{trainer.peak_mb:.0f}"))
    print()
    return speeds


def run(sides: list[str], rate: float, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    alone, speeds = options.start == "in-turn", {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as ending:
        for recipes in [[recipe] for recipe in options.recipes] if alone else [options.recipes]:
            trainers: dict[str, dict[str, Trainer]] = {recipe: {} for recipe in recipes}
            for recipe, side in product(recipes, sides):
                trainers[recipe][side] = trainer = start(recipe, side, Path(scratch), options)
                ending.callback(trainer.end)
                if alone:
                    warm_up(recipe, side, trainer)
            for recipe, side in [] if alone else product(recipes, sides):
                warm_up(recipe, side, trainers[recipe][side])
            for recipe in recipes:
                take_turns(recipe, trainers[recipe], options)
                speeds[recipe] = report(recipe, trainers[recipe], rate, alone)
    return speeds


def main() -> None:
    options = parse()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that no frozen process is left behind
    found = ask(sys.executable, str(HERE / "ceiling.py"), options.precision)
    machine = json.loads(found or sys.exit("JAX could not multiply two matrices here."))
    options.device = machine["platform"]
    if options.device not in DEFAULTS:
        sys.exit(f"The peers run on a CPU or a GPU, and JAX found a {options.device}. Set JAX_PLATFORMS=cpu.")
    vars(options).update({name: x for name, x in DEFAULTS[options.device].items() if vars(options)[name] is None})
    print(f"{machine['kind']}, {os.cpu_count()} cores, {options.precision}, random pixels")
    print(f"Ceiling: {machine['rate'] / 1e9:,.0f} GFLOP/s in a matrix product")
    sides = installed_sides(options)
    speeds = run(sides, machine["rate"], options)
    for side in (side for side in sides if side.startswith("jaxgan")):
        if ratios := {recipe: found[side] for recipe, found in speeds.items() if side in found}:
            each = ", ".join(f"{recipe} {ratio:.2f}" for recipe, ratio in ratios.items())
            print(f"{side} over the fastest peer: geometric mean {geometric_mean(ratios.values()):.2f} ({each})")


if __name__ == "__main__":
    main()
