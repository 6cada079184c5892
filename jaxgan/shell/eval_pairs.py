"""Finding the target of each translated file, for `jaxgan eval` with paired metrics."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxgan.data.sides import Side, are_side_by_side, partners
from jaxgan.errors import InputError, require
from jaxgan.shell.eval_data import Read


def rows_for_targets(samples: Read, reference: Read) -> tuple[np.ndarray, str]:
    """Returns the row of the samples for each row of the reference, and how those were matched.

    Every picture must have a partner, since the splits of a set often share some names.
    """
    results, targets = samples.dataset, reference.dataset
    with samples.spec.input_pictures() as ours, reference.spec.input_pictures() as theirs:
        require(
            reference.spec._has_sides or not _holds_pairs(theirs.side) or _holds_pairs(ours.side),
            f"The pictures of {targets.name} look like pairs side by side. Set direction=AtoB or BtoA, as in training.",
        )
        a, b = _of_rows(theirs.side, reference), _of_rows(ours.side, samples)
    require(
        results.summary.shape == targets.summary.shape,
        f"The results are ({results.summary}), and the targets are ({targets.summary}). Set channels=3.",
    )
    pairs = partners(a, b, loosely=True)
    if a.names is None or b.names is None:
        counts = f"{results.name} has {len(results):,} images and {targets.name} has {len(targets):,}"
        require(pairs, f"{counts}, so they cannot be paired in order. Choose the split= that was translated.")
        return np.arange(len(results)), "in order"
    _check_partners(b.names, {row for _, row in pairs}, results.name, targets.name)
    _check_partners(a.names, {row for row, _ in pairs}, targets.name, results.name)
    return np.array([row for _, row in pairs]), "by name"


def _holds_pairs(side: Side) -> bool:
    return side.names is not None and are_side_by_side(side.pictures)


def _of_rows(side: Side, read: Read) -> Side:
    """Keeps the files that became rows. Of pairs these are the inputs, whose names their translations keep."""
    spec, data = read
    side = side.only([row for row in range(len(side)) if side.pictures.name(row) not in data.skipped])
    side = replace(side, is_half=False)  # halves match each other by row, but these must match by name
    require(len(side) == len(data), f"Some files of {data.name} are skipped, so its rows cannot be paired safely.")
    if str(spec.data).endswith(".npz") and spec.split == "train":
        with np.load(Path(str(spec.data)).expanduser()) as file:  # `jaxgan translate` saves the inputs' names
            if "names" in file and file["names"].shape == (len(data),):
                return replace(side, names=file["names"].astype(str).tolist())
    return side


def _check_partners(names: list[str], paired: set[int], own: str, other: str) -> None:
    if lonely := [name for row, name in enumerate(names) if row not in paired]:
        more = f" and {len(lonely) - 1:,} more" if len(lonely) > 1 else ""
        raise InputError(
            f"{other} has no one partner for {lonely[0]}{more} of {own}.\n"
            "Give each result its target's name, as `jaxgan translate` does, and choose the split= that was translated."
        )
