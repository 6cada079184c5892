"""Finding a file of weights, reading it once, and fitting its tensors to a Flax network."""

import functools
import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from jaxgan.data import named
from jaxgan.data.download import cache_folder, download, own_folder
from jaxgan.errors import InputError, require
from jaxgan.pretrained.torch_file import read_state_dict

Arrays = dict[str, Array]

WEIGHTS_FILE = "model.safetensors"
_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Weights(NamedTuple):
    """The content of a file of weights.

    Attributes:
        arrays: float32 arrays in Flax's layouts, named as in an export whatever the file calls them:
            `params.conv1.kernel`, `stats.batch_stats.bn1.mean`.
        sha256: the hash of the file.
    """

    arrays: Arrays
    sha256: str


def find_file(weights: str, name: str = WEIGHTS_FILE) -> Path:
    """The file `name` of a model, which is given as its file of weights, its folder or its name on Hugging Face."""
    path = Path(weights).expanduser()
    if _is_hub_name(weights):
        own = own_folder(weights) / name
        return own if own.is_file() else _download(weights, name, own)
    if not (path.is_file() or (path.suffix in _SUFFIXES and not path.is_dir())):
        path = path / name
    elif name != WEIGHTS_FILE:
        path = path.with_name(name)
    require(
        path.is_file(),
        f"There is no {path}.\nGive a file of weights, a folder with {name}, or a name on Hugging Face (owner/model).",
    )
    return path


def _is_hub_name(weights: str) -> bool:
    """Whether this has the form owner/model, and nothing suggests a path, which must not be sent to a server."""
    match = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", weights, re.ASCII)
    return match is not None and not weights.endswith(_SUFFIXES) and not Path(match[1]).exists()


@functools.cache  # each call would ask the hub for the latest revision
def _download(model: str, name: str, own: Path) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # its HTTP library's errors have no common base with its own
        if isinstance(cached := try_to_load_from_cache(model, name), str):
            return Path(cached)
        raise InputError(
            f"Cannot download {name} of {model} ({type(error).__name__}).\n"
            f"Fetch it from https://huggingface.co/{model} and save it as {own}, or give the folder that holds it."
        ) from error


def standard_weights(family: str, name: str, sha256: str) -> Weights:
    """Reads a published file, from $JAXGAN_DATA/family or else from its address, and checks its hash."""
    address, own = named.ADDRESSES[family] + name, own_folder(family)
    path = own / name if (own / name).is_file() else _fetch(address, sha256, cache_folder(family) / name, own)
    weights = read_weights(path)
    require(
        weights.sha256 == sha256,
        f"{path} is not the standard file: its checksum is wrong.\nFetch it again from {address}",
    )
    return weights


@functools.cache  # each call would hash the file again
def _fetch(address: str, sha256: str, path: Path, own: Path) -> Path:
    return download(address, sha256, path, f"Put that file in {own} or {path.parent}.")


def cached_by_file[T](read: Callable[..., T]) -> Callable[..., T]:
    """Keeps what `read` returns for each file, until that file is changed or replaced."""
    known: dict[tuple[Any, ...], tuple[tuple[int, ...], T]] = {}

    @functools.wraps(read)
    def cached(path: Path, *options: Any) -> T:
        try:
            key, status = (path.resolve(), *options), path.stat()
            version = status.st_ino, status.st_size, status.st_mtime_ns
            if key not in known or known[key][0] != version:
                known[key] = version, read(path, *options)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
        return known[key][1]

    return cached


@cached_by_file
def read_weights(path: Path, prefix: str = "") -> Weights:
    """Reads a safetensors file, or any other file as a PyTorch state dict. Only layers with the prefix are kept."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    tensors = _read_tensors(path, (prefix, f"params.{prefix}"))
    is_export = all(name.startswith(("params.", "stats.")) for name in tensors)
    arrays = {}
    for name in list(tensors):
        tensor = tensors.pop(name)  # so that a large model is not in memory twice
        if not is_export:
            if not jnp.issubdtype(tensor.dtype, jnp.floating):  # a counter, such as num_batches_tracked
                continue
            name, tensor = _from_torch(name, tensor)
        with jax.ensure_compile_time_eval():  # under a trace, the cache would otherwise keep a tracer
            arrays[name] = jax.device_put(tensor.astype(np.float32, order="C"))
    return Weights(arrays, sha256)


def _read_tensors(path: Path, prefixes: tuple[str, ...]) -> dict[str, np.ndarray]:
    if path.suffix != ".safetensors":
        tensors = read_state_dict(path.read_bytes(), str(path))
        return {name: tensor for name, tensor in tensors.items() if name.startswith(prefixes)}
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys() if name.startswith(prefixes)}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"Cannot read {path} as a whole safetensors file.\nFetch it again.") from error


def _from_torch(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    """A PyTorch tensor's name in an export, and its value in Flax's layout."""
    leaf = name.rpartition(".")[2]
    layer = name.removesuffix(leaf)
    if leaf in ("running_mean", "running_var"):
        return f"stats.batch_stats.{layer}{leaf.removeprefix('running_')}", tensor
    if leaf != "weight":
        return f"params.{name}", tensor
    if tensor.ndim < 2:
        return f"params.{layer}scale", tensor
    return f"params.{layer}kernel", tensor.transpose(*range(2, tensor.ndim), 1, 0)  # OIHW to HWIO, and OI to IO


def as_variables(arrays: Mapping[str, Array], shapes: dict[str, Any], source: str) -> dict[str, Any]:
    """The arrays as a tree like `shapes`, which describes a network's variables. `source` is for messages."""

    def find(path: tuple[Any, ...], wanted: jax.ShapeDtypeStruct) -> Array:
        collection, *layers, leaf = path
        name = ".".join(path if collection == "params" else ("stats", *path))
        found = arrays[name].shape if name in arrays else "missing"
        if found != wanted.shape:
            torch_name = ".".join([*layers, _TORCH_NAMES.get(leaf, leaf)])
            raise InputError(
                f"{source} holds another network's weights: {name} ({torch_name} in PyTorch) "
                f"should be {wanted.shape} in Flax's layout, and is {found}."
            )
        return arrays[name]

    return dict(traverse_util.path_aware_map(find, shapes))
