"""TensorBoard's events, as a file of TFRecords. tensorboardX's writer has a thread, which a full disk would end."""

import os
import struct
import time
from array import array
from pathlib import Path
from typing import IO, Any

NAME = "tensorboard/events.out.tfevents.jaxgan"


def record(row: dict[str, Any]) -> bytes:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    values = [{"tag": name, "simple_value": value} for name, value in row.items() if name != "step"]
    event = Event(step=row["step"], wall_time=time.time(), summary={"value": values}).SerializeToString()
    parts = (struct.pack("<Q", len(event)), event)
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in parts)


def last(path: Path) -> Any:
    with path.open("rb") as file:
        ends = _ends(file)
        return _event(file, *ends[-2:]) if len(ends) > 1 else None


def cut(path: Path, step: int) -> int:
    """Drops the events of this step and later ones, and returns the step of the last that is left."""
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as file:
        ends, left = _ends(file), 0
        while len(ends) > 1 and not 0 < (left := getattr(_event(file, *ends[-2:]), "step", 0)) < step:
            ends.pop()
        file.truncate(ends[-1])
    return left if len(ends) > 1 else 0


def _ends(file: IO[bytes]) -> "array[int]":
    """0, and where each whole record ends."""
    ends, size = array("q", [0]), file.seek(0, os.SEEK_END)
    while file.seek(ends[-1]) + 16 <= size and (end := ends[-1] + 16 + int.from_bytes(file.read(8), "little")) <= size:
        ends.append(end)
    return ends


def _event(file: IO[bytes], start: int, end: int) -> Any:
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    file.seek(start + 12)
    try:
        return Event.FromString(file.read(end - start - 16))
    except DecodeError:
        return None
