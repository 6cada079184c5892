"""Downloading files into the cache, and the folder in which users may put their own copies instead."""

import os
import sys
from pathlib import Path

from jaxgan.errors import InputError
from jaxgan.system import files


def own_folder(family: str) -> Path:
    """Returns $JAXGAN_DATA/family. If the variable is not set, the path has its name, for use in messages."""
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
