"""`jaxgan sample`: the kind of output follows from its name."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from jaxgan import files, pictures
from jaxgan.errors import require
from jaxgan.run.console import say
from jaxgan.run.trained import MOST_SAMPLES, Generator, Label

MOST = {".png": 10_000, ".gif": 1_024, ".npz": 1_000_000, "": MOST_SAMPLES}


def save_samples(
    open_run: Callable[[], Generator], out: str, count: int, seed: int, label: Label, truncation: float
) -> None:
    path = Path(out).expanduser()
    is_folder = out.endswith("/") or path.is_dir() or not path.suffix[1:2].isalpha()
    kind = "" if is_folder else path.suffix.lower()
    require(kind in MOST, f"Cannot write a {kind} file. Name a .png, .npz or .gif file, or a folder ending in /.")
    require(count <= MOST[kind], f"A {kind or 'folder'} takes at most {MOST[kind]:,} images, not {count:,}.")
    # Left among the new ones, old pictures would be scored with them.
    require(not (is_folder and any(path.glob("*"))), f"{path} is not empty. Name a new folder.")

    run = open_run()
    require(run._data.is_images or kind in (".png", ".npz"), f"{run.path} makes vectors. Name a .png or .npz file.")
    if kind == ".png":
        pictures.save_png(pictures.picture(run.sample(count, seed, label, truncation)), path)
    elif kind == ".gif":
        pictures.save_gif(map(pictures.grid, run._walk(count, seed, label, truncation)), path)
    else:
        images = (image for chunk in run._chunks(count, seed, label, truncation) for image in chunk)
        with tqdm(images, total=count, unit="image", disable=None, delay=2) as progress:
            if kind == ".npz":
                array = np.stack(list(progress))
                with files.replacing(path) as file:
                    np.savez(file, images=array) if run._data.is_images else np.savez(file, vectors=array)
            else:
                for number, image in enumerate(progress):
                    with files.writing(path):
                        path.mkdir(parents=True, exist_ok=True)
                        pictures.to_pillow(image).save(path / f"{number:07d}.png")
    say(f"Wrote {count:,} samples from step {run.step} to {path}")
