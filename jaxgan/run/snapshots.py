"""Snapshots: the generator that is sampled, kept through the whole run, since a GAN may collapse late."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan.errors import InputError
from jaxgan.game.state import State
from jaxgan.run.checkpoints import Arrays, Checkpoint, flatten
from jaxgan.system import files

MAX_SNAPSHOTS = 20  # of those that may be thinned out


def arrays_of(state: State) -> Arrays:
    """Under the paths that they have in a checkpoint."""
    params = state.generator.params if state.ema is None else None
    return flatten({"ema": state.ema, "generator": {"params": params, "stats": state.generator.stats}})


def steps(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.npz") if path.stem.isdecimal())


def save(folder: Path, step: int, arrays: Arrays, source: Any, lasting: bool) -> None:
    """Writes a snapshot. Of those that are not `lasting`, MAX_SNAPSHOTS stay, spread evenly over the run."""
    listing = [[path, str(array.dtype)] for path, array in arrays.items()]
    with files.replacing(_path(folder, step)) as file:
        np.savez(file, *arrays.values(), contents=json.dumps({"source": source, "arrays": listing, "lasting": lasting}))
    kept = [0, *steps(folder)]
    if lasting or len(kept) - 1 <= MAX_SNAPSHOTS:
        return
    spare = [index for index in range(1, len(kept)) if not _is_lasting(_path(folder, kept[index]))]
    if len(spare) > MAX_SNAPSHOTS:
        index = min(spare[:-1], key=lambda index: kept[index + 1] - kept[index - 1])  # which leaves the smallest gap
        _path(folder, kept[index]).unlink()


def restore(folder: Path, step: int) -> Checkpoint:
    try:
        with np.load(_path(folder, step)) as file:  # which checks the archive's sums
            contents = json.loads(str(file["contents"]))
            arrays = {tuple(path): file[f"arr_{i}"].view(dtype) for i, (path, dtype) in enumerate(contents["arrays"])}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"The snapshot {_path(folder, step)} is damaged: {error}. Choose another.") from error
    return Checkpoint(step, arrays, contents["source"])


def _is_lasting(path: Path) -> bool:
    try:
        with np.load(path) as file:
            return json.loads(str(file["contents"]))["lasting"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return True  # a damaged one is the user's to remove


def _path(folder: Path, step: int) -> Path:
    return folder / f"{step:07d}.npz"
