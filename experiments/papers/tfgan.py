"""The TF-GAN tutorial: digits through training, the losses, and a generator's rate of 1e-3.

    jaxgan reproduce tfgan

An article on the tutorial says that at that rate blurry digits appear near step 200, and the samples then turn
black. The claim gets three seeds here, and an image counts as black if no pixel reaches a quarter of white. The
article sampled with running batch statistics, and these pictures use fresh ones, so they test the training alone.
"""

import numpy as np
from jaxgan.experiments import papers
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, closest
from jaxgan.experiments.papers._images import tabulate_frechet
from matplotlib.figure import Figure

from jaxgan import Experiment
from jaxgan.plots import figures

PLAYERS = {"generator": "generator", "critic": "discriminator"}


def measure_tutorial(trial: Trial) -> Numbers:
    return {
        **trial.moments([400, 1_000, 2_000, 3_000, 4_000, 5_000]),
        **{f"{name}_loss": trial.curve(f"{player}/loss") for name, player in PLAYERS.items()},
        **{f"{name}_norm": trial.curve(f"{player}/gradient_norm") for name, player in PLAYERS.items()},
        "penalty": trial.curve("discriminator/gradient_penalty"),
        "frechet": trial.final("scores/frechet"),
    }


def draw_tutorial(numbers: Numbers) -> dict[str, Figure]:
    grids = {f"step {step:,}": grid for step, grid in zip(numbers["steps"], numbers["grids"], strict=True)}
    losses, axes = figures.panels(1, 3, (3.6, 3))
    figures.curves(axes[0], {name: numbers[f"{name}_loss"] for name in PLAYERS}, "loss", window=5)
    figures.curves(axes[1], {name: numbers[f"{name}_norm"] for name in PLAYERS}, "gradient norm", log=True)
    figures.curves(axes[2], {"critic": numbers["penalty"]}, "gradient penalty", log=True)
    return {"samples.png": figures.sheets(grids, columns=3), "losses.png": losses}


def high_rates(base: Experiment) -> dict[str, list[str]]:
    return papers.seeds(3, base, ["generator.optimizer.learning_rate=1e-3"])


def measure_rate(*trials: Trial) -> Numbers:
    found = [trial.grids() for trial in trials]
    if not (longest := max(found, key=len)):
        return {}
    steps, blank = list(longest), np.full_like(longest[min(longest)], 255)
    drawn = np.array([[step in grids for step in steps] for grids in found])  # a run that diverges stops drawing
    images = np.array([[grids.get(step, blank) for step in steps] for grids in found])
    moments = np.searchsorted(steps, closest(steps, [200, 400, 1_000, 2_000, 5_000], trials[0].experiment.steps))
    return {
        "seeds": [trial.experiment.seed for trial in trials],
        "steps": steps,
        "black": np.where(drawn, (images.max(axis=(4, 5, 6)) < 64).mean(axis=(2, 3)), np.nan),
        "brightness": np.where(drawn, images.mean(axis=(2, 3, 4, 5, 6)) / 255, np.nan),
        "data_brightness": trials[0].experiment.load_data().examples.mean() / 255,
        "moments": moments,
        "grids": images[:, moments, :3, :3],
        "frechet": [trial.final("scores/frechet") for trial in trials],
        **{f"frechet_seed{trial.experiment.seed}": trial.curve("scores/frechet") for trial in trials},
    }


def draw_rate(numbers: Numbers) -> dict[str, Figure]:
    seeds, steps, moments = [f"seed {seed}" for seed in numbers["seeds"]], numbers["steps"], numbers["moments"]
    titles = [f"{seed}, step {steps[moment]:,}" for seed in seeds for moment in moments]
    samples = figures.sheets(dict(zip(titles, np.concatenate(numbers["grids"]), strict=True)), columns=len(moments))
    for axes, black in zip(samples.axes, numbers["black"][:, moments].flat, strict=True):
        if np.isnan(black):
            axes.text(1, 1, "diverged", ha="center", va="center")
    curves, (left, right) = figures.panels(1, 2)
    left.axhline(numbers["data_brightness"], color="black", linestyle="--", linewidth=1, label="data")
    lines = {seed: np.array([steps, values]) for seed, values in zip(seeds, numbers["brightness"], strict=True)}
    figures.curves(left, lines, "mean pixel (0 is black, 1 is white)")
    lines = {f"seed {seed}": numbers[f"frechet_seed{seed}"] for seed in numbers["seeds"]}
    figures.curves(right, lines, "Fréchet distance")
    for axes in (left, right):
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    return {"samples.png": samples, "curves.png": curves}


def tabulate_rate(numbers: Numbers) -> list[Row]:
    black = numbers["black"]
    return [
        Row("Black images among 100 at the end", "all", black[:, -1], ".0%"),
        Row("Black images among 100 in the worst picture", "all", np.fmax.reduce(black, axis=1), ".0%"),
        tabulate_frechet(numbers["frechet"]),
    ]


parts = {
    "tutorial": Part("tfgan_mnist", measure_tutorial, draw_tutorial, lambda x: [tabulate_frechet(x["frechet"])]),
    "rate": Part("tfgan_mnist", measure_rate, draw_rate, tabulate_rate, high_rates),
}
