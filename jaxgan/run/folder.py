"""The run folder: its layout, its lock, and `config.json`, which says what the run is."""

import dataclasses
import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from jaxgan import files
from jaxgan.data.dataset import Summary
from jaxgan.data.spec import DataSpec
from jaxgan.description import Entry, differences
from jaxgan.errors import Diverged, InputError, require
from jaxgan.run.console import warn
from jaxgan.run.devices import describe_devices
from jaxgan.run.experiment import WATCHING

FORMAT = 1
LIBRARIES = ("jaxgan", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
DATA_SETTINGS = tuple(field.name for field in dataclasses.fields(DataSpec))
# The fingerprint speaks for the data's settings, so data may be moved, or packed into an archive.
NOT_TRAINING = (*WATCHING, *DATA_SETTINGS)
Config = dict[str, Any]


class Source(NamedTuple):
    """What makes the experiment again: a file that defines it, the modules that it needs, and overrides."""

    entry: str
    files: dict[str, bytes]  # by relative path
    overrides: tuple[str, ...] = ()

    @property
    def folder(self) -> str:
        """Named for its content, so that every version that a run was trained with stays."""
        return f"source/{hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()[:8]}"

    @property
    def reference(self) -> Config:
        return {"folder": self.folder, "entry": self.entry, "overrides": self.overrides}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints, self.samples = path / "checkpoints", path / "samples"
        self._config, self._diverged = path / "config.json", path / "diverged.json"
        self.transfer = path / "started_from.json"

    @property
    def is_started(self) -> bool:
        return self._config.exists()

    def grid(self, step: int) -> Path:
        return self.samples / f"{step:07d}.png"

    def read_config(self) -> Config:
        require(self._config.is_file(), f"{self.path} is not a run folder: it has no config.json.")
        try:
            config = json.loads(self._config.read_bytes())
            found = int(config["jaxgan_format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._config} is damaged, or is not jaxgan's ({error!r}).") from error
        require(found <= FORMAT, f"{self.path} has format {found}, and this jaxgan reads up to {FORMAT}. Upgrade it.")
        return config

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and holds it against other trainers. The lock dies with the process."""
        with files.writing(self.path):
            ours = ("checkpoints", "samples", "tensorboard", "metrics.jsonl")
            taken = [name for name in ours if (self.path / name).exists()]
            require(
                not taken or self._config.exists(),
                f"{self.path} holds {', '.join(taken)} but no config.json. Choose another --workdir.",
            )
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
            except filelock.Timeout:
                raise InputError(f"Another process is training in {self.path}. Wait for it, or stop it.") from None
        with lock:
            yield

    def check_is_same_run(self, settings: list[Entry], data: Summary, source: Source) -> Config:
        """The settings so far. Refuses another run, and mentions the changes that a run can bear."""
        if not self._config.exists():
            return {}
        config = self.read_config()
        changes = differences(config["settings"], settings, ignore=NOT_TRAINING)
        if (old := summary_of(config)).fingerprint != data.fingerprint or old.classes != data.classes:
            changes.insert(0, f"data was ({old}, {old.fingerprint[:8]}) and is ({data}, {data.fingerprint[:8]})")
        require(
            not changes,
            f"{self.path} holds another run: {summarise(changes)}.\nUndo that to resume, or choose another --workdir.",
        )
        if config["source"]["folder"] != source.folder:
            before = self.path / config["source"]["folder"]
            warn(f"The experiment's source has changed, though not its settings. The earlier one is in {before}.")
        now = environment()
        if moved := [f"{k} {was} -> {now[k]}" for k, was in config["environment"].items() if now.get(k, was) != was]:
            warn(f"Resuming in another environment ({', '.join(moved)}), so the last bits may differ.")
        return config["settings"]

    def write_config(self, settings: list[Entry], data: Summary, source: Source) -> None:
        for name, content in source.files.items():
            files.write(self.path / source.folder / name, content)
        config = {
            "jaxgan_format": FORMAT,
            "source": source.reference,
            "data": dataclasses.asdict(data),
            "environment": environment(),
            "settings": {entry.path: entry.value for entry in settings},
        }
        files.write_json(self._config, config)

    def write_transfer(self, transfer: Config) -> None:
        files.write_json(self.transfer, transfer)

    def divergence(self) -> Config | None:
        return files.read_json(self._diverged) if self._diverged.exists() else None

    def mark_diverged(self, step: int, message: str, source: Source) -> None:
        files.write_json(self._diverged, {"step": step, "message": message, "source": source.folder})

    def check_not_diverged(self, steps: int, source: Source) -> None:
        """Training is deterministic, so a requeued job would only diverge again, unless its code has changed."""
        if mark := self.divergence():
            if mark["source"] != source.folder:
                self._diverged.unlink()
            elif steps >= mark["step"]:
                raise Diverged(
                    f"{mark['message']}\nChange a setting, or delete {self._diverged} to try again.", mark["step"]
                )


def summary_of(config: Config) -> Summary:
    fields: Config = {name: tuple(x) if isinstance(x, list) else x for name, x in config["data"].items()}
    return Summary(**fields)


def summarise(changes: list[str], most: int = 5) -> str:
    return "; ".join(changes[:most]) + (f"; and {len(changes) - most} more" if len(changes) > most else "")


def environment() -> dict[str, str]:
    versions = {name: version(name) for name in LIBRARIES}
    return {"devices": describe_devices(), "python": platform.python_version(), **versions}
