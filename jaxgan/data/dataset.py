"""A data set as training sees it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxgan.data.encoding import Standardization
from jaxgan.errors import require

_KINDS = {1: "vectors", 2: "signals", 3: "images"}  # by an example's number of axes


@dataclass(frozen=True)
class Condition:
    """Describes labels that are no classes: uint8 images, or float32 attributes and numbers of any shape."""

    shape: tuple[int, ...]
    fingerprint: str
    standardization: Standardization | None  # None for images
    is_paired: bool = True  # False for images of another domain, of which none belongs to any one example

    @property
    def dtype(self) -> str:
        return "float32" if self.standardization else "uint8"

    def __str__(self) -> str:
        if self.standardization is None:
            return f"an image of {_size(self.shape)}"
        return "a number" if self.shape == (1,) else f"{_size(self.shape)} numbers"


@dataclass(frozen=True)
class Summary:
    """What a run keeps of its data: enough to sample without it, and to notice when it has changed."""

    name: str
    count: int
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]
    fingerprint: str  # of the examples and their classes
    skipped: dict[str, str]  # files, and why
    standardization: Standardization | None = None  # of vectors and signals
    condition: Condition | None = None

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Summary":
        def made(kind: Any, fields: dict[str, Any]) -> Any:
            nested = {"standardization": Standardization, "condition": Condition}
            fields = fields | {name: made(inner, fields[name]) for name, inner in nested.items() if fields.get(name)}
            return kind(**{name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()})

        return made(Summary, fields)

    @property
    def is_images(self) -> bool:
        return len(self.shape) == 3

    @property
    def kind(self) -> str:
        return _KINDS[len(self.shape)]

    def identity(self, conditional: bool | None) -> str:
        """Returns a hash of all that a run sees of the data. Only a conditional run sees labels that are no classes."""
        if not (conditional and self.condition):
            return self.fingerprint
        order = "" if self.condition.is_paired else " unpaired"
        return hashlib.sha256(f"{self.fingerprint} {self.condition.fingerprint}{order}".encode()).hexdigest()

    def zeros(self, count: int, zeros: Callable[..., Any]) -> tuple[Any, Any]:
        """Returns examples and labels with the shapes and types of the data's, made by `zeros(shape, dtype)`."""
        shape, dtype = (self.condition.shape, self.condition.dtype) if self.condition else ((), "int32")
        examples = zeros((count, *self.shape), "uint8" if self.is_images else "float32")
        return examples, zeros((count, *shape), dtype)

    def __str__(self) -> str:
        labels = f"{len(self.classes):,} classes" if self.classes else "no labels"
        if condition := self.condition:
            unpaired = f"and unpaired inputs of {_size(condition.shape)}"
            labels = f"each labelled with {condition}" if condition.is_paired else unpaired
        return f"{self.name}, {self.count:,} {self.kind} of {_size(self.shape)}, {labels}"


class Dataset:
    """Examples and their labels, in memory or mapped from a file.

    Args:
        examples: uint8 images (N, H, W, 1 or 3), or float32 vectors (N, D) or signals (N, L, C).
        labels: None; N integers, which are classes; uint8 images; or any other array of N rows, which are numbers.
        classes: the names of the classes, by their numbers.
        paired: False says that the labels are any number of images from another domain, in no relation to the rows.
    """

    def __init__(
        self,
        examples: Any,
        labels: Any = None,
        classes: Sequence[str] = (),
        name: str = "array",
        notes: Sequence[str] = (),
        skipped: Mapping[str, str] | None = None,
        paired: bool = True,
    ) -> None:
        self.examples, self.name, self.paired = np.asarray(examples), name, paired
        self.notes, self.skipped = list(notes), dict(skipped or {})  # how it was read; what was left out, and why
        shape, dtype = self.examples.shape, self.examples.dtype
        require(
            are_images(self.examples) or (dtype == np.float32 and len(shape) in (2, 3)),
            f"{name}: examples must be uint8 NHWC with 1 or 3 channels, or float32 vectors or signals, "
            f"not {dtype} of {shape}.",
        )
        require(self.examples.size, f"{name} holds no examples.")
        self.labels: Any = None if labels is None else np.asarray(labels)
        self.classes: tuple[str, ...] = ()
        if not paired:
            is_usable = self.labels is not None and are_images(self.labels) and self.labels.size and not len(classes)
            require(is_usable, f"{name}: unpaired labels must be some uint8 NHWC images with 1 or 3 channels.")
        elif self.labels is not None and (len(classes) or (self.labels.ndim == 1 and self.labels.dtype.kind != "f")):
            self.classes = self._checked_classes(self.labels, tuple(map(str, classes)))
        elif self.labels is not None:
            self.labels = self._checked_conditions(self.labels)

    def _checked_classes(self, labels: np.ndarray, classes: tuple[str, ...]) -> tuple[str, ...]:
        require(
            labels.shape == (len(self),) and labels.dtype.kind in "iu" and labels.min() >= 0,
            f"{self.name}: labels of classes must be {len(self):,} integers from 0 up, one for each example.",
        )
        classes = classes or tuple(map(str, range(int(labels.max()) + 1)))
        require(labels.max() < len(classes), f"{self.name}: label {labels.max()} has no class name.")
        return classes

    def _checked_conditions(self, labels: np.ndarray) -> np.ndarray:
        require(
            labels.shape[:1] == (len(self),) and labels.size and labels.dtype.kind in "biuf",
            f"{self.name}: labels must be {len(self):,} rows of numbers, not {labels.dtype} of {labels.shape}.",
        )
        labels = labels[:, None] if labels.ndim == 1 else labels
        return labels if are_images(labels) else labels.astype(np.float32, copy=False)

    def __len__(self) -> int:
        return len(self.examples)

    def __str__(self) -> str:
        lines = [str(self.summary), *self.notes]
        for reason, count in Counter(self.skipped.values()).most_common(5):
            first = next(name for name, why in self.skipped.items() if why == reason)
            lines.append(f"Skipped {first}{f' and {count - 1:,} more' if count > 1 else ''}: {reason}.")
        return "\n  ".join(lines)

    def some_rows(self, count: int, seed: int = 0) -> np.ndarray:
        """Chooses up to `count` rows at random, since the first of a set may all be alike. They come in order."""
        return _some_rows(len(self), count, seed)

    def some(self, count: int) -> np.ndarray:
        """Returns up to `count` examples, which are always the same."""
        return self.examples[self.some_rows(count)]

    def subset(self, count: int | None) -> "Dataset":
        """Returns up to `count` examples with their labels, which are always the same. None keeps them all."""
        if count is None or count >= max(len(self), 0 if self.paired else len(self.labels)):
            return self
        labels = None if self.labels is None else self.labels[_some_rows(len(self.labels), count)]
        return Dataset(self.some(count), labels, self.classes, self.name, paired=self.paired)

    @cached_property
    def summary(self) -> Summary:
        digest, counts, condition = _digest(self.examples), [], None
        if self.classes:
            labels = self.labels.astype("<i4")
            digest.update(labels.data)
            counts = np.bincount(labels, minlength=len(self.classes)).tolist()
        elif self.labels is not None:
            labels = self.labels
            condition = Condition(labels.shape[1:], _digest(labels).hexdigest(), _measured(labels), self.paired)
        return Summary(
            name=self.name,
            count=len(self),
            shape=self.examples.shape[1:],
            classes=self.classes,
            class_counts=tuple(counts),
            fingerprint=digest.hexdigest(),
            skipped=self.skipped,
            standardization=_measured(self.examples),
            condition=condition,
        )


def are_images(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.ndim == 4 and array.shape[3] in (1, 3)


def blocks(array: np.ndarray, size: int = 2**24) -> Iterator[np.ndarray]:
    """Yields an array's rows some megabytes at a time, so that a mapped one is never in memory whole."""
    rows = max(size // max(array[:1].nbytes, 1), 1)
    return (array[first : first + rows] for first in range(0, len(array), rows))


def _some_rows(total: int, count: int, seed: int = 0) -> np.ndarray:
    return np.sort(np.random.RandomState(seed).permutation(total)[:count])


def _digest(array: np.ndarray) -> Any:
    digest = hashlib.sha256(f"{array.shape}".encode())
    for block in blocks(array):
        digest.update(np.ascontiguousarray(block).data)
    return digest


def _measured(array: np.ndarray) -> Standardization | None:
    return None if are_images(array) else Standardization.of(blocks(array))


def _size(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
