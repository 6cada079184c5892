"""`jaxgan data`: what the trainer would see."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.data.arrays import extremes
from jaxgan.data.dataset import Dataset
from jaxgan.data.spec import DataSpec
from jaxgan.errors import InputError, require
from jaxgan.plots import pictures
from jaxgan.system import files, outputs
from jaxgan.system.console import say


def show_data(source: str, out: Path | None, overrides: Sequence[str]) -> None:
    kind = out and out.suffix.lower()
    require(kind in (None, ".png", ".npz"), f"Cannot write {out}. Name a .png or .npz file.")
    spec = DataSpec(data=source)
    if overrides:
        from jaxgan.shell.overrides import apply  # which imports JAX

        require(not any(word.startswith("data=") for word in overrides), "The source is given twice.")
        spec = apply(spec, overrides, {})
    if out := out and outputs.local_path(out):
        for data in (source, spec.inputs):
            outputs.check_is_outside(out, data if isinstance(data, str) else None)
        outputs.check_may_replace(out, "data")

    dataset = spec.load()
    summary, (least, most) = dataset.summary, extremes([dataset.examples])
    say("\n  ".join([str(summary), *dataset.notes, *_hint_of_sides(spec, dataset)]))
    say(f"Values: {dataset.examples.dtype}, {least:g} to {most:g}\nFingerprint: {summary.fingerprint}")
    if summary.condition:
        say(f"Fingerprint of the labels: {summary.condition.fingerprint}")
    tables = {"Classes": zip(summary.classes, summary.class_counts, strict=True), "Skipped": summary.skipped.items()}
    for title, rows in tables.items():
        if lines := [f"  {name}: {value}" for name, value in rows]:
            say("\n".join([f"{title}:", *lines]))
    if out is None:
        return
    with outputs.output(out, "data"):
        if kind == ".png":
            pictures.save_png(_preview(dataset), out)
        else:
            named: dict[str, Any] = {summary.kind: dataset.examples}
            if dataset.labels is not None:
                named["labels" if dataset.paired else "unpaired_labels"] = dataset.labels
            if dataset.classes:
                named["classes"] = np.array(dataset.classes)
            with files.replacing(out) as file:
                np.savez(file, **named)
    say(f"Wrote {out}")


def _hint_of_sides(spec: DataSpec, dataset: Dataset) -> list[str]:
    """Data is only read as image to image when a setting says so, which the recipes for that do."""
    if dataset.summary.is_images and not dataset.summary.condition:
        with suppress(InputError), replace(spec, direction="AtoB").input_pictures() as inputs:
            if inputs.notes:
                return [f"For image to image, set direction=AtoB (the inputs are then {inputs.side.title}) or BtoA."]
    return []


def _preview(dataset: Dataset) -> np.ndarray:
    """Shows each input left of its target. Unpaired ones are in no relation."""
    if np.ndim(dataset.labels) != 4 or not dataset.summary.is_images:
        return pictures.picture(dataset.some(100 if dataset.summary.is_images else 5_000))
    some = dataset.subset(min(50, len(dataset), len(dataset.labels)))
    return pictures.picture(some.examples, some.labels)
