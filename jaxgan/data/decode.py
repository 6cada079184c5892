"""Decoding pictures into uint8 pixels, as a viewer shows them. Worker processes import this, so it imports little."""

import errno
import functools
import io
import os
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms

from jaxgan.data.source import Half, Picture
from jaxgan.errors import require

MAX_PIXELS = 500_000_000
BACKGROUND = "white"
MAX_SEGMENTS = 64  # a grey image with no more values than this is taken for a segmentation map
_STRIP_PIXELS = 2**22
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "JPEG2000", "TGA")  # none starts a program
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".jp2", ".tga"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
    # Pillow cannot read these. They count as images, so that they are reported and not passed over.
    *(".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm", ".exr"),
)
_TURNS = ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90")
_UPRIGHT = dict(enumerate(_TURNS, start=2))  # by EXIF orientation
_TRANSIENT_ERRORS = (errno.EIO, errno.ESTALE, errno.EMFILE, errno.ETIMEDOUT)
Size = tuple[int, int]  # height and width


class Decoded(NamedTuple):
    pixels: bytes  # HW if the picture is grey, whatever its file's mode; or else HWC
    original: Size


def decode_all(pictures: Sequence[Picture], size: Size | None, maps: bool = False) -> list[Decoded | str]:
    """Decodes each picture at this size, or at its own. One that cannot be read gives the reason in its place.

    With `maps`, one that looks like a segmentation map is resized without blending, which would invent classes.
    """
    results: list[Decoded | str] = []
    decoder = _Decoder(size, maps)
    with _pixel_limit():
        for picture in pictures:
            try:
                results.append(decoder.decode(picture))
            except MemoryError:
                raise
            except Image.UnidentifiedImageError:
                results.append("not an image in a format that Pillow reads")
            except Image.DecompressionBombError:
                results.append(f"over the limit of {MAX_PIXELS:,} pixels")
            except Exception as error:  # damage can make a decoder raise anything
                if getattr(error, "errno", None) in _TRANSIENT_ERRORS:  # the file may be sound, so cache nothing
                    raise
                results.append(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    return results


def decode_one(picture: Picture, size: Size | None = None, maps: bool = False) -> np.ndarray | str:
    """Returns uint8 HWC pixels, with one channel if the picture is grey; or the reason why it cannot be read."""
    (found,) = decode_all([picture], size, maps)
    if isinstance(found, str):
        return found
    return np.frombuffer(found.pixels, np.uint8).reshape(*(size or found.original), -1)


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def as_array(image: Image.Image, channels: int | None = None) -> np.ndarray:
    return np.atleast_3d(image.convert("L" if channels == 1 else "RGB") if channels else image)


def end_with(parent: int) -> None:
    """Makes this worker process exit when its parent does, even if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def with_channels(pixels: bytes, size: Size, channels: int) -> bytes:
    """Converts decoded pixels, which are grey or RGB, to 1 or 3 channels."""
    given, wanted = ("L" if len(pixels) == size[0] * size[1] else "RGB"), ("L" if channels == 1 else "RGB")
    return pixels if given == wanted else Image.frombytes(given, size[::-1], pixels).convert(wanted).tobytes()


@contextmanager
def _pixel_limit() -> Iterator[None]:
    """Lifts Pillow's limit, which is below a phone's 200 megapixels. Pillow refuses at twice the value that is set."""
    before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = before


class _Decoder:
    def __init__(self, size: Size | None, maps: bool) -> None:
        self._size, self._maps = size, maps
        self._last_header: tuple[bytes, str] | None = None  # and mode, of a JPEG that needed no conversion

    def decode(self, picture: Picture) -> Decoded:
        picture, is_right = picture if isinstance(picture, Half) else (picture, None)
        if isinstance(picture, np.ndarray):
            picture = as_image(picture)
        if isinstance(picture, Image.Image):
            return _crop_and_resize(picture, self._size, picture.size, self._maps, is_right)
        if isinstance(picture, str):
            with open(picture, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the read)
                picture = file.read()
        require(picture, "the file is empty")
        if self._size is None or is_right is not None:  # a JPEG that its decoder reduced would bleed over the seam
            image = Image.open(io.BytesIO(picture), formats=_FORMATS)
            return _crop_and_resize(image, self._size, image.size, self._maps, is_right)
        if self._last_header and picture.startswith(self._last_header[0]):
            # Most of a small JPEG's time goes to parsing its header, which the files of one set often share.
            mode = self._last_header[1]
            return Decoded(_pixels(Image.frombytes(mode, self._size[::-1], picture, "jpeg", mode, "")), self._size)
        image = Image.open(stream := io.BytesIO(picture), formats=_FORMATS)
        original, segments = image.size, [name for name, _ in getattr(image, "applist", [])]
        if segments == ["APP0"] and image.mode in ("L", "RGB") and image.size == self._size[::-1]:
            self._last_header = picture[: stream.tell()], image.mode
        # JPEG decodes a reduced image far faster. Enough is left for the filter to do the last of the work.
        image.draft(None, (3 * max(self._size),) * 2)
        return _crop_and_resize(image, self._size, original, self._maps and image.format != "JPEG")


def _crop_and_resize(
    image: Image.Image, size: Size | None, original: tuple[int, int], maps: bool, is_right: bool | None = None
) -> Decoded:
    """Turns the image upright, takes a half if asked, crops its centre to the shape of `size`, and resizes it."""
    width, height = original
    # Pillow turns a TIFF upright by itself. Its exif_transpose is not used, as it fails on tags that it cannot rewrite.
    turn = 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)
    if turn in _UPRIGHT:
        image = image.transpose(Image.Transpose[_UPRIGHT[turn]])
        width, height = (height, width) if turn > 4 else (width, height)
    image = _eight_bit(image)
    if is_right is not None:
        width = image.width // 2
        require(width, "it is too narrow to have halves")
        image = image.crop((image.width - width, 0, image.width, height) if is_right else (0, 0, width, height))
    if size is None:
        return Decoded(_pixels(_opaque_srgb(image)), (image.height, image.width))
    if image.size == size[::-1]:
        return Decoded(_pixels(_opaque_srgb(image)), (height, width))
    scale = min(image.height / size[0], image.width / size[1])
    kept = max(round(size[1] * scale), 1), max(round(size[0] * scale), 1)
    left, top = (image.width - kept[0]) // 2, (image.height - kept[1]) // 2
    box = left, top, left + kept[0], top + kept[1]
    if maps and _is_a_map(image):
        image = _opaque_srgb(image.resize(size[::-1], Image.Resampling.NEAREST, box))
    else:
        image = _resized(image, box, size)
    return Decoded(_pixels(image), (height, width))


def _is_a_map(image: Image.Image) -> bool:
    """Says whether it has a few greys. Black and white alone are blended, or a drawing would lose its thin lines."""
    if not image.getcolors(MAX_SEGMENTS):
        return False
    pixels = _pixels(_opaque_srgb(image))
    return len(pixels) == image.width * image.height and not set(pixels) <= {0, 255}


def _resized(image: Image.Image, box: tuple[int, int, int, int], size: Size) -> Image.Image:
    """Resizes the `box` of an image. A large one goes in strips, which gives the same pixels in far less memory."""
    left, top, right, bottom = box
    rows = max(_STRIP_PIXELS // (right - left), 1)
    if bottom - top <= rows:
        return _opaque_srgb(image.crop(box)).resize(size[::-1], Image.Resampling.LANCZOS)
    strips = (_opaque_srgb(image.crop((left, y, right, min(y + rows, bottom)))) for y in range(top, bottom, rows))
    narrow = [np.asarray(strip.resize((size[1], strip.height), Image.Resampling.LANCZOS)) for strip in strips]
    return Image.fromarray(np.concatenate(narrow)).resize(size[::-1], Image.Resampling.LANCZOS)


def _pixels(image: Image.Image) -> bytes:
    """Returns the image's bytes, with one channel if its three are equal."""
    pixels = image.tobytes()
    is_grey = image.mode == "RGB" and pixels[::3] == pixels[1::3] == pixels[2::3]
    return pixels[::3] if is_grey else pixels


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scales 16-bit and float greys to 8 bits. Pillow's own conversion would clip them."""
    if image.mode[0] not in "IF":
        return image
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    white = 1 if image.mode == "F" else 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    require(
        values.min() >= 0 and values.max() <= white <= 65535 and not (image.mode == "I" and tags),
        f"its values, {values.min():g} to {values.max():g}, have no set black and white: save it with 8 or 16 bits",
    )
    grey = np.round(values * np.float32(255 / white)).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        grey = 255 - grey
    if "transparency" in image.info:
        return Image.fromarray(np.dstack([grey, np.uint8(255) * (values != image.info["transparency"])]))
    return Image.fromarray(grey)


def _opaque_srgb(image: Image.Image) -> Image.Image:
    """Converts to grey or sRGB by the image's colour profile, and lays any transparency over the background."""
    profile, mode = image.info.get("icc_profile"), "L" if image.mode in ("1", "L", "LA") else "RGB"
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if profile and mode == "RGB":
        image = image if image.mode == "CMYK" else image.convert("RGB")
        with suppress(ImageCms.PyCMSError):  # viewers, too, ignore a profile that is broken
            image = _to_srgb(profile, image.mode).apply(image)
    image = image if image.mode == mode else image.convert(mode)
    return image if alpha is None else Image.composite(image, Image.new(mode, image.size, BACKGROUND), alpha)


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform:
    return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
