"""Fetching a file into the user's cache, and where a copy of their own goes instead."""

import os
import sys
from pathlib import Path

from jaxgan.errors import InputError
from jaxgan.system import files


def own_folder(family: str) -> Path:
    """$JAXGAN_DATA/family. Where the variable is not set, this only serves in messages."""
    return Path(os.environ.get("JAXGAN_DATA") or "$JAXGAN_DATA").expanduser() / family


def cache_folder(family: str) -> Path:
    return files.cache_root() / "downloads" / family


def download(address: str, sha256: str | None, path: Path, remedy: str) -> Path:
    """Fetches `address` to `path`, unless it is there with this checksum. A failure keeps nothing."""
    import pooch

    try:
        pooch.retrieve(address, sha256, path.name, path.parent, progressbar=sys.stderr.isatty())
    except (OSError, ValueError) as error:
        response = getattr(error, "response", None)
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        cause = cause if response is None else f"HTTP {response.status_code}"
        raise InputError(f"Cannot download {address} ({cause}).\n{remedy}") from error
    return path
