"""The settings that say which data to use, and the way from them to a Dataset."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxgan.data import cache, derived, named
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.folders import PARTS, SPLITS
from jaxgan.data.indexed import Indexable, InMemory
from jaxgan.data.inputs import InputPictures
from jaxgan.data.pairing import Pairing
from jaxgan.data.paths import is_image, open_path
from jaxgan.data.source import NoSuchSplit, Pictures, Source, Stored
from jaxgan.data.tfds import is_prepared, open_tfds
from jaxgan.data.trees import damage_named
from jaxgan.errors import InputError, require, suggest
from jaxgan.system import files

_MAX_NAMED = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class DataSpec(Pairing):
    data: str | Path | Dataset | Indexable | InMemory
    split: str = "train"
    max_examples: int | None = None  # a split that has more is cut to its first so many
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        Pairing.__post_init__(self)
        most = self.max_examples
        require(most is None or most > 0, f"max_examples must be at least 1, or None, not {most}.")
        object.__setattr__(self, "data", _as_source(self.data))
        if isinstance(self.inputs, str) and self.inputs.lower() in derived.NAMES:
            object.__setattr__(self, "inputs", derived.NAMES[self.inputs.lower()]())
        elif self._has_second_source:
            object.__setattr__(self, "inputs", _as_source(self.inputs))

    def load(self) -> Dataset:
        with _named(self.data):
            examples, facts = self._whole()
            notes, labels, classes = facts["notes"], facts["labels"], facts["classes"]
            rows, cause = self._rows(len(examples), notes)
            if labels is not None and labels.dtype == np.int32 and not self._has_sides:
                if lost := len(np.setdiff1d(labels, labels[rows])):
                    notes.append(f"{cause} leaves {lost:,} of the classes with no example.")
                classes = classes or list(map(str, range(labels.max() + 1)))
                if empty := len(classes) - len(np.unique(labels)):
                    notes.append(f"{empty:,} of its {len(classes):,} classes have no example.")
            examples, paired = examples[rows], facts["is_paired"]
            labels = labels if labels is None else labels[rows if paired else self._rows(len(labels))[0]]
            if self._has_sides:
                (examples, labels, paired), classes = self._oriented(examples, labels, facts), ()
        skipped = facts["unreadable"] | facts["skipped"]
        return Dataset(examples, labels, classes, f"{_name(self.data)} {self.split}", notes, skipped, paired)

    def has_split(self, split: str) -> bool:
        """Says whether the data has this split, and of image-to-image data, both of its sides."""
        spec = replace(self, split=split)
        try:
            with _named(self.data), ExitStack() as closing:
                spec._two_sides(*spec._read(spec._sources(closing)))
        except NoSuchSplit:
            return False
        return True

    def reference(self, split: str, like: Summary) -> Dataset:
        """Loads another split, at the size and the channels of the one that is trained on."""
        parts = [spec._split()[0] for spec in (self, replace(self, split=split))]
        require(parts != ["train", "held_out"], "held_out is a part of train, which is trained on. Train on split=fit.")
        spec = replace(self, split=split, max_examples=None, channels=like.shape[2] if like.is_images else None)
        if self._has_sides and like.condition:
            channels = self._swapped(
                like.condition.shape[2] if like.condition.dtype == "uint8" else None, like.shape[2]
            )
            spec = replace(spec, channels=channels, paired=like.condition.is_paired)
        return spec.like(like).load()

    def like(self, other: Summary) -> "DataSpec":
        """Returns the settings that read this data at another set's size, and its labels as that set's were read."""
        size: Any = other.shape[:2] if other.is_images else None
        return replace(self, image_size=size, label_type="numbers" if other.condition else self.label_type)

    @contextmanager
    def input_pictures(self, channels: int | None = None) -> Iterator[InputPictures]:
        """Opens the pictures to translate, which are decoded one at a time, and only inside the `with` block.

        `data` may also be one picture's file. Pictures are upright, and at their own sizes unless `image_size` is set.

        With `direction` set, these are the input side of whatever has two: two folders, halves, or labels that are
        images. What has no sides, such as a plain folder of photographs, comes as it is. To state that nothing is to
        be split, leave `direction`, `paired` and `inputs` at None. Pass a run's `inputs` only to derive them anew.

        Args:
            channels: 1 or 3, as the run needs: `run.data.condition.shape[2]`. By default, 1 for a grey picture.
        """
        with ExitStack() as closing:
            with _named(self.data):
                path = Path(self.data).expanduser() if isinstance(self.data, str) else None
                if path and is_image(path.name) and path.is_file():
                    stored = [Stored(Pictures([0], lambda _: str(path), lambda _: path.name), places=[(path.name,)])]
                else:
                    stored = self._read(self._sources(closing))
                side, notes = self._input_side(*stored)
                if self.skip_unreadable and self._split()[0] in PARTS:  # the parts are drawn from the rest
                    gone = (facts := self._whole()[1])["unreadable"] | facts["skipped"]
                    side = side.only([row for row in range(len(side)) if side.pictures.name(row) not in gone])
                side = side.only(np.arange(len(side))[self._rows(len(side), notes)[0]].tolist())
                require(len(side), f"split={self.split} holds no pictures.")
            derivation = None if self.direction == "BtoA" else self._derivation
            if derivation:
                name = getattr(derivation, "__name__", derivation)
                notes.append(f"Inputs: derived by {name}. To take the pictures as they are, set inputs=None.")
            channels = channels or self._swapped(*self._channels())[0]
            before = self._channels()[1] or (3 if channels == 3 else None)
            yield InputPictures(side, notes, self._size(), channels, derivation, before, self.skip_unreadable)

    def _rows(self, count: int, notes: list[str] | None = None) -> tuple[Any, str]:
        """Returns the rows that `split` and `max_examples` keep of so many, and the setting that last cut them."""
        split, start, stop = self._split()
        chosen = _part(count, split) if split in PARTS else np.arange(count)
        require(
            max(abs(start or 0), abs(stop or 0)) <= len(chosen),
            f"split={self.split} reaches past its {len(chosen):,} examples.",
        )
        chosen, cause = chosen[start:stop], f"split={self.split}"
        if self.max_examples and len(chosen) > self.max_examples:
            cause = f"max_examples={self.max_examples}"
            if notes is not None:
                notes.append(f"{cause} leaves out the last {len(chosen) - self.max_examples:,} examples.")
            chosen = chosen[: self.max_examples]
        # A slice leaves a mapped set on the disk.
        return chosen if split in PARTS or not len(chosen) else slice(chosen[0], chosen[-1] + 1), cause

    def _split(self) -> tuple[str, int | None, int | None]:
        match = re.fullmatch(r"([^\[\]]+?)(?:\[(-?\d+)?:(-?\d+)?\])?", self.split.replace(" ", ""))
        if not match:
            raise InputError(f"Cannot read split={self.split}. Write it as train, test or train[:50000].")
        return match[1], int(match[2]) if match[2] else None, int(match[3]) if match[3] else None

    def _stored_split(self) -> str:
        split = self._split()[0]
        return "train" if split in PARTS else split if str(self.data).startswith("tfds:") else SPLITS.get(split, split)

    def _whole(self) -> tuple[np.ndarray, cache.Facts]:
        with ExitStack() as closing:
            sources, split = self._sources(closing), self._stored_split()

            def make(file: IO[bytes]) -> tuple[np.ndarray, cache.Facts]:
                stored = self._read(sources)
                if sides := self._two_sides(*stored):
                    return self._converted_sides(sides, stored, file, is_training=split == "train")
                return self._converted(stored[0], file, sources[0].packed)

            if not all(places := [source.place for source in sources]):
                examples, facts = make(closing.enter_context(cache.scratch()))
            else:
                reading = (self._size(), self.channels, self.layout, self.value_range, self.label_type)
                pairing = (self.direction, self.paired, self._has_sides and not self._derivation)
                stamp = " ".join(source.stamp for source in sources)
                examples, facts = cache.cached((*places, split, *reading, *pairing), stamp, make)
        if facts["unreadable"] and not (self.skip_unreadable and len(examples)):
            verb = "used" if self._has_sides else "read"
            raise InputError(_name_unreadable(facts["unreadable"], verb, can_skip=len(examples) > 0))
        return examples, facts

    def _sources(self, closing: ExitStack) -> list[Source]:
        """Opens the data, and then the inputs if they are a second source."""
        sources = [self._open(closing)]
        if self._has_second_source:
            with _named(self.inputs, "inputs="):
                sources.append(_opened(self.inputs, closing, tuple(derived.NAMES)))
        return sources

    def _read(self, sources: list[Source]) -> list[Stored]:
        stored = [sources[0].read(self._stored_split())]
        with _named(self.inputs, "inputs="):
            return stored + [source.read(self._stored_split()) for source in sources[1:]]

    def _open(self, closing: ExitStack) -> Source:
        return _opened(self.data, closing)


def _as_source(data: Any) -> str | InMemory:
    if isinstance(data, str | InMemory):
        return data
    return str(data.absolute()) if isinstance(data, Path) else InMemory(data)


def _name(data: Any) -> str:
    return data.name if isinstance(data, InMemory) else str(data)


@contextmanager
def _named(data: Any, prefix: str = "") -> Iterator[None]:
    """Names the source in each InputError. A Python object's other errors are the user's, and keep their traceback."""
    try:
        with damage_named(data) if isinstance(data, str) else nullcontext():
            yield
    except InputError as error:
        raise type(error)(f"{prefix}{_name(data)}: {error}") from error.__cause__


def _opened(data: Any, closing: ExitStack, other_names: tuple[str, ...] = ()) -> Source:
    if isinstance(data, InMemory):
        return Source(data.read)
    if named.is_name(data):
        return named.open_named(data, closing)
    path = Path(data).expanduser()
    if data.startswith("tfds:") or is_prepared(path):
        return open_tfds(str(path) if path.is_dir() else data.removeprefix("tfds:"))
    hint = suggest(data, other_names or named.NAMES, listing="/" not in data)
    require(data and path.exists(), f"There is no such file, folder or named set. {hint}")
    return open_path(path, closing)


def _part(count: int, name: str) -> np.ndarray:
    """Returns the rows of a part. A random fifth is held out, always the same. The order is random too."""
    held_out, fit = np.split(np.random.RandomState(0).permutation(count), [count // 5])
    return fit if name == "fit" else held_out


def _name_unreadable(unreadable: dict[str, str], verb: str, can_skip: bool) -> str:
    lines = [f"{name} ({why})" for name, why in unreadable.items()]
    listing = "; ".join(lines[:_MAX_NAMED])
    if len(lines) > _MAX_NAMED:
        files.write(report := files.cache_root() / "unreadable.txt", "\n".join(lines).encode() + b"\n")
        listing += f"; and the rest that {report} lists"
    remedy = "Mend or remove them, or set skip_unreadable=True." if can_skip else "No image is left."
    return f"{len(lines):,} of its files cannot be {verb}: {listing}.\n{remedy}"
