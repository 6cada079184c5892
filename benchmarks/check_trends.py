"""Spoils real images by degrees, and prints their scores against others of the same set.

    python benchmarks/check_trends.py mnist
    python benchmarks/check_trends.py fashion_mnist

It fails unless both distances rise at every degree, and dropped classes lower recall and leave precision.
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from PIL import ImageFilter

from jaxgan.data.dataset import Dataset
from jaxgan.data.spec import DataSpec
from jaxgan.metrics import KID, Coverage, Density, Evaluation, Frechet, Precision, Recall
from jaxgan.plots.pictures import to_pillow

COUNT = 2_000
METRICS = (Frechet(), KID(), Precision(), Recall(), Density(), Coverage())
Degrees = Iterator[tuple[float, np.ndarray]]


def blur(data: Dataset) -> Degrees:
    images = data.some(COUNT)
    for radius in (0, 0.5, 1, 1.5, 2, 3):
        blurred = [to_pillow(image).filter(ImageFilter.GaussianBlur(radius)) for image in images]
        yield radius, np.array(blurred).reshape(images.shape)


def noise(data: Dataset) -> Degrees:
    images = data.some(COUNT)
    normal = np.random.RandomState(0).randn(*images.shape)
    for deviation in (0, 16, 32, 64, 96, 128):
        yield deviation, (images + deviation * normal).round().clip(0, 255).astype(np.uint8)


def dropped_classes(data: Dataset) -> Degrees:
    for dropped in (0, 2, 4, 6, 8):
        yield dropped, Dataset(data.examples[np.asarray(data.labels) >= dropped]).some(COUNT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    name = parser.parse_args().data
    evaluation = Evaluation(metrics={type(metric).__name__: metric for metric in METRICS}, count=COUNT)
    scorer = evaluation.scorer(DataSpec(data=name, split="test").load())
    data, holds = DataSpec(data=name).load(), True
    for spoil in (blur, noise, dropped_classes):
        print(f"\n{spoil.__name__:<16}", *(f"{metric:>10}" for metric in evaluation.metrics))
        rows = []
        for degree, images in spoil(data):
            rows.append({metric: score.value for metric, score in scorer(images).items()})
            print(f"{degree:<16}", *(f"{value:10.3f}" for value in rows[-1].values()), flush=True)
        holds &= all(a["Frechet"] < b["Frechet"] and a["KID"] < b["KID"] for a, b in pairwise(rows))
    holds &= all(b["Recall"] < a["Recall"] and b["Precision"] > rows[0]["Precision"] - 0.05 for a, b in pairwise(rows))
    raise SystemExit(None if holds else "A score did not move as it should.")


if __name__ == "__main__":
    main()
