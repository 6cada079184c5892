"""The settings that say which data to use, and the way from them to a Dataset."""

import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxgan.data import cache, named
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.folders import PARTS, SPLITS
from jaxgan.data.indexed import Indexable, InMemory
from jaxgan.data.paths import open_path
from jaxgan.data.reading import Reading
from jaxgan.data.source import Source
from jaxgan.data.tfds import is_prepared, open_tfds
from jaxgan.data.trees import damage_named
from jaxgan.errors import InputError, require, suggest
from jaxgan.system import files

_MAX_NAMED = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class DataSpec(Reading):
    data: str | Path | Dataset | Indexable | InMemory
    split: str = "train"
    max_examples: int | None = None  # a split that has more is cut to its first so many
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        Reading.__post_init__(self)
        most = self.max_examples
        require(most is None or most > 0, f"max_examples must be at least 1, or None, not {most}.")
        if not isinstance(self.data, str | InMemory):
            data = str(self.data.absolute()) if isinstance(self.data, Path) else InMemory(self.data)
            object.__setattr__(self, "data", data)

    def load(self) -> Dataset:
        split, start, stop = self._split()
        name = self.data.name if isinstance(self.data, InMemory) else str(self.data)
        try:
            examples, facts = self._whole()
            chosen = _part(len(examples), split) if split in PARTS else np.arange(len(examples))
            require(
                max(abs(start or 0), abs(stop or 0)) <= len(chosen),
                f"split={self.split} reaches past its {len(chosen):,} examples.",
            )
        except InputError as error:
            raise InputError(f"{name}: {error}") from error.__cause__
        notes, labels, classes = facts["notes"], facts["labels"], facts["classes"]
        chosen, cause = chosen[start:stop], f"split={self.split}"
        if self.max_examples and len(chosen) > self.max_examples:
            cause = f"max_examples={self.max_examples}"
            notes.append(f"{cause} leaves out the last {len(chosen) - self.max_examples:,} examples.")
            chosen = chosen[: self.max_examples]
        # A slice leaves a mapped set on the disk.
        rows = chosen if split in PARTS or not len(chosen) else slice(chosen[0], chosen[-1] + 1)
        if labels is not None and labels.dtype == np.int32:
            if lost := len(np.setdiff1d(labels, labels[rows])):
                notes.append(f"{cause} leaves {lost:,} of the classes with no example.")
            classes = classes or list(map(str, range(labels.max() + 1)))
            if empty := len(classes) - len(np.unique(labels)):
                notes.append(f"{empty:,} of its {len(classes):,} classes have no example.")
        labels = None if labels is None else labels[rows]
        skipped = facts["unreadable"] | facts["skipped"]
        return Dataset(examples[rows], labels, classes, f"{name} {self.split}", notes, skipped)

    def reference(self, split: str, like: Summary) -> Dataset:
        """Loads another split, at the size and the channels of the one that is trained on."""
        parts = [spec._split()[0] for spec in (self, replace(self, split=split))]
        require(parts != ["train", "held_out"], "held_out is a part of train, which is trained on. Train on split=fit.")
        channels = like.shape[2] if like.is_images else self.channels
        return replace(self, split=split, max_examples=None, channels=channels).like(like).load()

    def like(self, other: Summary) -> "DataSpec":
        """Returns the settings that read this data at another set's size, and its labels as that set's were read."""
        size: Any = other.shape[:2] if other.is_images else None
        return replace(self, image_size=size, label_type="numbers" if other.condition else self.label_type)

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
            if not isinstance(self.data, InMemory):  # whose errors are the user's own, and keep their traceback
                closing.enter_context(damage_named(self.data))
            source, split = self._open(closing), self._stored_split()

            def make(file: IO[bytes]) -> tuple[np.ndarray, cache.Facts]:
                return self._converted(source.read(split), file, source.packed)

            if source.place is None:
                examples, facts = make(closing.enter_context(cache.scratch()))
            else:
                reading = (self._size(), self.channels, self.layout, self.value_range, self.label_type)
                examples, facts = cache.cached((source.place, split, *reading), source.stamp, make)
        if facts["unreadable"] and not (self.skip_unreadable and len(examples)):
            raise InputError(_name_unreadable(facts["unreadable"], can_skip=len(examples) > 0))
        return examples, facts

    def _open(self, closing: ExitStack) -> Source:
        if isinstance(self.data, InMemory):
            return Source(self.data.read)
        text = str(self.data)
        if named.is_name(text):
            return named.open_named(text, closing)
        path = Path(text).expanduser()
        if text.startswith("tfds:") or is_prepared(path):
            return open_tfds(str(path) if path.is_dir() else text.removeprefix("tfds:"))
        hint = suggest(text, named.NAMES, listing="/" not in text)
        require(text and path.exists(), f"There is no such file, folder or named set. {hint}")
        return open_path(path, closing)


def _part(count: int, name: str) -> np.ndarray:
    """Returns the rows of a part. A random fifth is held out, always the same. The order is random too."""
    held_out, fit = np.split(np.random.RandomState(0).permutation(count), [count // 5])
    return fit if name == "fit" else held_out


def _name_unreadable(unreadable: dict[str, str], can_skip: bool) -> str:
    lines = [f"{name} ({why})" for name, why in unreadable.items()]
    listing = "; ".join(lines[:_MAX_NAMED])
    if len(lines) > _MAX_NAMED:
        files.write(report := files.cache_root() / "unreadable.txt", "\n".join(lines).encode() + b"\n")
        listing += f"; and the rest that {report} lists"
    remedy = "Mend or remove them, or set skip_unreadable=True." if can_skip else "No image is left."
    return f"{len(lines):,} of its files cannot be read: {listing}.\n{remedy}"
