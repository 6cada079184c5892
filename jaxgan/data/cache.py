"""The user's cache: downloads, and data sets that have been decoded once."""

import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import filelock
import numpy as np

from jaxgan.system import files

VERSION = 5  # raise it when the same files would decode to other pixels or labels
Facts = dict[str, Any]  # all of a data set but its examples: an array of "labels", and the rest as JSON holds it


@contextmanager
def scratch() -> Iterator[IO[bytes]]:
    """Yields a nameless file, which even a kill cannot leave behind. What is mapped from it outlasts its closing."""
    with files.writing(files.cache_root()):
        file = tempfile.TemporaryFile(dir=files.cache_root())  # noqa: SIM115
    try:
        yield file
    finally:
        _discard(file)


def mapped(file: IO[bytes], shape: tuple[int, ...], dtype: str) -> np.ndarray:
    with files.writing(files.cache_root()):
        file.flush()
    return np.memmap(file, dtype, "r", shape=shape) if shape[0] else np.empty(shape, dtype)


def cached(key: object, stamp: str, make: Callable[[IO[bytes]], tuple[np.ndarray, Facts]]) -> tuple[np.ndarray, Facts]:
    """Returns what `make` gave when the source last had this stamp. That is kept only if `make` wrote to its file.

    A key has one entry, so a source that changes replaces its old pixels. Jobs that start together decode once.
    """
    entry = files.cache_root() / "decoded" / hashlib.sha256(ascii((VERSION, key)).encode()).hexdigest()[:24]
    pixels, label_file, index, partial = (entry.with_suffix(end) for end in (".bin", ".npy", ".json", ".partial"))
    with files.writing(entry.parent):
        entry.parent.mkdir(exist_ok=True)
        lock = filelock.FileLock(entry.with_suffix(".lock")).acquire()
    with lock:
        with suppress(OSError, ValueError, KeyError, EOFError):  # missing or damaged, so it is made again
            kept = json.loads(index.read_bytes())
            if kept["stamp"] == stamp:
                examples: np.ndarray = np.memmap(pixels, kept["dtype"], "r", shape=tuple(kept["shape"]))
                labels = np.load(label_file, "r") if kept["has_labels"] else None
                if _checksum(examples, labels) == kept["crc32"]:
                    return examples, kept["facts"] | {"labels": labels}
        with files.writing(entry.parent):
            file = partial.open("w+b", buffering=2**20)
        try:
            examples, facts = make(file)
            if examples.size and partial.stat().st_size:
                with files.writing(entry.parent):
                    os.fsync(file.fileno())
                    index.unlink(missing_ok=True)
                    partial.replace(pixels)
                if (labels := facts.get("labels")) is not None:
                    with files.replacing(label_file) as written:
                        np.save(written, labels := np.ascontiguousarray(labels))
                kept = {"stamp": stamp, "dtype": examples.dtype.str, "shape": examples.shape}
                kept |= {"facts": facts | {"labels": None}, "has_labels": labels is not None}
                files.write(index, json.dumps(kept | {"crc32": _checksum(examples, labels)}).encode())
        finally:
            _discard(file)
            partial.unlink(missing_ok=True)
        return examples, facts


def _checksum(examples: np.ndarray, labels: np.ndarray | None) -> int:
    return zlib.crc32(b"" if labels is None else labels.data, zlib.crc32(examples.data))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing would fail once more, and hide the first error
        file.close()
