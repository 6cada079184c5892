"""Translating pictures of any size: overlapping tiles of the training size, blended with a smooth window.

The network sees one tile at a time, so no picture can affect another, and its instance norms see as many pixels as
they did in training, unless that was on crops.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, repeat
from typing import Any

import numpy as np

from jaxgan.data.dataset import Summary
from jaxgan.data.decode import as_array, as_image, decode_one
from jaxgan.errors import Diverged, require
from jaxgan.run.reference import takes_images
from jaxgan.sampling.looped import Looped

MAX_PIXELS, MAX_RESULT_PIXELS = 64_000_000, 256_000_000
NO_LABEL = np.int32(0)


class _Axis:
    """The tiles along one side of a picture. Each overlaps the next by half, and the last ends with the picture."""

    def __init__(self, size: int, tile: int, result_tile: int) -> None:
        # Places count in the smallest unit that is whole pixels of both the picture and its result.
        units = math.gcd(tile, result_tile)
        unit, self._result_unit = tile // units, result_tile // units
        length = max(math.ceil(size / unit), units)
        self._starts = np.array([*range(0, length - units, max(units // 2, 1)), length - units])
        self.tiles = [slice(start * unit, start * unit + tile) for start in self._starts]
        self.padding, self.result_size = length * unit - size, math.ceil(size * result_tile / tile)

    def blend(self, parts: Iterator[np.ndarray]) -> np.ndarray:
        """Joins the results of its tiles along their first axis. It holds floats for one of them at a time."""
        first = next(parts)
        if len(self.tiles) == 1:
            return first[: self.result_size]
        starts, tile = self._starts * self._result_unit, len(first)
        window = np.sin(np.pi * (np.arange(tile, dtype=np.float32) + 0.5) / tile)[:, None, None] ** 2
        total = np.zeros((starts[-1] + tile, 1, 1), np.float32)
        for start in starts:
            total[start : start + tile] += window
        whole, overlap = np.empty((len(total), *first.shape[1:]), np.uint8), np.zeros((0, 1, 1), np.float32)
        for (start, end), part in zip(pairwise([*starts, len(total)]), chain([first], parts), strict=False):
            weighted = part * (window / total[start : start + tile])
            weighted[: len(overlap)] += overlap
            whole[start:end], overlap = weighted[: end - start].round(), weighted[end - start :]
        return whole[: self.result_size]


@dataclass(frozen=True)
class Translator:
    """A generator as a function of pictures. `takes` and `gives` are the shapes (H, W, C) that it was trained on."""

    program: Looped  # (*weights, images, labels) -> images, and whether they are finite
    takes: tuple[int, ...]
    gives: tuple[int, ...]
    weights: tuple[Any, ...] = ()

    def __call__(self, pictures: Iterable[np.ndarray], labels: Iterable[Any] | None = None) -> Iterator[np.ndarray]:
        """Yields the result of each uint8 HWC picture. Their tiles form one stream, so small ones share calls."""
        layouts: deque[tuple[_Axis, _Axis]] = deque()

        def tiles() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for given, label in zip(pictures, repeat(NO_LABEL) if labels is None else labels, strict=False):
                self.check_size(given.shape)
                down, across = map(_Axis, given.shape[:2], self.takes, self.gives)
                layouts.append((down, across))
                picture = self._converted(given)
                if down.padding or across.padding:
                    picture = np.pad(picture, ((0, down.padding), (0, across.padding), (0, 0)), "reflect")
                yield from ((picture[None, y, x], label[None]) for y in down.tiles for x in across.tiles)

        results = self._results(tiles())
        for first in results:
            down, across = layouts.popleft()
            own = (tile.swapaxes(0, 1) for tile in chain([first], results))
            yield down.blend(across.blend(islice(own, len(across.tiles))).swapaxes(0, 1) for _ in down.tiles)

    def check_size(self, size: tuple[int, ...], name: str = "A picture") -> None:
        growth = math.prod(self.gives[:2]) / math.prod(self.takes[:2])
        most = min(MAX_PIXELS, MAX_RESULT_PIXELS / growth)
        require(
            math.prod(size[:2]) <= most,
            f"{name} is {size[0]}x{size[1]}, and this generator translates up to {most / 1e6:.3g} megapixels. "
            "Make it smaller, as image_size= does.",
        )

    def _converted(self, picture: np.ndarray) -> np.ndarray:
        """Converts grey, colour and transparency to the generator's channels, as reading its data did."""
        if picture.shape[2] == self.takes[2]:
            return picture
        opaque = decode_one(picture)
        assert not isinstance(opaque, str), opaque
        return as_array(as_image(opaque), self.takes[2])

    def _results(self, tiles: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[np.ndarray]:
        for (result,), finite in self.program(tiles, *self.weights):
            if not finite:
                raise Diverged("The generator's pictures are not finite.")
            yield result


def translator_of(program: Looped, data: Summary, weights: tuple[Any, ...] = (), reverse: bool = False) -> Translator:
    inputs = data.condition.shape if data.condition and takes_images(data, True) else data.shape
    takes, gives = (data.shape, inputs) if reverse else (inputs, data.shape)
    return Translator(program, takes, gives, weights)


def as_picture(image: Any) -> np.ndarray:
    """Returns a user's picture as uint8 HWC."""
    array = np.asarray(image)
    require(
        array.dtype == np.uint8 and array.size and is_one_picture(array),
        f"A picture is uint8, of (H, W) or (H, W, C) with 1 to 4 channels, not {array.dtype} of {array.shape}.",
    )
    require(getattr(image, "mode", "L") in ("L", "LA", "RGB", "RGBA"), "Convert this Pillow image to RGB first.")
    return np.atleast_3d(array)


def is_one_picture(array: np.ndarray) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
