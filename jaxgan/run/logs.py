"""`metrics.jsonl`, and TensorBoard events that mirror it."""

import json
import os
import struct
import time
from pathlib import Path
from typing import Any

from jaxgan import files

NAME, SCORES = "metrics.jsonl", "scores/"  # the file, and how the names of scores start


class Log:
    """The log of a run that goes on from `step`. What was logged past that step is about to happen again.

    A run's last step is logged and scored even when that is not due. Going on from there takes those back:
    `losses` and `scores` say which of that step's values stay.
    """

    def __init__(self, folder: Path, step: int, losses: bool, scores: bool) -> None:
        self._path, self._events = folder / NAME, folder / "tensorboard" / "events.out.tfevents.jaxgan"
        rows = [row for row in read(self._path) if row["step"] <= step]
        if rows and rows[-1]["step"] == step:
            kept = {name: x for name, x in rows.pop().items() if "/" in name and (losses, scores)[is_score(name)]}
            rows += [{"step": step, **kept}] * bool(kept)
        self._last: dict[str, Any] = rows[-1] if rows else {"step": None}
        files.write(self._path, b"".join(map(_line, rows)))
        files.write(self._events, b"".join(map(_event, rows)))

    def add(self, step: int, metrics: dict[str, float]) -> None:
        row = {"step": step, **metrics}
        _append(self._events, _event(row))
        if self._last["step"] == step:  # each step has one line
            row = self._last | row
            files.write(self._path, self._path.read_bytes().removesuffix(_line(self._last)) + _line(row))
        else:
            _append(self._path, _line(row))
        self._last = row

    def has_scores(self, step: int) -> bool:
        return self._last["step"] == step and any(map(is_score, self._last))

    def sync(self) -> None:
        """Puts the log on the disk. A checkpoint must not outlive the lines before it."""
        with files.writing(self._path), self._path.open("ab") as file:
            os.fsync(file.fileno())


def read(path: Path) -> list[dict[str, Any]]:
    """The rows of a log, less any line that a crash cut short."""
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            rows.append(json.loads(line))
        except ValueError:
            continue
    return rows


def is_score(name: str) -> bool:
    return name.startswith(SCORES)


def _append(path: Path, content: bytes) -> None:
    with files.writing(path), path.open("ab") as file:
        file.write(content)


def _line(row: dict[str, Any]) -> bytes:
    return json.dumps(row).encode() + b"\n"


def _event(row: dict[str, Any]) -> bytes:
    """A row as one TFRecord. tensorboardX's own writer has a thread, which a full disk would end unnoticed."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    values = [{"tag": name, "simple_value": value} for name, value in row.items() if name != "step"]
    event = Event(step=row["step"], wall_time=time.time(), summary={"value": values}).SerializeToString()
    parts = (struct.pack("<Q", len(event)), event)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)
