"""Reading a folder or an archive as named files. An archive's names are never used as paths on the disk."""

import hashlib
import lzma
import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from jaxgan.errors import InputError, require
from jaxgan.system import outputs

MAX_UNPACKED = 2 * 2**40
ARCHIVES = (".zip", ".npz", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SYSTEM_FILES = {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)

Name = tuple[str, ...]  # the parts of a file's path within its tree


class File(NamedTuple):
    place: str | Callable[[], IO[bytes]]  # a path on the disk, or what opens a member of an archive
    size: int = 0  # in an archive

    @property
    def path(self) -> str | None:
        return self.place if isinstance(self.place, str) else None

    def open(self) -> IO[bytes]:
        return Path(self.place).open("rb") if isinstance(self.place, str) else self.place()


Tree = dict[Name, File]  # in the order that is cheapest to read


def stamp(paths: Iterable[str]) -> str:
    """Hashes the files' paths, sizes and times. The change time catches a copy that kept the modification time."""

    def facts(path: str) -> str:
        try:
            found = os.stat(path)  # noqa: PTH116 (making a Path of each of a million files takes seconds)
        except FileNotFoundError:  # a broken link, which the reader names
            return path
        return f"{path} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"

    return hashlib.sha256(os.fsencode("\0".join(map(facts, paths)))).hexdigest()


def walk(folder: str | Path, above: Name = (), seen: frozenset[str] = frozenset()) -> Iterator[tuple[Name, str]]:
    """Yields the name and path of each file that is neither hidden nor in a run. It follows links, but no cycle."""
    if (real := os.path.realpath(folder)) in seen:
        return
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    if any(entry.name in outputs.MARKS for entry in entries) and outputs.is_our_folder(Path(folder)):
        return
    for entry in entries:
        if not _is_hidden(entry.name):
            name = (*above, _normalised(entry.name))
            if entry.is_dir():
                yield from walk(entry.path, name, seen | {real})
            else:
                yield name, entry.path


@contextmanager
def archive(path: Path) -> Iterator[Tree]:
    """Opens a zip or tar file, and yields its files that are neither hidden nor in a run."""
    is_zip = path.suffix.lower() in (".zip", ".npz")
    with damage_named(path), zipfile.ZipFile(path) if is_zip else tarfile.open(path) as opened:
        members = _zip_members(opened) if isinstance(opened, zipfile.ZipFile) else _tar_members(opened)
        tree, unpacked = {}, 0
        for text, file in members:
            unpacked += file.size
            require(unpacked <= MAX_UNPACKED, f"It unpacks to over {MAX_UNPACKED >> 40} TiB, which is the limit.")
            name = tuple(_normalised(part) for part in text.replace("\\", "/").split("/") if part.strip("."))
            if name and not any(map(_is_hidden, name)):
                tree[name] = file
        yield _without_runs(tree)


def _without_runs(tree: Tree) -> Tree:
    def is_ours(name: Name) -> bool:
        with tree[name].open() as file:
            return outputs.marks_our_folder(name[-1:], lambda _: file.read(2**20))

    runs = {name[:-1] for name in tree if name[-1] in outputs.MARKS and is_ours(name)}
    return {name: file for name, file in tree.items() if not any(name[: len(run)] == run for run in runs)}


@contextmanager
def damage_named(name: object) -> Iterator[None]:
    """Turns an error in reading or unpacking into an InputError that names the file."""
    try:
        yield
    except (EOFError, OSError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(":.")
        raise InputError(f"Cannot read {getattr(error, 'filename', None) or name}: {cause}.") from error


def _zip_members(opened: zipfile.ZipFile) -> Iterator[tuple[str, File]]:
    for member in opened.infolist():
        name = member.filename
        require(not member.flag_bits & 0x1, "It is encrypted. Unpack it, and name the folder.")
        require(member.compress_type in _ZIP_METHODS, "Python cannot unpack it. Do that, and name the folder.")
        if not member.flag_bits & 0x800:  # macOS and Linux write UTF-8 without saying so
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if not member.is_dir():
            yield name, File(partial(opened.open, member), member.file_size)


def _tar_members(opened: tarfile.TarFile) -> Iterator[tuple[str, File]]:
    def extract(member: tarfile.TarInfo) -> IO[bytes]:
        with suppress(KeyError):
            if file := opened.extractfile(member):
                return file
        raise InputError(f"{member.name} is a link to something that is not in the archive.")

    for member in opened:
        if member.isfile() or member.islnk() or member.issym():
            yield member.name, File(partial(extract, member), member.size)
    # tarfile takes a cut or garbled header for the end, and gzip checks its sum only once it is read through.
    rest = opened.fileobj
    rest.seek(opened.offset)
    require(rest.read(512) == bytes(512), "It is cut short or damaged. Fetch it again.")
    rest.read(2**24)


def _is_hidden(part: str) -> bool:
    return part.startswith(".") or part in _SYSTEM_FILES


def _normalised(part: str) -> str:
    """Gives accents one spelling (NFC), and escapes bytes that are not UTF-8 so that the name can be printed."""
    return part if part.isascii() else unicodedata.normalize("NFC", os.fsencode(part).decode(errors="backslashreplace"))
