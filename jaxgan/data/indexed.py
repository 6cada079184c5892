"""Data that is a Python object: a Dataset, an array, a pair of arrays, or anything with a length and an index."""

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from jaxgan.data import cache
from jaxgan.data.convert import copy
from jaxgan.data.dataset import Dataset
from jaxgan.data.source import Picture, Pictures, Stored, check_split
from jaxgan.errors import require
from jaxgan.system.console import progress


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class InMemory:
    """Holds such an object out of the reach of the settings, which would walk through every item."""

    def __init__(self, data: Any) -> None:
        require(
            isinstance(data, Dataset) or (hasattr(data, "__len__") and hasattr(data, "__getitem__")),
            f"data is a name, a path, or something with a length and an index, not {type(data).__name__}.",
        )
        require(not isinstance(data, Mapping), "data is a mapping. Give the pair (examples, labels), or a file's path.")
        self.data = data
        self.name = data.name if isinstance(data, Dataset) else type(data).__name__

    def read(self, split: str) -> Stored:
        check_split(split, ["train"])
        data = self.data
        if isinstance(data, Dataset):
            layout = {2: "vectors", 3: "NLC", 4: "NHWC"}[data.examples.ndim]
            kind = "classes" if data.classes else "numbers"
            stored = Stored([data.examples], data.labels, data.classes, layout, list(data.notes), data.skipped, kind)
            return replace(stored, is_paired=data.paired)
        if type(data) is tuple and len(data) == 2 and all(hasattr(part, "__array__") for part in data):
            return Stored([np.asarray(data[0])], data[1])
        if hasattr(data, "__array__"):
            return Stored([np.asarray(data)])
        return read_items(data, getattr(data, "classes", ()))


def read_items(items: Indexable, classes: Any = ()) -> Stored:
    """Each item is an example, a pair of one and its label, or a dict of "image" and "label"."""
    count = len(items)
    require(count, "It holds no examples.")
    first, label = _parts(items[0])
    labels = None if label is None else [label] * count  # filled in as the items are read

    def read(row: int) -> Any:
        example, label = _parts(items[row])
        if labels is not None:
            labels[row] = label if isinstance(label, tuple | list) else np.asarray(label)
        return example

    if _is_picture(first):
        return Stored(Pictures(range(count), read), labels, classes)

    def rows() -> Iterator[np.ndarray]:
        for row in progress(range(count), "Reading", count):
            example = np.asarray(read(row))
            found, expected = (f"{x.dtype} of shape {x.shape}" for x in (example, first))
            require(found == expected, f"Item {row} is {found}, and item 0 is {expected}.")
            yield example[None]

    require(first.dtype.kind in "biuf", f"Its items are {first.dtype}, not numbers or images.")
    with cache.scratch() as file:  # whole, since the range of the numbers decides what they mean
        return Stored([copy(rows(), file)], labels, classes)


def _parts(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        require("image" in item, f'An item that is a dict needs "image", and these have {", ".join(map(str, item))}.')
        item = item["image"], item.get("label", item.get("labels"))
    has_parts = isinstance(item, tuple | list) and len(item) > 0 and not isinstance(item[0], numbers.Number)
    if has_parts and len(item) > 2:  # an image as nested lists, unless it has a label among its parts
        require(
            len({np.ndim(part) for part in item}) == 1,
            f"An item has {len(item)} parts. Keep the example and its label.",
        )
    example, label = (*item, None)[:2] if has_parts and len(item) <= 2 else (item, None)
    if isinstance(example, str | Path):
        return str(Path(example).absolute()), label
    return example if isinstance(example, bytes | Image.Image) else np.asarray(example), label


def _is_picture(example: Picture) -> bool:
    """Pictures may differ in size. Other arrays must be alike."""
    if not isinstance(example, np.ndarray):
        return True
    is_image = example.ndim >= 2 and min(example.shape[:2]) > 4 and example.shape[2:] in ((), (1,), (3,), (4,))
    return is_image and example.dtype == np.uint8
