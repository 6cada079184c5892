"""What stored labels mean: classes, or a condition of attributes, numbers or images."""

from collections.abc import Sequence

import numpy as np

from jaxgan.data import cache
from jaxgan.data.convert import Converted, convert
from jaxgan.data.dataset import are_images, blocks
from jaxgan.data.decode import MAX_SEGMENTS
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
        if not (abs(labels.astype(float)) < 2**62).all() or (labels % 1).any() or (labels == -1).all():
            return None
        labels = labels.astype(np.int64)
        if labels.min() >= 0 and labels.max() < _MAX_NUMBERED_CLASSES:
            return labels, classes
    names, numbers = np.unique(labels, return_inverse=True)
    return numbers, [name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names]


def as_condition(labels: np.ndarray, examples: Converted) -> np.ndarray:
    """Returns uint8 NHWC images or float32 numbers. Raises InputError, with the reason, for labels that are neither."""
    require(labels.dtype.kind in "biuf" and labels.size, "they are neither classes nor numbers")
    require(all(np.isfinite(block).all() for block in blocks(labels)), "they hold NaN or infinity")
    require(any((block != -1).any() for block in blocks(labels)), "they are all -1, which marks no label")
    labels = _channels_last(labels, examples)
    # Zeros and ones are a mask, and not a nearly black picture.
    if not are_images(labels) or all(block.max() <= 1 for block in blocks(labels)):
        labels = labels.astype(np.float32, copy=False)
    return _resized(labels, examples) if labels.ndim == 4 and examples.is_resized else labels


def _channels_last(labels: np.ndarray, examples: Converted) -> np.ndarray:
    """Arranges labels that are images or signals. Their size shows where the channels are, or else the examples do."""
    size = examples.stored_size or examples.examples.shape[1:-1]
    if labels.ndim == 3 and len(size) == 2:
        is_map = labels.shape[1:] == size or labels.dtype.kind in "bu" or examples.is_resized
        return labels[..., None] if is_map else labels
    if labels.ndim != 4 and (labels.ndim, len(size)) != (3, 1):
        return labels
    is_first, is_last = labels.shape[2:] == size, labels.shape[1:-1] == size
    if is_first == is_last:
        is_first = examples.is_channels_first or (labels.shape[1] in (1, 3) and labels.shape[-1] not in (1, 3))
    return np.moveaxis(labels, 1, -1) if is_first else labels


def _resized(labels: np.ndarray, examples: Converted) -> np.ndarray:
    """Crops and resizes images or maps as the examples were. Those of another size keep their share of it."""
    old = np.array(labels.shape[1:3])
    shares = old / (examples.stored_size or old)
    new = examples.examples.shape[1:3] * shares
    require(shares[0] == shares[1] and not (new % 1).any(), "their size cannot be scaled as that of the images is")
    height, width = new.astype(int).tolist()
    # Blending would invent classes in a segmentation map.
    if are_images(labels) and (labels.shape[3] == 3 or len(np.unique(next(blocks(labels)))) > MAX_SEGMENTS):
        with cache.scratch() as file:
            pictures = Pictures(range(len(labels)), labels.__getitem__)
            return convert(pictures, (height, width), labels.shape[3], file).examples
    scale = (old / new).min()
    rows, columns = (
        ((a - b * scale) / 2 + (np.arange(b) + 0.5) * scale).astype(int) for a, b in zip(old, new, strict=True)
    )
    return labels[:, rows[:, None], columns]
