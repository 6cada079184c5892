"""Reading an override's value: by the setting's type, or as the name of a function or a class."""

import ast
import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import flax.linen as nn
import jax
import optax

import jaxgan
from jaxgan.config.schedules import SCHEDULES, Ramp, Scalar, Schedule
from jaxgan.config.settings import NO_DEFAULT, Call, Setting, build, children, is_plain
from jaxgan.errors import InputError, require, suggest
from jaxgan.game.adaptive import Adaptive

Names = Mapping[str, Any]

# In the order in which they are tried. Text comes last, since anything is text.
_KINDS = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    tuple: "values with commas between them",
    list: "values with commas between them",
    str: "text",
}
_WORDS: dict[type, dict[str, Any]] = {NoneType: {"none": None}, bool: {"true": True, "false": False}}
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_TOKEN = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|.""", re.DOTALL)  # a quoted string, or one character


def read(text: str, setting: Setting, names: Names) -> Any:
    """Returns the value that `text` gives a setting. It may use `names`, which are those of the experiment's file."""
    current, options = setting.value, _options(setting.annotation)
    if all(get_origin(option) is Literal or option is NoneType for option in options):
        choices = {str(choice): choice for option in options for choice in get_args(option) or [None]}
        require(text in choices, f"It takes {' or '.join(choices)}.")
        return choices[text]
    simple = [option for option in options if _kind(option) in _KINDS]
    is_open = len(simple) < len(options)  # it may take more than literals
    if is_open and is_plain(current) and current is not None:
        # The type is undeclared or wide, as with optax's rates, so the present value shows what is meant.
        simple = _types_like(current)
        if NoneType in options or setting.default is None:
            simple.append(NoneType)
    simple.sort(key=lambda option: list(_KINDS).index(_kind(option)))
    for option in simple:
        try:
            return _read_as(text.strip() if option is not str else text, option)
        except (ValueError, KeyError, InvalidOperation):
            continue
    may_be_object = current is None or not is_plain(current) or (float in simple and "(" in text) or Adaptive in options
    if is_open and may_be_object:
        value = _evaluate(text, current, names)
        if Any in options and float in options and isinstance(value, Call) and callable(build(value, 0)):
            value = Schedule(value)  # such as optax's, for a weight
        if not (is_plain(value) and float in simple):  # such as 0,9 where a number is wanted
            return _checked(value, setting)
    raise InputError(f"It takes {' or '.join(dict.fromkeys(_KINDS[_kind(option)] for option in simple))}.")


def split_commas(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quoted strings, and strips each piece."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += _BRACKETS.get(token, 0)
        if token == "," and depth == 0:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces]


def _options(annotation: Any) -> tuple[Any, ...]:
    """Returns the members of a union, or else the one type."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _kind(annotation: Any) -> Any:
    """Returns an annotation's class, such as tuple for tuple[int, ...], or None if it has none."""
    kind = get_origin(annotation) or annotation
    return kind if isinstance(kind, type) else None


def _types_like(value: Any) -> list[Any]:
    if isinstance(value, bool | str | tuple | list):
        return [type(value)]
    return [int, float] if isinstance(value, int) else [float]


def _read_as(text: str, annotation: Any) -> Any:
    kind = _kind(annotation)
    if kind in _WORDS:
        return _WORDS[kind][text.lower()]
    if kind in (int, float):
        if not math.isfinite(float(text)) or (kind is int and Decimal(text) != int(Decimal(text))):
            raise ValueError(text)
        return int(Decimal(text)) if kind is int else float(text)
    return text if kind is str else kind(_read_items(text, get_args(annotation), kind))


def _read_items(text: str, types: tuple[Any, ...], kind: type) -> list[Any]:
    inside = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    items = split_commas(inside)
    if not items[-1]:  # as in () and (64,)
        items.pop()
    if kind is list or not types or types[-1] is ...:
        types = (types[:1] or (int | float | bool | None | str,)) * len(items)
    # An InputError is a ValueError, so a bad item rules this type out like any other mismatch.
    pairs = zip(items, types, strict=True)
    return [read(item.strip("'\""), Setting(None, annotation=type_), {}) for item, type_ in pairs]


def _evaluate(text: str, current: Any, names: Names) -> Any:
    """Evaluates a literal, a name, or a call such as `GradientPenalty(weight=1)`."""

    def value(node: ast.expr, current: Any = None) -> Any:
        if isinstance(node, ast.Call):
            kwargs = {str(keyword.arg): value(keyword.value) for keyword in node.keywords}
            return _call(_look_up(ast.unparse(node.func), names), [value(a) for a in node.args], kwargs, current)
        if isinstance(node, ast.Name | ast.Attribute):
            found = _look_up(ast.unparse(node), names)
            is_factory = inspect.isfunction(found) and (isinstance(current, Call) or not _required(found))
            # A class stands for an instance, unless it is a dtype.
            is_factory |= isinstance(found, type) and not hasattr(found, "dtype")
            return _call(found, [], {}, current) if is_factory else found
        return _parsed(ast.literal_eval, node)

    return value(_parsed(ast.parse, text.strip(), mode="eval").body, current)


def _parsed(parse: Callable[..., Any], source: Any, **options: Any) -> Any:
    try:
        return parse(source, **options)
    except (SyntaxError, ValueError, TypeError):
        raise InputError("Write a name, or a call such as Normal(size=64).") from None


def _call(function: Any, args: list[Any], kwargs: dict[str, Any], current: Any) -> Any:
    """Returns an instance of a class, a `Call` of a function, or a `partial` of one that still lacks arguments."""
    require(callable(function), "It names nothing that can be called.")
    signature = inspect.signature(function)
    try:
        given = (bound := signature.bind_partial(*args, **kwargs)).arguments
    except TypeError as error:
        raise InputError(f"Its arguments do not fit: {error}.") from None
    required = _required(function)
    if function is Ramp is type(current) and not given.keys() & {"steps", "images"}:
        required += ["steps", "images"]  # so that it keeps its length
    for name, value in given.items():
        annotation = signature.parameters[name].annotation
        if annotation in (int, int | None) and isinstance(value, float) and value.is_integer():
            given[name] = int(value)  # as in 1e5
        elif annotation == Scalar and is_plain(value):
            require(type(value) in (int, float), f"{name} takes a number.")
        elif annotation in (int, float, bool) and is_plain(value):
            require(type(value) in (annotation, int), f"{name} takes {_KINDS[annotation]}.")
    args, kwargs = list(bound.args[: len(args)]), {name: given.get(name, value) for name, value in kwargs.items()}
    # A required argument that is not given comes from the old value, so another optimiser keeps the learning rate.
    kwargs |= {name: old.value for name, old in children(current).items() if name in required and name not in given}
    missing = [name for name in required if name not in given and name not in kwargs]
    if isinstance(function, type) or isinstance(current, Call):
        require(not missing, f"It needs {', '.join(missing)}: write {function.__name__}({'=..., '.join(missing)}=...).")
    if isinstance(function, type):
        return function(*args, **kwargs)
    return functools.partial(function, *args, **kwargs) if missing else Call(function, *args, **kwargs)


def _required(function: Any) -> list[str]:
    """Returns the names of the parameters that have no default."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.default is NO_DEFAULT and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _look_up(dotted: str, names: Names) -> Any:
    """Finds a name in the experiment's file, or else in jaxgan, optax or jax.nn."""
    modules = (jax.nn.initializers, jax.nn, optax, jaxgan.metrics, jaxgan.networks, jaxgan.losses, jaxgan)
    homes = {name: module for module in modules for name in getattr(module, "__all__", dir(module))}
    roots = {"jax": jax, "optax": optax, "jaxgan": jaxgan, "nn": nn, **names}
    first, *rest = dotted.split(".")
    known = [name for name in (*roots, *homes) if not name.startswith("_")]
    if first not in known:
        same = [name for name in known if name.lower() == first.lower().replace("_", "")]
        require(same, f"Nothing is named {first}. {suggest(first, known, listing=False)}")
        first = same[0]  # so that updates=simultaneous names the class Simultaneous
    found = roots[first] if first in roots else getattr(homes[first], first)
    for name in rest:
        require(hasattr(found, name), f"Nothing is named {dotted}. {suggest(name, dir(found), listing=False)}")
        found = getattr(found, name)
    return found


def _checked(value: Any, setting: Setting) -> Any:
    """Returns the value, or refuses it if it cannot stand where the setting's current value does."""
    current = setting.value
    is_optional = value is None and NoneType in _options(setting.annotation)
    if current is None or is_optional or setting.annotation is Any or (isinstance(current, Call) and value is not None):
        return value
    if isinstance(value, SCHEDULES) or (isinstance(value, Adaptive) and Adaptive in _options(setting.annotation)):
        fits = isinstance(current, (int, float, Adaptive, *SCHEDULES))
    elif isinstance(value, Call):  # a schedule for a number, or an initialiser for another
        fits = hasattr(current, "update") or callable(build(value))
    elif is_plain(current):
        fits = False
    elif isinstance(current, nn.Module):
        fits = isinstance(value, nn.Module)
    else:
        fits = callable(value) if callable(current) else isinstance(value, type(current))
    require(fits, f"It cannot stand for {getattr(current, '__name__', 'a ' + type(current).__name__)}.")
    return value
