"""What an experiment's own code computes, in a form that comments, docstrings and layout do not change.

A fingerprint has an entry for each of the user's functions and classes that the settings reach, and for each
constant that those use. The rest of their files may change freely. What Python's dynamic features hide from it is
caught on resuming, by taking the run's first step again.
"""

import dataclasses
import dis
import enum
import importlib.util
import inspect
import math
import numbers
import re
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial, partialmethod
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np

from jaxgan.config import syntax
from jaxgan.config.description import as_json, captured, is_public, is_users, is_users_file, walk
from jaxgan.config.settings import children, is_function, is_plain
from jaxgan.config.syntax import digest

Fingerprint = dict[str, Any]  # by the way there, such as "loss (absolute) > WEIGHT"
MAX_PARTS, MAX_FILE_BYTES = 100, 10 * 2**20
FILE = "the file "  # starts the entry of a file that the code opened while it was traced
_SET_BY_FLAX = ("name", "parent", "scope", "_id", "_state", "_parent_ref")
_ANNOTATIONS = "__annotate_func__"  # the function that Python makes of a class's annotations
_EMPTY_AT_FIRST: dict[int, Any] = {}  # containers that the code fills as it runs, such as caches


def fingerprint(experiment: Any, ignore: tuple[str, ...] = ()) -> Fingerprint:
    """Returns the fingerprint, less the settings under `ignore`.

    Raises InputError if a function's file has changed since its import.
    """
    found: Fingerprint = {}
    for path, value in _settings(experiment, ignore):
        if code := _users_code(value):
            found |= _entries(code, f"{path} ({getattr(code, '__name__', '')})", {})
    return found


def reachable(experiment: Any, ignore: tuple[str, ...]) -> list[Any]:
    """Lists the settings' values, and every object that their code can reach."""
    values, seen = [value for _, value in _settings(experiment, ignore)], dict[int, Any]()
    for code in filter(None, map(_users_code, values)):
        _entries(code, "", seen)
    return [*values, *seen.values()]


def _settings(experiment: Any, ignore: tuple[str, ...]) -> list[tuple[str, Any]]:
    return [("experiment", experiment), *(entry[:2] for entry in walk(experiment) if entry.root not in ignore)]


def _users_code(value: Any) -> Any:
    """Returns the function or class behind a setting's value, or None if it is a library's."""
    value = value.func if isinstance(value, partial) else value
    value = value.__func__ if inspect.ismethod(value) else value
    if not _holds_users_code(value):
        return None
    return value if is_function(value) or isinstance(value, type) else type(value)


def changes(recorded: Fingerprint, now: Fingerprint) -> list[str]:
    """Describes the entries that differ. One that only a side has is reached from another that differs."""
    found: dict[str, str] = {}
    for key in recorded.keys() & now.keys():
        if not _same(recorded[key], now[key]):
            root, *below = key.split(" > ")
            name = f"{below[-1]} in {root}" if below else root
            shown = not any(isinstance(x, dict) or str(x).startswith("#") for x in (recorded[key], now[key]))
            found[key] = f"{name} was {recorded[key]} and is {now[key]}" if shown else f"{name} has changed"
    return [found[key] for key in sorted(found)]


@cache
def of_jaxgan() -> str:
    """Hashes jaxgan's own code, since a fork that edits a layer keeps the version number."""
    package = Path(__file__).parents[1]
    paths = sorted(path for path in package.rglob("*.py") if not path.is_relative_to(package / "experiments"))
    return digest(b"".join(path.read_bytes() for path in paths))[1:]


def _entries(value: Any, key: str, seen: dict[int, Any]) -> Fingerprint:
    if not _is_users_function(value) and _holds_users_code(inner := _wrapped(value)):
        # custom_vjp keeps its rules beside the function, and vmap its axes.
        rules = {name: x for name, x in getattr(value, "__dict__", {}).items() if name in ("fwd", "bwd", "jvp")}
        rules |= {name: x for name, x in captured(value).items() if is_plain(x)}
        return _entries(inner, key, seen) | _below(rules, key, seen)
    if type(value) in (dict, list, set) and (not value or id(value) in _EMPTY_AT_FIRST):
        return {key: as_json(type(_EMPTY_AT_FIRST.setdefault(id(value), value))())}
    found = {key: _summary(value)}
    if (is_plain(value) and not isinstance(value, enum.Enum)) or id(value) in seen:
        return found
    seen[id(value)] = value  # held, so that no other object takes its id
    below = _below(parts := _parts(value), key, seen)
    return found | below if len(parts) <= MAX_PARTS else {key: digest([found[key], *below.values()])}


def _below(parts: dict[str, Any], key: str, seen: dict[int, Any]) -> Fingerprint:
    return {k: x for name, part in parts.items() for k, x in _entries(part, f"{key} > {name}", seen).items()}


def _summary(value: Any) -> Any:
    if _is_users_function(value):
        return syntax.of_function(value)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, Namespace | SimpleNamespace):
        return digest(sorted(vars(value)))
    if isinstance(value, type) and is_users(value.__module__):
        return digest([[base.__name__ for base in value.__bases__], list(_members(value))])
    if isinstance(value, Path) or (isinstance(value, str) and value.startswith("/")):
        return _file_digest(Path(value))
    if isinstance(value, np.ndarray | jax.Array) and jax.dtypes.issubdtype(value.dtype, np.floating):
        # Not a hash: another machine may compute the same table with other last bits.
        x = np.nan_to_num(np.asarray(value, np.float32)).astype(float).ravel()
        return {"shape": list(value.shape), "sums": [abs(x).sum(), x @ np.cos(np.arange(len(x)))]}
    if isinstance(value, ModuleType):
        return value.__name__.rpartition(".")[2] if is_users(value.__name__) else value.__name__
    if not is_plain(value) and isinstance(value, numbers.Number | bytes | range | slice):
        value = repr(value)
    if isinstance(value, dict | list | tuple) or not _holds_users_code(value):
        value = as_json(value)
        return value if len(str(value)) <= 80 else digest(value)
    return type(value).__name__


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, type):
        bases = {base.__name__: base for base in value.__mro__[1:] if is_users(base.__module__)}
        return bases | (_members(value) if is_users(value.__module__) else {})
    if isinstance(value, ModuleType):
        names = [name for name in vars(value) if not name.startswith("__")] if is_users(value.__name__) else []
        return {name: vars(value)[name] for name in sorted(names)}
    if isinstance(value, enum.Enum):
        return {"value": value.value, "class": type(value)}
    if is_function(value) and not _is_users_function(value) and is_public(value):
        return {}
    parts = {name: child.value for name, child in children(value).items()} | _held(value)
    if _is_users_function(value):
        return parts | dict(sorted(_globals_used(value), key=lambda pair: pair[0]))
    if isinstance(value, partialmethod):
        return parts | {"function": value.func, "arguments": [*value.args, value.keywords]}
    if isinstance(value, partial) or inspect.ismethod(value):
        return parts | {"function": value.func if isinstance(value, partial) else value.__func__}
    return parts | ({"class": type(value)} if _holds_users_code(type(value)) else {})


def _held(value: Any) -> dict[str, Any]:
    """Returns what a function has captured, or the attributes of an object."""
    if isinstance(value, FunctionType | partial):
        return captured(value)
    if isinstance(value, deque):
        return {"items": list(value)}
    if _holds_users_code(type(value)):
        slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()) if name[:2] != "__"]
        held = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
        # Not what a cached property or Flax has put there.
        computed = [name for name in held if isinstance(getattr(type(value), name, None), cached_property)]
        held = {name: x for name, x in held.items() if name not in (*computed, *_SET_BY_FLAX)}
    else:
        held = {name: x for name, x in captured(value).items() if not str(name).startswith("_")}
    # Text in an object, such as parsed arguments, may be a key that training never reads.
    return {name: digest(x) if type(x) is str else x for name, x in held.items()}


def _holds_users_code(value: Any) -> bool:
    if _is_users_function(value):
        return True
    if (inner := _wrapped(value)) is not None:
        return _holds_users_code(inner)
    return any(is_users(kind.__module__) for kind in (value if isinstance(value, type) else type(value)).__mro__)


def _is_users_function(value: Any) -> bool:
    if not isinstance(value, FunctionType) or value.__code__.co_qualname.startswith("__create_fn__"):  # a dataclass's
        return False
    module = value.__globals__.get("__name__") or ""
    return not module.startswith("namedtuple_") and is_users_file(module, value.__globals__.get("__file__"))


def _wrapped(value: Any) -> Any:
    """Returns the function inside a decorator: jit's, Flax's or a property."""
    if isinstance(value, property | cached_property):
        return value.fget if isinstance(value, property) else value.func
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    held = {} if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {})
    return held.get("__wrapped__", held.get("wrapped") if hasattr(type(value), "__get__") else None)


def _members(kind: type) -> dict[str, Any]:
    """Returns what a class's body defines: its fields' defaults, in order, and then its methods and constants."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    defaults = {f.name: f.default if f.default_factory is dataclasses.MISSING else f.default_factory for f in fields}
    methods = filter(_is_users_function, (inspect.unwrap(x) for x in vars(kind).values() if inspect.isfunction(x)))
    used = {name for method in methods for code in syntax.nested(method.__code__) for name in code.co_names}
    # Libraries add private names of their own, so of those only the ones that the methods read.
    private = {name: inspect.getattr_static(kind, name, None) for name in used if re.match("_[^_]", name)}
    own = {
        name: value
        for name, value in vars(kind).items()
        if _holds_users_code(value) or not (name.startswith("_") or inspect.isdatadescriptor(value))
    }
    members = defaults | dict(sorted((private | own).items())) | defaults
    return {name: value for name, value in members.items() if name not in (*_SET_BY_FLAX, _ANNOTATIONS)}


def _globals_used(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """Yields the globals that a function reads. For `nets.WIDTH` that is WIDTH alone, so the rest may change."""
    steps = [step for code in syntax.nested(function.__code__) for step in syntax.instructions(code)]
    assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}  # a cache, or a count of calls
    module = None
    for index, step in enumerate(steps):
        name = step.argval
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
            if name not in assigned and not name.startswith("__"):
                yield _narrowed(name, function.__globals__[name], steps[index + 1 : index + 12])
        elif step.opname == "IMPORT_NAME":
            level, names = (earlier.argval for earlier in steps[index - 2 : index])
            module = _users_module("." * level + name, function.__globals__.get("__package__"), names)
            if module and not names:
                yield name, module
        elif step.opname == "IMPORT_FROM" and hasattr(module, name):
            yield name, getattr(module, name)


def _narrowed(name: str, value: Any, following: list[dis.Instruction]) -> tuple[str, Any]:
    first, second = [*following, None, None][:2]
    is_library = isinstance(value, ModuleType) and not is_users(value.__name__)
    if first and first.opname == "LOAD_ATTR" and not is_library:
        with suppress(Exception):  # the function may never get as far as this attribute
            part = getattr(value, first.argval)
            is_computed = inspect.isdatadescriptor(found := inspect.getattr_static(type(value), first.argval, None))
            if not hasattr(part, "__self__") and not (is_computed and _holds_users_code(found)):
                return _narrowed(f"{name}.{first.argval}", part, following[1:])
    is_item = first and second and (second.opname == "BINARY_SUBSCR" or second.argrepr == "[]")
    is_constant = first and first.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
    if first and is_item and is_constant and isinstance(value, dict) and first.argval in value:
        return _narrowed(f"{name}[{first.argval!r}]", value[first.argval], following[2:])
    return name, value


def _users_module(name: str, package: str | None, names: tuple[str, ...] | None) -> ModuleType | None:
    """Imports a user's module that a function would import when it runs. A library is not imported for this."""
    with suppress(ImportError, ValueError):
        name = importlib.util.resolve_name(name, package)
        top = name.partition(".")[0]
        spec = None if top in sys.modules else importlib.util.find_spec(top)
        if is_users_file(name, spec.origin) if spec else top in sys.modules and is_users(name):
            __import__(name, fromlist=names or ())
            return sys.modules[name]
    return None


def _file_digest(path: Path) -> str:
    """Describes a path by what is in its file, since a project may move."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.suffix != ".py" and path.stat().st_size <= MAX_FILE_BYTES:
            return digest(path.read_bytes())
        if path.is_file() and path.suffix != ".py":
            return f"{path.name} of {path.stat().st_size:,} bytes"
    return "a path"


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a["shape"] == b["shape"] and np.allclose(a["sums"], b["sums"], rtol=0, atol=1e-6 * a["sums"][0])
    return math.isclose(a, b, rel_tol=1e-12) if type(a) is type(b) is float else a == b or "a path" in (a, b)
