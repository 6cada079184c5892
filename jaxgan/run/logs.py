"""`metrics.jsonl`, the TensorBoard events that mirror it, and `times.jsonl`, which no resumed run could repeat."""

import json
import mmap
import os
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxgan.run import tensorboard
from jaxgan.system import files

if TYPE_CHECKING:
    from jaxgan.run.folder import RunFolder

NAME, TIMES, SCORES = "metrics.jsonl", "times.jsonl", "scores/"  # the files, and how the names of scores start
Row = dict[str, Any]


class Log:
    """The log of a run that goes on from `step`. What was logged past that step is about to happen again.

    A run's last step is logged and scored even when that is not due. Going on from there removes those values:
    `losses` and `scores` say which of them stay. Only the ends of the files are touched.
    """

    def __init__(self, folder: "RunFolder", step: int, losses: bool, scores: bool) -> None:
        self._folder, path = folder, folder.path
        row = next((row for _, row in _backwards(path / NAME) if row["step"] <= step), {"step": 0})
        kept = {name: x for name, x in row.items() if name != "step" and (scores if is_score(name) else losses)}
        self._last: Row = {"step": step, **kept} if row["step"] == step and kept else {"step": None}
        with files.writing(path / NAME):
            self._start = _cut(path / NAME, step, self._last if self._last["step"] else None)
            _cut(path / TIMES, step + 1)
            mirrored = tensorboard.cut(path / tensorboard.NAME, step)
            unmirrored = [*takewhile(lambda row: row["step"] > mirrored, (row for _, row in _backwards(path / NAME)))]
            self._append(tensorboard.NAME, b"".join(map(tensorboard.record, reversed(unmirrored))))
            self.add_grid(step)
        self._clock = time.monotonic() - last_row(path / TIMES).get("seconds", 0)

    def add(self, step: int, metrics: Row) -> None:
        row = {"step": step, **metrics}
        self._append(tensorboard.NAME, tensorboard.record(row))
        if self._last["step"] == step:  # each step has one line
            with files.writing(path := self._folder.path / NAME):
                _overwrite(path, self._start, _line(row := self._last | row))
        else:
            self._start = self._append(NAME, _line(row))
            self._append(TIMES, _line({"step": step, "seconds": round(time.monotonic() - self._clock, 3)}))
        self._last = row

    def add_grid(self, step: int) -> None:
        self._append(tensorboard.NAME, tensorboard.grid_record(step, self._folder.grid(step)))

    def has_scores(self, step: int) -> bool:
        return self._last["step"] == step and any(map(is_score, self._last))

    def has_losses(self, step: int) -> bool:
        return self._last["step"] == step and any(name.endswith("/loss") for name in self._last)

    def sync(self) -> None:
        """Puts the log on the disk. A checkpoint must not outlive the lines before it."""
        with files.writing(path := self._folder.path / NAME), path.open("ab") as file:
            os.fsync(file.fileno())

    def _append(self, name: str, content: bytes) -> int:
        with files.writing(path := self._folder.path / name), path.open("ab") as file:
            start = file.tell()
            file.write(content)
        return start


class Interval:
    """Each metric's sum and count since the last log point. A checkpoint keeps them, so that resuming is exact."""

    def __init__(self, totals: dict[str, list[float]] | None = None) -> None:
        self.totals = totals or {}

    def add(self, metrics: dict[str, float]) -> None:
        for name, value in metrics.items():
            total, count = (0.0, 0) if name.endswith("/learning_rate") else self.totals.get(name, (0.0, 0))
            self.totals[name] = [total + value, count + 1]

    def means(self) -> dict[str, float]:
        """Returns each metric's mean, but a learning rate's latest value."""
        return {name: float(np.float32(total / count)) for name, (total, count) in sorted(self.totals.items())}


class Curves:
    """A log as an array for each name. Reading it again parses only the lines that are new."""

    def __init__(self, wanted: Callable[[str], bool] = lambda name: True) -> None:
        self._wanted, self._offset = wanted, 0
        self._columns: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.names: dict[str, None] = {}  # all that were logged, in order
        self.last: Row = {"step": 0}

    def read(self, path: Path) -> "Curves":
        """Reads the new lines. The last row stays apart, since its scores may yet be added to it."""
        with suppress(FileNotFoundError), path.open("rb") as file:
            offset, held = file.seek(self._offset), None
            for line in file:
                if row := _parsed(line):
                    if held:
                        self._keep(held)
                    self._offset, held = offset, row
                offset += len(line)
            self.last = held or self.last
        self.names |= {name: None for name in self.last if name != "step"}
        return self

    def __getitem__(self, name: str) -> np.ndarray:
        """Rows of a step and a value."""
        last = [self.last["step"], self.last[name]] if name in self.last else []
        return np.concatenate([self._columns.get(name, ()), last]).reshape(-1, 2)

    def _keep(self, row: Row) -> None:
        step = row.pop("step")
        self.names |= dict.fromkeys(row)
        for name, value in row.items():
            if self._wanted(name):
                self._columns[name].extend((step, value))


def read(path: Path) -> list[Row]:
    """Returns the rows of a log, less any line that a crash cut short."""
    return [row for line in (path.read_bytes().splitlines() if path.exists() else []) if (row := _parsed(line))]


def last_row(path: Path) -> Row:
    return next((row for _, row in _backwards(path)), {"step": 0})


def is_score(name: str) -> bool:
    return name.startswith(SCORES)


def _backwards(path: Path) -> Iterator[tuple[int, Row]]:
    """Yields each row and the offset of its end, from the last to the first."""
    if not path.exists() or not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = len(content)
        while end:
            start = content.rfind(b"\n", 0, end - 1) + 1
            if row := _parsed(content[start:end]):
                yield start + len(content[start:end].rstrip()), row
            end = start


def _cut(path: Path, step: int, row: Row | None = None) -> int:
    """Replaces the rows of this step and later ones with `row`, and returns the offset at which that starts."""
    end = next((end for end, found in _backwards(path) if found["step"] < step), 0)
    newline = b"\n" if end else b""
    path.touch()
    _overwrite(path, end, newline + (_line(row) if row else b""))
    return end + len(newline)


def _overwrite(path: Path, offset: int, content: bytes) -> None:
    with path.open("r+b") as file:
        file.write(b" " * (offset + len(content) - file.seek(0, os.SEEK_END)))  # a full disk fails here, harmlessly
        file.seek(offset)
        file.write(content)
        file.truncate()


def _parsed(line: bytes) -> Row | None:
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) and "step" in row else None


def _line(row: Row) -> bytes:
    return json.dumps(row).encode() + b"\n"
