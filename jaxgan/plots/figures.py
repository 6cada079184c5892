"""Pieces of figures for papers. Nothing here touches pyplot or matplotlib's global settings."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from jaxgan.system.files import replacing

DPI = 128
BLUE, ORANGE, GREEN, PINK = COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # distinct for the colour-blind
_MARGIN = 200  # pixels round a sheet, for its labels. What stays empty is cut off


def panels(rows: int, columns: int, size: tuple[float, float] = (4.4, 3.2)) -> tuple[Figure, np.ndarray]:
    """Returns a figure, and its axes as one flat array. `size` is that of one panel, in inches."""
    figure = Figure((columns * size[0], rows * size[1]), dpi=DPI, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def curves(axes: Axes, lines: Mapping[str, np.ndarray], ylabel: str, window: int = 1, log: bool = False) -> None:
    """Plots each line's (steps, values). With a `window`, it plots their running median over a faint copy of them."""
    shown: list[float] = []
    for index, (label, (steps, values)) in enumerate(lines.items()):
        colour, smooth = COLOURS[index % len(COLOURS)], running_median(values, window)
        if window > 1:
            axes.plot(steps, values, color=colour, alpha=0.2, linewidth=0.6)
        axes.plot(steps, smooth, ".-" if len(steps) <= 60 else "-", color=colour, linewidth=1.3, label=label)
        shown.extend(smooth)
    if log and any(value > 0 for value in shown):
        axes.set_yscale("log")
    elif window > 1 and shown and np.ptp(shown):  # so that one spike cannot flatten all the rest
        axes.set_ylim(min(shown) - np.ptp(shown) / 8, max(shown) + np.ptp(shown) / 8)
    axes.set(xlabel="step", ylabel=f"{ylabel}\n(running median)" if window > 1 else ylabel, xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    if len(lines) > 1:
        legend(axes)


def legend(axes: Axes) -> None:
    """Puts the legend above the axes, where it covers no curve."""
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="small", columnspacing=1)


def running_median(values: np.ndarray, window: int) -> np.ndarray:
    """Returns the median of the `window` values round each one. Near an end, the window is cut short."""
    reach = window // 2
    return np.array([np.median(values[max(index - reach, 0) : index + reach + 1]) for index in range(len(values))])


def sheets(tiles: Mapping[str, np.ndarray], columns: int = 1, width: int = 1000) -> Figure:
    """Draws grids of uint8 images, each given under its title as (rows, columns, height, width, channels).

    They are enlarged by a whole factor, to about `width` pixels in all, so that every pixel stays square. In the
    axes of a grid, the image of row r and column c lies at (c, r).
    """
    mosaics = [_mosaic(images) for images in tiles.values()]
    columns = min(columns, len(mosaics))
    scale = max(round(width / columns / mosaics[0].shape[1]), 1)
    size = scale * np.array(mosaics[0].shape[1::-1])
    cell = size + np.array([16, 40])  # with room for a title
    whole = cell * (columns, math.ceil(len(mosaics) / columns)) + 2 * _MARGIN
    figure = Figure(tuple(whole / DPI), dpi=DPI)
    for index, ((title, images), mosaic) in enumerate(zip(tiles.items(), mosaics, strict=True)):
        left, top = _MARGIN + cell * (index % columns, index // columns)
        axes = figure.add_axes((left / whole[0], 1 - (top + size[1]) / whole[1], *(size / whole)))
        extent = (-0.5, images.shape[1] - 0.5, images.shape[0] - 0.5, -0.5)
        axes.imshow(mosaic, extent=extent, aspect="auto", interpolation="nearest")
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_title(title, fontsize="medium")
        axes.tick_params(length=0)
    return figure


def sheet(
    images: np.ndarray,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    xlabel: str = "",
    ylabel: str = "",
    width: int = 700,
) -> Figure:
    """Draws one grid of images, as `sheets` does, with labels for its rows and its columns."""
    figure = sheets({"": images}, width=width)
    (axes,) = figure.axes
    axes.set_xticks(range(len(columns)), columns, parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return figure


def _mosaic(images: np.ndarray) -> np.ndarray:
    """Joins a grid of images into one RGB image, with a white border of one pixel round each."""
    images = np.pad(images, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    rows, columns, height, width, channels = images.shape
    return images.swapaxes(1, 2).reshape(rows * height, columns * width, channels).repeat(3 // channels, axis=-1)


def save(figure: Figure, path: Path) -> None:
    """Writes a PNG, or a JPEG for a name that ends in .jpg, which suits photographs."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3]
    ys, xs = np.nonzero((pixels < 255).any(axis=-1))
    pixels = pixels[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]
    image = Image.fromarray(np.pad(pixels, ((8, 8), (8, 8), (0, 0)), constant_values=255))
    if not np.ptp(pixels, axis=-1).any():
        image = image.convert("L")
    elif path.suffix == ".png" and not any(axes.images for axes in figure.axes):
        image = image.quantize()  # a plot loses nothing in 256 colours but half its size
    with replacing(path) as file:
        image.save(file, "JPEG" if path.suffix == ".jpg" else "PNG", optimize=True, quality=90, subsampling=0)
