"""The copy of its experiment that a run keeps, and whether this account trusts it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxgan.config import syntax
from jaxgan.config.fingerprint import Fingerprint, of_jaxgan
from jaxgan.errors import InputError, require
from jaxgan.run import checkpoints, migrations
from jaxgan.system import account, files

MANIFEST = "jaxgan_source.json"  # the file of each module, and the working folder if a relative path was opened
TRANSCRIPT = "_experiment.py"  # the file that is written for an experiment that was built in Python
Reference = dict[str, Any]  # to a `SourceCode`, as config.json and each checkpoint hold it


@dataclass(frozen=True)
class SourceCode:
    """What makes the experiment again: a file that defines it, what that imports and opens, and overrides."""

    entry: str
    files: dict[str, bytes]  # by relative path
    overrides: tuple[str, ...] = ()
    origin: str | None = None  # the folder that they were copied from, where larger files may still be
    code: Fingerprint = field(default_factory=dict)
    moved_origin: str | None = None  # where that folder is if it has moved along with the run

    @property
    def manifest(self) -> dict[str, Any]:
        return json.loads(self.files[MANIFEST])

    @property
    def folder(self) -> str:
        """Named for its content, so that every version that a run was trained with stays."""
        return f"source/{hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()[:8]}"

    @property
    def texts(self) -> list[str]:
        """A hash of each of the user's files."""
        return sorted(syntax.of_file(name, x) for name, x in self.files.items() if name not in (MANIFEST, TRANSCRIPT))

    @property
    def reference(self) -> Reference:
        place = {"folder": self.folder, "entry": self.entry, "overrides": self.overrides, "origin": self.origin}
        return place | {"code": self.code, "texts": self.texts, "jaxgan": of_jaxgan()}

    def write(self, run: Path) -> None:
        for name, content in self.files.items():
            files.write(run / self.folder / name, content)
        account.remember("trusted", self._identity(run))

    def check_is_trusted(self, run: Path, trust: bool) -> None:
        """Trust goes with the content, so a run may be moved, and not with a file in it, which anyone can write."""
        if trust or migrations.was_trained_in_place(run):
            account.remember("trusted", self._identity(run))
            return
        require(
            account.recall("trusted", self._identity(run)) is not None,
            f"Opening {run} runs the Python in {run / 'source'}, which this account did not put there.\n"
            "If you trust it, add --trust once, or trust=True in Python.",
        )

    def _identity(self, run: Path) -> Any:
        return run.stat().st_uid, self.entry, self.overrides, self.origin, sorted(self.files.items())


def read_source(run: Path, reference: Reference) -> SourceCode:
    folder, entry = run / reference["folder"], reference["entry"]
    require(
        (folder / entry).is_file(), f"{folder / entry} is missing. Put it back, or call jaxgan.load(run, experiment)."
    )
    paths = [path for path in folder.rglob("*") if path.is_file() and not {"__pycache__", ".DS_Store"} & {*path.parts}]
    contents = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    if MANIFEST not in contents:
        contents |= migrations.bundled_experiments()
        contents[MANIFEST] = json.dumps({"modules": migrations.modules(contents), "cwd": None}).encode()
    return SourceCode(
        entry, contents, tuple(reference["overrides"]), reference.get("origin"), reference.get("code", {})
    )


def keep_trust(run: Path, latest: Reference) -> None:
    """Notes the code of a run of format 1 that was trained here, before resuming erases the sign of that."""
    if migrations.was_trained_in_place(run):
        for reference in (latest, *checkpoints.sources(run / "checkpoints")):
            with suppress(InputError):
                read_source(run, reference).check_is_trusted(run, trust=True)
