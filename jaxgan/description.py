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
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxgan.settings import Setting, children, is_dataclass, is_function, is_plain


class Entry(NamedTuple):
    path: str
    value: Any  # as JSON holds it
    chosen: bool  # the experiment sets it: it is neither a default nor the inside of a closure

    @property
    def root(self) -> str:
        return self.path.partition(".")[0]


def describe(node: Any, prefix: str = "", chosen: bool = True, above: tuple[int, ...] = ()) -> Iterator[Entry]:
    """Every setting under a node, by dotted path. Functions and objects stand as their qualified names."""
    if id(node) in above:  # a function that refers to itself
        return
    found = [(name, child.value, chosen and not _is_default(child)) for name, child in children(node).items()]
    found += [(f"<{name}>", value, False) for name, value in _captured(node).items()]
    for name, value, is_chosen in found:
        yield Entry(prefix + name, _json(value), is_chosen)
        yield from describe(value, f"{prefix}{name}.", is_chosen, (*above, id(node)))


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


def users_folder(module: str) -> Path | None:
    """The folder from which a module was imported, unless it is installed."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None or module.partition(".")[0] == "jaxgan":
        return None
    path = Path(file).absolute()
    if {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(sysconfig.get_path("stdlib")):
        return None
    return path.parents[module.count(".") + (path.name == "__init__.py")]


def _json(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if is_plain(value):
        return [_json(item) for item in value] if isinstance(value, tuple | list) else value
    if isinstance(value, dict) or type(value) in (tuple, list):
        return list(children(value))
    if isinstance(value, enum.Enum | PurePath | np.dtype):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(str(_json(item)) for item in value)
    if isinstance(value, np.ndarray | jax.Array):
        return _array_digest(value)
    if isinstance(value, functools.partial):
        return _json(value.func)
    module, name = locate(value if is_function(value) or isinstance(value, type) else type(value))
    # An experiment file has a private module name, so that it may be renamed or run as a script.
    return name if module.startswith("_") or not module else f"{module}.{name}"


def _array_digest(array: Any) -> str:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return f"{array.dtype}{list(array.shape)} crc32 {zlib.crc32(np.asarray(array).tobytes()):08x}"


def _captured(node: Any) -> dict[str, Any]:
    """What a closure or an ordinary object holds. It cannot be overridden, but a change in it matters."""
    if isinstance(node, functools.partial):
        return _captured(node.func)
    if inspect.isfunction(node):
        return dict(inspect.getclosurevars(node).nonlocals)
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
    if callable(node) or module.partition(".")[0] in ("optax", "argparse", "types", "__main__") or users_folder(module):
        return dict(getattr(node, "__dict__", {}))
    return {}


def _is_default(setting: Setting) -> bool:
    value, default, _ = setting
    is_simple = is_plain(value) or (isinstance(value, dict) and not value)
    return value is default or (is_simple and _json(value) == _json(default))


def differences(recorded: dict[str, Any], settings: list[Entry], ignore: tuple[str, ...] = ()) -> list[str]:
    """How settings differ from those recorded. One that is newer than the record may stay at its default."""
    changed: dict[str, str] = {}
    for path, value, chosen in settings:
        if path.partition(".")[0] in ignore or any(path.startswith(f"{above}.") for above in changed):
            continue
        if not _same(recorded[path], value) if path in recorded else chosen:
            changed[path] = f"{path} was {recorded.get(path, 'not set')} and is {value}"
    return list(changed.values())


def _same(a: Any, b: Any) -> bool:
    """A file's class is `Net` where the file was run, and `file.Net` where it was imported."""
    if a == b or not (isinstance(a, str) and isinstance(b, str)):
        return a == b
    short, long = sorted((a, b), key=len)
    return long.endswith(f".{short}") and long.partition(".")[0] not in ("jaxgan", "optax", "jax", "flax")
