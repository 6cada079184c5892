"""`jaxgan sample`: the kind of output follows from its name."""

import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxgan.errors import require
from jaxgan.plots import pictures
from jaxgan.sampling.run import MOST_SAMPLES, Generator, Label
from jaxgan.system import files, outputs
from jaxgan.system.console import say

MOST = {".png": 10_000, ".gif": 1_024, ".npz": 1_000_000, "": MOST_SAMPLES}


def save_samples(
    open_run: Callable[[], Generator], out: str, count: int, seed: int, label: Label, truncation: float
) -> None:
    path = outputs.local_path(out)
    is_folder = out.endswith("/") or path.is_dir() or not path.suffix[1:2].isalpha()
    kind = "" if is_folder else path.suffix.lower()
    require(kind in MOST, f"Cannot write a {kind} file. Name a .png, .npz or .gif file, or a folder ending in /.")
    require(count <= MOST[kind], f"A {kind or 'folder'} takes at most {MOST[kind]:,} images, not {count:,}.")
    # Left among the new ones, old pictures would be scored with them.
    require(not (is_folder and any(path.glob("*"))), f"{path} is not empty. Name a new folder.")

    run = open_run()
    require(run._data.is_images or kind in (".png", ".npz"), f"{run.path} makes vectors. Name a .png or .npz file.")
    outputs.check_is_outside(path, run._data_path)
    with nullcontext() if is_folder else outputs.output(path, "sample"):
        if kind == ".png":
            pictures.save_png(pictures.picture(run.sample(count, seed, label, truncation)), path)
        elif kind == ".gif":
            pictures.save_gif(map(pictures.grid, run._walk(count, seed, label, truncation)), path)
        else:
            examples = (example for chunk in run._chunks(count, seed, label, truncation) for example in chunk)
            with tqdm(examples, total=count, unit="image", disable=None, delay=2) as progress:
                if kind == ".npz":
                    _save_array(iter(progress), count, "images" if run._data.is_images else "vectors", path)
                else:
                    _save_each(iter(progress), path)
    say(f"Wrote {count:,} samples from step {run.step} to {path}")


def _save_array(examples: Iterator[np.ndarray], count: int, name: str, path: Path) -> None:
    """An .npz, written as it is made, so that it may be larger than the memory."""
    first = next(examples)
    with files.replacing(path) as file:
        needed, free = count * first.nbytes, shutil.disk_usage(path.parent).free
        require(needed < free, f"{path} would take {needed / 1e9:.1f} GB, and its disk has {free / 1e9:.1f} free.")
        with zipfile.ZipFile(file, "w") as archive, archive.open(f"{name}.npy", "w", force_zip64=True) as array:
            header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
            np.lib.format.write_array_header_1_0(array, header | {"shape": (count, *first.shape)})
            for example in chain([first], examples):
                array.write(example.tobytes())


def _save_each(images: Iterator[np.ndarray], folder: Path) -> None:
    partial = folder / ".partial"  # so that a kill leaves no half picture under a name that is read
    for number, image in enumerate(images):
        with files.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            pictures.to_pillow(image).save(partial, "PNG")
            partial.replace(folder / f"{number:07d}.png")
