"""What this account has done, noted outside any run folder, since a folder can be made to claim anything."""

import hashlib
from contextlib import suppress
from pathlib import Path

import platformdirs


def remember(kind: str, key: object, value: str = "") -> None:
    with suppress(OSError):  # on a read-only home, the user is asked where jaxgan would have known
        _note(kind, key).parent.mkdir(0o700, parents=True, exist_ok=True)
        _note(kind, key).write_text(value, errors="surrogateescape")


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
