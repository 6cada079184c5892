"""What every kind of source hands over: one split as it is stored, before any conversion."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxgan.errors import require, suggest

Picture = str | bytes | Image.Image | np.ndarray  # a file's path, its content, or uint8 HW or HWC pixels


class Pictures(NamedTuple):
    """Images of any sizes and modes, which are read one at a time."""

    order: Sequence[int]  # every row, in the order that is cheapest to read
    read: Callable[[int], Picture]
    name: Callable[[int], str] = "item {}".format


@dataclass
class Stored:
    examples: Pictures | list[np.ndarray]  # several arrays give their rows in turn
    labels: Any = None
    classes: Sequence[str] = ()
    layout: str | None = None  # of the arrays, where their format fixes it
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    label_type: str | None = None  # where the source knows it


class Source(NamedTuple):
    read: Callable[[str], Stored]  # from a split's name
    place: str | None = None  # what its conversion is cached under; None if it cannot be recognised again
    stamp: str = ""  # changes whenever its content may have
    packed: bool = False  # slow to read, so worth caching even when it needs no conversion


def check_split(split: str, splits: Collection[str]) -> None:
    hint = suggest(split, sorted(splits)) if len(splits) > 1 else f"It has only {', '.join(splits)}."
    require(split in splits, f"There is no split named {split}. {hint}")
