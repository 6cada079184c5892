"""Reading the labels that a user gives a trained generator."""

import unicodedata
from typing import Any

import jax
import numpy as np

from jaxgan.data.dataset import Condition, Summary
from jaxgan.errors import InputError, require, suggest

ALL = "all"


def means_all(label: Any, data: Summary) -> bool:
    """Says whether a label asks for each class in turn. A class may itself have that name."""
    return isinstance(label, str) and label == ALL and bool(data.classes) and ALL not in data.classes


def label_rows(label: Any, count: int | None, data: Summary) -> Any:
    """Returns labels as the data has them: a row for each of `count` samples, or one row for all.

    Only their shapes are checked where they are traced.
    """
    if count and means_all(label, data):
        classes = np.flatnonzero(data.class_counts).astype(np.int32)
        return classes.repeat(-(-count // len(classes)))[:count]
    rows = _conditions(label, data.condition) if data.condition else _class_numbers(label, data.classes)
    require(
        count is None or len(rows) in (1, count),
        f"There are {len(rows):,} labels for {count} samples. Give one, or one for each.",
    )
    return rows


def _class_numbers(label: Any, classes: tuple[str, ...]) -> Any:
    is_traced = isinstance(label, jax.core.Tracer)
    labels = label if is_traced else np.asarray(label)
    require(labels.ndim <= 1, f"A label is a class's name or number, and these have shape {labels.shape}.")
    if is_traced:
        return labels.reshape(-1)
    if labels.dtype.kind in "bf" and not (labels % 1).any():
        labels = labels.astype(int)
    numbers, is_named = {str(number): number for number in range(len(classes))}, labels.dtype.kind in "UO"
    if is_named:  # macOS and keyboards spell an accent differently
        numbers |= {unicodedata.normalize("NFC", name): number for number, name in enumerate(classes)}
    given, places = np.unique(labels.astype(str), return_inverse=True)
    names = [unicodedata.normalize("NFC", name) for name in given]
    for name in names:
        if name not in numbers:
            raise InputError(f"There is no class {name}. {_hint(name, classes, is_named)}")
    return np.array([numbers[name] for name in names], np.int32)[places.reshape(-1)]


def _hint(name: str, classes: tuple[str, ...], is_named: bool) -> str:
    if name in classes and not is_named:
        return "A number counts the classes from 0. Give a class's name as text."
    if "." in name and all(other.lstrip("-").isdecimal() for other in classes):
        return "If they are numbers, train with label_type=numbers."
    return suggest(name, classes)


def _conditions(label: Any, condition: Condition) -> Any:
    labels, wanted = label, f"A label of this run is {condition}"
    if not isinstance(label, jax.core.Tracer):
        try:
            numbers = label.split(",") if isinstance(label, str) else label
            labels = np.asarray(numbers, np.float32 if condition.standardization else None)
        except (ValueError, TypeError):
            raise InputError(f"{wanted}, not {str(label)[:40]}.") from None
        require(labels.dtype == condition.dtype, f"{wanted}, in uint8, not {labels.dtype}.")
        require(np.isfinite(labels).all(), "The labels hold NaN or infinity.")
    shape = condition.shape
    spellings = [shape, shape[:-1]] if shape[-1] == 1 else [shape]  # a last axis of 1 may be left out
    fits = labels.shape in spellings or labels.shape[1:] in spellings
    if not fits and labels.shape[-len(shape) :] == (shape[-1], *shape[:-1]) and labels.ndim <= len(shape) + 1:
        return labels.reshape(-1, shape[-1], *shape[:-1]).transpose(0, *range(2, len(shape) + 1), 1)  # channels first
    require(fits, f"{wanted}. Give one, or one for each sample, not an array of shape {labels.shape}.")
    return labels.reshape(-1, *shape)
