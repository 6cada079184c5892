"""Running an experiment file, and finding the user's modules that it needs."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from jaxgan.errors import require
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import Source
from jaxgan.shell.overrides import apply

_MODULE = "__experiment__"


class Modules:
    """A context in which an experiment's own modules can be imported.

    Outside it Python does not know them, so two runs in one process may each have their own `nets`.
    """

    def __init__(self, folder: Path, files: Iterable[str]) -> None:
        self._folder = str(folder)
        self._names = {Path(name).parts[0].removesuffix(".py") for name in files} | {_MODULE}
        self._loaded: dict[str, ModuleType] = {}

    @contextmanager
    def __call__(self) -> Iterator[None]:
        hidden, no_bytecode = self._swap(self._loaded), sys.dont_write_bytecode
        sys.path.insert(0, self._folder)
        sys.path_importer_cache.pop(self._folder, None)
        sys.dont_write_bytecode = True  # cached bytecode can miss an edit made within the same second
        try:
            yield
        finally:
            sys.dont_write_bytecode = no_bytecode
            sys.path.remove(self._folder)
            self._loaded = self._swap(hidden)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        taken = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self._names}
        sys.modules.update(modules)
        return taken


def execute(path: Path, overrides: tuple[str, ...] = ()) -> tuple[Experiment, Source, Modules]:
    """Runs an experiment file, and applies the overrides."""
    files = with_imports(path.parent, {path.name: path.read_bytes()})
    modules = Modules(path.parent, files.keys() - {path.name})
    with modules():
        module = sys.modules[_MODULE] = ModuleType(_MODULE)
        module.__file__ = str(path)
        exec(compile(files[path.name], path, "exec", dont_inherit=True), vars(module))
        require(
            isinstance(getattr(module, "experiment", None), Experiment),
            f"{path} must define `experiment = jaxgan.Experiment(...)`.",
        )
        return apply(module.experiment, overrides, vars(module)), Source(path.name, files, overrides), modules


def with_imports(folder: Path, files: dict[str, bytes]) -> dict[str, bytes]:
    """The files, followed by every module under the folder that they import, directly or not."""
    files, unread = dict(files), list(files)
    while unread:
        name = unread.pop()
        for module in _imports(name, files[name]):
            for candidate in (f"{module}.py", f"{module}/__init__.py"):
                if candidate not in files and (folder / candidate).is_file():
                    files[candidate] = (folder / candidate).read_bytes()
                    unread.append(candidate)
    return files


def _imports(name: str, content: bytes) -> Iterator[str]:
    """Each module and package that a file may import, as a relative path. Imports inside functions count."""
    for node in ast.walk(ast.parse(content, name)):
        if isinstance(node, ast.Import):
            modules = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = Path(name).parts[: -node.level] if node.level else ()
            modules = [[*package, *(node.module or "").split("."), alias.name] for alias in node.names]
        else:
            continue
        for parts in ([part for part in module if part] for module in modules):
            if parts[0] != "jaxgan":  # which is beside the file, in a checkout
                yield from ("/".join(parts[: length + 1]) for length in range(len(parts)))
