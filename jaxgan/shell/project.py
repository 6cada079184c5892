"""`jaxgan project`: reads pictures as the run's data was read, and writes what the search finds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.spec import DataSpec
from jaxgan.errors import require
from jaxgan.plots import pictures
from jaxgan.sampling.export import Export
from jaxgan.sampling.run import Run
from jaxgan.shell.overrides import apply, split
from jaxgan.shell.sample import is_one_picture, names_a_file, read_labels, read_picture
from jaxgan.system import files, outputs
from jaxgan.system.console import say


def save_projection(
    open_run: Callable[[], Run | Export], source: str, overrides: Sequence[str], out: Path, label: Any, **options: Any
) -> None:
    path, kind = outputs.local_path(out), out.suffix.lower()
    require(kind in (".png", ".npz"), f"Cannot write {out}. Name a .png or .npz file.")
    run = open_run()
    run.check_can_project()
    for data in (source, run.data_path):
        outputs.check_is_outside(path, data)

    with outputs.output(path, "project"):
        targets = _read(source, overrides, run.data)
        say(f"Input: {targets}")
        if names_a_file(label, run):
            label = read_labels(label, run.data.condition)
        elif label is None and run.is_conditional:
            label = _own_labels(targets, run.data)
        found = run.project(targets.examples, label, **options)
        if kind == ".png":
            pictures.save_png(pictures.picture(found.images, targets.examples), path)
        else:
            arrays: dict[str, Any] = found._asdict() | {"classes": np.array(run.classes) if run.classes else None}
            with files.replacing(path) as file:
                np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    error = np.mean([np.abs(a.astype(int) - b).mean() for a, b in zip(found.images, targets.examples, strict=True)])
    say(f"Wrote {len(targets):,} projections to {path}. A pixel is off by {error:.1f} of 255 on average.")


def _read(source: str, overrides: Sequence[str], like: Summary) -> Dataset:
    if is_one_picture(source):
        require(not overrides, f"{source} is one picture, to which {' '.join(overrides)} does not apply.")
        return Dataset(read_picture(outputs.local_path(source), like.shape)[None], name=source)
    fixed = sorted(split(overrides).keys() & {"data", "image_size", "channels"})
    require(not fixed, f"INPUT is read at the run's size and channels. Leave out {', '.join(fixed)}.")
    return apply(DataSpec(data=source, channels=like.shape[2]).like(like), overrides, {}).load()


def _own_labels(targets: Dataset, trained: Summary) -> Any:
    """Classes are matched by name, since a part of the data may number them differently."""
    if trained.condition:
        return targets.labels
    names = np.array(targets.classes)[targets.labels] if targets.classes else None
    if names is not None and set(names) <= set(trained.classes):
        say("Classes: the input's own")
        return names
    say("Classes: the best for each picture, since the input has none, or others than the run's")
    return None
