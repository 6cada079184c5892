"""Checkpoints: Orbax holds the arrays, and a list of contents with a checksum vouches for them.

A checkpoint is the folder `checkpoints/STEP`. It gets that name only once it is whole.
"""

import json
import logging
import os
import re
import shutil
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgan.errors import InputError, require
from jaxgan.system import files
from jaxgan.system.console import warn

KEEP = 3
Arrays = dict[tuple[str, ...], np.ndarray]  # by path in the state


class Checkpoint(NamedTuple):
    step: int
    arrays: Arrays
    source: Any  # says which code these weights were trained with, since the run's may change after them
    log: dict[str, Any] | None = None  # what the log needs in order to go on from here


def orbax() -> Any:
    """Imports Orbax. That is slow, and so waits until training compiles or a checkpoint is opened."""
    import orbax.checkpoint

    return orbax.checkpoint


def flatten_paths(tree: Any) -> dict[tuple[str, ...], Any]:
    return {_names(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def flatten(tree: Any) -> Arrays:
    """Returns a state's arrays on the host. On CPU they are views, which last until the state is donated."""
    return {path: np.asarray(_key_data(leaf)) for path, leaf in flatten_paths(tree).items()}


def unflatten(arrays: Arrays, like: Any) -> Any:
    """Returns the arrays as a tree like this one, which they must fit exactly."""
    wanted = flatten_paths(jax.eval_shape(lambda tree: jax.tree.map(_key_data, tree), like))
    for path in [*wanted, *arrays]:
        saved, needed = (f"{t[path].dtype}{list(t[path].shape)}" if path in t else "absent" for t in (arrays, wanted))
        require(
            saved == needed,
            f"The checkpoint does not fit the experiment: {'.'.join(path)} is {saved} there and {needed} here.\n"
            "Put back the code that the run was trained with, or choose another --workdir.",
        )

    def restored(path: Any, leaf: Any) -> Any:
        array = arrays[_names(path)]
        return jax.random.wrap_key_data(jax.numpy.asarray(array), dtype=leaf.dtype) if _is_key(leaf) else array

    return jax.tree.map_with_path(restored, like)


def under(arrays: Arrays, *root: str) -> Arrays:
    """Returns the arrays of one subtree."""
    return {path[len(root) :]: array for path, array in arrays.items() if path[: len(root)] == root}


def steps(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def save(
    folder: Path, step: int, arrays: Arrays, source: Any = None, log: Any = None, keep: Container[int] = ()
) -> None:
    """Writes a checkpoint, and only then removes the oldest, but for the steps in `keep`."""
    if step in steps(folder):
        return
    partial = folder / "partial"
    try:
        with files.new_folder(folder / str(step), partial):
            _write(partial, arrays, {"source": source, "log": log})
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        earlier = steps(folder)
        raise InputError(
            f"Cannot write the checkpoint of step {step} in {folder}: {_cause(error)}.\nMake room or fix "
            f"the cause, and the same command resumes from step {earlier[-1] if earlier else 0}."
        ) from error
    for old in [step for step in steps(folder)[:-KEEP] if step not in keep]:
        (folder / str(old)).rename(partial)  # first, so that a kill leaves no half checkpoint under a number
        shutil.rmtree(partial, ignore_errors=True)


def restore(folder: Path) -> Checkpoint | None:
    """Reads the newest whole checkpoint, with a warning for each newer one. Returns None if none was ever saved."""
    checkpoint = _newest_whole(folder)
    return _read(checkpoint) if checkpoint else None


def newest_source(folder: Path) -> Any:
    """Returns the source of the checkpoint that `restore` gives, without restoring its arrays."""
    checkpoint = _newest_whole(folder)
    return _contents(checkpoint)["source"] if checkpoint else None


def _newest_whole(folder: Path) -> Path | None:
    saved = steps(folder)
    for step in reversed(saved):
        checkpoint = folder / str(step)
        if (damage := _damage(checkpoint)) is None:
            return checkpoint
        warn(f"The checkpoint {checkpoint} is damaged, and is passed over: {damage}.")
    require(not saved, f"Every checkpoint in {folder} is damaged. Restore one, or move them away to start afresh.")
    return None


def restore_at(folder: Path, step: int) -> Checkpoint:
    checkpoint, saved = folder / str(step), steps(folder)
    require(step in saved, f"{folder} has no checkpoint of step {step}. It has {', '.join(map(str, saved)) or 'none'}.")
    damage = _damage(checkpoint)
    require(damage is None, f"The checkpoint {checkpoint} is damaged: {damage}. Choose another.")
    return _read(checkpoint)


def sources(folder: Path) -> list[Any]:
    whole = [path for step in steps(folder) if not _damage(path := folder / str(step))]
    return [_contents(path)["source"] for path in whole]


def set_aside_after(folder: Path, step: int) -> None:
    """Renames the damaged checkpoints that `restore` passed over, so that their steps can be saved again."""
    for newer in steps(folder):
        if newer > step:
            shutil.rmtree(folder / f"{newer}.damaged", ignore_errors=True)
            (folder / str(newer)).rename(folder / f"{newer}.damaged")


def _write(checkpoint: Path, arrays: Arrays, contents: dict[str, Any]) -> None:
    # Orbax refuses empty arrays. The list of contents says all there is to say of them.
    named = {_file_name(i, path): array for i, (path, array) in enumerate(arrays.items()) if array.size}
    with _checkpointer() as checkpointer:
        checkpointer.save(checkpoint.absolute() / "state", named)
    contents["arrays"] = [[path, str(array.dtype), array.shape] for path, array in arrays.items()]
    contents["files"] = sorted(x.relative_to(checkpoint).as_posix() for x in checkpoint.rglob("*") if x.is_file())
    contents["crc32"] = _checksum(checkpoint, contents)
    files.write(checkpoint / "contents.json", json.dumps(contents).encode())


def _read(checkpoint: Path) -> Checkpoint:
    contents = _contents(checkpoint)
    with _checkpointer() as checkpointer:
        named = checkpointer.restore(checkpoint.absolute() / "state")
    arrays = {
        tuple(path): np.asarray(named[_file_name(i, path)] if all(shape) else np.zeros(shape, dtype))
        for i, (path, dtype, shape) in enumerate(contents["arrays"])
    }
    return Checkpoint(int(checkpoint.name), arrays, contents["source"], contents.get("log"))


def _damage(checkpoint: Path) -> str | None:
    """Says what is wrong with a checkpoint, if anything. Orbax would restore a flipped bit without a word."""
    try:
        contents = _contents(checkpoint)
        return None if _checksum(checkpoint, contents) == contents["crc32"] else "its checksum is wrong"
    except (FileNotFoundError, ValueError, KeyError) as error:
        return _cause(error)
    except OSError as error:  # such as a missing permission, which is no reason to give up the checkpoint
        raise InputError(f"Cannot read {checkpoint}: {error.strerror}.") from error


def _contents(checkpoint: Path) -> dict[str, Any]:
    return json.loads((checkpoint / "contents.json").read_bytes())


def _checksum(checkpoint: Path, contents: dict[str, Any]) -> int:
    crc = zlib.crc32(json.dumps([contents[key] for key in ("source", "arrays", "log") if key in contents]).encode())
    for name in contents["files"]:
        crc = zlib.crc32((checkpoint / name).read_bytes(), crc)
    return crc


@contextmanager
def _checkpointer() -> Iterator[Any]:
    ocp, logger = orbax(), logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # Orbax logs pages of traceback for an error that it also raises
    try:
        # Or Orbax would wait for every other process to join in.
        alone = ocp.options.MultiprocessingOptions(jax.process_index(), active_processes={jax.process_index()})
        # OCDBT cannot read back from a path with brackets in it, and compression gains little on weights.
        handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, use_compression=False, multiprocessing_options=alone)
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    finally:
        logger.setLevel(level)


def _file_name(index: int, path: Any) -> str:
    return re.sub(r"[^\w-]", "_", f"{index:04d}-{'-'.join(path)}", flags=re.ASCII)[:120]


def _names(path: Any) -> tuple[str, ...]:
    return tuple(jax.tree_util.keystr((key,), simple=True) for key in path)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _key_data(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _cause(error: Exception) -> str:
    """Returns one line of an error. TensorStore's run to a page, and end in the system's error number."""
    number = re.search(r"os_error_code='(\d+)'", str(error))
    return os.strerror(int(number[1])) if number else str(error.__cause__ or error).partition("\n")[0]
