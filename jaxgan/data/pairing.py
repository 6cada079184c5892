"""The settings that say where the two sides of image-to-image data are, and which of them is the input."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from jaxgan.data import cache, derived, pairs
from jaxgan.data.dataset import are_images
from jaxgan.data.reading import Reading
from jaxgan.data.sides import Side, are_domains, are_side_by_side, as_side, check_holds_no_test, halves, two_folders
from jaxgan.data.source import NoSuchSplit, Stored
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
        return any(setting is not None for setting in (self.direction, self.paired, self.inputs))

    @property
    def _derivation(self) -> derived.Derivation | None:
        return self.inputs if callable(self.inputs) else None

    @property
    def _has_second_source(self) -> bool:
        return self.inputs is not None and not callable(self.inputs)

    def _swapped(self, a: Any, b: Any) -> tuple[Any, Any]:
        """Turns A and B into input and target, or back."""
        return (b, a) if self.direction == "BtoA" else (a, b)

    def _side(self, title: str, stored: Stored) -> Side:
        return as_side(title, stored, None if self.layout == "AB" else self.layout, self.value_range)

    def _found_sides(self, stored: Stored, inputs: Stored | None = None) -> tuple[Side, Side] | None:
        """Returns A and B, where they are two sources, two folders, or the halves of pictures."""
        if inputs:
            return self._side("inputs", inputs), self._side("data", stored)
        if self._has_sides and not self._derivation:
            if self.layout != "AB" and (folders := two_folders(stored)):
                return folders
            if self.layout == "AB" or (stored.places and are_side_by_side(self._side("data", stored).pictures)):
                return halves(self._side("data", stored))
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
        sides = self._found_sides(stored, inputs)
        is_stored_second = self._swapped(*self._labels_first(stored.labels_are))[0]
        if sides:
            side = self._swapped(*sides)[0]
            require(len(side), f"This split has no pictures in {side.title}.")
        elif self._has_sides and not self._derivation and is_stored_second and np.ndim(stored.labels) > 2:
            side = as_side("its labels", Stored([np.asarray(stored.labels)]))
        else:
            return self._side("data", stored), []
        return side, [f"The inputs are {side.title}."]

    @staticmethod
    def _labels_first(labels_are: str) -> tuple[bool, bool]:
        """Says of A and of B whether it is the array of labels."""
        return labels_are != "targets", labels_are == "targets"

    def _converted_sides(
        self, sides: tuple[Side, Side], stored: list[Stored], file: IO[bytes], is_training: bool
    ) -> tuple[np.ndarray, cache.Facts]:
        if is_training:
            for side in sides:
                check_holds_no_test(side)
        both = pairs.matched(*sides, self.paired, is_reversed=self.direction == "BtoA")
        examples, facts = pairs.converted(both, self._size(), self._swapped(*self._channels()), file)
        count = "" if both.is_paired else f"{len(facts['labels']):,} "
        notes = [f"The {count}inputs are {both.inputs.title}, and the targets {both.targets.title}."]
        if both.is_paired and len(stored) == 1 and sides[0].names is not sides[1].names and are_domains(sides[0]):
            notes.append("Files of one name are taken for pairs, though folders named like these often hold none.")
        notes += facts["notes"] + [note for note in stored[0].notes if not _is_about_classes(note)]
        skipped = {name: why for source in stored for name, why in source.skipped.items()}
        used = {side.pictures.name(row) for side in sides for row in range(len(side))}
        whole = self._side("data", stored[0]).pictures
        skipped |= {name: "on neither side" for name in map(whole.name, whole.order) if name not in used}
        return examples, facts | {"notes": notes, "skipped": skipped}

    def _oriented(self, examples: np.ndarray, labels: Any, facts: cache.Facts) -> tuple[np.ndarray, np.ndarray, bool]:
        """Returns the targets, the inputs, and whether they are paired, from what was stored as examples and labels."""
        if facts["labels_are"] == "inputs":
            return examples, labels, facts["is_paired"]
        notes = facts["notes"]
        notes[:] = [note for note in notes if not _is_about_classes(note)]
        is_paired, is_swapped = facts["is_paired"], self._swapped(*self._labels_first(facts["labels_are"]))[1]
        if derivation := self._derivation:
            require(len(examples), "It holds no examples.")
            channels = None if isinstance(self.channels, int) else self._channels()[0]
            labels = derived.derive_all(derivation, examples, channels)
            is_paired, is_swapped = True, self.direction == "BtoA"
            if (name := type(derivation).__name__.lower()) in derived.NAMES and Path(name).is_dir():
                notes.append(f"The inputs are derived from the data. To read the folder {name}, write inputs=./{name}.")
        require(
            examples.ndim == 4 and np.ndim(labels) == 4,
            f"Image to image needs two sides, and it has no labels that are images.\n{_REMEDY}",
        )
        require(is_paired or not self.paired, "Its images and labels are unpaired, and the experiment needs pairs.")
        if is_swapped:
            require(
                are_images(labels) and labels.shape[1:3] == examples.shape[1:3],
                f"With direction={self.direction}, its sides must be uint8 images of one size, or two folders.",
            )
            examples, labels = labels, examples
        return examples, labels, is_paired and self.paired is not False


def _is_about_classes(note: str) -> bool:
    return note.startswith("There are no labels")
