"""A Keras tutorial's dense GAN: the same 16 latents through 160 epochs.

    jaxgan reproduce mlp

The strip has a row for epoch 1, for every twentieth after it, and for the last.
"""

import numpy as np
from jaxgan.experiments import mlp_mnist
from jaxgan.experiments.papers import Numbers, Part, Row, Trial
from jaxgan.experiments.papers._images import tabulate_frechet
from matplotlib.figure import Figure

from jaxgan.plots import figures

EPOCHS = (*range(1, 160, 20), 160)


def measure(trial: Trial) -> Numbers:
    moments, experiment = trial.moments([epoch * mlp_mnist.EPOCH for epoch in EPOCHS]), trial.experiment
    grids = np.array(moments["grids"])
    return {
        "epochs": np.array(moments["steps"]) / np.ceil(len(experiment.load_data()) / experiment.batch_size),
        "strip": grids.reshape(len(grids), -1, *grids.shape[3:])[:, :16],
        "generator": trial.curve("generator/loss"),
        "discriminator": trial.curve("discriminator/loss"),
        "frechet": trial.final("scores/frechet"),
    }


def draw(numbers: Numbers) -> dict[str, Figure]:
    epochs = [f"{round(epoch, 2):g}" for epoch in numbers["epochs"]]
    strip = figures.sheet(numbers["strip"], rows=epochs, xlabel="16 fixed latents", ylabel="epoch", width=1000)
    losses, (axes,) = figures.panels(1, 1, (5.5, 3.2))
    figures.curves(axes, {player: numbers[player] for player in ("generator", "discriminator")}, "loss")
    return {"strip.png": strip, "losses.png": losses}


def tabulate(numbers: Numbers) -> list[Row]:
    return [Row("Epochs", "160", numbers["epochs"][-1], ".4g"), tabulate_frechet(numbers["frechet"])]


parts = {"mnist": Part("mlp_mnist", measure, draw, tabulate)}
