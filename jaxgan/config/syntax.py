"""Hashes of Python code that comments, docstrings, annotations and layout do not change."""

import ast
import dis
import hashlib
import inspect
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from jaxgan.errors import InputError

_NOT_CODE = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")
_FIRST_READ: dict[int, tuple[Any, bytes]] = {}  # by the id of a module's loader, which a reload replaces


def digest(value: Any) -> str:
    return "#" + hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).hexdigest()[:16]


def of_file(name: str, content: bytes) -> str:
    try:
        return digest(_plain_tree(ast.parse(content)) if name.lower().endswith(".py") else content)
    except SyntaxError:  # in a module that is never imported
        return digest(content)


def of_function(function: FunctionType) -> str:
    """Of the syntax tree, which outlasts a change of Python. A notebook's function has only its bytecode."""
    found = _in_its_file(function.__code__, function.__globals__)
    return digest(_plain_tree(_definition(*found)) if found else _listing(function.__code__))


def text_of(namespace: dict[str, Any]) -> bytes:
    """A module's file as it was when it was first asked for, so that a later edit changes no later run."""
    loader = namespace.get("__loader__")
    if not isinstance(loader, SourceFileLoader):
        return Path(namespace["__file__"]).read_bytes()
    if id(loader) not in _FIRST_READ:
        _FIRST_READ[id(loader)] = loader, loader.get_data(loader.path)
    return _FIRST_READ[id(loader)][1]


def check_is_as_run(code: CodeType, namespace: dict[str, Any]) -> None:
    _in_its_file(code, namespace)


def instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG", "PUSH_NULL")]


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _in_its_file(code: CodeType, namespace: dict[str, Any]) -> tuple[ast.AST, CodeType] | None:
    """The tree of its module's file, and the same code as it is compiled from there. None if it has no file."""
    loader = namespace.get("__loader__")
    if not isinstance(loader, SourceFileLoader) or loader.path != code.co_filename:
        return None
    for _ in ("as first read", "as it is now"):  # a notebook's autoreload changes functions in place
        try:
            tree, compiled = _parsed(text_of(namespace))
        except FileNotFoundError:
            return None
        except SyntaxError:
            compiled = []
        for twin in compiled:
            if twin.co_qualname == code.co_qualname and _listing(twin) == _listing(code):
                return tree, twin
        del _FIRST_READ[id(loader)]
    raise InputError(
        f"{code.co_filename} has been edited since Python read it, so the run could not keep the code that trains it.\n"
        "Reload that module, or start Python again."
    )


@lru_cache(64)
def _parsed(content: bytes) -> tuple[ast.AST, list[CodeType]]:
    tree = ast.parse(content)
    return tree, list(nested(compile(tree, "", "exec", dont_inherit=True)))


def _definition(tree: ast.AST, code: CodeType) -> ast.AST:
    places = [(line, column) for line, _, column, _ in code.co_positions() if None not in (line, column)]

    def defines(node: ast.AST) -> bool:
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":  # of which one line may have several
            start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
            return node.lineno == code.co_firstlineno and any(start <= place < end for place in places)  # type: ignore[operator]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            return min([node.lineno, *(x.lineno for x in node.decorator_list)]) == code.co_firstlineno
        return False

    return [tree, *filter(defines, ast.walk(tree))][-1]


def _plain_tree(node: Any) -> Any:
    """Without docstrings, annotations, and the empty fields that differ among versions of Python."""
    if isinstance(node, list):
        is_text = [isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant) for x in node]
        return [_plain_tree(item) for item, skip in zip(node, is_text, strict=True) if not skip]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, x) for name, x in ast.iter_fields(node) if name not in _NOT_CODE and x not in (None, [])]
    return [type(node).__name__, *((name, _plain_tree(x)) for name, x in fields)]


def _listing(code: CodeType) -> list[Any]:
    """Bytecode without what lines and docstrings add to it."""

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return sum(other.offset < step.argval for other in steps)
        if isinstance(step.argval, CodeType):
            return _listing(step.argval)
        return sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else repr(step.argval)

    steps = instructions(code)
    if not code.co_flags & inspect.CO_OPTIMIZED:  # a module or a class, which assigns its docstring
        docs = {index + side for index, step in enumerate(steps) if step.argval == "__doc__" for side in (-1, 0)}
        lines = {index - 1 for index, step in enumerate(steps) if step.argval == "__firstlineno__"}
        steps = [step for index, step in enumerate(steps) if index not in docs | lines]
    return [(step.opname, argument(step)) for step in steps]
