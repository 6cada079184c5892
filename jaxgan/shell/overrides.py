"""`KEY=VALUE` overrides, where the key is a dotted path into the experiment."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from jaxgan.config.settings import NO_DEFAULT, Setting, children, replace
from jaxgan.data import derived
from jaxgan.data.spec import DataSpec
from jaxgan.errors import InputError, require, suggest
from jaxgan.shell import override_values
from jaxgan.shell.override_values import Names

Key = tuple[str, ...]


def split(overrides: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        require(key and equals, f"Cannot read {override}. Write an override as KEY=VALUE, such as steps=1000.")
        require(found.setdefault(key, text) == text, f"{key} is given twice, as {found[key]} and as {text}.")
    return found


def apply(experiment: Any, overrides: Sequence[str], names: Names) -> Any:
    """Returns the experiment with the overrides. Values may use `names`, which are those of its file."""
    given = {tuple(key.split(".")): text for key, text in sorted(split(overrides).items())}
    experiment = _override(experiment, given, (), names)
    if any(key[0] == "augment_probability" for key in given) and ("augment",) not in given:
        require(experiment.augment, "augment_probability is set, and there is no augment. Add augment=DiffAugment.")
    return experiment


def _override(node: Any, given: dict[Key, str], above: Key, names: Names) -> Any:
    """Changes all of a node's children at once, so that it is never checked with half of its changes."""
    settings, changes, removed = children(node), {}, []
    is_open = above[-1:] in (("terms",), ("diagnostics",), ("metrics",))  # only these can be added and removed
    for name in dict.fromkeys(key[0] for key in given):
        here, text = (*above, name), given.get((name,))
        below = {key[1:]: text for key, text in given.items() if key[0] == name and key[1:]}
        removes = is_open and text is not None and text.lower() == "none"
        if name not in settings and (not is_open or text is None or removes):
            raise InputError(f"There is no setting {'.'.join(here)}. {_hint(node, name, above)}")
        if removes:
            require(not below, f"{'.'.join(here)} is removed, so nothing under it can be set.")
            removed.append(name)
            continue
        setting = settings.get(name, Setting(lambda record: None))
        value = setting.value
        if text is not None:  # before what lies under it, whatever their order on the command line
            try:
                read = _read_inputs if name == "inputs" and isinstance(node, DataSpec) else override_values.read
                value = read(text, setting._replace(annotation=_annotation(node, setting)), names)
            except InputError as error:
                raise InputError(f"Cannot use {'.'.join(here)}={text}. {error}") from None
        changes[name] = _override(value, below, here, names) if below else value
    node = replace(node, changes) if changes else node
    return {name: term for name, term in node.items() if name not in removed} if removed else node


def _read_inputs(text: str, setting: Setting, names: Names) -> Any:
    """Reads the name of a derivation or of a function in the experiment's file, or a call. Anything else is a path."""
    names = {kind.__name__: kind for kind in derived.NAMES.values()} | derived.NAMES | dict(names)
    head = text.partition("(")[0]
    if not callable(names.get(head)) or (head != text and not text.endswith(")")):
        return None if text.lower() == "none" else text
    return override_values.read(text, setting._replace(value=None), names)


def _hint(node: Any, name: str, above: Key) -> str:
    def paths(node: Any, above: Key) -> list[Key]:
        found = children(node).items()
        return [path for key, child in found for path in ((*above, key), *paths(child.value, (*above, key)))]

    if deeper := [".".join(path) for path in paths(node, above) if path[-1] == name]:
        return f"Did you mean {' or '.join(deeper)}?"
    return suggest(name, children(node)) or "Only dataclasses, dicts, functions and Call(...) hold settings."


def _annotation(node: Any, setting: Setting) -> Any:
    """Returns a setting's declared type, also where `from __future__ import annotations` has made it a string."""
    if not isinstance(setting.annotation, str):
        return setting.annotation
    owner = node.func if isinstance(node, functools.partial) else node
    try:
        return eval(setting.annotation, getattr(inspect.getmodule(owner), "__dict__", {}))
    except (NameError, AttributeError):  # imported for type checkers only
        return NO_DEFAULT
