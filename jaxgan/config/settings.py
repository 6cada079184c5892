"""An experiment is a tree of settings. This file walks it: to change it and to build it.

The tree's nodes are dataclasses (linen modules are), dicts, sequences, and functions with their arguments.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from jaxgan.config.schedules import SCHEDULES
from jaxgan.errors import require

NO_DEFAULT = inspect.Parameter.empty


class Call(functools.partial):
    """A call that is put off until after the overrides: `Call(optax.adam, learning_rate=1e-4)`.

    Optimisers, schedules and initialisers are closures. Held like this, their arguments are settings.
    """


class Setting(NamedTuple):
    value: Any
    default: Any = NO_DEFAULT
    annotation: Any = NO_DEFAULT


def is_plain(value: Any) -> bool:
    """Says whether this is a leaf that JSON can hold."""
    if type(value) in (tuple, list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str | np.number | np.bool_)


def is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def is_function(value: Any) -> bool:
    """Is true of jitted and otherwise wrapped functions too, and false of classes and callable objects."""
    return callable(value) and hasattr(value, "__name__") and not isinstance(value, type)


def children(node: Any) -> dict[str, Setting]:
    """Returns the settings directly under a node, each of which `replace` can change."""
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
    """Copies the node, with some of its children changed."""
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


def replace_at(node: Any, path: str, value: Any) -> Any:
    """Copies the tree, with another value at a dotted path."""
    name, _, rest = path.partition(".")
    return replace(node, {name: replace_at(children(node)[name].value, rest, value) if rest else value})


def build(node: Any, step: Any = None, batch_size: int | None = None) -> Any:
    """Returns the tree with every `Call` made, innermost first, and every schedule at its value after `step` steps.

    Past step 0, a schedule that counts images needs the global `batch_size`.
    """
    node = _with_children(node, lambda child: build(child, step, batch_size))
    if isinstance(node, SCHEDULES):
        require(
            step is not None, "A schedule can stand for a number that only training uses, such as a rate or weight."
        )
        if batch_size is None and node.counts_images:
            is_start = not isinstance(step, jax.core.Tracer) and not np.any(step)
            require(is_start, f"{node} counts images, so its value past step 0 needs the batch size.")
        return node.at(step, batch_size or 1)
    return node() if isinstance(node, Call) else node


def at_step(node: Any, step: Any, batch_size: int) -> Any:
    """Returns the tree with every schedule at its value, and each `Call` around one still open to be read."""
    if isinstance(node, SCHEDULES):
        return build(node, step, batch_size)
    return _with_children(node, lambda child: at_step(child, step, batch_size))


def _with_children(node: Any, function: Callable[[Any], Any]) -> Any:
    """Applies a function to each child, and copies the node only if one changes. A function's defaults are left."""
    if is_function(node):
        return node
    found = {name: (child.value, function(child.value)) for name, child in children(node).items()}
    changes = {name: new for name, (old, new) in found.items() if new is not old}
    return replace(node, changes) if changes else node


def has_schedule(node: Any) -> bool:
    return isinstance(node, SCHEDULES) or any(has_schedule(child.value) for child in children(node).values())


def _field_default(field: dataclasses.Field) -> Any:
    if field.default_factory is dict:
        return {}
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
