"""Wasserstein GANs (Arjovsky et al. 2017; Gulrajani et al. 2017): a loss that follows quality, and modes.

    jaxgan reproduce wgan
    jaxgan reproduce wgan/gaussians25 steps=100000

On MNIST, the estimate is minus the critic's loss under a median filter of 101 steps, as in the first paper. That
judged quality by eye, and here it is the Fréchet distance in a digit classifier's features.

On the toy sets the three methods share the networks, the batch and the number of the generator's updates. GAN has
one update of the discriminator for each, and WGAN has its paper's clipping and RMSProp. The second paper trains for
far longer. A mode is found if one of 2,500 samples lies within 3 deviations of it, which a blur achieves too, so
read the count with the share of such samples. The Swiss roll has no modes, and gets coverage and precision.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial
from jaxgan.experiments.papers._images import tabulate_frechet
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxgan import Experiment
from jaxgan.metrics import Coverage, Evaluation, Modes, NearModes, Precision
from jaxgan.plots import figures

FILTER_STEPS = 101
SEEDS, POINTS = 5, 2_500
TOY_LENGTH = ("steps=5000", "sample_every=5000", "checkpoint_every=5000")
SIDE = np.linspace(-3, 3, 96)
NO_PENALTY = "discriminator.terms.gradient_penalty=None"
CLIPPED = ["discriminator.clip=0.01"] + [
    f"{player}.optimizer=rmsprop(5e-5,decay=0.99,eps_in_sqrt=False)" for player in ("generator", "discriminator")
]
METHODS = {
    "GAN": ["loss=non_saturating", "updates.critic_steps=1", NO_PENALTY],
    "WGAN": [*CLIPPED, NO_PENALTY],
    "WGAN-GP": [],
}
SCORES = {  # each one's name and format
    "modes": ("modes found", ".0f"),
    "near": ("share of samples near a mode", ".1%"),
    "coverage": ("coverage", ".1%"),
    "precision": ("precision", ".1%"),
}


def measure_mnist(trial: Trial) -> Numbers:
    (steps, real), (_, fake) = trial.curve("discriminator/real"), trial.curve("discriminator/fake")
    moments = trial.moments([1, 2, 5, 10, 20])
    return {
        "steps": moments["steps"],
        "grids": np.array(moments["grids"])[:, :5, :4],
        "estimate": (steps, -(real + fake)),
        "window": FILTER_STEPS // trial.experiment.log_every,
        "frechet": trial.curve("scores/frechet"),
    }


def estimate_when_scored(numbers: Numbers) -> np.ndarray:
    steps, values = numbers["estimate"]
    return np.interp(numbers["frechet"][0], steps, figures.running_median(values, int(numbers["window"])))


def rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Spearman's. Equal values share their ranks."""
    a, b = (np.sign(x[:, None] - x).sum(axis=1) for x in (a, b))  # twice the ranks, less their mean
    return a @ b / np.sqrt((a @ a) * (b @ b)) if a.any() and b.any() else np.nan


def draw_mnist(numbers: Numbers) -> dict[str, Figure]:
    figure, (left, middle, right) = figures.panels(1, 3, (3.7, 3.1))
    figures.curves(left, {"": numbers["estimate"]}, "Wasserstein estimate", int(numbers["window"]))
    figures.curves(middle, {"": numbers["frechet"]}, "Fréchet distance")
    middle.set(xlim=left.get_xlim(), ylim=(0, 1.05 * middle.get_ylim()[1]))
    estimate, (steps, frechet) = estimate_when_scored(numbers), numbers["frechet"]
    figure.colorbar(right.scatter(estimate, frechet, 18, steps), label="step", format="{x:,.0f}")
    right.set(xlabel="Wasserstein estimate", ylabel="Fréchet distance", ylim=middle.get_ylim())
    right.set_title(f"rank correlation {rank_correlation(estimate, frechet):.2f}", fontsize="medium")
    right.locator_params("x", nbins=4)
    right.spines[["top", "right"]].set_visible(False)
    grids = {f"step {step:,}": grid for step, grid in zip(numbers["steps"], numbers["grids"], strict=True)}
    return {"estimate.png": figure, "samples.png": figures.sheets(grids, columns=len(grids), width=1200)}


def tabulate_mnist(numbers: Numbers) -> list[Row]:
    frechet = numbers["frechet"][1]
    quantity = f"Rank correlation of the estimate with the Fréchet distance, over {len(frechet)} steps"
    return [
        Row(quantity, "they fall together", rank_correlation(estimate_when_scored(numbers), frechet), ".2f"),
        tabulate_frechet(frechet[-1] if len(frechet) else np.nan),
    ]


def unchanged(_: Experiment) -> dict[str, list[str]]:
    """Without the departures of `wgan_mlp`."""
    return {"run": ["pixels.low=-1", "generator.optimizer.learning_rate=5e-5"]}


def methods_and_seeds(data: str, base: Experiment) -> dict[str, list[str]]:
    return {
        f"{method.lower()}_seed{seed}": [f"data={data}", *overrides, f"seed={seed}"]
        for method, overrides in METHODS.items()
        for seed in range(base.seed, base.seed + SEEDS)
    }


def measure_toy(metrics: dict[str, Any], *trials: Trial) -> Numbers:
    """Scores have a row for each method. Pictures are of its first seed. What diverged is NaN."""
    data, plane = trials[0].experiment.load_data(), np.stack(np.meshgrid(SIDE, SIDE), axis=-1).reshape(-1, 2)
    reference = replace(trials[0].experiment, split=f"test[:{POINTS}]").load()
    scorer = Evaluation(metrics=metrics, count=POINTS).scorer(reference)
    samples, critics = np.full((len(trials), POINTS, 2), np.nan), np.full((len(trials), len(plane)), np.nan)
    scores = {name: np.full(len(trials), np.nan) for name in metrics}
    for index, trial in enumerate(trials):
        if not trial.diverged:
            samples[index] = trial.run.sample(POINTS)
            critics[index] = trial.run.discriminate(plane) if index % SEEDS == 0 else np.nan
            for name, score in scorer(samples[index]).items():
                scores[name][index] = score.value
    return {
        "seeds": [trial.experiment.seed for trial in trials[:SEEDS]],
        "data": data.some(POINTS),
        "all_modes": len(data.classes),
        "samples": samples.reshape(-1, SEEDS, POINTS, 2),
        "critics": critics[::SEEDS].reshape(-1, len(SIDE), len(SIDE)),
        **{name: values.reshape(-1, SEEDS) for name, values in scores.items()},
    }


def draw_toy(numbers: Numbers) -> dict[str, Figure]:
    critics, panels = figures.panels(1, len(METHODS), (3.7, 3.4))
    firsts = numbers["samples"][:, 0]
    for axes, method, samples, critic in zip(panels, METHODS, firsts, numbers["critics"], strict=True):
        draw_critic(axes, critic)
        axes.scatter(*samples.T, 2, figures.BLUE, linewidths=0, alpha=0.6, label="generated", zorder=3)
        axes.scatter(*numbers["data"].T, 9, figures.ORANGE, linewidths=0, label="data", zorder=2)
        title = f"{method}, seed {numbers['seeds'][0]}{': diverged' if np.isnan(samples).any() else ''}"
        axes.set(title=title, xlim=(-3, 3), ylim=(-3, 3), aspect="equal", xlabel="$x_1$", ylabel="$x_2$")
    handles = panels[-1].get_legend_handles_labels()
    critics.legend(*handles, loc="outside upper center", ncols=2, frameon=False, markerscale=3)

    names = [name for name in SCORES if name in numbers]
    seeds, panels = figures.panels(1, len(names), (3.7, 2.8))
    for axes, name in zip(panels, names, strict=True):
        for index, values in enumerate(numbers[name]):
            axes.plot(index + np.linspace(-0.2, 0.2, SEEDS), values, "o", color=figures.BLUE, clip_on=False)
        axes.set(xlim=(-0.5, len(METHODS) - 0.5), xlabel="a point for each seed", ylabel=SCORES[name][0])
        axes.set_ylim(0, numbers["all_modes"] if name == "modes" else 1)
        axes.set_xticks(range(len(METHODS)), METHODS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.25)
    return {"critics.png": critics, "seeds.png": seeds}


def draw_critic(axes: Axes, values: np.ndarray) -> None:
    if np.ptp(values) > 0:  # neither constant nor NaN
        shades = axes.contourf(SIDE, SIDE, values, 12, cmap="Greys_r", alpha=0.45)
        axes.figure.colorbar(shades, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="critic's output", format="%g")


def tabulate_toy(numbers: Numbers) -> list[Row]:
    return [
        Row(f"{method}: {quantity}", "all" if name == "modes" and method != "GAN" else "", values, format)
        for name, (quantity, format) in SCORES.items()
        if name in numbers
        for method, values in zip(METHODS, numbers[name], strict=True)
    ]


def on_toy(data: str, **metrics: Any) -> Part:
    measure, runs = partial(measure_toy, metrics), partial(methods_and_seeds, data)
    return Part("wgan_gp_toy", measure, draw_toy, tabulate_toy, runs, dimensions=2, defaults=TOY_LENGTH)


parts = {
    "mlp": Part("wgan_mlp", measure_mnist, draw_mnist, tabulate_mnist),
    "mlp_unchanged": Part("wgan_mlp", measure_mnist, draw_mnist, tabulate_mnist, unchanged, defaults=("steps=10000",)),
    "dcgan": Part("wgan_dcgan", measure_mnist, draw_mnist, tabulate_mnist),
    "gaussians8": on_toy("gaussians8", modes=Modes(), near=NearModes()),
    "gaussians25": on_toy("gaussians25", modes=Modes(), near=NearModes()),
    "swiss_roll": on_toy("swiss_roll", coverage=Coverage(), precision=Precision()),
}
