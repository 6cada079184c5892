"""Isola et al. 2017: what L1 and the GAN each give to pix2pix, and how large the discriminator's patches should be.

    jaxgan reproduce pix2pix data=~/facades direction=BtoA
    jaxgan reproduce pix2pix/losses data=~/facades direction=BtoA image_size=256

These are its figures 4 and 6, on held-out pairs. Under 256 pixels the networks are narrow and the runs short, for two
CPU cores. From image_size=256 they are the paper's, which want a GPU. The paper scores Cityscapes with a segmenter, so
the tables have no published values.
"""

from functools import partial

from jaxgan.experiments import pix2pix
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _translation
from matplotlib.figure import Figure

from jaxgan import Experiment
from jaxgan.plots import figures

LOSSES = {"L1": "loss.weight=0", "GAN": "generator.terms.l1.weight=0", "both": "loss.weight=1"}
PATCHES = {
    name: f"discriminator.network.halvings={halvings}"
    for name, halvings in {"1x1": 0, "16x16": 1, "70x70": 3, "whole": 5}.items()
}
SMALL = {**_translation.NARROW, "steps": 8_000}


def runs(variants: dict[str, str], base: Experiment) -> dict[str, list[str]]:
    scaled = _translation.scaled(base, pix2pix.experiment, SMALL)
    return {name: [override, *scaled] for name, override in variants.items()}


def measure(*trials: Trial) -> Numbers:
    reference, evaluation = _translation.held_out(trials[0]), trials[0].experiment.evaluation
    assert evaluation
    scorer, shown = evaluation.scorer(reference), reference.some_rows(_translation.SHOWN)
    scores = [scorer(trial.run.translate(scorer.inputs)) for trial in trials]
    results = [trial.run.translate(reference.labels[shown]) for trial in trials]
    return {
        "runs": [trial.path.name for trial in trials],
        "metrics": list(evaluation.metrics),
        "values": [[found[name].value for found in scores] for name in evaluation.metrics],
        "against": f"{scorer.count:,} pairs of {reference.name.rpartition(' ')[2]}",
        "pictures": _translation.columns(reference.labels[shown], reference.examples[shown], *results),
    }


def draw(numbers: Numbers) -> dict[str, Figure]:
    return {"samples.jpg": figures.sheet(numbers["pictures"], columns=["input", "target", *numbers["runs"]])}


def tabulate(numbers: Numbers) -> list[Row]:
    return [
        Row(f"Run {run}: {name.upper()} on {numbers['against']}", "", value, ".4g")
        for name, values in zip(numbers["metrics"], numbers["values"], strict=True)
        for run, value in zip(numbers["runs"], values, strict=True)
    ]


# At 128 pixels, a patch of 70 is still less than the whole.
parts = {
    name: Part("pix2pix", measure, draw, tabulate, partial(runs, variants), defaults=("image_size=128",))
    for name, variants in {"losses": LOSSES, "patches": PATCHES}.items()
}
