"""The tree of settings as JSON holds it, and how two such descriptions differ."""

import enum
import functools
import inspect
import math
import sys
import sysconfig
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from types import CellType
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgan.config.settings import Setting, children, is_dataclass, is_function, is_plain

_NEEDED = ("jaxgan", "jax", "jaxlib", "flax", "optax", "orbax", "numpy")  # libraries, even in a checkout of their own
_GENERATED = ("pybind11_builtins", "nanobind", "_cython")  # the homes of compiled libraries' types
COPIES: dict[str, str] = {}  # the folders in which stored experiments run, and those that they stand for


class Entry(NamedTuple):
    path: str
    value: Any  # as JSON holds it
    chosen: bool  # the experiment sets it: it is neither a default nor the inside of a closure

    @property
    def root(self) -> str:
        return self.path.partition(".")[0]


def describe(node: Any) -> Iterator[Entry]:
    """Yields every setting under a node, by dotted path. Functions and objects stand as their qualified names."""
    for path, value, chosen in walk(node):
        # Text in a captured object, such as parsed arguments, may be a key or a path that training never reads.
        is_private = isinstance(value, str | PurePath) and "<" in path.rpartition(".")[0]
        yield Entry(path, _hashed(str(_uncopied(value))) if is_private else as_json(value), chosen)


def walk(node: Any, prefix: str = "", chosen: bool = True, above: tuple[int, ...] = ()) -> Iterator[Entry]:
    """Yields the same entries as `describe`, with the values themselves."""
    if id(node) in above:  # a function that refers to itself
        return
    found = [(name, child.value, chosen and not _is_default(child)) for name, child in children(node).items()]
    found += [(f"<{name}>", value, False) for name, value in captured(node).items()]
    for name, value, is_chosen in found:
        yield Entry(prefix + name, value, is_chosen)
        yield from walk(value, f"{prefix}{name}.", is_chosen, (*above, id(node)))


def locate(thing: Any) -> tuple[str, str]:
    """The shortest module path under which a function or class is public, and its name there.

    Runs record this, so that moving a definition inside a library does not change their settings.
    """
    short, parts = thing.__name__, (getattr(thing, "__module__", None) or "").split(".")
    homes = [".".join(parts[: length + 1]) for length in range(len(parts))]
    if parts[0] in ("jax", ""):
        homes[1:1] = ["jax.nn", "jax.nn.initializers", "jax.numpy"]
    for home in homes:
        if getattr(sys.modules.get(home), short, None) is thing:
            return home, short
    return ".".join(parts), getattr(thing, "__qualname__", short)


def is_public(thing: Any) -> bool:
    """Whether a function or class can be imported by its name."""
    module, name = locate(thing)
    return getattr(sys.modules.get(module), name, None) is thing


def is_users(module: str | None) -> bool:
    """Says whether a module is no installed library's. The bundled experiments count as the user's."""
    found = sys.modules.get(module or "") or sys.modules.get((module or "").partition(".")[0])
    return is_users_file(module or "", getattr(found, "__dict__", {}).get("__file__"))


@functools.cache
def is_users_file(module: str, file: str | None) -> bool:
    top = module.partition(".")[0]
    if top in _NEEDED:
        return f"{module}.".startswith("jaxgan.experiments.")
    if file is None:  # a notebook's, or a folder with no __init__.py
        return top == "__main__" or top not in (*sys.stdlib_module_names, *_GENERATED)
    path = Path(file).absolute()
    if {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return False
    # `pip install --target` puts libraries anywhere, beside their records.
    return path.suffix.lower() in (".py", "") and not any(any(up.glob(f"{top}-*.dist-info")) for up in path.parents[:4])


def _uncopied(path: str | PurePath) -> str | PurePath:
    return next(
        (origin + str(path)[len(copy) :] for copy, origin in COPIES.items() if str(path).startswith(copy)), path
    )


def _hashed(text: str) -> str:
    return f"text crc32 {zlib.crc32(ascii(text).encode()):08x}"


def as_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | PurePath):
        value = _uncopied(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if is_plain(value):
        return [as_json(item) for item in value] if isinstance(value, tuple | list) else value
    if isinstance(value, dict) or type(value) in (tuple, list):
        return list(children(value))
    if isinstance(value, enum.Enum | PurePath | np.dtype):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(str(as_json(item)) for item in value)
    if isinstance(value, np.ndarray | jax.Array):
        return _array_digest(value)
    if isinstance(value, functools.partial):
        return as_json(value.func)
    module, name = locate(value if is_function(value) or isinstance(value, type) else type(value))
    # An experiment file has a private module name, so that it may be renamed or run as a script.
    return name if module.startswith("_") or not module else f"{module}.{name}"


def _array_digest(array: Any) -> str:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return f"{array.dtype}{list(array.shape)} crc32 {zlib.crc32(np.asarray(array).tobytes()):08x}"


def captured(node: Any) -> dict[str, Any]:
    """Returns what a closure or an ordinary object holds. It cannot be overridden, but a change in it matters."""
    if isinstance(node, functools.partial):
        return captured(node.func)
    if inspect.isfunction(node):
        cells = zip(node.__code__.co_freevars, node.__closure__ or (), strict=True)
        return {name: cell.cell_contents for name, cell in cells if cell != CellType()}  # which is an empty one
    if inspect.ismethod(node):
        return {"self": node.__self__}
    if isinstance(node, tuple) and hasattr(node, "_asdict"):
        return node._asdict()
    if isinstance(node, Mapping) and not isinstance(node, dict):
        return dict(node)
    if is_dataclass(node) or is_function(node) or isinstance(node, type | enum.Enum):
        return {}
    # Not the objects of other libraries: a logger or a file would bring in state that differs in every process.
    module = type(node).__module__
    if callable(node) or module.partition(".")[0] in ("optax", "argparse", "types", "__main__") or is_users(module):
        return dict(getattr(node, "__dict__", {}))
    return {}


def _is_default(setting: Setting) -> bool:
    value, default, _ = setting
    is_simple = is_plain(value) or (isinstance(value, dict) and not value)
    return value is default or (is_simple and as_json(value) == as_json(default))


def differences(recorded: dict[str, Any], settings: list[Entry], ignore: tuple[str, ...] = ()) -> list[str]:
    """Lists the settings that differ from those recorded. One that is newer than the record may be at its default."""
    changed: dict[str, str] = {}
    for path, value, chosen in settings:
        if any(f"{path}.".startswith(f"{above}.") for above in (*ignore, *changed)):
            continue
        if not _same(recorded[path], value) if path in recorded else chosen:
            changed[path] = f"{path} was {recorded.get(path, 'not set')} and is {value}"
    return list(changed.values())


def _same(a: Any, b: Any) -> bool:
    """A file's class is `Net` where the file was run, and `file.Net` where it was imported."""
    if a == b or not (isinstance(a, str) and isinstance(b, str)):
        return a == b
    if _hashed(a) == b:  # run format 1 recorded such text itself
        return True
    short, long = sorted((a, b), key=len)
    return long.endswith(f".{short}") and long.partition(".")[0] not in ("jaxgan", "optax", "jax", "flax")
