"""DCGAN (Radford et al. 2016): colour samples, interpolations, and digits by their label.

    jaxgan reproduce dcgan
    jaxgan reproduce dcgan/colour data=~/photos image_size=48x80

The sources show pictures and give no number. The bundled classifier judges whether a digit is the one asked for.
"""

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _images
from matplotlib.figure import Figure

from jaxgan.metrics import MNIST
from jaxgan.metrics.default_features import default_features
from jaxgan.metrics.extraction import extract
from jaxgan.plots import figures

CLASSES, PER_CLASS = 10, 1_000


def measure_colour(trial: Trial) -> Numbers:
    grid = _images.samples(trial.run, 6, 9)
    walks = _images.interpolations(trial.run, 5, 11)
    return {"samples": grid, "interpolations": walks, **_images.neighbours(trial.run, grid[:, -1])}


def draw_colour(numbers: Numbers) -> dict[str, Figure]:
    return {
        "samples.jpg": figures.sheet(numbers["samples"]),
        "nearest.jpg": _images.draw_neighbours(numbers["samples"], numbers["nearest"]),
        "interpolations.jpg": _images.draw_interpolations(numbers["interpolations"]),
    }


def measure_conditional(trial: Trial) -> Numbers:
    run, classifier = trial.run, default_features(trial.experiment.load_data().summary)
    classes = run.classes[:CLASSES]
    images = np.array([run.sample(PER_CLASS, label=label) for label in range(len(classes))])
    right = np.full(len(classes), np.nan)
    if isinstance(classifier, MNIST):
        logits = np.asarray(extract(classifier.load(), images, len(classes) * PER_CLASS).logits)
        right = (np.arange(len(classes)) == logits.argmax(axis=1).reshape(len(classes), -1).T).mean(axis=0)
    return {"classes": classes, "samples": images[:, :12], "right": right}


def draw_conditional(numbers: Numbers) -> dict[str, Figure]:
    images, classes = numbers["samples"], numbers["classes"].tolist()
    return {"classes.png": figures.sheet(images, classes, xlabel="one latent in each column", ylabel="label asked for")}


def tabulate_conditional(numbers: Numbers) -> list[Row]:
    right = numbers["right"]
    return [
        Row(f"Samples classified as the label asked for, of {PER_CLASS:,} for each", "", right.mean(), ".1%"),
        Row("The same, for the worst label", "", right.min(), ".1%"),
    ]


parts = {
    "colour": Part("dcgan", measure_colour, draw_colour, _images.tabulate_neighbours),
    "conditional": Part(
        "cdcgan_mnist",
        measure_conditional,
        draw_conditional,
        tabulate_conditional,
        runs=lambda _: {"run": ["conditional=True"]},
    ),
}
