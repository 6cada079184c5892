"""Small data: `images` against `dcgan`, both unconditional and for about equal time, judged on unseen images.

    jaxgan reproduce small_data/fashion
    jaxgan reproduce small_data/flowers
    jaxgan reproduce small_data/flowers data=~/photos

Each run takes up to 15 minutes on two CPU cores. The flowers' default source needs jaxgan's `tensorflow` extra.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _images
from matplotlib.figure import Figure

from jaxgan import Evaluation, Experiment
from jaxgan.metrics import Coverage, DINOv2, FashionMNIST, Frechet, nearest
from jaxgan.plots import figures

METHODS = ("images", "dcgan")
METRICS: dict = {"frechet": Frechet(), "coverage": Coverage()}
SEARCHED, SHOWN = 2_000, 16


def equal_times(dcgan_steps: float, base: Experiment) -> dict[str, list[str]]:
    """`dcgan_steps` is roughly how many of its steps take the time of one of `images`."""
    steps = max(round(dcgan_steps * base.steps), 1)
    return {"images": ["conditional=False"], "dcgan": ["conditional=False", f"steps={steps}"]}


def measure(evaluation: Evaluation, *trials: Trial) -> Numbers:
    experiment = trials[0].experiment
    training = experiment.load_data()
    data, held_out = training.examples, experiment.reference(str(evaluation.split), training.summary)
    # Coverage rises with the count of samples, and means most where that equals the reference's.
    scorer = replace(evaluation, count=len(held_out)).scorer(held_out)
    scores = [scorer(trial.run.sample(len(held_out))) for trial in trials]

    def neighbours(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return nearest(images / np.float32(255), data / np.float32(255))

    samples = trials[0].run.sample(SEARCHED)
    rows, distances = neighbours(samples)
    firsts, closest = np.arange(SHOWN), np.argsort(distances)[:SHOWN]
    return {
        **{name: [found[name].value for found in scores] for name in METRICS},
        "count": len(held_out),
        "samples": [_images.samples(trial.run, 8, 8) for trial in trials],
        "pairs": [[samples[chosen], data[rows[chosen]]] for chosen in (firsts, closest)],
        "distances": [np.percentile(d, [50, 1]) for d in (distances, neighbours(held_out.some(SEARCHED))[1])],
    }


def draw(numbers: Numbers) -> dict[str, Figure]:
    titles = ("the first samples", f"of {SEARCHED:,} samples, the nearest to a training image")
    pairs = figures.sheets(dict(zip(titles, numbers["pairs"], strict=True)))
    for axes in pairs.axes:
        axes.set_yticks([0, 1], ["sample", "training"])
    return {"samples.jpg": figures.sheets(dict(zip(METHODS, numbers["samples"], strict=True)), 2), "nearest.jpg": pairs}


def tabulate(numbers: Numbers) -> list[Row]:
    against = f"against {int(numbers['count']):,} held-out images"
    rows = [
        Row(f"{method}: {quantity} {against}", "", value, format)
        for name, quantity, format in (("frechet", "Fréchet distance", ".4g"), ("coverage", "coverage", ".3f"))
        for method, value in zip(METHODS, numbers[name], strict=True)
    ]
    return rows + [
        Row(f"Distance from {whose} to the nearest training image: {which}", "", value, ".2f")
        for whose, values in zip(("a sample of images", "a held-out image"), numbers["distances"], strict=True)
        for which, value in zip(("median", "first percentile"), values, strict=True)
    ]


def part(features: object, held_out: str, dcgan_steps: float, *defaults: str) -> Part:
    evaluation = Evaluation(features=features, metrics=METRICS, split=held_out)
    runs = partial(equal_times, dcgan_steps)
    return Part("images", partial(measure, evaluation), draw, tabulate, runs, defaults=defaults, baselines=("dcgan",))


FLOWERS = ("data=tfds:tf_flowers", "split=fit", "image_size=32")
FASHION = ("data=fashion_mnist", "split=train[:1000]", "image_size=28", "steps=39000")

parts = {
    "flowers": part(DINOv2("facebook/dinov2-small"), "held_out", 0.43, *FLOWERS),
    "fashion": part(FashionMNIST(), "test", 0.066, *FASHION),
}
