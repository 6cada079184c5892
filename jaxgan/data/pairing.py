"""The settings that say where the two sides of image-to-image data are, and which of them is the input."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from jaxgan.data import cache, derived, pairs
from jaxgan.data.dataset import are_images
from jaxgan.data.folders import NO_LABELS
from jaxgan.data.reading import Reading
from jaxgan.data.sides import (
    Side,
    are_named_as_sides,
    are_side_by_side,
    as_side,
    check_holds_no_test,
    halves,
    two_folders,
)
from jaxgan.data.source import NoSuchSplit, Pictures, Stored
from jaxgan.errors import require

_REMEDY = (
    "Put the two sides in two folders; or name the inputs, as in inputs=FOLDER; or derive them, by inputs=grey, edges, "
    "smaller, masked or noisy."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairing(Reading):
    """Setting any of these makes the data image to image. A is the left half, the first folder, or `inputs`."""

    direction: Literal["AtoB", "BtoA"] | None = None
    paired: bool | None = None  # None stands for "as the data is"
    inputs: Any = None  # a second source, or a function that derives A from each uint8 image

    def __post_init__(self) -> None:
        Reading.__post_init__(self)
        require(self.direction in (None, "AtoB", "BtoA"), f"direction is AtoB, BtoA or None, not {self.direction}.")
        require(self.paired in (None, True, False), f"paired is True, False or None, not {self.paired}.")
        require(not isinstance(self.inputs, type), "inputs is a class. Call it, as in Grey().")

    @property
    def _has_sides(self) -> bool:
        return self.layout == "AB" or any(setting is not None for setting in (self.direction, self.paired, self.inputs))

    @property
    def _derivation(self) -> derived.Derivation | None:
        return self.inputs if callable(self.inputs) else None

    @property
    def _has_second_source(self) -> bool:
        return self.inputs is not None and not callable(self.inputs)

    def _swapped(self, a: Any, b: Any) -> tuple[Any, Any]:
        """Turns A and B into input and target, or back."""
        return (b, a) if self.direction == "BtoA" else (a, b)

    def _inputs_are_labels(self, labels_are: str) -> bool:
        """Of images with labels that are images, the labels are A, unless they are named targets."""
        return (labels_are == "targets") == (self.direction == "BtoA")

    def _side(self, stored: Stored, title: str = "the data") -> Side:
        return as_side(title, stored, None if self.layout == "AB" else self.layout, self.value_range)

    def _found_sides(self, stored: Stored, inputs: Stored | None = None) -> tuple[Side, Side] | None:
        """Returns A and B, where they are two sources, two folders, or the halves of pictures."""
        if inputs:
            a = self._side(inputs, title := getattr(self.inputs, "name", self.inputs))
            pictures = a.pictures._replace(name=lambda row: f"{title.rstrip('/')}/{a.pictures.name(row)}")
            return replace(a, pictures=pictures), self._side(stored)
        if self._has_sides and not self._derivation:
            if self.layout != "AB" and (folders := two_folders(stored)):
                return folders
            if self.layout == "AB" or (stored.places and are_side_by_side(self._side(stored).pictures)):
                return halves(self._side(stored))
        return None

    def _two_sides(self, stored: Stored, inputs: Stored | None = None) -> tuple[Side, Side] | None:
        """As `_found_sides`, for training and scoring, which need both."""
        sides = self._found_sides(stored, inputs)
        if self._has_sides and not self._derivation and stored.places and not sides:
            raise NoSuchSplit(
                f"Its pictures, such as {'/'.join(stored.places[0])}, do not look like pairs side by side. If they "
                f"are, set layout=AB.\n{_REMEDY}"
            )
        if empty := [side.title for side in sides or () if not len(side)]:
            raise NoSuchSplit(f"This split has no pictures in {empty[0]}.")
        return sides

    def _input_side(self, stored: Stored, inputs: Stored | None = None) -> tuple[Side, list[str]]:
        """Returns the input side, or else all the images; and a note that says which."""
        has_image_labels = self._has_sides and stored.labels is not None and np.ndim(stored.labels[0]) > 1
        if sides := self._found_sides(stored, inputs):
            side = self._swapped(*sides)[0]
            require(len(side), f"This split has no pictures in {side.title}.")
        elif has_image_labels and not self._derivation and self._inputs_are_labels(stored.labels_are):
            if isinstance(items := stored.examples, Pictures):
                for row in items.order:
                    items.read(row)  # which fills in the label of a Python object's item
            side = as_side("its labels", Stored([np.asarray(stored.labels)]))
        else:
            return self._side(stored), []
        remedy = "" if inputs else " To take every picture whole, set direction=None."
        return side, [f"Inputs: {side.title}.{remedy}"]

    def _converted_sides(
        self, sides: tuple[Side, Side], stored: list[Stored], file: IO[bytes], is_training: bool
    ) -> tuple[np.ndarray, cache.Facts]:
        for side in sides if is_training else ():
            check_holds_no_test(side)
        both = pairs.matched(*self._swapped(*sides), self.paired)
        examples, facts = pairs.converted(both, self._size(), self._swapped(*self._channels()), file)
        used = {side.pictures.name(row) for side in sides for row in range(len(side))}
        whole = self._side(stored[0]).pictures
        facts["skipped"] |= {name: "on neither side" for name in map(whole.name, whole.order) if name not in used}
        facts["skipped"] |= {name: why for source in stored for name, why in source.skipped.items()}
        facts["notes"] += _without_classes(stored[0].notes)
        return examples, facts

    def _oriented(self, examples: np.ndarray, labels: Any, facts: cache.Facts) -> tuple[np.ndarray, np.ndarray, bool]:
        """Returns the targets, the inputs, and whether they are paired, from what was stored as examples and labels."""
        is_paired, labels_are, notes = facts["is_paired"], facts["labels_are"], facts["notes"]
        if labels_are == "inputs":  # as `_converted_sides` leaves them
            return examples, labels, is_paired
        notes[:], names = _without_classes(notes), ("its labels", "its images")
        if derivation := self._derivation:
            channels = None if isinstance(self.channels, int) else self._channels()[0]
            labels, is_paired, labels_are = derived.derive_all(derivation, examples, channels), True, "labels"
            names = f"derived by {getattr(derivation, '__name__', derivation)}", "the data"
            if (name := type(derivation).__name__.lower()) in derived.NAMES and Path(name).is_dir():
                notes.append(f"The folder {name} is not read. For that, write inputs=./{name}.")
            if are_named_as_sides(folders := facts["classes"]):
                notes.append(f"Both {' and '.join(folders)} are taken whole. To read them as sides, set inputs=None.")
        require(
            examples.ndim == 4 and np.ndim(labels) == 4,
            f"Image to image needs two sides, and it has no labels that are images.\n{_REMEDY}",
        )
        require(is_paired or not self.paired, "Its images and labels are unpaired, and the experiment needs pairs.")
        if not self._inputs_are_labels(labels_are):
            require(
                are_images(labels) and labels.shape[1:3] == examples.shape[1:3],
                f"With direction={self.direction}, its sides must be uint8 images of one size, or two folders.",
            )
            examples, labels, names = labels, examples, names[::-1]
        notes.insert(0, f"Inputs: {names[0]}. Targets: {names[1]}.")
        return examples, labels, is_paired and self.paired is not False


def _without_classes(notes: list[str]) -> list[str]:
    return [note for note in notes if not note.startswith(NO_LABELS)]
