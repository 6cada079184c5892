"""Converting the two sides of image-to-image data: the targets become the examples, and the inputs their labels."""

from collections import Counter
from collections.abc import Mapping
from typing import IO, NamedTuple

import numpy as np

from jaxgan.data import cache
from jaxgan.data.convert import choose_size, convert, survey
from jaxgan.data.decode import Size
from jaxgan.data.sides import Side, are_domains, partners
from jaxgan.errors import require


class Sides(NamedTuple):
    inputs: Side
    targets: Side
    is_paired: bool
    lonely: dict[str, str]  # the files that have no partner


def matched(inputs: Side, targets: Side, paired: bool | None) -> Sides:
    """Pairs the files by name. With `paired=None`, it does so if most names match, but not for trainA and trainB."""
    rows = partners(inputs, targets, loosely=bool(paired))
    if paired is None:
        paired = 4 * len(rows) > len(inputs) + len(targets) and not are_domains(inputs)
    if not paired:
        return Sides(inputs, targets, False, {})
    one, other = (f"{side.title} ({len(side):,} images, such as {side.pictures.name(0)})" for side in (inputs, targets))
    require(
        rows,
        f"Nothing in {one} has a partner in {other}.\nGive partners the same name. If there are no pairs, use a recipe "
        "for two domains, such as cyclegan_fast, which sets paired=False.",
    )
    kept = tuple(zip(*rows, strict=True))
    lonely = {
        side.pictures.name(row): f"no one file in {other_side.title} has its name"
        for side, own, other_side in zip((inputs, targets), kept, (targets, inputs), strict=True)
        for row in sorted(set(range(len(side))).difference(own))
    }
    return Sides(inputs.only(kept[0]), targets.only(kept[1]), True, lonely)


def converted(
    sides: Sides, size: Size | None, channels: tuple[int | None, int | None], file: IO[bytes]
) -> tuple[np.ndarray, cache.Facts]:
    """Decodes the targets into `file` at `size`. `channels` are the inputs' and the targets'."""
    inputs, targets = sides.inputs.pictures, sides.targets.pictures
    seen = {row: found.original for row, found in survey(targets).items()}
    down, up = 1, 1
    if sides.is_paired:
        down, up = _factors([(found.original, seen[row]) for row, found in survey(inputs).items() if row in seen])
    height, width = size or (max(side // down, 1) * down for side in choose_size(list(seen.values())))
    require(
        height % down == width % down == 0,
        f"Its inputs are {down} times smaller than its targets, so image_size must be a multiple of {down}.",
    )
    with cache.scratch() as scratch:
        first = convert(inputs, (height * up // down, width * up // down), channels[0], scratch, maps=True)
    second = convert(
        targets, (height, width), channels[1], file, first.unreadable if sides.is_paired else (), maps=True
    )
    labels = first.examples
    count = "" if sides.is_paired else f", {len(labels):,} images"
    notes = [f"Inputs: {sides.inputs.title}{count}. Targets: {sides.targets.title}."]
    if size is None and second.is_resized:
        notes.append(f"The targets were cropped and resized to {height}x{width}. Set image_size to choose.")
    unreadable, skipped = {}, {}
    for own, done, other in ((inputs, first, targets), (targets, second, inputs)):
        for row, why in sorted(done.unreadable.items()):
            unreadable[own.name(row)] = why
            if sides.is_paired:
                skipped[other.name(row)] = "its partner cannot be read"
    if sides.is_paired:
        notes += _doubts(sides, first.originals, second.originals)
        if second.unreadable:
            labels = labels[[row not in second.unreadable for row in sorted(first.originals)]]
    return second.examples if len(labels) else second.examples[:0], {
        "labels": labels,
        "classes": [],
        "notes": notes,
        "skipped": {name: why for name, why in skipped.items() if name not in unreadable},
        "unreadable": sides.lonely | unreadable,
        "is_paired": sides.is_paired,
        "labels_are": "inputs",
    }


def _factors(sizes: list[tuple[Size, Size]]) -> tuple[int, int]:
    """Returns the whole factors by which most inputs are smaller, and larger, than their targets."""

    def factor(small: Size, large: Size) -> int:
        whole = max(round(max(large) / max(small)), 1)
        return whole if all(abs(a * whole - b) < whole for a, b in zip(small, large, strict=True)) else 1

    counts = Counter((factor(one, other), factor(other, one)) for one, other in sizes)
    return next((factors for factors, count in counts.items() if 2 * count > len(sizes)), (1, 1))


def _doubts(sides: Sides, inputs: Mapping[int, Size], targets: Mapping[int, Size]) -> list[str]:
    """Returns notes on pairs that may be none. Refuses two of different shapes, whose crops would not line up."""
    for row in sorted(inputs.keys() & targets.keys()):
        (a, b), (c, d) = inputs[row], targets[row]
        require(
            abs(a * d - b * c) < max(a, b, c, d),  # within a pixel of the smaller one
            f"{sides.inputs.pictures.name(row)} is {a}x{b} and {sides.targets.pictures.name(row)} is {c}x{d}, so they "
            "do not line up. Give partners the same shape.",
        )
    if sides.inputs.is_half and inputs:
        ((height, width), count), *_ = Counter(inputs.values()).most_common()
        narrow = sorted(row for row, (a, b) in inputs.items() if 4 * b * height <= 3 * a * width)
        if narrow and 2 * count > len(inputs):
            name = sides.inputs.pictures.name(narrow[0])
            return [
                f"{len(narrow):,} of its pictures, such as {name}, are narrower than the rest, and may be no pairs."
            ]
    if are_domains(sides.inputs):
        return ["Files of one name are taken for pairs, though folders that are named like these seldom hold any."]
    return []
