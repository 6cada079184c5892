"""Asks an independent classifier whether a StarGAN changes the class of held-out pictures.

    jaxgan train stargan data=flowers.zip split=fit --workdir runs/stargan
    python benchmarks/domains.py runs/stargan

The classifier is a ridge regression on a frozen ResNet's features of the real training pictures. Each held-out picture
is translated to every class but its own. It leaves a picture of some in the run's folder.
"""

import argparse
from pathlib import Path

import numpy as np

import jaxgan
from jaxgan.metrics.extraction import extract, frozen_extractor
from jaxgan.plots import figures
from jaxgan.pretrained import ResNet
from jaxgan.run.reference import HELD_OUT, reference_for

TRAINED_ON, TESTED_ON, SHOWN = 2_000, 200, 12


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    run, resnet = jaxgan.load(parser.parse_args().run), frozen_extractor(ResNet(size=96))
    data = run.experiment.load_data()
    if (held_out := reference_for(run.experiment, HELD_OUT, data)) is data:
        parser.error("The run has nothing held out. Train it with split=fit.")
    data, held_out, classes = data.subset(TRAINED_ON), held_out.subset(TESTED_ON), np.arange(len(run.classes))

    def features(images: np.ndarray) -> np.ndarray:
        return extract(resnet, [images], len(images)).vectors.astype(float)

    x = features(data.examples)
    weights = np.linalg.solve(x.T @ x + 100 * np.eye(x.shape[1]), x.T @ (data.labels[:, None] == classes))

    def classify(images: np.ndarray) -> np.ndarray:
        return (features(images) @ weights).argmax(axis=1)

    translations = [run.translate(held_out.examples, label) for label in classes]
    before, after = classify(held_out.examples), np.stack(list(map(classify, translations)))
    is_other = held_out.labels != classes[:, None]
    print(f"Held-out pictures that get their own class: {np.mean(before == held_out.labels):.1%}")
    for when, found in (("before", before), ("after", after)):
        share = (found == classes[:, None])[is_other].mean()
        print(f"Those that get the class asked for, {when} translation: {share:.1%}")
    shown = np.stack([held_out.examples, *translations])[:, held_out.some_rows(SHOWN)]
    figures.save(figures.sheet(shown, ["input", *run.classes], width=1000), run.path / "domains.jpg")


if __name__ == "__main__":
    main()
