"""Converting the two sides of image-to-image data: the targets become the examples, and the inputs their labels."""

from collections import Counter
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


def matched(a: Side, b: Side, paired: bool | None, is_reversed: bool) -> Sides:
    """Pairs the files by name. With `paired=None`, it does so if most names match, but not for trainA and trainB."""
    rows = [(row, row) for row in range(len(a))] if a.names is b.names is not None else partners(a, b, bool(paired))
    if paired is None:
        paired = a.names is b.names is not None or (4 * len(rows) > len(a) + len(b) and not are_domains(a))
    lonely = {}
    if paired:
        require(
            rows,
            f"Nothing in {a.title} ({len(a):,} images, such as {a.pictures.name(0)}) has a partner in {b.title} "
            f"({len(b):,}, such as {b.pictures.name(0)}).\nGive partners the same name. If there are no pairs, use "
            "a recipe for two domains, such as cyclegan_fast, which sets paired=False.",
        )
        in_a, in_b = zip(*rows, strict=True)
        for side, kept, other in ((a, in_a, b), (b, in_b, a)):
            why = f"it has no one partner of its name in {other.title}"
            lonely |= {side.pictures.name(row): why for row in sorted(set(range(len(side))).difference(kept))}
        a, b = a.only(in_a), b.only(in_b)
    return Sides(b, a, paired, lonely) if is_reversed else Sides(a, b, paired, lonely)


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
        first = convert(inputs, (height * up // down, width * up // down), channels[0], scratch)
    second = convert(targets, (height, width), channels[1], file, first.unreadable if sides.is_paired else ())
    labels, notes = first.examples, []
    if size is None and second.is_resized:
        notes.append(f"The targets were cropped and resized to {height}x{width}. Set image_size to choose.")
    if sides.is_paired:
        _check_shapes(sides, first.originals, second.originals)
        if second.unreadable:
            labels = labels[[row not in second.unreadable for row in sorted(first.originals)]]
    unreadable = {
        pictures.name(row): why
        for pictures, done in ((inputs, first), (targets, second))
        for row, why in sorted(done.unreadable.items())
    }
    require(len(labels) or not len(second.examples), f"No input can be read, such as {next(iter(unreadable), '')}.")
    facts = {"labels": labels, "classes": [], "notes": notes, "unreadable": sides.lonely | unreadable}
    return second.examples, facts | {"is_paired": sides.is_paired, "labels_are": "inputs"}


def _factors(sizes: list[tuple[Size, Size]]) -> tuple[int, int]:
    """Returns the whole factors by which most inputs are smaller, and larger, than their targets."""

    def factor(small: Size, large: Size) -> int:
        whole = max(round(max(large) / max(small)), 1)
        return whole if all(abs(a * whole - b) < whole for a, b in zip(small, large, strict=True)) else 1

    counts = Counter((factor(one, other), factor(other, one)) for one, other in sizes)
    return next((factors for factors, count in counts.items() if 2 * count > len(sizes)), (1, 1))


def _check_shapes(sides: Sides, inputs: dict[int, Size], targets: dict[int, Size]) -> None:
    """Each picture is cropped about its centre, so two of different shapes would no longer line up."""
    for row in sorted(inputs.keys() & targets.keys()):
        (a, b), (c, d) = inputs[row], targets[row]
        require(
            abs(a * d - b * c) < max(a, b, c, d),  # within a pixel of the smaller one
            f"{sides.inputs.pictures.name(row)} is {a}x{b} and {sides.targets.pictures.name(row)} is {c}x{d}, so they "
            "do not line up. Give partners the same shape.",
        )
