"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from jaxgan.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a full disk or a missing permission in one line."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a new file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path, partial: Path) -> Iterator[None]:
    """The block fills `partial`, which gets the name `path` once it is whole."""
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        yield
        partial.replace(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=2).encode() + b"\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Restore it.") from error


def cache_root() -> Path:
    """Returns the user's own folder for whatever can be made or fetched again."""
    folder = Path(os.environ.get("JAXGAN_CACHE") or platformdirs.user_cache_dir("jaxgan")).expanduser()
    with writing(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder
