"""Zhu et al. 2017: CycleGAN's translations of held-out pictures, and the reconstructions that it makes from them.

    jaxgan reproduce cyclegan data=~/horse2zebra
    jaxgan reproduce cyclegan data=~/horse2zebra image_size=256

This is its figure 4, in both directions. Under 256 pixels the networks are narrow and the run short, for two CPU cores.
From image_size=256 they are the paper's, which want a GPU.
"""

import numpy as np
from jaxgan.experiments import cyclegan
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _translation
from matplotlib.figure import Figure

from jaxgan import Experiment
from jaxgan.metrics import L1
from jaxgan.plots import figures

DIRECTIONS = ("from the inputs' side", "from the targets' side")
SMALL = {**_translation.NARROW, "generator.network.blocks": 6, "steps": 8_000}


def runs(base: Experiment) -> dict[str, list[str]]:
    return {"run": _translation.scaled(base, cyclegan.experiment, SMALL)}


def measure(trial: Trial) -> Numbers:
    reference, pictures, errors = _translation.held_out(trial), [], []
    count = min(_translation.SHOWN, len(reference.labels), len(reference.examples))
    for side, reverse in ((reference.labels, False), (reference.examples, True)):
        there = trial.run.translate(side, reverse=reverse)
        back = trial.run.translate(there, reverse=not reverse)
        shown = np.random.RandomState(0).permutation(len(side))[:count]
        pictures.append(_translation.columns(side[shown], there[shown], back[shown]))
        errors.append(L1()(back, side))
    return {"pictures": pictures, "errors": errors, "split": reference.name.rpartition(" ")[2]}


def draw(numbers: Numbers) -> dict[str, Figure]:
    figure = figures.sheets(dict(zip(DIRECTIONS, numbers["pictures"], strict=True)), 2, width=900)
    for axes in figure.axes:
        axes.set_xticks(range(3), ["input", "translation", "reconstruction"])
    return {"cycles.jpg": figure}


def tabulate(numbers: Numbers) -> list[Row]:
    return [
        Row(f"L1 error of the reconstructions {direction} of {numbers['split']}", "", error, ".4g")
        for direction, error in zip(DIRECTIONS, numbers["errors"], strict=True)
    ]


parts = {"cycles": Part("cyclegan", measure, draw, tabulate, runs, defaults=("image_size=64",))}
