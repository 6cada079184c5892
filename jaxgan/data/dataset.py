"""A data set in memory."""

import hashlib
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

    def __str__(self) -> str:
        classes = f"{len(self.classes)} classes" if self.classes else "no labels"
        return f"{self.name}, {self.count:,} images of {'x'.join(map(str, self.shape))}, {classes}"


class Dataset:
    """uint8 NHWC images, with optional integer labels that index the class names."""

    def __init__(self, images: Any, labels: Any = None, classes: tuple[str, ...] = (), name: str = "array"):
        self.images, self.name = np.asarray(images), name
        self.labels = None if labels is None else np.asarray(labels)
        shape, dtype = self.images.shape, self.images.dtype
        require(
            dtype == np.uint8 and len(shape) == 4 and shape[3] in (1, 3),
            f"{name}: images must be uint8 of shape (count, height, width, 1 or 3), not {dtype} of {shape}.",
        )
        require(self.images.size, f"{name} holds no images.")
        self.classes = () if self.labels is None else self._check_labels(self.labels, tuple(classes))

    def _check_labels(self, labels: np.ndarray, classes: tuple[str, ...]) -> tuple[str, ...]:
        require(
            labels.shape == (len(self),) and labels.dtype.kind in "iu" and labels.min() >= 0,
            f"{self.name}: labels must be {len(self)} integers from 0 up, one for each image.",
        )
        classes = classes or tuple(map(str, range(int(labels.max()) + 1)))
        require(labels.max() < len(classes), f"{self.name}: label {labels.max()} has no class name.")
        return classes

    def __len__(self) -> int:
        return len(self.images)

    def part(self, rows: slice, name: str) -> "Dataset":
        return Dataset(self.images[rows], None if self.labels is None else self.labels[rows], self.classes, name)

    @cached_property
    def summary(self) -> Summary:
        digest = hashlib.sha256(f"{self.images.shape}".encode())
        digest.update(np.ascontiguousarray(self.images).data)
        counts: list[int] = []
        if self.labels is not None:
            labels = self.labels.astype("<i4")
            digest.update(labels.data)
            counts = np.bincount(labels, minlength=len(self.classes)).tolist()
        shape = self.images.shape[1:]
        return Summary(self.name, len(self), shape, self.classes, tuple(counts), digest.hexdigest())
