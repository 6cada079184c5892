"""The settings that say how stored data becomes examples."""

from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from jaxgan.data import arrays, cache
from jaxgan.data.convert import Converted, convert, copy
from jaxgan.data.decode import Size
from jaxgan.data.labels import as_classes, as_condition
from jaxgan.data.source import Pictures, Stored
from jaxgan.errors import InputError, require

MAX_SIDE = 8192
LEFT_OUT = "Its labels are left out, since "


@dataclass(frozen=True, eq=False, kw_only=True)
class Reading:
    image_size: int | tuple[int, int] | str | None = None  # 64, or height and width as in "48x80"
    channels: int | tuple[int, int] | None = None  # of image-to-image data, also those of A and of B
    layout: str | None = None  # of an array whose shape leaves a doubt
    value_range: tuple[float, float] | None = None  # black and white, in an array whose values leave a doubt
    label_type: Literal["classes", "numbers"] | None = None  # by default, whole numbers and one-hot rows are classes

    def __post_init__(self) -> None:
        is_known = len(channels := self._channels()) == 2 and all(count in (None, 1, 3) for count in channels)
        require(is_known, f"channels must be 1 or 3, not {self.channels}.")
        require(self.label_type in (None, "classes", "numbers"), "label_type is classes, numbers or None.")
        span = self.value_range
        require(span is None or span[0] < span[1], f"value_range is black and then white, as in 0,255, not {span}.")
        self._size()

    def _converted(self, stored: Stored, file: IO[bytes], must_write: bool) -> tuple[np.ndarray, cache.Facts]:
        if isinstance(pictures := stored.examples, Pictures):
            self._refuse("files of images, and only to arrays", "layout", "value_range")
            done = convert(pictures, self._size(), self._channels()[1], file)
            unreadable = {pictures.name(row): why for row, why in sorted(done.unreadable.items())}
        else:
            arranged = [arrays.arranged(array, self.layout or stored.layout, self.value_range) for array in pictures]
            views, is_first = [view for view, _ in arranged], arranged[0][1].startswith("NC")
            done, unreadable = self._convert_arrays(views, file, must_write), {}
            done = done._replace(stored_size=views[0].shape[1:-1], is_channels_first=is_first)
        labels, classes = (None, ()) if stored.labels is None else self._convert_labels(stored, done)
        return done.examples, {
            "labels": labels,
            "classes": list(map(str, classes)),
            "notes": done.notes + stored.notes,
            "skipped": stored.skipped,
            "unreadable": unreadable,
            "is_paired": stored.is_paired,
            "labels_are": stored.labels_are,
        }

    def _convert_labels(self, stored: Stored, done: Converted) -> tuple[np.ndarray | None, Any]:
        """Labels that cannot be used are left out with a note, since an unconditional run needs none."""
        try:
            labels = np.asarray(stored.labels)
            labels = np.array(labels.tolist()) if labels.dtype == object else labels  # as pandas has names
        except ValueError:
            done.notes.append(f"{LEFT_OUT}they differ in shape.")
            return None, ()
        if not stored.is_paired:
            return as_condition(labels, done), ()
        count = len(done.examples) + len(done.unreadable)
        require(labels.shape[:1] == (count,), f"There are {count:,} examples, and labels of shape {labels.shape}.")
        readable = np.delete(np.arange(count), list(done.unreadable)) if done.unreadable else slice(None)
        kind = self.label_type or stored.label_type
        if kind != "numbers" and (found := as_classes(labels, stored.classes)):
            return found[0][readable].astype(np.int32), found[1]
        require(self.label_type != "classes", "Its labels are no classes: whole numbers, one-hot rows or names.")
        try:
            return as_condition(labels[readable], done), ()
        except InputError as error:
            done.notes.append(f"{LEFT_OUT}{error}.")
            return None, ()

    def _convert_arrays(self, views: list[np.ndarray], file: IO[bytes], must_write: bool) -> Converted:
        shape = views[0].shape[1:]
        notes: list[str] = []
        if len(shape) < 3:
            self._refuse("vectors" if len(shape) == 1 else "signals", "image_size", "channels", "value_range")
            require(
                len(views) == 1 or self.layout or len(shape) == 2,
                "Each array may be one image, or a class of vectors. Stack the images, or set layout=vectors.",
            )
            arrays.extremes(views)
            return Converted(copy((block.astype(np.float32) for block in arrays.in_turn(views)), file), {}, notes)
        span = arrays.black_and_white(views, self.value_range)
        if views[0].dtype != np.uint8 or span != (0, 255):
            notes.append(f"{span[0]:g} is read as black and {span[1]:g} as white.")
        size, channels = self._size() or shape[:2], self._channels()[1] or min(shape[2], 3)
        if shape != (*size, channels):
            done = convert(arrays.as_pictures(views, span), (size[0], size[1]), channels, file)
            return done._replace(notes=notes)
        if notes or must_write or len(views) > 1:
            return Converted(copy((arrays.to_uint8(block, span) for block in arrays.in_turn(views)), file), {}, notes)
        return Converted(views[0], {}, notes)

    def _refuse(self, kind: str, *settings: str) -> None:
        for setting in settings:
            require(getattr(self, setting) is None, f"{setting} does not apply to {kind}. Set {setting}=None.")

    def _channels(self) -> tuple[int | None, int | None]:
        """Returns the channels of A and of B. Any other data is read as B is."""
        return self.channels if isinstance(self.channels, tuple | list) else (self.channels, self.channels)

    def _size(self) -> Size | None:
        if (size := self.image_size) is None:
            return None
        sides = [str(side) for side in size] if isinstance(size, tuple | list) else str(size).lower().split("x")
        require(
            len(sides) <= 2 and all(side.isdecimal() and 1 <= int(side) <= MAX_SIDE for side in sides),
            f"image_size is one side or HEIGHTxWIDTH, from 1 to {MAX_SIDE}, such as 64 or 48x80, not {size}.",
        )
        return int(sides[0]), int(sides[-1])
