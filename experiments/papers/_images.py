"""What several papers measure and show of a generator of images."""

import numpy as np
from jaxgan.experiments.papers import Numbers, Row
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from jaxgan import Run
from jaxgan.config.settings import build
from jaxgan.data.dataset import blocks
from jaxgan.metrics import nearest
from jaxgan.plots import figures


def samples(run: Run, rows: int, columns: int) -> np.ndarray:
    """The first samples of seed 0, so none is picked."""
    images = run.sample(rows * columns)
    return images.reshape(rows, columns, *images.shape[1:])


def interpolations(run: Run, rows: int, columns: int) -> np.ndarray:
    """Rows of images whose latents move in a straight line."""
    starts, ends = run.latents(2 * rows).reshape(2, rows, 1, -1)
    z = starts + np.linspace(0, 1, columns)[:, None] * (ends - starts)
    images = run.generate(z.reshape(rows * columns, -1), 0 if run.classes else None)
    return images.reshape(rows, columns, *images.shape[1:])


def draw_interpolations(images: np.ndarray) -> Figure:
    shares = [f"{share:.2g}" for share in np.linspace(0, 1, images.shape[1])]
    return figures.sheet(images, columns=shares, xlabel="share of the way from one latent to another")


def neighbours(run: Run, images: np.ndarray) -> Numbers:
    """Each image's nearest training image, and how far samples and training images lie from theirs.

    Distances are Euclidean, between the images as the networks see them.
    """
    pixels, examples = build(run.experiment.pixels), run.experiment.load_data().examples

    def seen(images: np.ndarray) -> np.ndarray:
        return np.concatenate([pixels.encode(block) for block in blocks(images)])

    data = seen(examples)
    held, others = np.split(np.random.RandomState(0).permutation(len(data)), [min(100, len(data) // 2)])
    return {
        "nearest": examples[nearest(seen(images), data)[0]],
        "sample_distance": np.median(nearest(seen(run.sample(100)), data)[1]),
        "data_distance": np.median(nearest(data[held], data[others])[1]) if len(held) else np.nan,
    }


def draw_neighbours(images: np.ndarray, closest: np.ndarray) -> Figure:
    """Rows of samples, and in a last column the training image nearest to each row's last."""
    rows, columns = images.shape[:2]
    figure = figures.sheet(np.concatenate([images, closest[:, None]], axis=1))
    (axes,) = figure.axes
    axes.set_xticks([(columns - 1) / 2, columns], ["samples", "nearest\ntraining image"])
    frame = Rectangle((columns - 0.5, -0.5), 1, rows, fill=False, color=figures.ORANGE, linewidth=2.5, clip_on=False)
    axes.add_patch(frame)
    return figure


def tabulate_neighbours(numbers: Numbers, claim: str = "") -> list[Row]:
    return [
        Row("Median distance from a sample to the nearest training image", claim, numbers["sample_distance"]),
        Row("Median distance from a training image to the nearest other", "", numbers["data_distance"]),
    ]


def tabulate_frechet(value: np.ndarray | float) -> Row:
    return Row("Fréchet distance at the end, in a small classifier's features (not FID)", "", value, ".3g")
