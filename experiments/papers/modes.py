"""No dropped modes: a grid of 25 Gaussians, and the 1,000 combinations of three digits.

    jaxgan reproduce modes

The protocols are PacGAN's (Lin et al. 2018): 2,500 points, and 26,000 images. The published values are theirs, and
R3GAN's (Huang et al. 2024).
"""

from functools import partial

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _images, seeds
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from jaxgan import Evaluation
from jaxgan.data.toys import MIXTURES
from jaxgan.metrics import Modes, nearest
from jaxgan.plots import figures

SEEDS = 5
CENTRES, DEVIATION = MIXTURES["gaussians25"]
GRID_ROWS = {
    "value": ("Modes found, of 25", "PacGAN4: 24.8", ".0f"),
    "near": ("Samples within 3 deviations of a mode", "PacGAN4: 93.6%", ".1%"),
    "kl": ("KL between the modes' shares", "PacGAN4: 0.04", ".3f"),
    "least_spread": ("Spread of the narrowest mode, over the true one", "", ".2f"),
    "most_spread": ("The same, of the widest", "", ".2f"),
}
STACKED_ROWS = {
    "value": ("Modes found, of 1,000", "R3GAN: 1,000", ",.0f"),
    "kl": ("KL between the modes' shares", "R3GAN: 0.029; its small model: 0.078", ".3f"),
    "sure": ("Digits of which the classifier is over 90% sure", "", ".1%"),
}


def scores(trial: Trial) -> dict[str, float]:
    """Against the training data, and of other samples than those that were scored in training."""
    evaluation = trial.experiment.evaluation
    assert evaluation
    scorer = Evaluation(metrics={"modes": Modes()}, count=evaluation.count).scorer(trial.experiment.load_data())
    score = scorer(trial.run.sample(evaluation.count, seed=evaluation.seed + 1))["modes"]
    return {"value": score.value, **score.details}


def measure_grid(*trials: Trial) -> Numbers:
    found = [{} if trial.diverged else scores(trial) for trial in trials]
    return {
        "seeds": [trial.experiment.seed for trial in trials],
        "samples": [np.full((2_500, 2), np.nan) if trial.diverged else trial.run.sample(2_500) for trial in trials],
        **{name: [one.get(name, np.nan) for one in found] for name in GRID_ROWS},
    }


def draw_grid(numbers: Numbers) -> dict[str, Figure]:
    figure, panels = figures.panels(2, SEEDS, (2.2, 2.3))
    for whole, close, seed, samples in zip(*np.split(panels, 2), numbers["seeds"], numbers["samples"], strict=True):
        whole.set(title=f"seed {seed}", xlim=(-1.7, 1.7), ylim=(-1.7, 1.7), aspect="equal")
        close.set(xlim=(-6, 6), ylim=(-6, 6), aspect="equal")
        close.add_patch(Circle((0, 0), 3, fill=False, color=figures.ORANGE))
        if np.isfinite(samples).all():
            whole.scatter(*samples.T, 2, figures.BLUE, linewidths=0)
            offsets = (samples - CENTRES[nearest(samples, CENTRES)[0]]) / DEVIATION
            close.scatter(*offsets.T, 2, figures.BLUE, linewidths=0, alpha=0.6)
    panels[0].set_ylabel("2,500 samples")
    panels[SEEDS].set_ylabel("from the nearest centre,\nin deviations")
    return {"samples.png": figure}


def measure_stacked(trial: Trial) -> Numbers:
    return {"samples": _images.samples(trial.run, 6, 6), "curve": trial.curve("scores/mode_kl"), **scores(trial)}


def draw_stacked(numbers: Numbers) -> dict[str, Figure]:
    images = numbers["samples"]
    apart = {f"their {name}": images[..., [index]] for index, name in enumerate(("red", "green", "blue"))}
    curve, (axes,) = figures.panels(1, 1)
    figures.curves(axes, {"KL": numbers["curve"]}, "KL from the test split's shares")
    axes.set_ylim(0)
    return {"samples.png": figures.sheets({"samples": images, **apart}, 4, width=720), "kl.png": curve}


def tabulate(rows: dict[str, tuple[str, str, str]], numbers: Numbers) -> list[Row]:
    return [Row(quantity, published, numbers[name], format) for name, (quantity, published, format) in rows.items()]


parts = {
    "grid25": Part(
        "grid25",
        measure_grid,
        draw_grid,
        partial(tabulate, GRID_ROWS),
        partial(seeds, SEEDS, overrides=["data=gaussians25"]),
        dimensions=2,
    ),
    "stacked_mnist": Part(
        "stacked_mnist",
        measure_stacked,
        draw_stacked,
        partial(tabulate, STACKED_ROWS),
        runs=lambda _: {"run": ["data=stacked_mnist"]},
    ),
}
