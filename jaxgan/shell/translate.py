"""`jaxgan translate`: reads the input side of any source, and writes its translations as the output's name asks."""

import math
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jaxgan.data import cache
from jaxgan.data.convert import copy
from jaxgan.data.inputs import InputPictures
from jaxgan.data.spec import DataSpec
from jaxgan.errors import require
from jaxgan.plots import pictures
from jaxgan.sampling.generator import TrainedGenerator
from jaxgan.sampling.run import Run
from jaxgan.sampling.translator import Translator
from jaxgan.shell.eval_data import recorded_spec
from jaxgan.shell.overrides import apply, split
from jaxgan.shell.sample import is_one_picture, kind_of_output, names_a_file, read_labels, save_each
from jaxgan.system import files, outputs
from jaxgan.system.console import progress, say

MAX_SHOWN_PIXELS = 100_000_000  # of the results in one .png


class Translated(NamedTuple):
    name: str
    picture: np.ndarray
    result: np.ndarray


def save_translations(
    open_run: Callable[[], TrainedGenerator], source: str, overrides: Sequence[str], out: str, label: Any, reverse: bool
) -> None:
    path, kind = outputs.local_path(out), kind_of_output(out, (".png", ".npz"))
    run = open_run()
    translator, spec = run.translator(reverse), _spec(run, source, overrides, reverse)
    for data in (source, run.data_path, spec.inputs if isinstance(spec.inputs, str) else None):
        outputs.check_is_outside(path, data)
    if is_one_picture(source) and spec.image_size is None:
        _check_size_in_header(source, translator)
    if run.sampler.is_steered and names_a_file(label, run):
        label = read_labels(label, run.data.condition)

    claim = outputs.output(path, "translate") if kind else nullcontext()
    with claim, run.context(), spec.input_pictures(translator.takes[2]) as inputs:
        say("\n  ".join([f"Input: {source}, {_so_many(len(inputs), 'picture')}", *inputs.notes]))
        found = progress(_translated(run, inputs, label, reverse), "Translating", len(inputs))
        if kind == ".png":
            count = _save_side_by_side(found, len(inputs), path)
        elif kind == ".npz":
            count = _save_array(found, path)
        else:
            names = _as_png(inputs.names)
            count = save_each(((names[name], result) for name, _, result in found), path)
    say(f"Wrote {_so_many(count, 'translation')} from step {run.step} to {path}")


def _so_many(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _spec(run: TrainedGenerator, source: str, overrides: Sequence[str], reverse: bool) -> DataSpec:
    """Reads the run's own data as training did. Other data is split only where it plainly has two sides."""
    given, trained = split(overrides), run.experiment if isinstance(run, Run) else recorded_spec(run)
    require("data" not in given, "INPUT is the data. Leave out data=.")
    whole = DataSpec(data=source)
    if is_one_picture(source) or run.sampler.is_steered:
        return apply(whole, overrides, {})
    sided = replace(whole, direction="BtoA" if (trained.direction == "BtoA") != reverse else "AtoB")
    derivation = trained.inputs if callable(trained.inputs) else None
    if source == trained.data or (
        run.data_path and outputs.local_path(source).resolve() == Path(run.data_path).resolve()
    ):
        reading = {name: getattr(trained, name) for name in ("channels", "layout", "value_range", "skip_unreadable")}
        if trained.inputs is None or (derivation and "inputs" not in given):
            return apply(replace(sided, inputs=derivation, **reading), overrides, {})
        return apply(replace(whole, **reading), overrides, {})
    sided = apply(sided, overrides, {})
    if given.keys() & {"direction", "paired", "layout"}:
        return sided
    with sided.input_pictures() as inputs:
        side = inputs.side
    # Training takes any two folders for the sides, but here they may be two albums, and a wide picture a panorama.
    is_panorama = side.is_half and (derivation or trained.paired is False)
    return apply(whole, overrides, {}) if side.is_guess or is_panorama else sided


def _check_size_in_header(source: str, translator: Translator) -> None:
    """Decoding hundreds of megapixels would take seconds and gigabytes. A damaged file is left to the reader."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with (
            suppress(OSError),
            warnings.catch_warnings(action="ignore"),
            Image.open(Path(source).expanduser()) as image,
        ):
            translator.check_size(image.size[::-1], source)
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _translated(run: TrainedGenerator, inputs: InputPictures, label: Any, reverse: bool) -> Iterator[Translated]:
    waiting: deque[tuple[str, np.ndarray]] = deque()

    def read() -> Iterator[np.ndarray]:
        for name, picture in inputs:
            run.translator(reverse).check_size(picture.shape, name)
            waiting.append((name, picture))
            yield picture

    return (Translated(*waiting.popleft(), result) for result in run.translations(read(), len(inputs), label, reverse))


def _save_side_by_side(found: Iterable[Translated], count: int, path: Path) -> int:
    shown = []
    for each in found:
        require(
            count * math.prod(each.result.shape[:2]) <= MAX_SHOWN_PIXELS,
            f"A .png shows up to {MAX_SHOWN_PIXELS / 1e6:g} megapixels of results. "
            "Name a folder ending in /, or take a part, as with 'split=test[:16]'.",
        )
        shown.append(each)
    sides = [pictures.padded([each.picture for each in shown]), pictures.padded([each.result for each in shown])]
    pictures.save_png(pictures.side_by_side(sides), path)
    return len(shown)


def _save_array(found: Iterable[Translated], path: Path) -> int:
    names: list[str] = []

    def rows() -> Iterator[np.ndarray]:
        shape = None
        for name, _, result in found:
            names.append(name)
            shape = shape or result.shape
            require(
                result.shape == shape,
                f"An .npz holds pictures of one size, and {name} differs from {names[0]}. "
                "Name a folder ending in /, or set image_size.",
            )
            yield result[None]

    with cache.scratch() as scratch:  # so that they may be larger than the memory
        images = copy(rows(), scratch)
        with files.replacing(path) as file:
            np.savez(file, images=images, names=np.array(names))
    return len(names)


def _as_png(names: Sequence[str]) -> dict[str, str]:
    """Maps a.jpg to a.png, or to a.jpg.png where another file would get that name too, in either case."""
    # An archive may hold names that lead out of the folder.
    paths = {name: PurePosixPath(*(part for part in name.split("/") if part != "..")) for name in names}
    wanted = Counter(str(path.with_suffix("")).casefold() for path in paths.values())
    chosen, taken = {}, set()
    for name, path in sorted(paths.items(), key=lambda item: item[1].suffix != ".png"):
        stem = str(path.with_suffix(""))
        stem = stem if wanted[stem.casefold()] == 1 or path.suffix == ".png" else str(path)
        while stem.casefold() in taken:
            stem += "_"
        taken.add(stem.casefold())
        chosen[name] = f"{stem}.png"
    return chosen
