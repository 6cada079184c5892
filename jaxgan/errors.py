"""The three ways in which a command ends early, each with its exit code."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """A setting, file or folder cannot be used. The message names the cause and the remedy."""

    exit_code = 2


class Diverged(FloatingPointError):
    """A loss, gradient, weight or sample is no longer finite."""

    exit_code = 3

    def __init__(self, message: str, step: int | None = None) -> None:
        super().__init__(message)
        self.step = step


class Stopped(KeyboardInterrupt):
    """A signal stopped training, and the run is saved. Like Ctrl-C, it passes `except Exception`."""

    exit_code = 75


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def check_integer(name: str, value: object, low: int, high: int = 2**32 - 1) -> None:
    require(
        isinstance(value, Integral) and low <= int(value) <= high,
        f"{name} must be a whole number from {low} to {high:,}, not {value!r}.",
    )


def suggest(word: str, choices: Iterable[str], listing: bool = True) -> str:
    """The end of a message about a word that is none of the choices."""
    choices = list(choices)
    if close := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(choices)}." if choices and listing else ""
