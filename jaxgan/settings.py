"""An experiment is a tree of settings. This file walks it: to change it, to build it and to record it.

The tree's nodes are dataclasses (linen modules are), dicts, sequences, and functions with their arguments.
"""

import dataclasses
import functools
import inspect
import math
import sys
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

NO_DEFAULT = inspect.Parameter.empty


class Call(functools.partial):
    """A call that is put off until after the overrides: `Call(optax.adam, learning_rate=1e-4)`.

    Optimisers, schedules and initialisers are closures. Held like this, their arguments are settings.
    """


class Setting(NamedTuple):
    value: Any
    default: Any = NO_DEFAULT
    annotation: Any = NO_DEFAULT

    @property
    def is_default(self) -> bool:
        return self.value is self.default or (is_plain(self.value) and _json(self.value) == _json(self.default))


def is_plain(value: Any) -> bool:
    """Whether this is a leaf that JSON can hold."""
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | np.number | np.bool_)


def is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def is_function(value: Any) -> bool:
    """True also for jitted and otherwise wrapped functions, and false for classes and callable objects."""
    return callable(value) and hasattr(value, "__name__") and not isinstance(value, type)


def children(node: Any) -> dict[str, Setting]:
    """The settings directly under a node, each of which `replace` can change."""
    if is_dataclass(node):
        hidden = ("parent", "name") if isinstance(node, nn.Module) else ()
        fields = [field for field in dataclasses.fields(node) if field.init and field.name not in hidden]
        return {f.name: Setting(getattr(node, f.name), _field_default(f), f.type) for f in fields}
    if isinstance(node, functools.partial) or is_function(node):
        bound = _bind(node)
        return {
            name: Setting(bound.arguments.get(name, parameter.default), parameter.default, parameter.annotation)
            for name, parameter in bound.signature.parameters.items()
            if name in bound.arguments or parameter.default is not NO_DEFAULT
        }
    if isinstance(node, dict):
        return {str(key): Setting(value) for key, value in node.items()}
    if type(node) in (tuple, list) and not is_plain(node):
        return {str(index): Setting(value) for index, value in enumerate(node)}
    return {}


def replace(node: Any, changes: dict[str, Any]) -> Any:
    """A copy of the node with some of its children changed."""
    if is_dataclass(node):
        return dataclasses.replace(node, **changes)
    if isinstance(node, dict):
        keys = {str(key): key for key in node}
        return node | {keys.get(name, name): value for name, value in changes.items()}
    if isinstance(node, tuple | list):
        return type(node)(changes.get(str(index), value) for index, value in enumerate(node))
    node = _as_partial(node)
    bound = _bind(node)
    bound.arguments.update(changes)
    return type(node)(node.func, *bound.args, **bound.kwargs)


def build(node: Any) -> Any:
    """The tree with every `Call` made, innermost first."""
    if is_function(node):
        return node
    built = {name: (child.value, build(child.value)) for name, child in children(node).items()}
    if changes := {name: new for name, (old, new) in built.items() if new is not old}:
        node = replace(node, changes)
    return node() if isinstance(node, Call) else node


class Entry(NamedTuple):
    path: str
    value: Any  # as JSON holds it
    chosen: bool  # the experiment sets it: it is neither a default nor the inside of a closure


def describe(node: Any, prefix: str = "", chosen: bool = True, above: tuple[int, ...] = ()) -> Iterator[Entry]:
    """Every setting under a node, by dotted path. Functions and objects stand as their qualified names."""
    if id(node) in above:  # a function that refers to itself
        return
    found = [(name, child.value, chosen and not child.is_default) for name, child in children(node).items()]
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


def _json(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if is_plain(value):
        return [_json(item) for item in value] if isinstance(value, tuple | list) else value
    if isinstance(value, dict) or type(value) in (tuple, list):
        return list(children(value))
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
    if callable(node) and not (is_dataclass(node) or is_function(node) or isinstance(node, type)):
        return dict(getattr(node, "__dict__", {}))
    return {}


def _field_default(field: dataclasses.Field) -> Any:
    return NO_DEFAULT if field.default is dataclasses.MISSING else field.default


def _as_partial(function: Any) -> functools.partial:
    return function if isinstance(function, functools.partial) else functools.partial(function)


def _bind(function: Any) -> inspect.BoundArguments:
    call = _as_partial(function)
    try:
        signature = inspect.signature(call.func)
    except ValueError:  # some built-in functions have none
        signature = inspect.signature(lambda *args, **kwargs: None)
    return signature.bind_partial(*call.args, **call.keywords)
