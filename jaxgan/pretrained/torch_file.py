"""Reading a state dict that `torch.save` wrote, without PyTorch and without running any of the file's code.

Both of PyTorch's formats hold a pickle, which describes each tensor as a view of a storage, and the storages' bytes.
A pickle can call only what `find_class` hands it, and here that is a dict and functions that take notes.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from typing import IO, Any, NamedTuple

import numpy as np

from jaxgan.errors import InputError, require

_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ByteStorage": "u1",
}
Storages = dict[str, bytes]


class _View(NamedTuple):
    """A tensor. All is counted in elements."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Whole(io.BytesIO):
    """Raises where a file would give less than was asked for."""

    def read(self, size: Any = -1) -> bytes:
        if len(found := super().read(size)) < size:
            raise EOFError
        return found

    def readline(self, size: Any = -1) -> bytes:
        if not (line := super().readline(size)).endswith(b"\n"):
            raise EOFError
        return line


class _Unpickler(pickle._Unpickler):  # the one in C can allocate gigabytes for a damaged byte
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *fields: _View(*fields[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _DTYPES:
                return _DTYPES[name]
        raise InputError(f"It names {f'{module}.{name}'[:80]!a}, which is no part of a plain state dict.")

    def persistent_load(self, storage: tuple[Any, ...]) -> str:
        _, dtype, key, _device, _count, *part = storage
        require(dtype in _DTYPES.values() and not any(part), "It holds an unknown kind of storage.")
        self.dtypes[key] = np.dtype(dtype)
        return key


def read_state_dict(content: bytes, name: str) -> dict[str, np.ndarray]:
    """The tensors in a file's `content`, as read-only arrays. `name` is for messages."""
    try:
        views, dtypes, storages = _read_zip(content) if content.startswith(b"PK") else _read_stream(content)
        is_flat = isinstance(views, dict) and all(type(k) is str and type(v) is _View for k, v in dict.items(views))
        require(is_flat, "It is not a dict of tensors.")
        return {
            k: _array(view, np.frombuffer(storages[view.storage], dtypes[view.storage])) for k, view in views.items()
        }
    except InputError as error:
        raise InputError(f"Cannot read {name}. {error}\nSave it with torch.save(model.state_dict(), path).") from error
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{name} is not a whole file of PyTorch weights.\nFetch or save it again.") from error


def _read_zip(content: bytes) -> tuple[Any, dict[str, np.dtype], Storages]:
    """The format since PyTorch 1.6: one folder, with the pickle and a file for each storage."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if "byteorder" in members:
            require(archive.read(members["byteorder"]) == b"little", "It was saved on a big-endian machine.")
        unpickler = _Unpickler(_Whole(archive.read(members["data.pkl"])))
        views = unpickler.load()
        return views, unpickler.dtypes, {key: archive.read(members[f"data/{key}"]) for key in unpickler.dtypes}


def _read_stream(content: bytes) -> tuple[Any, dict[str, np.dtype], Storages]:
    """The older format: three pickles of header, the tensors, the storages' keys, then each one's length and bytes."""
    file = _Whole(content)
    magic, _version, _machine = (_Unpickler(file).load() for _ in range(3))
    if magic != _MAGIC:
        raise ValueError("not PyTorch's header")
    unpickler = _Unpickler(file)
    views, storages = unpickler.load(), {}
    for key in _Unpickler(file).load():
        storages[key] = file.read(int.from_bytes(file.read(8), "little") * unpickler.dtypes[key].itemsize)
    return views, unpickler.dtypes, storages


def _array(view: _View, storage: np.ndarray) -> np.ndarray:
    numbers = (view.offset, *view.shape, *view.strides)
    last = view.offset + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    if not all(type(number) is int and number >= 0 for number in numbers) or (all(view.shape) and last >= len(storage)):
        raise ValueError("a tensor reaches outside its storage")
    strides = [stride * storage.itemsize for stride in view.strides]
    return np.lib.stride_tricks.as_strided(storage[view.offset :], view.shape, strides, writeable=False)
