"""Finding experiment files, without importing them."""

import ast
from importlib.resources import files
from pathlib import Path

from jaxgan.errors import InputError, require, suggest


def bundled(subfolder: str = "") -> dict[str, Path]:
    """Returns the files of the bundled experiments by name, or those of a subfolder such as papers."""
    folder = Path(str(files("jaxgan.experiments")), subfolder)
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def headline(path: Path) -> str:
    """Returns the first line of a file's docstring."""
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def find(experiment: str | Path) -> Path:
    """Returns the file of an experiment, given its bundled name or its path."""
    names, path = bundled(), Path(experiment).expanduser()
    if experiment in names:
        return names[str(experiment)]
    if path.suffix.lower() == ".py":
        require(path.is_file(), f"There is no file {path}.")
        return path.resolve()
    hint = suggest(str(experiment), names)
    raise InputError(f"{experiment} is not a bundled experiment, a .py file or a run's folder. {hint}")
