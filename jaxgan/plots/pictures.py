"""Samples as grids and plots, and those as files."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from jaxgan.system.files import replacing


def grid(images: np.ndarray) -> np.ndarray:
    """Lays uint8 NHWC images out in rows, as nearly square as their count allows."""
    count, height, width, channels = images.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    tiles = np.pad(images, ((0, rows * columns - count), (0, 0), (0, 0), (0, 0)))
    tiles = tiles.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return tiles.reshape(rows * height, columns * width, channels)


def plot(vectors: np.ndarray, real: np.ndarray | None = None) -> np.ndarray:
    """A histogram of numbers, or a scatter of the first two coordinates; over the data's, if that is given."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((5, 5), dpi=100, layout="constrained")
    axes = figure.subplots()
    sets = [(vectors, "C0", "generated")] if real is None else [(real, "C1", "data"), (vectors, "C0", "generated")]
    for points, colour, label in sets:
        if points.shape[1] == 1:
            axes.hist(points[:, 0], 60, density=True, color=colour, alpha=0.6, label=label)
        else:
            axes.scatter(points[:, 0], points[:, 1], 5, colour, alpha=0.5, linewidths=0, label=label)
    axes.set(xlabel="x[0]", ylabel="density" if vectors.shape[1] == 1 else "x[1]")
    if real is not None:
        figure.legend(loc="outside upper center", ncols=2, markerscale=3, frameon=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def picture(examples: np.ndarray) -> np.ndarray:
    return grid(examples) if examples.ndim == 4 else plot(examples)


def to_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def save_png(image: np.ndarray, path: Path) -> None:
    with replacing(path) as file:
        to_pillow(image).save(file, "PNG")


def save_gif(frames: Iterable[np.ndarray], path: Path, milliseconds: int = 60) -> None:
    first, *rest = map(to_pillow, frames)
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
