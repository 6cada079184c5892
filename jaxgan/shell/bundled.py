"""Finding experiment files, without importing them."""

import ast
from importlib.resources import files
from pathlib import Path

from jaxgan.errors import InputError, require, suggest


def bundled(subfolder: str = "") -> dict[str, Path]:
    folder = Path(str(files("jaxgan.experiments")), subfolder)
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def headline(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def find(experiment: str | Path) -> Path:
    """The file of a bundled experiment's name, or of a path."""
    names, path = bundled(), Path(experiment).expanduser()
    if experiment in names:
        return names[str(experiment)]
    if path.suffix.lower() == ".py":
        require(path.is_file(), f"There is no file {path}.")
        return path.resolve()
    hint = suggest(str(experiment), names)
    raise InputError(f"{experiment} is not a bundled experiment, a .py file or a run's folder. {hint}")
