"""An import hook for an experiment's own modules. It reads each file once, so that a run stores the code that ran."""

import ast
import codecs
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import resolve_name, source_from_cache, spec_from_file_location
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

import jaxgan
from jaxgan.config.description import is_users, is_users_file
from jaxgan.config.syntax import text_of

_ACTIVE: list["Modules"] = []  # the contexts that are open, with the innermost last


class Modules:
    """A context in which an experiment's modules can be imported, and which notes the files that they open.

    Outside it Python does not know them, so two runs in one process may each have their own `nets`.

    Args:
        folder: is searched first, as a script's own folder is.
        stored: the file of each module that a run has kept, or its folder if it has no __init__.py.
    """

    def __init__(self, folder: Path | None, stored: Mapping[str, Path] | None = None) -> None:
        self._folder, self._stored = folder, dict(stored or {})
        self.places: dict[str, Path] = {}  # the file or folder of each module that was found
        self.contents: dict[Path, bytes] = {}
        self.opened: dict[Path, bool] = {}  # whether each was named relative to the working folder
        self._loaded: dict[str, ModuleType] = {}

    @contextmanager
    def __call__(self, afresh: bool = False) -> Iterator[None]:
        """Enters the context. `afresh` hides the user's modules that are imported already, to read them anew."""
        if _ACTIVE and _ACTIVE[-1] is self:
            yield
            return
        _watch_opens()
        tops = {name.partition(".")[0] for name in self.places}
        names = [name for name in list(sys.modules) if afresh or name.partition(".")[0] in tops]
        hidden = _swap([name for name in names if name != "__main__" and _is_users(name)], self._loaded)
        search = [str(self._folder)] if self._folder else []
        sys.path[:0] = search
        for folder in search:
            sys.path_importer_cache.pop(folder, None)
        sys.meta_path.insert(0, self)
        _ACTIVE.append(self)
        try:
            yield
        finally:
            _ACTIVE.remove(self)
            sys.meta_path.remove(self)
            for folder in search:
                sys.path.remove(folder)
            self._loaded = _swap([name for name in self.places if name in sys.modules], hidden)

    def add(self, name: str, place: Path, content: bytes | None = None) -> None:
        """Records a module's file or folder, and the file's content unless that has been read before."""
        self.places[name] = place
        if place.is_file() and place not in self.contents:
            self.contents[place] = _as_utf8(content or place.read_bytes())

    def add_imports(self, text: bytes = b"") -> None:
        """Adds every module that this source text, or a module added so far, may import, even inside a function."""
        for imported in _imports(text, ""):
            self._add_by_name(imported)
        scanned: set[str] = set()
        while left := [name for name in self.places if name not in scanned]:
            scanned.update(left)
            for name in left:
                place = self.places[name]
                package = name if place.name == "__init__.py" else name.rpartition(".")[0]
                for imported in _imports(self.contents.get(place, b""), package):
                    self._add_by_name(imported)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Serves the user's modules from their recorded content. Python calls this first in `sys.meta_path`."""
        if name not in self.places:
            if name in self._stored:
                self.add(name, self._stored[name])
            elif (spec := _find(name, path)) and (place := _users_place(spec)):
                self.add(name, place)
                if not spec.has_location:
                    return spec  # a package with no __init__.py, whose parts may lie in several folders
            else:
                return spec
        if (place := self.places[name]) in self.contents:
            return spec_from_file_location(name, place, loader=_Loader(name, str(place), self.contents[place]))
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(place)]
        return spec

    def _add_by_name(self, name: str) -> None:
        parts, path = name.split("."), None
        for length in range(1, len(parts) + 1):
            module = ".".join(parts[:length])
            spec = getattr(sys.modules.get(module), "__spec__", None) if module not in self.places else None
            if spec and (place := _users_place(spec)):
                self.add(module, place, text_of(vars(sys.modules[module])) if spec.has_location else None)
            spec = spec or self.find_spec(module, path)
            if not spec or not spec.submodule_search_locations or not (module in self.places or module == "jaxgan"):
                return
            path = list(spec.submodule_search_locations)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, content: bytes) -> None:
        super().__init__(name, path)
        self._content = content

    def get_data(self, path: str) -> bytes:
        return self._content if path == self.path else super().get_data(path)

    def get_code(self, name: str) -> CodeType:
        """Never from cached bytecode, which can miss an edit made within the same second."""
        return compile(self._content, self.path, "exec", dont_inherit=True)


def _find(name: str, path: Any) -> ModuleSpec | None:
    """Asks Python's other finders for a module."""
    finders = [finder for finder in sys.meta_path if not isinstance(finder, Modules)]
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


def _users_place(spec: ModuleSpec) -> Path | None:
    """Returns a module's file or folder if it is the user's, and None if it is a library's."""
    if spec.has_location:
        places = [spec.origin] if spec.origin and Path(spec.origin).is_file() else []
    else:
        places = [folder for folder in spec.submodule_search_locations or () if Path(folder).is_dir()]
    is_users_own = places and all(is_users_file(spec.name, place) for place in places)
    return Path(os.path.abspath(places[0])) if is_users_own else None  # noqa: PTH100 (it keeps links)


def _is_users(name: str) -> bool:
    """Tells if an imported module is the user's, and could be read again from a file or a folder."""
    held = getattr(sys.modules.get(name), "__dict__", {})
    if held.get("__file__"):
        return is_users(name)
    return "__path__" in held and held.get("__spec__") is not None and _users_place(held["__spec__"]) is not None


def _swap(names: list[str], modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
    """Takes `names` out of `sys.modules`, puts `modules` in, and returns those that were taken out."""
    taken = {name: sys.modules.pop(name) for name in names}
    sys.modules.update(modules)
    vars(jaxgan).pop("experiments", None)  # an import sets this too
    if "jaxgan.experiments" in sys.modules:
        vars(jaxgan)["experiments"] = sys.modules["jaxgan.experiments"]
    return taken


def _as_utf8(content: bytes) -> bytes:
    """Converts UTF-16, which PowerShell writes and Python does not run."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16").encode() if is_utf16 else content


def _imports(content: bytes, package: str) -> Iterator[str]:
    """Yields the absolute names that the source imports. `from a import b` gives a.b."""
    with suppress(SyntaxError):  # in a module that may never be imported
        for node in ast.walk(ast.parse(content)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):
                    module = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{module}.{alias.name}" for alias in node.names)


@cache
def _watch_opens() -> None:
    """Installs an audit hook that records which files the experiment's code reads."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _ACTIVE and isinstance(arguments[0], str | os.PathLike):
            is_read = not (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR)
            if is_read and _is_for_user(sys._getframe(1), _ACTIVE[-1]):
                name = os.fspath(arguments[0])
                with suppress(ValueError):  # a file that is run by its path is read through its bytecode
                    name = source_from_cache(name)
                _ACTIVE[-1].opened[Path(os.path.abspath(name))] = not Path(name).is_absolute()  # noqa: PTH100

    sys.addaudithook(note)  # which lasts as long as the process


def _is_for_user(frame: FrameType | None, modules: Modules) -> bool:
    """Tells if the experiment's code opens a file, rather than jaxgan, a data set, or a library being imported."""
    by_user = False
    while frame:
        name = frame.f_globals.get("__name__") or ""
        if name in modules.places:
            by_user = True
        elif name.startswith("jaxgan."):
            return by_user and not name.startswith(("jaxgan.data", "jaxgan.metrics"))
        elif frame.f_code.co_name == "<module>" and not by_user and not is_users(name):
            return False
        frame = frame.f_back
    return False
