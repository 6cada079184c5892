"""Generative Adversarial Nets (Goodfellow et al. 2014): Figures 1 to 3 and Table 1.

    jaxgan reproduce goodfellow2014
    jaxgan reproduce goodfellow2014/mnist updates=alternating updates.critic_steps=2 loss=minimax

Figure 1 is a sketch in the paper. Here it shows four moments of one training: runs of different lengths, which
follow the same trajectory.

The paper gives no length for Table 1, so the checkpoint is the one with the best Parzen estimate on 2,000
validation images. Sigma is the best on the first 1,000 of those. The test images are used once, at the end.
"""

from dataclasses import replace

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _images
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxgan import Experiment, Run, load
from jaxgan.metrics import parzen_likelihood
from jaxgan.plots import figures

MOMENTS = (20, 200, 400, 3_000)
POINTS, ARROWS = 20_000, 15
PUBLISHED = 225


def moments(base: Experiment) -> dict[str, list[str]]:
    lengths = [max(step * base.steps // MOMENTS[-1], 1) for step in MOMENTS]
    return {f"step{steps}": [f"steps={steps}"] for steps in lengths}


def measure_1d(*trials: Trial) -> Numbers:
    real = trials[0].experiment.load_data().some(POINTS)
    x = real.mean() + real.std() * np.linspace(-7, 5, 301)

    def density(points: np.ndarray) -> np.ndarray:
        width = real.std() / 8  # both densities are smoothed alike
        return np.exp(-0.5 * ((x - points) / width) ** 2).mean(axis=0) / (width * np.sqrt(2 * np.pi))

    def moment(run: Run) -> Numbers:
        z, fake = run.latents(POINTS)[:, 0], run.sample(POINTS)
        arrows = np.argsort(z)[np.linspace(0, POINTS, ARROWS + 2, dtype=int)[1:-1]]  # at evenly spaced quantiles
        losses = np.logaddexp(0, -run.discriminate(real)).mean() + np.logaddexp(0, run.discriminate(fake)).mean()
        chance = np.exp(-np.logaddexp(0, -run.discriminate(x[:, None])))
        ends = (z[arrows], fake[arrows, 0])
        return {"steps": run.step, "p_g": density(fake), "d": chance, "arrows": ends, "value": -losses}

    found = [moment(trial.run) for trial in trials]
    return {"x": x, "p_data": density(real), **{name: [one[name] for one in found] for name in found[0]}}


def best_discriminator(p_data: np.ndarray, p_g: np.ndarray) -> np.ndarray:
    """Equation 2. It has no value where too few points fall to tell the densities."""
    return np.divide(p_data, p_data + p_g, out=np.full_like(p_g, np.nan), where=p_data + p_g > 0.01 * p_data.max())


def draw_1d(numbers: Numbers) -> dict[str, Figure]:
    x, p_data, count = numbers["x"], numbers["p_data"], len(numbers["steps"])
    figure = Figure((max(2.8 * count, 7), 4.2), dpi=figures.DPI, layout="constrained")
    panels = figure.subplots(2, count, sharex=True, sharey="row", height_ratios=(3, 1), squeeze=False)
    for index, (above, below) in enumerate(panels.T):
        p_g = numbers["p_g"][index]
        above.axhline(0.5, color="grey", linewidth=0.5)
        above.plot(x, p_data, ":", color="black", linewidth=2, label=r"$p_\mathrm{data}$")
        above.plot(x, p_g, color=figures.GREEN, label="$p_g$")
        best = r"$p_\mathrm{data}\,/\,(p_\mathrm{data} + p_g)$"
        above.plot(x, best_discriminator(p_data, p_g), color=figures.ORANGE, linewidth=3, alpha=0.5, label=best)
        above.plot(x, numbers["d"][index], "--", color=figures.BLUE, label="$D(x)$")
        title = f"({'abcd'[index]}) step {numbers['steps'][index]:,}"
        above.set(title=title, xlim=(x[0], x[-1]), ylim=(0, 1.1 * max(p_data.max(), 1)))
        above.spines[["top", "right"]].set_visible(False)
        draw_arrows(below, *numbers["arrows"][index])
    panels[0, 0].set(ylabel="density, or probability")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return {"figure1.png": figure}


def draw_arrows(axes: Axes, z: np.ndarray, x: np.ndarray) -> None:
    arrows = (z, np.zeros_like(z), x - z, np.ones_like(z))
    axes.quiver(*arrows, angles="xy", scale_units="xy", scale=1, width=0.003, headwidth=7, headlength=9)
    axes.set(ylim=(0, 1), xlabel="$x$ and $z$")
    axes.set_yticks([0, 1], ["$z$", "$x = G(z)$"])
    axes.spines[["left", "right"]].set_visible(False)


def tabulate_1d(numbers: Numbers) -> list[Row]:
    p_data, rows = numbers["p_data"], []
    for step, p_g, d in zip(numbers["steps"], numbers["p_g"], numbers["d"], strict=True):
        gap = np.abs(d * (p_data + p_g) - p_data).sum() / (p_data + p_g).sum()  # the mean under both densities
        rows.append(Row(f"Mean distance of D from p_data / (p_data + p_g), step {step:,}", "0 at best", gap, ".3f"))
    gap = np.average(np.abs(numbers["d"][-1] - 0.5), weights=p_data + numbers["p_g"][-1])
    return [
        *rows,
        Row("Mean distance of D from 1/2 at the end", "0", gap, ".3f"),
        Row("The value V at the end", "-log 4 = -1.386", numbers["value"][-1], ".3f"),
    ]


def measure_images(run: Run) -> Numbers:
    grid = _images.samples(run, 5, 7)
    return {
        "samples": grid,
        "interpolations": _images.interpolations(run, 4, 11),
        **_images.neighbours(run, grid[:, -1]),
    }


def draw_images(numbers: Numbers) -> dict[str, Figure]:
    suffix = "jpg" if numbers["samples"].shape[-1] == 3 else "png"
    return {
        f"figure2.{suffix}": _images.draw_neighbours(numbers["samples"], numbers["nearest"]),
        f"figure3.{suffix}": _images.draw_interpolations(numbers["interpolations"]),
    }


def tabulate_images(numbers: Numbers) -> list[Row]:
    return _images.tabulate_neighbours(numbers, "not memorised")


def measure_mnist(trial: Trial) -> Numbers:
    experiment, curve = trial.experiment, trial.curve("scores/parzen")
    run = load(trial.path, checkpoint="best") if curve.size else trial.run
    evaluation = experiment.evaluation
    assert evaluation is not None
    splits = ("test", evaluation.split or experiment.split)
    test, validation = (replace(experiment, split=split).load().examples for split in splits)
    # Not the samples that chose the checkpoint, whose luck would flatter it.
    parzen = parzen_likelihood(run.sample(evaluation.count, evaluation.seed + 1), test, validation)
    return {"curve": curve, "step": run.step, **parzen, **measure_images(run)}


def draw_mnist(numbers: Numbers) -> dict[str, Figure]:
    figure, (axes,) = figures.panels(1, 1, (6, 3.6))
    figures.curves(axes, {"validation": numbers["curve"]}, "Parzen log-likelihood (nats)")
    chosen = (numbers["step"], numbers["value"], numbers["error"])
    axes.errorbar(*chosen, fmt="D", color=figures.ORANGE, capsize=3, label="test, at the best validation step")
    axes.axhline(PUBLISHED, color="black", linestyle="--", linewidth=1, label=f"published: {PUBLISHED}")
    if np.median([*numbers["curve"][1], numbers["value"]]) > 0:  # a collapse can score thousands below
        axes.set_ylim(max(axes.get_ylim()[0], 0), 1.05 * max(PUBLISHED, numbers["value"], *numbers["curve"][1]))
    figures.legend(axes)
    return {"parzen.png": figure, **draw_images(numbers)}


def tabulate_mnist(numbers: Numbers) -> list[Row]:
    value, error = numbers["value"], float(numbers["error"])
    return [
        Row("Parzen log-likelihood of the test images, in nats", f"{PUBLISHED} ± 2", value, standard_error=error),
        Row("Sigma, chosen on validation images", "", numbers["sigma"], ".3f"),
        Row("Step, chosen on validation images", "", numbers["step"], ","),
        *tabulate_images(numbers),
    ]


parts = {
    "1d": Part("goodfellow_1d", measure_1d, draw_1d, tabulate_1d, runs=moments, dimensions=1),
    "mnist": Part("goodfellow_mnist", measure_mnist, draw_mnist, tabulate_mnist),
    "cifar10": Part("goodfellow_cifar10", lambda trial: measure_images(trial.run), draw_images, tabulate_images),
}
