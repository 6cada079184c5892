"""Keeps outputs and data apart: no output replaces someone's file, and no run's pictures are read as data."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxgan.errors import require
from jaxgan.system import account

FIGURES = ".jaxgan_figures"  # marks a folder that `reproduce` made
MARKS = ("config.json", "export.json", "sweep.json", FIGURES)
_CLAIMS = {"config.json": b'"jaxgan_format"', "export.json": b'"jaxgan_export"', "sweep.json": b'"jaxgan.Player"'}


def local_path(given: str | Path) -> Path:
    """Reads a path that the user gave. Path would turn gs://bucket into a local folder named gs: without a word."""
    require(
        not re.match(r"[A-Za-z][\w+.-]+:/", str(given)),
        f"{given} is an address, and jaxgan reads and writes only local or mounted paths. Mount it, or choose another.",
    )
    return Path(given).expanduser()


def marks_our_folder(names: Collection[str], read: Callable[[str], bytes]) -> bool:
    """Says whether a folder with these entries is a run, an export, a sweep or a reproduction."""
    if FIGURES in names or ("config.json" in names and "metrics.jsonl" in names and "source" in names):
        return True
    return any(name in names and claim in read(name) for name, claim in _CLAIMS.items())


def is_our_folder(folder: Path) -> bool:
    names = [name for name in (*MARKS, "metrics.jsonl", "source") if (folder / name).exists()]
    return marks_our_folder(names, lambda name: (folder / name).read_bytes() if (folder / name).is_file() else b"")


def is_run_or_export(folder: Path) -> bool:
    """Is true of a damaged run too, so that opening it can name the damage."""
    has_config = (folder / "config.json").is_file() and (folder / "source").is_dir()
    return has_config or (folder / "checkpoints").is_dir() or (folder / "export.json").is_file()


def check_is_outside(path: Path, data: str | Path | None) -> None:
    """Refuses an output inside the data, unless it is in a run's folder there, which is never read as data."""
    if data is not None and path.resolve().is_relative_to(data := Path(data).expanduser().resolve()):
        between = [folder for folder in path.resolve().parents if folder.is_relative_to(data)]
        require(
            any(map(is_our_folder, between)),
            f"Writing {path} would change the data itself, which is {data}. Name a place outside it.",
        )


def check_is_new_folder(path: Path) -> None:
    require(not path.is_file() and not any(path.glob("*")), f"{path} is taken. Name a new folder.")


def check_may_replace(path: Path, command: str, in_own_folder: bool = False) -> None:
    """A command replaces only a file that it wrote itself, and that nobody has changed or trained on since."""
    noted = account.recall("outputs", path.resolve())
    require(
        not path.exists() or noted == _stamp(path, command) or (in_own_folder and noted is None),
        f"{path} exists, and is not as `jaxgan {command}` left it. Remove it, or name another file.",
    )


@contextmanager
def output(path: Path, command: str, in_own_folder: bool = False) -> Iterator[None]:
    check_may_replace(path, command, in_own_folder)
    yield
    account.remember("outputs", path.resolve(), _stamp(path, command))


def protect(data: Path) -> None:
    """Samples that have become training data are no longer an output."""
    account.forget("outputs", data.resolve())


def _stamp(path: Path, command: str) -> str:
    return f"{command} {path.stat().st_size} {path.stat().st_mtime_ns}"
