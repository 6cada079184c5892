"""The pictures that a trained translator is given, read one at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxgan.data.decode import Size, as_array, as_image, decode_one
from jaxgan.data.derived import Derivation, derive
from jaxgan.data.sides import Side
from jaxgan.errors import InputError, require
from jaxgan.system.console import warn


@dataclass(frozen=True)
class InputPictures:
    """Yields (name, uint8 HWC image). Its length counts any file that then proves unreadable and is skipped."""

    side: Side
    notes: list[str]  # which part of the source this is, for the user to read
    size: Size | None
    channels: int | None
    derivation: Derivation | None
    channels_before: int | None  # of what the derivation is given
    skip_unreadable: bool

    @property
    def names(self) -> list[str]:
        """The files' paths within their side and split, such as cats/1.jpg. An array's rows are 00000.png and so on."""
        return self.side.names or [f"{row:05d}.png" for row in range(len(self))]

    def __len__(self) -> int:
        return len(self.side)

    def __iter__(self) -> Iterator[tuple[str, np.ndarray]]:
        is_empty = True
        for row, name in enumerate(self.names):
            image = decode_one(self.side.pictures.read(row), self.size, maps=not self.derivation)
            if isinstance(image, str):
                cause = f"{self.side.pictures.name(row)} cannot be read ({image})."
                if not self.skip_unreadable:
                    raise InputError(f"{cause} Mend or remove it, or set skip_unreadable=True.")
                warn(f"{cause} It is skipped.")
                continue
            if self.derivation:
                image = derive(self.derivation, as_array(as_image(image), self.channels_before))
            is_empty = False
            yield name, as_array(as_image(image), self.channels)
        require(not is_empty, "No picture can be read.")
