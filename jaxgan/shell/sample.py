"""`jaxgan sample`: the kind of output follows from its name."""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxgan.data.dataset import Condition
from jaxgan.data.decode import SUFFIXES, decode_all, with_channels
from jaxgan.errors import InputError, require
from jaxgan.plots import pictures
from jaxgan.sampling.generator import MAX_SAMPLES, TrainedGenerator
from jaxgan.sampling.labels import label_rows, means_all
from jaxgan.system import files, outputs
from jaxgan.system.console import say

MAX_COUNTS = {".png": 10_000, ".gif": 1_024, ".npz": 1_000_000, "": MAX_SAMPLES}
COUNT, PER_CLASS = 100, 10


def save_samples(
    open_run: Callable[[], TrainedGenerator], out: str, count: int | None, seed: int, label: Any, truncation: float
) -> None:
    path, kind = outputs.local_path(out), kind_of_output(out, (".png", ".npz", ".gif"))
    _check_count(count or 0, kind)

    run, columns = open_run(), None
    data = run.data
    require(data.is_images or kind in (".png", ".npz"), f"{run.path} makes {data.kind}. Name a .png or .npz file.")
    outputs.check_is_outside(path, run.data_path)
    if run.is_conditional and means_all(label, data):
        classes = int(np.count_nonzero(data.class_counts))
        columns = PER_CLASS if count is None else -(-count // classes)
        count = columns * classes
    elif names_a_file(label, run):
        label = read_labels(label, data.condition)
        given = len(label_rows(label, None, data))
        count = given if count is None and (given > 1 or run.sampler.only_translates) else count
    elif count is None and run.sampler.only_translates and run.sampler.sources is not None:
        count = len(run.sampler.sources)  # more would only repeat them
    count = COUNT if count is None else count
    _check_count(count, kind)

    with outputs.output(path, "sample") if kind else nullcontext():
        if kind == ".png":
            examples = run.sample(count, seed, label, truncation)
            labels = run.labels(count, seed, label) if run.sampler.takes_arrays else None
            if run.sampler.is_steered:  # each input stands left of its result
                labels, columns = np.concatenate(list(run.sampler.originals(count, seed))), columns and 2 * columns
            pictures.save_png(pictures.picture(examples, labels, columns), path)
        elif kind == ".gif":
            frames = run.walk(count, seed, label, truncation)
            pictures.save_gif((pictures.grid(frame, columns) for frame in frames), path)
        else:
            each = chain.from_iterable(run.chunks(count, seed, label, truncation))
            with tqdm(each, total=count, unit="image", disable=None, delay=2) as progress:
                if not kind:
                    save_each(((f"{number:07d}.png", image) for number, image in enumerate(progress)), path)
                else:
                    arrays = {data.kind: iter(progress)}
                    if run.is_conditional:
                        arrays["labels"] = chain.from_iterable(run.label_chunks(count, seed, label))
                    _save_arrays(arrays, count, run.classes, path)
    say(f"Wrote {count:,} samples from step {run.step} to {path}")


def kind_of_output(out: str, suffixes: tuple[str, ...]) -> str:
    """Returns one of the suffixes, or "" for a folder, which must be new or empty."""
    path = outputs.local_path(out)
    if out.endswith("/") or path.is_dir() or not path.suffix[1:2].isalpha():
        # Left among the new ones, old pictures would be scored with them.
        require(not any(path.glob("*")), f"{path} is not empty. Name a new folder.")
        return ""
    kind, kinds = path.suffix.lower(), f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
    require(kind in suffixes, f"Cannot write a {kind} file. Name a {kinds} file, or a folder ending in /.")
    return kind


def _check_count(count: int, kind: str) -> None:
    require(
        count <= MAX_COUNTS[kind], f"A {kind or 'folder'} takes at most {MAX_COUNTS[kind]:,} images, not {count:,}."
    )


def names_a_file(label: str | None, run: TrainedGenerator) -> bool:
    is_path = label and run.is_conditional and outputs.local_path(label).suffix[1:2].isalpha()
    return bool(is_path) and label not in run.classes


def read_labels(given: str, condition: Condition | None) -> Any:
    """Reads an .npy of labels, or one picture, which is cropped and resized as training's were."""
    path = outputs.local_path(given)
    if path.suffix.lower() == ".npy":
        try:
            return np.load(path, "r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {path} as an array ({error}).") from error
    if condition is None or condition.dtype != "uint8":
        return np.asarray(given)  # no label of this run, as the sampler will say
    return read_picture(path, condition.shape, maps=True)


def is_one_picture(source: str) -> bool:
    return source.lower().endswith(SUFFIXES) and not outputs.local_path(source).is_dir()


def read_picture(path: Path, shape: tuple[int, ...], maps: bool = False) -> np.ndarray:
    height, width, channels = shape
    (found,) = decode_all([str(path)], (height, width), maps)
    if isinstance(found, str):
        raise InputError(f"Cannot read {path} ({found}).")
    return np.frombuffer(with_channels(found.pixels, (height, width), channels), np.uint8).reshape(shape)


def _save_arrays(arrays: dict[str, Iterator[np.ndarray]], count: int, classes: tuple[str, ...], path: Path) -> None:
    """Writes an .npz row by row, so that it may be larger than the memory."""
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, rows in arrays.items():
            first = np.array(next(rows), order="C")
            needed, free = count * first.nbytes, shutil.disk_usage(path.parent).free
            require(needed < free, f"{path} would take {needed / 1e9:.1f} GB, and its disk has {free / 1e9:.1f} free.")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as array:
                header = np.lib.format.header_data_from_array_1_0(first)
                np.lib.format.write_array_header_1_0(array, header | {"shape": (count, *first.shape)})
                for row in chain([first], rows):
                    array.write(row.tobytes())
        if classes:
            with archive.open("classes.npy", "w") as array:
                np.save(array, np.array(classes))


def save_each(images: Iterable[tuple[str, np.ndarray]], folder: Path) -> int:
    """Writes named images as PNG files, and returns how many there were."""
    partial, count = folder / ".partial", 0  # so that a kill leaves no half picture under a name that is read
    for name, image in images:
        with files.writing(folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            pictures.to_pillow(image).save(partial, "PNG")
            partial.replace(folder / name)
        count += 1
    return count
