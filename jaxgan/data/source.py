"""What every kind of source hands over: one split as it is stored, before any conversion."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxgan.errors import InputError, suggest


class Half(NamedTuple):
    """One half of a picture that holds two side by side."""

    whole: Any
    is_right: bool


Picture = str | bytes | Image.Image | np.ndarray | Half  # a file's path, its content, or uint8 HW or HWC pixels


class NoSuchSplit(InputError):
    """The data lacks a split, or one side of it."""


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
    places: Sequence[tuple[str, ...]] = ()  # of files of images: each one's path within its split
    is_paired: bool = True  # False if the labels are images of another domain, and of a number of their own
    labels_are: str = "labels"  # or "targets", where their array is named so


class Source(NamedTuple):
    read: Callable[[str], Stored]  # from a split's name
    place: str | None = None  # what its conversion is cached under; None if it cannot be recognised again
    stamp: str = ""  # changes whenever its content may have
    packed: bool = False  # slow to read, so worth caching even when it needs no conversion


def check_split(split: str, splits: Collection[str]) -> None:
    hint = suggest(split, sorted(splits)) if len(splits) > 1 else f"It has only {', '.join(splits)}."
    if split not in splits:
        raise NoSuchSplit(f"There is no split named {split}. {hint}")
