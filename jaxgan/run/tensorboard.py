"""TensorBoard's events, as a file of TFRecords. tensorboardX's writer has a thread, which a full disk would end."""

import os
import struct
import time
from array import array
from pathlib import Path
from typing import IO, Any

from jaxgan.plots import pictures

NAME = "tensorboard/events.out.tfevents.jaxgan"


def record(row: dict[str, Any]) -> bytes:
    """Returns the event of a row of the log."""
    return _record(row["step"], [{"tag": name, "simple_value": x} for name, x in row.items() if name != "step"])


def grid_record(step: int, path: Path) -> bytes:
    """Returns the event of a grid, or nothing if there is no such picture."""
    if (image := pictures.thumbnail(path)) is None:
        return b""
    fields = {"height": image.height, "width": image.width, "encoded_image_string": pictures.jpeg(image)}
    return _record(step, [{"tag": "samples", "image": fields}])


def _record(step: int, values: list[dict[str, Any]]) -> bytes:
    import google_crc32c
    from tensorboardX.proto.event_pb2 import Event

    def with_checksum(part: bytes) -> bytes:
        crc = google_crc32c.value(part)
        return part + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)  # TFRecord's mask

    event = Event(step=step, wall_time=time.time(), summary={"value": values}).SerializeToString()
    return with_checksum(struct.pack("<Q", len(event))) + with_checksum(event)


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
    """Returns 0, and where each whole record ends."""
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
