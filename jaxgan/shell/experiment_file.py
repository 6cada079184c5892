"""Running an experiment file, or a run's copy of one, and collecting what a run must keep of it."""

import importlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jaxgan.config.description import COPIES, is_users_file
from jaxgan.config.fingerprint import FILE, MAX_FILE_BYTES, Fingerprint, fingerprint
from jaxgan.config.syntax import digest
from jaxgan.errors import InputError, require
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import NOT_TRAINING
from jaxgan.run.migrations import BUNDLED
from jaxgan.run.source import MANIFEST, SourceCode
from jaxgan.sampling.generator import Context
from jaxgan.shell.modules import Modules
from jaxgan.shell.overrides import apply

ENTRY = "__experiment__"  # the experiment file's name as a module, so that the file may be renamed
MAX_FILES = 100  # that a run keeps beside its modules. Together they take at most MAX_FILE_BYTES


class Loaded(NamedTuple):
    experiment: Experiment
    source: Callable[[], SourceCode]  # which grows as tracing imports modules and opens files
    modules: Context
    code: Fingerprint


class ExperimentFile:
    """Runs once, so that an edit changes none of the experiments that are later made from it."""

    def __init__(self, given: Path | SourceCode) -> None:
        if isinstance(given, SourceCode):
            root, manifest = _unpacked(given, Path(tempfile.mkdtemp(prefix="jaxgan-")).resolve()), given.manifest
            modules = Modules(None, {name: root / place for name, place in manifest["modules"].items()})
            weakref.finalize(modules, shutil.rmtree, root, ignore_errors=True)
            COPIES[str(root)] = given.origin or str(root)
            path, cwd = root / given.entry, manifest["cwd"] and root / manifest["cwd"]
        else:
            modules, path, cwd = Modules(given.parent), given, None
        self._modules, self._stored = modules, given if isinstance(given, SourceCode) else None
        modules.add(ENTRY, path)
        with modules(afresh=True), chdir(cwd) if cwd else nullcontext():
            self._names = vars(importlib.import_module(ENTRY))
            modules.add_imports()
        require(
            isinstance(self._names.get("experiment"), Experiment),
            f"{path} must define `experiment = jaxgan.Experiment(...)`.",
        )
        self._on_import = set(modules.opened)
        self._files = small_files(modules, self._on_import)

    def load(self, overrides: Sequence[str] = (), **settings: object) -> Loaded:
        """`settings` are set first, and then the overrides."""
        with self._modules():
            experiment = self._names["experiment"]
            experiment = apply(replace(experiment, **settings) if settings else experiment, overrides, self._names)
            code = fingerprint(experiment, NOT_TRAINING)  # now, before tracing can fill a cache that the code keeps

        def source() -> SourceCode:
            later = small_files(self._modules, self._modules.opened.keys() - self._on_import)
            for path, content in later.items():
                require(self._files.setdefault(path, content) == content, f"{path} was edited during training.")
            found = self._stored or collected(self._modules, self._modules.places[ENTRY], self._files)
            read = {FILE + path.name: digest(content) for path, content in later.items()}
            return replace(found, overrides=tuple(overrides), code=code | read)

        return Loaded(experiment, source, self._modules, code)


def execute_stored(source: SourceCode, run: Path) -> ExperimentFile:
    try:
        return ExperimentFile(source)
    except (FileNotFoundError, ModuleNotFoundError) as error:
        missing = (
            f"the module {error.name}" if isinstance(error, ImportError) else Path(error.filename or "a file").name
        )
        place = f"under {source.origin}" if source.origin else f"in its folder under {run / 'source'}"
        raise InputError(
            f"The experiment of {run} needs {missing}, of which the run has no copy.\n"
            f"Install it, put it {place}, or call jaxgan.load(run, experiment)."
        ) from error


def small_files(modules: Modules, paths: Iterable[Path]) -> dict[Path, bytes]:
    """Reads those of the files that lie near the user's modules, the smallest first, within the limits.

    Hidden ones are left out, since a file such as .env holds secrets.
    """
    near = {_up(_up(place)) for name, place in modules.places.items() if not _is_bundled(name)}
    sizes = {}
    for path in paths:
        below = [path.relative_to(folder) for folder in near if path.is_relative_to(folder)]
        below += [Path(os.path.relpath(path))] if modules.opened.get(path) else []
        is_shown = any(not any(part[0] == "." and part != ".." for part in way.parts) for way in below)
        if is_shown and path.is_file() and is_users_file("", str(path.with_name("file.py"))):
            sizes[path] = path.stat().st_size
    kept, room = {}, MAX_FILE_BYTES
    for path in sorted(sizes, key=lambda path: (sizes[path], path))[:MAX_FILES]:
        if (room := room - sizes[path]) >= 0:
            kept[path] = path.read_bytes()
    return kept


def collected(modules: Modules, entry: Path, opened: dict[Path, bytes]) -> SourceCode:
    """Gathers a run's files. They keep their relative places, so that one can still find another by its path."""
    own = {name: place for name, place in modules.places.items() if not _is_bundled(name)}
    cwd = [Path.cwd()] if any(modules.opened.values()) else []
    root = Path(os.path.commonpath([*(path.parent for path in (entry, *own.values(), *opened)), *cwd]))
    names = {path: path.relative_to(root).as_posix() for path in (entry, *own.values(), *opened, *cwd)}
    for name, place in modules.places.items():
        if _is_bundled(name):
            names.setdefault(place, f"{BUNDLED}/{place.relative_to(modules.places[BUNDLED].parent).as_posix()}")
    places = {name: names[place] for name, place in sorted(modules.places.items()) if name != ENTRY}
    manifest = {"modules": places, "cwd": names[cwd[0]] if cwd else None}
    files = {names[path]: content for path, content in (opened | modules.contents).items()}
    return SourceCode(names[entry], files | {MANIFEST: json.dumps(manifest, indent=2).encode()}, origin=str(root))


def _unpacked(source: SourceCode, root: Path) -> Path:
    """Writes out the stored files, with links to whatever else lies where they came from, such as large data."""
    for name, content in source.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / (cwd := source.manifest["cwd"] or "")).mkdir(parents=True, exist_ok=True)
    folders = [folder.relative_to(root) for folder in (root, *filter(Path.is_dir, root.rglob("*")))]
    origins = filter(None, (source.moved_origin, source.origin))
    pairs = [(root / folder, Path(origin, folder)) for origin in origins for folder in folders]
    for copy, original in [*pairs, *([(root / cwd, Path.cwd())] if cwd else [])]:
        with suppress(OSError):
            for other in original.iterdir():
                if not os.path.lexists(copy / other.name):
                    (copy / other.name).symlink_to(other)
    return root


def _is_bundled(module: str) -> bool:
    return f"{module}.".startswith(f"{BUNDLED}.")


def _up(path: Path) -> Path:
    """Returns the parent, but never the root of the file system, which is near everything."""
    return path if path.parent == path.parent.parent else path.parent
