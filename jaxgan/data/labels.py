"""What stored labels mean: classes, or a condition of attributes, numbers or images."""

from collections.abc import Sequence

import numpy as np

from jaxgan.data import cache
from jaxgan.data.convert import convert
from jaxgan.data.dataset import are_images, blocks
from jaxgan.data.source import Pictures
from jaxgan.errors import require

_MAX_NUMBERED_CLASSES = 100_000


def as_classes(labels: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, Sequence[str]] | None:
    """Returns class numbers and names, from whole numbers, one-hot rows or names. None for any other labels."""
    if sum(side > 1 for side in labels.shape[1:]) > 1:
        return None
    labels = labels.reshape(len(labels), -1)
    is_one_hot = labels.shape[1] > 1 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
    if not is_one_hot and (labels.shape[1] != 1 or labels.dtype.kind not in "biufSU"):
        return None
    labels = labels.argmax(axis=1) if is_one_hot else labels[:, 0]
    if labels.dtype.kind in "biuf":
        if not np.isfinite(labels).all() or (labels % 1).any() or (labels == -1).all():
            return None
        labels = labels.astype(np.int64)
        if labels.min() >= 0 and labels.max() < _MAX_NUMBERED_CLASSES:
            return labels, classes
    names, numbers = np.unique(labels, return_inverse=True)
    return numbers, [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names]


def as_condition(labels: np.ndarray, shape: tuple[int, ...], is_resized: bool) -> np.ndarray:
    """Returns uint8 NHWC images or float32 numbers. Raises InputError, with the reason, for labels that are neither.

    Args:
        shape: of one example.
        is_resized: the examples were cropped or resized to that shape, so labels that are images must be too.
    """
    require(labels.dtype.kind in "biuf" and labels.size, "they are neither classes nor numbers")
    require(all(np.isfinite(block).all() for block in blocks(labels)), "they hold NaN or infinity")
    require(any((block != -1).any() for block in blocks(labels)), "they are all -1, which marks no label")
    if len(shape) == 3 and labels.ndim in (3, 4):
        labels = _channels_last(labels, shape[:2], is_resized)
    # Zeros and ones are a mask, and not a nearly black picture.
    if not are_images(labels) or all(block.max() <= 1 for block in blocks(labels)):
        require(labels.ndim != 4 or not is_resized, "they are maps of numbers, which cannot be resized with the images")
        return labels.astype(np.float32, copy=False)
    if not is_resized or len(shape) != 3:
        return labels
    with cache.scratch() as file:
        pictures = Pictures(range(len(labels)), labels.__getitem__)
        return convert(pictures, (shape[0], shape[1]), labels.shape[3], file).examples


def _channels_last(labels: np.ndarray, size: tuple[int, ...], is_resized: bool) -> np.ndarray:
    if labels.ndim == 3:
        is_map = labels.shape[1:] == size or labels.dtype.kind in "bu" or is_resized
        return labels[..., None] if is_map else labels
    if size in (labels.shape[1:3], labels.shape[2:]):
        is_first = labels.shape[1:3] != size
    else:
        is_first = labels.shape[1] <= 4 < labels.shape[3]
    return labels.transpose(0, 2, 3, 1) if is_first else labels
