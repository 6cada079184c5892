"""`jaxgan sample`: the kind of output follows from its name."""

import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxgan.data.dataset import Condition
from jaxgan.data.decode import decode_all, with_channels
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
    path = outputs.local_path(out)
    is_folder = out.endswith("/") or path.is_dir() or not path.suffix[1:2].isalpha()
    kind = "" if is_folder else path.suffix.lower()
    require(kind in MAX_COUNTS, f"Cannot write a {kind} file. Name a .png, .npz or .gif file, or a folder ending in /.")
    _check_count(count or 0, kind)
    # Left among the new ones, old pictures would be scored with them.
    require(not (is_folder and any(path.glob("*"))), f"{path} is not empty. Name a new folder.")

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
        count = given if count is None and given > 1 else count
    count = COUNT if count is None else count
    _check_count(count, kind)

    with nullcontext() if is_folder else outputs.output(path, "sample"):
        if kind == ".png":
            examples = run.sample(count, seed, label, truncation)
            labels = run.labels(count, seed, label) if run.sampler.takes_arrays else None
            pictures.save_png(pictures.picture(examples, labels, columns), path)
        elif kind == ".gif":
            frames = run.walk(count, seed, label, truncation)
            pictures.save_gif((pictures.grid(frame, columns) for frame in frames), path)
        else:
            each = chain.from_iterable(run.chunks(count, seed, label, truncation))
            with tqdm(each, total=count, unit="image", disable=None, delay=2) as progress:
                if is_folder:
                    _save_each(iter(progress), path)
                else:
                    arrays = {data.kind: iter(progress)}
                    if run.is_conditional:
                        arrays["labels"] = chain.from_iterable(run.label_chunks(count, seed, label))
                    _save_arrays(arrays, count, run.classes, path)
    say(f"Wrote {count:,} samples from step {run.step} to {path}")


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
    return read_picture(path, condition.shape)


def read_picture(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    (found,) = decode_all([str(path)], (height, width))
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


def _save_each(images: Iterator[np.ndarray], folder: Path) -> None:
    partial = folder / ".partial"  # so that a kill leaves no half picture under a name that is read
    for number, image in enumerate(images):
        with files.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            pictures.to_pillow(image).save(partial, "PNG")
            partial.replace(folder / f"{number:07d}.png")
