"""Foster's sketching GAN: samples, the loss and accuracy curves, and the nearest drawings.

    jaxgan reproduce quickdraw
    jaxgan reproduce quickdraw data=quickdraw/cat generator.network.transposed=True,True,False,False

Each layer's options are settings of the experiment `quickdraw`.
"""

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial
from jaxgan.experiments.papers._images import neighbours, samples, tabulate_neighbours
from matplotlib.figure import Figure

from jaxgan.plots import figures

LOGGED = {
    "real_loss": "discriminator/real",
    "fake_loss": "discriminator/fake",
    "generator_loss": "generator/loss",
    "real_accuracy": "discriminator/real_accuracy",
    "fake_accuracy": "discriminator/fake_accuracy",
    "generator_accuracy": "generator/accuracy",
}


def measure(trial: Trial) -> Numbers:
    grid = samples(trial.run, 5, 5)
    curves = {name: trial.curve(logged) for name, logged in LOGGED.items()}
    return {"samples": grid, **neighbours(trial.run, np.concatenate(grid)), **curves}


def draw(numbers: Numbers) -> dict[str, Figure]:
    curves, panels = figures.panels(1, 2, (5, 3.4))
    for axes, quantity in zip(panels, ("loss", "accuracy"), strict=True):
        real, fake, generator = (numbers[f"{name}_{quantity}"] for name in ("real", "fake", "generator"))
        lines = {"D on reals": real, "D on fakes": fake, "D, mean": (real + fake) / 2, "G": generator}
        figures.curves(axes, lines, quantity, window=real.shape[1] // 30)
    panels[1].set_ylim(-0.02, 1.02)
    grid = numbers["samples"]
    sheets = {"samples": grid, "nearest training drawings": numbers["nearest"].reshape(grid.shape)}
    return {"samples.png": figures.sheets(sheets, columns=2), "curves.png": curves}


def tabulate(numbers: Numbers) -> list[Row]:
    def late(name: str) -> float:
        steps, values = numbers[name]
        return values[steps > 0.9 * steps[-1]].mean() if len(steps) else np.nan

    return [
        Row("Reals that D passes, over the last tenth of training", "", late("real_accuracy"), ".1%"),
        Row("Fakes that D catches, over the last tenth", "", late("fake_accuracy"), ".1%"),
        Row("Fakes that pass in G's update, over the last tenth", "", late("generator_accuracy"), ".1%"),
        *tabulate_neighbours(numbers),
    ]


parts = {"sketches": Part("quickdraw", measure, draw, tabulate)}
