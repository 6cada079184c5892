"""What this account has done, noted outside any run folder, since a folder can be made to claim anything."""

import hashlib
import warnings
from contextlib import suppress
from pathlib import Path

import platformdirs


class CannotRemember(UserWarning):
    """The account's notes cannot be written, as on a read-only home."""


def remember(kind: str, key: object, value: str = "") -> None:
    try:
        _note(kind, key).parent.mkdir(0o700, parents=True, exist_ok=True)
        _note(kind, key).write_text(value, errors="surrogateescape")
    except OSError as error:
        warnings.warn(
            f"Cannot write in {platformdirs.user_state_path('jaxgan')} ({error.strerror}), so jaxgan will not know "
            "your runs and outputs for yours. Set XDG_STATE_HOME to a folder that can be written.",
            CannotRemember,
            stacklevel=1,
        )


def recall(kind: str, key: object) -> str | None:
    try:
        return _note(kind, key).read_text(errors="surrogateescape")
    except OSError:
        return None


def forget(kind: str, key: object) -> None:
    with suppress(OSError):
        _note(kind, key).unlink()


def _note(kind: str, key: object) -> Path:
    return platformdirs.user_state_path("jaxgan") / kind / hashlib.sha256(ascii(key).encode()).hexdigest()
