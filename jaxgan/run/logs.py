"""`metrics.jsonl`, and TensorBoard events that mirror it."""

import json
import os
import struct
import time
from pathlib import Path
from typing import Any

from jaxgan import files


class Log:
    """The log of a run that goes on from `step`. What was logged past that step is about to happen again."""

    def __init__(self, folder: Path, step: int, including: bool) -> None:
        self._path, self._events = (folder / "metrics.jsonl", folder / "tensorboard" / "events.out.tfevents.jaxgan")
        rows = [row for row in read(self._path) if row["step"] < step or (including and row["step"] == step)]
        files.write(self._path, b"".join(map(_line, rows)))
        files.write(self._events, b"".join(map(_event, rows)))

    def append(self, step: int, metrics: dict[str, float]) -> None:
        row = {"step": step, **metrics}
        for path, content in ((self._path, _line(row)), (self._events, _event(row))):
            with files.writing(path), path.open("ab") as file:
                file.write(content)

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
