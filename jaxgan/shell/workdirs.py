"""The names of run folders that the user has not named."""

import glob
import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jaxgan.config.description import describe
from jaxgan.data.dataset import Summary
from jaxgan.errors import InputError
from jaxgan.run.experiment import WATCHING, Experiment
from jaxgan.run.folder import RunFolder
from jaxgan.shell.overrides import split
from jaxgan.training.resume import check_is_same_run


def default_workdir(name: str, overrides: Sequence[str]) -> Path:
    """Leaves out the settings that a run can change, so that the same command with more steps goes on."""
    chosen = _naming(overrides)
    plain = os.path.normpath(chosen.get("data", "."))
    spellings = [{"data": text} for text in (chosen["data"], plain, f"{plain}/")] if "data" in chosen else [{}]
    words = ([f"{key}={text}" for key, text in (chosen | data).items()] for data in spellings)
    folders = [Path("runs", folder_name([name, *some])) for some in words]
    return next(filter(Path.exists, folders), folders[min(1, len(folders) - 1)])


def find_workdir(name: str, overrides: Sequence[str], experiment: Experiment, data: Summary) -> Path:
    """Returns `default_workdir`, or the same run's folder if a value was spelt otherwise or the data has moved."""
    if (default := default_workdir(name, overrides)).exists():
        return default
    settings = list(describe(experiment))
    for path in sorted(Path("runs").glob(glob.escape(folder_name([name]).partition("-")[0]) + "*,*")):
        with suppress(InputError):
            config = (folder := RunFolder(path)).read_config()
            theirs = config["source"]["overrides"]
            if path == default_workdir(name, theirs) and _naming(theirs).keys() == _naming(overrides).keys():
                check_is_same_run(folder, config, settings, data)
                return path
    return default


def folder_name(parts: Sequence[str]) -> str:
    """Makes a name that any shell and file system takes, and that differs wherever the parts do."""
    exact = ",".join(parts)
    safe = re.sub(r"[^\w.,=+-]+", "_", exact, flags=re.ASCII)[:120]
    return safe if safe == exact else f"{safe}-{hashlib.sha256(ascii(exact).encode()).hexdigest()[:8]}"


def _naming(overrides: Sequence[str]) -> dict[str, str]:
    return {key: text for key, text in sorted(split(overrides).items()) if key.split(".")[0] not in WATCHING}
