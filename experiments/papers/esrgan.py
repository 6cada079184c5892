"""Wang et al. 2018: ESRGAN against bicubic enlargement, on held-out pictures, after each of its two stages.

    jaxgan reproduce esrgan
    jaxgan reproduce esrgan data=~/photos

This is a narrow network on small pictures, for two CPU cores, so its numbers are not the paper's. For a longer run, set
steps=; half of them go to each stage. The default flowers need jaxgan's `tensorflow` extra.
"""

import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial
from matplotlib.figure import Figure
from PIL import Image

import jaxgan
from jaxgan import Experiment
from jaxgan.data.decode import as_array, as_image
from jaxgan.plots import figures
from jaxgan.run.reference import reference_for

METHODS = ("bicubic", "stage 1", "stage 2")
SHOWN = 8


def halves(base: Experiment) -> dict[str, list[str]]:
    half = max(base.steps // 2, 1)
    return {"run": [f"updates.pixel_steps={half}", f"snapshot_every={half}"]}


def bicubic(images: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.stack([as_array(as_image(x).resize((width, height), Image.Resampling.BICUBIC)) for x in images])


def measure(trial: Trial) -> Numbers:
    run, experiment, evaluation = trial.run, trial.experiment, trial.experiment.evaluation
    assert evaluation
    scorer = evaluation.scorer(reference_for(experiment, evaluation.split, experiment.load_data()))
    inputs, targets = scorer.reference.labels[scorer.rows], scorer.reference.examples[scorer.rows]
    first = jaxgan.load(trial.path, checkpoint=max(run.step // 2, 1))
    results = [bicubic(inputs, *run.data.shape[:2]), first.translate(inputs), run.translate(inputs)]
    scores = [scorer(images) for images in results]
    return {
        "metrics": list(evaluation.metrics),
        "values": [[found[name].value for found in scores] for name in evaluation.metrics],
        "against": f"{len(inputs):,} pictures of {scorer.reference.name.rpartition(' ')[2]}",
        "pictures": [images[:SHOWN] for images in (*results, targets)],
    }


def draw(numbers: Numbers) -> dict[str, Figure]:
    return {"samples.png": figures.sheet(numbers["pictures"], rows=(*METHODS, "target"), width=1000)}


def tabulate(numbers: Numbers) -> list[Row]:
    return [
        Row(f"{name.upper()} of {method}, on {numbers['against']}", "", value, ".4g")
        for name, values in zip(numbers["metrics"], numbers["values"], strict=True)
        for method, value in zip(METHODS, values, strict=True)
    ]


SMALL = (
    *("split=fit", "image_size=64", "crop=32", "batch_size=8", "steps=2000"),
    *("generator.network.blocks=1", "generator.network.width=16", "generator.network.growth=8"),
    *("generator.optimizer.learning_rate=1e-3", "generator.terms.perceptual.weight=0.005", "ema=0.98"),
    *("discriminator.network.width=8", "discriminator.optimizer.learning_rate=1e-3"),
)

parts = {"flowers": Part("esrgan", measure, draw, tabulate, halves, defaults=SMALL)}
