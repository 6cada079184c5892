"""A data set as training sees it."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxgan.errors import require


@dataclass(frozen=True)
class Summary:
    """What a run keeps of its data: enough to sample without it, and to notice when it has changed."""

    name: str
    count: int
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    class_counts: tuple[int, ...]
    fingerprint: str
    skipped: dict[str, str]  # files, and why

    @property
    def is_images(self) -> bool:
        return len(self.shape) == 3

    def __str__(self) -> str:
        classes = f"{len(self.classes):,} classes" if self.classes else "no labels"
        kind = "images" if self.is_images else "vectors"
        return f"{self.name}, {self.count:,} {kind} of {'x'.join(map(str, self.shape))}, {classes}"


class Dataset:
    """uint8 NHWC images or float32 vectors, in memory or mapped, with optional labels that index class names."""

    def __init__(
        self,
        examples: Any,
        labels: Any = None,
        classes: Sequence[str] = (),
        name: str = "array",
        notes: Sequence[str] = (),
        skipped: Mapping[str, str] | None = None,
    ) -> None:
        self.examples, self.name = np.asarray(examples), name
        self.labels = None if labels is None else np.asarray(labels)
        self.notes, self.skipped = list(notes), dict(skipped or {})  # how it was read; what was left out, and why
        shape, dtype = self.examples.shape, self.examples.dtype
        require(
            (dtype == np.uint8 and len(shape) == 4 and shape[3] in (1, 3)) or (dtype == np.float32 and len(shape) == 2),
            f"{name}: examples must be uint8 NHWC with 1 or 3 channels, or float32 vectors, not {dtype} of {shape}.",
        )
        require(self.examples.size, f"{name} holds no examples.")
        self.classes = () if self.labels is None else self._check_labels(self.labels, tuple(map(str, classes)))

    def _check_labels(self, labels: np.ndarray, classes: tuple[str, ...]) -> tuple[str, ...]:
        require(
            labels.shape == (len(self),) and labels.dtype.kind in "iu" and labels.min() >= 0,
            f"{self.name}: labels must be {len(self):,} integers from 0 up, one for each example.",
        )
        classes = classes or tuple(map(str, range(int(labels.max()) + 1)))
        require(labels.max() < len(classes), f"{self.name}: label {labels.max()} has no class name.")
        return classes

    def __len__(self) -> int:
        return len(self.examples)

    def __str__(self) -> str:
        lines = [str(self.summary), *self.notes]
        for reason, count in Counter(self.skipped.values()).most_common(5):
            first = next(name for name, why in self.skipped.items() if why == reason)
            lines.append(f"Skipped {first}{f' and {count - 1:,} more' if count > 1 else ''}: {reason}.")
        return "\n  ".join(lines)

    def some(self, count: int) -> np.ndarray:
        """Up to `count` examples, chosen at random but always the same, in the set's order."""
        return self.examples[np.sort(np.random.RandomState(0).permutation(len(self))[:count])]

    @cached_property
    def summary(self) -> Summary:
        digest = hashlib.sha256(f"{self.examples.shape}".encode())
        for block in blocks(self.examples):
            digest.update(np.ascontiguousarray(block).data)
        counts: list[int] = []
        if self.labels is not None:
            labels = self.labels.astype("<i4")
            digest.update(labels.data)
            counts = np.bincount(labels, minlength=len(self.classes)).tolist()
        shape = self.examples.shape[1:]
        return Summary(self.name, len(self), shape, self.classes, tuple(counts), digest.hexdigest(), self.skipped)


def blocks(array: np.ndarray, size: int = 2**24) -> Iterator[np.ndarray]:
    """An array's rows, some megabytes at a time, so that a mapped one is never in memory whole."""
    rows = max(size // max(array[:1].nbytes, 1), 1)
    return (array[first : first + rows] for first in range(0, len(array), rows))
