"""What an array's axes and numbers mean. Where two readings are plausible, the user is asked, never guessed for."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxgan.data.dataset import blocks
from jaxgan.errors import InputError, require

Range = tuple[float, float]
_CHANNELS = (1, 3, 4)
_LAYOUTS = {"NHW": (0, 1, 2), "NHWC": (0, 1, 2, 3), "NCHW": (0, 2, 3, 1)}
_MOST_NUMBERED_CLASSES = 100_000


def arranged(array: np.ndarray, layout: str | None) -> np.ndarray:
    """A view of the array as NHWC images, or as rows of vectors."""
    require(array.dtype.kind in "biuf", f"The array holds {array.dtype}, not real numbers.")
    require(array.ndim and array.size, f"The array, of shape {array.shape}, holds no examples.")
    layout = layout or _plain_layout(array)
    if layout == "vectors":
        return array.reshape(len(array), -1)
    if re.fullmatch(r"\d+x\d+(x\d+)?", layout):  # the shape of one flat row
        shape = [int(size) for size in layout.split("x")]
        require(array.shape[1:] == (math.prod(shape),), f"layout={layout} does not fit rows of {array.shape[1:]}.")
        array = array.reshape(-1, *shape)
        layout = "NHW" if len(shape) == 2 else "NHWC" if shape[2] in _CHANNELS else "NCHW"
    require(layout in _LAYOUTS, f"layout is NHW, NHWC, NCHW, vectors, or a row's shape such as 28x28, not {layout}.")
    require(len(layout) == array.ndim, f"layout={layout} does not fit an array of shape {array.shape}.")
    images = array[..., None] if layout == "NHW" else array.transpose(_LAYOUTS[layout])
    require(images.shape[3] in _CHANNELS, f"As {layout}, an array of shape {array.shape} has not 1, 3 or 4 channels.")
    return images


def _plain_layout(array: np.ndarray) -> str:
    shape = array.shape
    if array.ndim == 1 or (array.ndim == 2 and shape[1] < 64):
        return "vectors"
    if array.ndim == 2:
        grey, colour = math.isqrt(shape[1]), math.isqrt(shape[1] // 3)
        if grey**2 == shape[1] and (array.dtype == np.uint8 or grey == 28):
            return f"{grey}x{grey}"
        options = [f"{grey}x{grey}"] * (grey**2 == shape[1])
        options += [f"{colour}x{colour}x3", f"3x{colour}x{colour}"] * (3 * colour**2 == shape[1])
        options = [*(options or ["HEIGHTxWIDTH"] * (array.dtype == np.uint8)), "vectors"]
    elif array.ndim == 3:
        require(shape[2] not in _CHANNELS, f"An array of shape {shape} looks like one image. If not, set layout=NHW.")
        options = ["NHW"]
    else:
        options = [name for name, axis in (("NHWC", 3), ("NCHW", 1)) if array.ndim == 4 and shape[axis] in _CHANNELS]
    require(
        options, f"An array of shape {shape} is not images as NHW, NHWC or NCHW. Transpose it, or set layout=vectors."
    )
    require(
        len(options) == 1, f"An array of shape {shape} can be read in several ways. Set layout={' or '.join(options)}."
    )
    return options[0]


def in_turn(arrays: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks of the rows of equal arrays: one from each, and round again, so that any slice has equal shares."""
    for parts in zip(*(blocks(array, 2**24 // len(arrays)) for array in arrays), strict=True):
        yield np.stack(parts, axis=1).reshape(-1, *arrays[0].shape[1:])


def extremes(arrays: Sequence[np.ndarray]) -> Range:
    ends = np.array([(block.min(), block.max()) for array in arrays for block in blocks(array)], float)
    require(np.isfinite(ends).all(), "The array holds NaN or infinity.")
    return float(ends.min()), float(ends.max())


def black_and_white(arrays: Sequence[np.ndarray], given: Range | None) -> Range:
    """The values that stand for black and for white."""
    if not given and all(a.dtype == np.uint8 and any(block.max() > 1 for block in blocks(a)) for a in arrays):
        return 0, 255
    least, most = extremes(arrays)
    found = f"The values run from {least:g} to {most:g}"
    if given:
        margin = (given[1] - given[0]) / 4  # resampling overshoots a little
        require(given[0] - margin <= least and most <= given[1] + margin, f"{found}, far outside value_range={given}.")
        is_visible = most == least or most - least > (given[1] - given[0]) / 100
        require(is_visible, f"{found}, which under value_range={given} would all be one shade. Narrow it.")
        return given
    dtype = arrays[0].dtype
    if dtype == np.uint8 and most == 0:  # as from a generator that has collapsed
        return 0, 255
    usual = [(0, 1), (-1, 1), (0, 255)] if dtype.kind == "f" else [(0, 1), (0, 255), (0, 65535)]
    for low, high in usual:
        margin = (high - low) / 1000
        if low - margin <= least and most <= high + margin and most - least > 0.6 * (high - low):
            return low, high
    black, white = next((span for span in usual if span[0] <= least and most <= span[1]), (least, most))
    raise InputError(
        f"{found}, which fills no usual range. Say what black and white are, as in value_range={black:g},{white:g}."
    )


def to_uint8(pixels: np.ndarray, span: Range) -> np.ndarray:
    if pixels.dtype == np.uint8 and span == (0, 255):
        return pixels
    scaled = (pixels.astype(np.float32) - span[0]) * (255 / (span[1] - span[0]))
    return scaled.round().clip(0, 255).astype(np.uint8)


def numbered(labels: Any, classes: Sequence[str], count: int) -> tuple[np.ndarray | None, Sequence[str]]:
    """Class numbers and names, from numbers, one-hot rows or names. None where the labels are no classes."""
    if labels is None:
        return None, ()
    labels = np.asarray(labels)
    require(labels.shape[:1] == (count,), f"There are {count:,} examples, and labels of shape {labels.shape}.")
    labels = (np.array(labels.tolist()) if labels.dtype == object else labels).reshape(count, -1)  # as pandas has names
    is_one_hot = labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
    labels = labels.argmax(axis=1) if is_one_hot else labels[:, 0] if labels.shape[1] == 1 else None
    if labels is None or labels.dtype.kind not in "biufSU":
        return None, ()
    if labels.dtype.kind in "biuf":
        if not np.isfinite(labels).all() or (labels % 1).any() or (labels == -1).all():  # -1 marks "unlabelled"
            return None, ()
        labels = labels.astype(np.int64)
        if labels.min() >= 0 and labels.max() < _MOST_NUMBERED_CLASSES:
            return labels, classes
    names, numbers = np.unique(labels, return_inverse=True)
    return numbers, [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names]
