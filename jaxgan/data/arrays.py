"""What an array's axes and numbers mean. Where two readings are plausible, the user is asked, never guessed for."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from jaxgan.data.dataset import blocks
from jaxgan.data.source import Pictures
from jaxgan.errors import InputError, require

Range = tuple[float, float]
_CHANNELS = (1, 3, 4)
_LAYOUTS = {"NHW": (0, 1, 2), "NHWC": (0, 1, 2, 3), "NCHW": (0, 2, 3, 1), "NLC": (0, 1, 2), "NCL": (0, 2, 1)}


def arranged(array: np.ndarray, layout: str | None, given: Range | None) -> tuple[np.ndarray, str]:
    """Returns a view as NHWC images, NLC signals or rows of vectors, and the stored layout. `given` is value_range."""
    require(array.dtype.kind in "biuf", f"The array holds {array.dtype}, not real numbers.")
    require(array.ndim and array.size, f"The array, of shape {array.shape}, holds no examples.")
    layout = layout or _evident_layout(array, given)
    if layout == "vectors":
        return array.reshape(len(array), -1), layout
    if re.fullmatch(r"\d+x\d+(x\d+)?", layout):  # the shape of one flat row
        shape = [int(size) for size in layout.split("x")]
        require(array.shape[1:] == (math.prod(shape),), f"layout={layout} does not fit rows of {array.shape[1:]}.")
        array = array.reshape(-1, *shape)
        layout = "NHW" if len(shape) == 2 else "NHWC" if shape[2] in _CHANNELS else "NCHW"
    choices = f"{', '.join(_LAYOUTS)}, vectors, or a row's shape such as 28x28"
    require(layout in _LAYOUTS, f"layout is {choices}, not {layout}.")
    require(len(layout) == array.ndim, f"layout={layout} does not fit an array of shape {array.shape}.")
    if "L" in layout:
        return array.transpose(_LAYOUTS[layout]), layout
    images = array[..., None] if layout == "NHW" else array.transpose(_LAYOUTS[layout])
    require(images.shape[3] in _CHANNELS, f"As {layout}, an array of shape {array.shape} has not 1, 3 or 4 channels.")
    return images, layout


def _evident_layout(array: np.ndarray, given: Range | None) -> str:
    shape, is_float = array.shape, array.dtype.kind == "f"
    if array.ndim == 1 or (array.ndim == 2 and shape[1] < 64):
        return "vectors"
    if array.ndim == 2:
        grey, colour = math.isqrt(shape[1]), math.isqrt(shape[1] // 3)
        if grey**2 == shape[1] and (array.dtype == np.uint8 or grey == 28):
            return f"{grey}x{grey}"
        options = [f"{grey}x{grey}"] if grey**2 == shape[1] else []
        if 3 * colour**2 == shape[1]:
            options += [f"{colour}x{colour}x3", f"3x{colour}x{colour}"]
        if not options and array.dtype == np.uint8:
            options = ["HEIGHTxWIDTH"]
        if options and is_float and not _may_be_pixels(array, given):
            options = []
        options.append("vectors")
    elif array.ndim == 3:
        if is_float and min(shape[1:]) <= 4 and not (shape[2] in (3, 4) and _may_be_pixels(array, given)):
            return "NLC" if shape[2] <= shape[1] else "NCL"
        require(
            shape[2] not in _CHANNELS,
            f"An array of shape {shape} looks like one image. If not, set layout=NHW, or layout=NLC for signals.",
        )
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


def _may_be_pixels(array: np.ndarray, given: Range | None) -> bool:
    least, most = extremes([array])
    return bool(given) or (least >= -1.01 and most <= 1.01) or (least >= 0 and most <= 255)


def in_turn(arrays: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks of the rows of equal arrays: one from each, and round again, so that any slice has equal shares."""
    for parts in zip(*(blocks(array, 2**24 // len(arrays)) for array in arrays), strict=True):
        yield np.stack(parts, axis=1).reshape(-1, *arrays[0].shape[1:])


def as_pictures(arrays: Sequence[np.ndarray], span: Range) -> Pictures:
    """Returns the images of equal NHWC arrays, in the order of `in_turn`."""
    count = len(arrays)
    return Pictures(range(count * len(arrays[0])), lambda row: to_uint8(arrays[row % count][row // count], span))


def extremes(arrays: Sequence[np.ndarray]) -> Range:
    ends = np.array([(block.min(), block.max()) for array in arrays for block in blocks(array)], float)
    require(np.isfinite(ends).all(), "The array holds NaN or infinity.")
    return float(ends.min()), float(ends.max())


def black_and_white(arrays: Sequence[np.ndarray], given: Range | None) -> Range:
    """Returns the values that stand for black and for white."""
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
        f"{found}, which fills no usual range. Say what black and white are, as in value_range={black:g},{white:g}.\n"
        "If these are no images, set layout=vectors, or for signals layout=NLC or NCL."
    )


def to_uint8(pixels: np.ndarray, span: Range) -> np.ndarray:
    if pixels.dtype == np.uint8 and span == (0, 255):
        return pixels
    scaled = (pixels.astype(np.float32) - span[0]) * (255 / (span[1] - span[0]))
    return scaled.round().clip(0, 255).astype(np.uint8)
