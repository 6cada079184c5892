"""Finding the two sides, A and B, of image-to-image data: in two folders, or in the halves of each picture."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

import numpy as np

from jaxgan.data import arrays
from jaxgan.data.decode import decode_one
from jaxgan.data.folders import A_NAMES, B_NAMES, SPLITS, split_and_side
from jaxgan.data.source import Half, Pictures, Stored
from jaxgan.errors import require

_SURVEYED = 16
_ROUGH = 40  # a mean step between neighbouring columns that few photographs reach


@dataclass(frozen=True)
class Side:
    title: str  # where it is, such as trainA or "the left halves"
    pictures: Pictures
    names: list[str] | None  # of its files, within the side; None if they are rows of an array
    is_half: bool = False
    is_guess: bool = False  # one of two folders of which neither is named as a side

    def __len__(self) -> int:
        return len(self.pictures.order)

    def only(self, rows: Sequence[int]) -> "Side":
        """Keeps these rows, and numbers them from 0."""
        order, read, name = self.pictures
        new = {row: number for number, row in enumerate(rows)}
        kept = Pictures([new[row] for row in order if row in new], lambda i: read(rows[i]), lambda i: name(rows[i]))
        return replace(self, pictures=kept, names=self.names and [self.names[row] for row in rows])


def as_side(title: str, stored: Stored, layout: str | None = None, value_range: arrays.Range | None = None) -> Side:
    """Returns all of a source's images as one side, whatever folders they are in."""
    if isinstance(stored.examples, Pictures):
        return Side(title, stored.examples, ["/".join(place) for place in stored.places] or None)
    views = [arrays.arranged(array, layout or stored.layout, value_range)[0] for array in stored.examples]
    require(views[0].ndim == 4, f"There are no images in {title}.")
    return Side(title, arrays.as_pictures(views, arrays.black_and_white(views, value_range)), None)


def two_folders(stored: Stored) -> tuple[Side, Side] | None:
    """Returns A and B, if the files are in folders named as such, or in just two folders. One may be empty."""
    places, pictures = stored.places, stored.examples
    if not isinstance(pictures, Pictures):
        return None
    folders = sorted({place[0] for place in places if len(place) > 1})
    if len(folders) == 1 and stored.classes:  # such as testA with no testB
        folders = list(stored.classes)
    a, b = ([name for name in folders if split_and_side(name)[1].lower() in names] for names in (A_NAMES, B_NAMES))
    if len(a) == len(b) == 1:
        folders = a + b
    elif len(folders) != 2 or 2 * sum(len(place) == 1 for place in places) > len(places):
        return None
    elif len(a) + len(b) == 1:
        folders.sort(key=lambda name: (name in b) - (name in a))

    def side(folder: str) -> Side:
        rows = [row for row, place in enumerate(places) if place[:-1][:1] == (folder,)]
        names = ["/".join(place[1:]) for place in places]
        path = pictures.name(rows[0]).removesuffix(f"/{names[rows[0]]}") if rows else folder
        return Side(path, pictures, names, is_guess=not a + b).only(rows)

    return side(folders[0]), side(folders[1])


def halves(whole: Side) -> tuple[Side, Side]:
    def half(title: str, is_right: bool) -> Side:
        pictures = whole.pictures._replace(read=lambda row: Half(whole.pictures.read(row), is_right))
        return Side(title, pictures, whole.names, is_half=True)

    return half("the left halves", False), half("the right halves", True)


def are_side_by_side(pictures: Pictures) -> bool:
    """Says whether most of a few pictures look like pairs. If none is readable, decoding will say why."""
    count = len(pictures.order)
    rows = {count * i // _SURVEYED for i in range(_SURVEYED)}
    decoded = (decode_one(pictures.read(row)) for row in pictures.order if row in rows)
    votes = [_is_a_pair(found) for found in decoded if not isinstance(found, str)]
    return 2 * sum(votes) >= len(votes)


def _is_a_pair(image: np.ndarray) -> bool:
    """A pair has a seam down its middle. One as wide as two squares needs none, unless it clearly runs on there."""
    height, width = image.shape[:2]
    if width < 10:
        return width >= 2 * height

    def step(left: int, right: int) -> float:
        return float(np.abs(image[:, left].astype(int) - image[:, right]).mean())

    def is_seam(left: int, right: int, reach: int) -> bool:
        return step(left, right) > step(left - reach, left) + step(right, right + reach) + 2

    left, right = width // 2 - 1, width - width // 2
    if is_seam(left, right, 1) or is_seam(left - 1, right + 1, 3):  # JPEG smears colours over a pixel
        return True
    # The middle of a pair joins the same two borders that its ends do, so only a single picture is smoother there.
    return width >= 2 * height and step(left, right) >= min(step(-1, 0) - 2, _ROUGH)


def are_domains(side: Side) -> bool:
    """Says whether the folder is named as CycleGAN's are, whose files are often numbered alike and still no pairs."""
    return bool(re.search(rf"(^|/)({'|'.join(SPLITS)})[ab]/?$", side.title, re.IGNORECASE))


def partners(a: Side, b: Side, loosely: bool) -> list[tuple[int, int]]:
    """Returns the rows of the files whose names match but for their extensions. Halves and arrays match by row.

    If none does, `loosely` also leaves out what all of a side's names start or end with, as in 7_A.jpg and 7_B.jpg.
    """
    if a.is_half or a.names is None or b.names is None:
        return [(row, row) for row in range(len(a))] if len(a) == len(b) else []
    stems = [[name.rpartition(".")[0] for name in names] for names in (a.names, b.names)]
    if loosely and set(stems[0]).isdisjoint(stems[1]):
        stems = [_without_affixes(side) for side in stems]
    counts = [Counter(side) for side in stems]
    in_b = {stem: row for row, stem in enumerate(stems[1])}
    return [(row, in_b[stem]) for row, stem in enumerate(stems[0]) if counts[0][stem] == counts[1][stem] == 1]


def _without_affixes(stems: list[str]) -> list[str]:
    if len(stems) < 2:
        return stems
    for _ in ("the start", "the end"):
        shared = commonprefix(stems).rstrip("0123456789")  # noqa: RUF071 (these are no paths)
        stems = [stem.removeprefix(shared)[::-1] for stem in stems]
    return stems


def are_named_as_sides(folders: Sequence[str]) -> bool:
    return len(folders) == 2 and all(split_and_side(name)[1].lower() in A_NAMES + B_NAMES for name in folders)


def check_holds_no_test(side: Side) -> None:
    """Refuses a training side with a folder of test pictures at a depth where no split is looked for."""
    folders = {folder: row for row, name in enumerate(side.names or ()) for folder in name.split("/")[:-1]}
    for folder, row in folders.items():
        require(
            split_and_side(folder)[0] in (None, "train"),
            f"{side.pictures.name(row)} would be trained on, though it is in {folder}. Move or rename that folder.",
        )
