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
    """Returns a short hash of bytes, or of any other value's repr."""
    return "#" + hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).hexdigest()[:16]


def of_file(name: str, content: bytes) -> str:
    """Hashes a Python file by its syntax tree, and any other file by its bytes."""
    try:
        return digest(_plain_tree(ast.parse(content)) if name.lower().endswith(".py") else content)
    except SyntaxError:  # in a module that is never imported
        return digest(content)


def of_function(function: FunctionType) -> str:
    """Hashes a function's syntax tree, which is the same in any version of Python, or in a notebook its bytecode."""
    found = _in_its_file(function.__code__, function.__globals__)
    return digest(_plain_tree(_definition(*found)) if found else _listing(function.__code__))


def text_of(namespace: dict[str, Any]) -> bytes:
    """Returns a module's source as it was at the first call, so that editing the file changes no later run."""
    loader = namespace.get("__loader__")
    if not isinstance(loader, SourceFileLoader):
        return Path(namespace["__file__"]).read_bytes()
    if id(loader) not in _FIRST_READ:
        _FIRST_READ[id(loader)] = loader, loader.get_data(loader.path)
    return _FIRST_READ[id(loader)][1]


def check_is_as_run(code: CodeType, namespace: dict[str, Any]) -> None:
    """Refuses code whose file has been edited since Python compiled it."""
    _in_its_file(code, namespace)


def instructions(code: CodeType) -> list[dis.Instruction]:
    """Returns the bytecode without the instructions that only pad it."""
    return [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG", "PUSH_NULL")]


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yields the code, and that of every function and class defined inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _in_its_file(code: CodeType, namespace: dict[str, Any]) -> tuple[ast.AST, CodeType] | None:
    """Returns the syntax tree of the code's file and the same code as compiled from it, or None if it has no file."""
    loader = namespace.get("__loader__")
    if not isinstance(loader, SourceFileLoader) or loader.path != code.co_filename:
        return None
    # A notebook's autoreload changes functions in place. So try the file as it was first read, and then as it is now.
    for _ in range(2):
        try:
            tree, compiled = _parsed(text_of(namespace))
        except FileNotFoundError:
            return None
        except SyntaxError:
            compiled = []
        for other in compiled:
            if other.co_qualname == code.co_qualname and _listing(other) == _listing(code):
                return tree, other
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
    """Finds the innermost `def` or `lambda` that was compiled into `code`, or else returns the whole tree."""
    places = [(line, column) for line, _, column, _ in code.co_positions() if None not in (line, column)]

    def defines(node: ast.AST) -> bool:
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":  # one line may have several
            start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
            return node.lineno == code.co_firstlineno and any(start <= place < end for place in places)  # type: ignore[operator]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            return min([node.lineno, *(x.lineno for x in node.decorator_list)]) == code.co_firstlineno
        return False

    definitions = [node for node in ast.walk(tree) if defines(node)]
    return definitions[-1] if definitions else tree


def _plain_tree(node: Any) -> Any:
    """Turns a syntax tree into lists, without docstrings, annotations or the empty fields that vary with Python."""
    if isinstance(node, list):
        return [_plain_tree(x) for x in node if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, x) for name, x in ast.iter_fields(node) if name not in _NOT_CODE and x not in (None, [])]
    return [type(node).__name__, *((name, _plain_tree(x)) for name, x in fields)]


def _listing(code: CodeType) -> list[Any]:
    """Lists the bytecode's operations and arguments, without what line numbers and docstrings add to them."""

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
