"""The run folder: its layout, its lock, and `config.json`, which says what the run is."""

import dataclasses
import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import psutil

from jaxgan.config import fingerprint
from jaxgan.data.spec import DataSpec
from jaxgan.errors import Diverged, InputError, require
from jaxgan.run import migrations
from jaxgan.run.experiment import WATCHING
from jaxgan.system import files
from jaxgan.system.console import say
from jaxgan.system.xla import describe_devices

FORMAT = 4
LIBRARIES = ("jaxgan", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
DATA_SETTINGS = tuple(field.name for field in dataclasses.fields(DataSpec))
# The fingerprint speaks for the data's settings, so data may be moved, or packed into an archive.
NOT_TRAINING = (*WATCHING, *DATA_SETTINGS)
CONFIG, SPARE_CONFIG = "config.json", "source/config.json"
_WRITTEN = (
    *("checkpoints", "snapshots", "samples", "tensorboard", "metrics.jsonl", "times.jsonl", "protocols.json"),
    *("report.html", "training.gif", "started_from.json", "diverged.json", "data_rows.npz", SPARE_CONFIG),
)
Config = dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock: os.stat_result | None = None  # of the lock's file, while it is held

    @property
    def path(self) -> Path:
        """Follows a folder that is renamed during training, by the lock that is open in it."""
        if self._lock and not self._holds_lock(self._path):
            places = (Path(file.path).parent for file in psutil.Process().open_files())
            moved = next(filter(self._holds_lock, places), None)
            require(moved, f"{self._path} was deleted, or moved to another disk, while it was being trained.")
            say(f"{self._path} is now {moved}. Training goes on there.")
            self._path = moved or self._path
        return self._path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def snapshots(self) -> Path:
        return self.path / "snapshots"

    @property
    def samples(self) -> Path:
        return self.path / "samples"

    @property
    def transfer(self) -> Path:
        return self.path / "started_from.json"

    @property
    def data_rows(self) -> Path:
        return self.path / "data_rows.npz"

    @property
    def is_started(self) -> bool:
        return (self.path / CONFIG).exists()

    def grid(self, step: int) -> Path:
        return self.samples / f"{step:07d}.png"

    def read_config(self) -> Config:
        """Returns config.json as the present format has it."""
        path, spare = self.path / CONFIG, self.path / SPARE_CONFIG
        require(path.is_file(), f"{self.path} is not a run folder: it has no config.json.")
        try:
            config = json.loads(path.read_bytes())
            found = int(config["jaxgan_format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            remedy = f"Copy {spare} over it." if spare.is_file() else "Restore it, or move the folder away."
            raise InputError(f"{path} is damaged, or is not jaxgan's ({error!r}). {remedy}") from error
        require(found <= FORMAT, f"{self.path} has format {found}, and this jaxgan reads up to {FORMAT}. Upgrade it.")
        return migrations.migrated(config)

    def write_config(self, config: Config) -> None:
        for name in (CONFIG, SPARE_CONFIG):
            files.write_json(self.path / name, {"jaxgan_format": FORMAT, **config})

    def check_is_ours(self) -> None:
        taken = [name for name in _WRITTEN if (self.path / name).exists()]
        require(
            not taken or self.is_started,
            f"{self.path} holds {', '.join(taken)} but no config.json. Choose another --workdir.",
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and holds it against other trainers. The lock dies with the process."""
        with files.writing(self.path):
            self.check_is_ours()
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
            except filelock.Timeout:
                raise InputError(f"Another process is training in {self.path}. Wait for it, or stop it.") from None
        with lock:
            self._lock = (self.path / ".lock").stat()
            try:
                yield
            finally:
                self._lock = None

    def write(self, action: Callable[[], object]) -> None:
        """Does it again in the new place if the folder is renamed meanwhile, and leaves nothing in the old one."""
        before = self.path
        try:
            action()
        except InputError:
            if self.path == before:
                raise
        if self.path != before:
            if not (before / ".lock").exists():  # so it is no other run, and only what the action has made anew
                for name in ("checkpoints", "snapshots", "samples"):
                    shutil.rmtree(before / name, ignore_errors=True)
                with suppress(OSError):
                    before.rmdir()
            self.write(action)

    def divergence(self) -> Config | None:
        return files.read_json(path) if (path := self.path / "diverged.json").exists() else None

    def mark_diverged(self, step: int, message: str) -> None:
        files.write_json(self.path / "diverged.json", {"step": step, "message": message})

    def check_not_diverged(self, steps: int) -> None:
        """Training is deterministic, so a requeued job would only diverge again."""
        if (mark := self.divergence()) and steps >= mark["step"]:
            remedy = f"Change a setting, or delete {self.path / 'diverged.json'} to try again."
            raise Diverged(f"{mark['message']}\n{remedy}", mark["step"])

    def _holds_lock(self, folder: Path) -> bool:
        try:
            return self._lock is not None and os.path.samestat((folder / ".lock").stat(), self._lock)
        except OSError:
            return False


def summarise(changes: list[str], most: int = 5) -> str:
    return "; ".join(changes[:most]) + (f"; and {len(changes) - most} more" if len(changes) > most else "")


def environment() -> dict[str, str]:
    versions = {name: version(name) for name in LIBRARIES}
    here = {"devices": describe_devices(), "python": platform.python_version()}
    return here | versions | {"jaxgan code": fingerprint.of_jaxgan()}
