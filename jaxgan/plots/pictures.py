"""Samples as grids and plots, and those as files."""

import io
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from jaxgan.system.files import replacing

THUMBNAIL_SIDE, MAX_SCATTERED, CURVES = 800, 15, 8


def picture(examples: np.ndarray, labels: np.ndarray | None = None, columns: int | None = None) -> np.ndarray:
    """Returns a grid of images, or a plot of anything else. A label that is an image stands left of its example."""
    if examples.ndim != 4:
        return plot(examples, labels=labels)
    if labels is None or labels.ndim != 4:
        return grid(examples, columns)
    if labels.dtype != np.uint8:  # a map of numbers shows its first channel, from its least value to its largest
        labels = labels[..., :1] - labels[..., 0].min()
        labels = (labels / (labels.max() or 1) * 255).astype(np.uint8)
    return side_by_side([labels, examples], columns)


def side_by_side(sides: Sequence[np.ndarray], columns: int | None = None) -> np.ndarray:
    """Returns a grid, `columns` images wide, in which row i of each batch stand together, at the last one's size."""
    count, height, width, _ = sides[-1].shape
    shape = (count, height, width, max(side.shape[3] for side in sides))

    def resized(images: np.ndarray) -> np.ndarray:
        rows, across = (np.arange(new) * old // new for new, old in zip(shape[1:3], images.shape[1:3], strict=True))
        return np.broadcast_to(images[:, rows][:, :, across], shape)

    groups = max(columns // len(sides), 1) if columns else math.ceil(math.sqrt(count / len(sides)))
    return grid(np.concatenate(list(map(resized, sides)), axis=2), groups)


def padded(images: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks HWC images of any sizes, with black below and to the right of the smaller ones."""
    batch = np.zeros((len(images), *np.max([image.shape for image in images], axis=0)), np.uint8)
    for cell, image in zip(batch, images, strict=True):
        cell[: image.shape[0], : image.shape[1]] = image
    return batch


def grid(images: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Lays uint8 NHWC images out in rows, by default as nearly square as their count allows."""
    count, height, width, channels = images.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    tiles = np.pad(images, ((0, rows * columns - count), (0, 0), (0, 0), (0, 0)))
    tiles = tiles.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return tiles.reshape(rows * height, columns * width, channels)


def plot(examples: np.ndarray, real: np.ndarray | None = None, labels: np.ndarray | None = None) -> np.ndarray:
    """Plots numbers as a histogram, short vectors by their first two entries, and long ones and signals as curves.

    They lie over the `real` ones, if those are given. Points are coloured by labels that are one number each.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((5, 5), dpi=100, layout="constrained")
    axes, length = figure.subplots(), examples.shape[1]
    for x, colour, name in [(real, "C1", "data"), (examples, "C0", "generated")]:
        if x is None:
            continue
        if x.ndim == 3 or length > MAX_SCATTERED:
            curves = axes.plot(np.atleast_3d(x[:CURVES])[..., 0].T, colour, alpha=0.6)
            curves[0].set_label(name)
            axes.set(xlabel="position", ylabel="first channel" if x.ndim == 3 else "x")
        elif length == 1:
            axes.hist(x[:, 0].astype(float), 60, density=True, color=colour, alpha=0.6, label=name)
            axes.set(xlabel="x[0]", ylabel="density")
        else:
            is_coloured = x is examples and labels is not None and labels.shape == (len(x), 1)
            shades = labels if is_coloured else colour
            points = axes.scatter(x[:, 0], x[:, 1], 5, shades, alpha=0.5, linewidths=0, label=name)
            axes.set(xlabel="x[0]", ylabel="x[1]")
            if is_coloured:
                figure.colorbar(points, label="label")
    if real is not None:
        figure.legend(loc="outside upper center", ncols=2, markerscale=3, frameon=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def thumbnail(path: Path) -> Image.Image | None:
    """Reads a grid at a size for a page. Returns None if it is missing or damaged."""
    with suppress(OSError), Image.open(path) as image:
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return image.copy()
    return None


def jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def to_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def save_png(image: np.ndarray, path: Path) -> None:
    with replacing(path) as file:
        to_pillow(image).save(file, "PNG")


def save_gif(frames: Iterable[np.ndarray], path: Path, milliseconds: int = 60) -> None:
    first, *rest = map(to_pillow, frames)
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
