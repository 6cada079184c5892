"""A generator alone, as StableHLO programs that need only JAX, and its weights for whoever ports it."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.config.description import is_users, walk
from jaxgan.data.named import is_name
from jaxgan.errors import InputError, require
from jaxgan.run.checkpoints import flatten
from jaxgan.run.folder import DATA_SETTINGS, environment
from jaxgan.sampling.generator import TrainedGenerator
from jaxgan.sampling.looped import Looped
from jaxgan.sampling.run import Run
from jaxgan.sampling.sampler import CHUNK, ChunkInputs, Sampler
from jaxgan.sampling.translator import NO_LABEL, Translator, translator_of
from jaxgan.shard import fold_in
from jaxgan.system import account, files, outputs

FORMAT = 3
CONFIG, INPUTS, GENERATE, WEIGHTS = "export.json", "inputs.jaxexport", "generate.jaxexport", "weights.safetensors"
TRANSLATE, REVERSE = "translate.jaxexport", "reverse.jaxexport"
PLATFORMS = ("cpu", "cuda", "tpu")
MAX_BYTES = 2**31 - 2**26  # of weights: a serialised program ends at 2 GiB
_TRACEBACKS = "jax_traceback_in_locations_limit"


def is_export(path: Path) -> bool:
    return (path / CONFIG).is_file()


class Export(TrainedGenerator):
    """An exported generator. Opening it runs no stored Python."""

    def __init__(self, path: Path) -> None:
        config = files.read_json(path / CONFIG)
        require(isinstance(config, dict) and "jaxgan_export" in config, f"{path / CONFIG} is not jaxgan's.")
        found = config["jaxgan_export"]
        require(found <= FORMAT, f"{path} has format {found}, and this jaxgan reads up to {FORMAT}. Upgrade it.")
        super().__init__(path, config, config["step"], config["conditional"])
        self.can_truncate = config["can_truncate"]
        self.data_path = account.recall("data", self.data.fingerprint)
        names = [name for name in (INPUTS, GENERATE, TRANSLATE, REVERSE) if name in config["sha256"]]
        held = {name: Looped(_read(path / name, config).call) for name in names}
        translator = translator_of(held[TRANSLATE], self.data) if TRANSLATE in held else None
        self.sampler = Sampler(held[INPUTS], held.get(GENERATE), self.data, self.is_conditional, translator=translator)
        self.reverser = translator_of(held[REVERSE], self.data, reverse=True) if REVERSE in held else None
        self.frozen_hashes = config.get("frozen", [])

    def project(self, *_: Any, **__: Any) -> NoReturn:
        self.check_can_project()

    def check_can_project(self) -> NoReturn:
        raise InputError(f"{self.path} is an export, which has no gradient to follow. Project with its run.")


def write_export(run: Run, path: Path) -> None:
    """Writes a new folder, which gets its name only once it is whole and has given the run's own samples."""
    from safetensors.numpy import save

    outputs.check_is_new_folder(path)
    with run.context():
        weights = jax.device_get(run.reverser.weights[0] if run.reverser else run.calibrated)
        # safetensors scrambles an array that is not contiguous.
        arrays = {".".join(names): np.array(array, order="C") for names, array in flatten(weights).items()}
        require(sum(x.nbytes for x in arrays.values()) < MAX_BYTES, "An export holds less than 2 GB of weights.")
        programs = {name: bytes(program.serialize()) for name, program in _programs(run).items()}
        settings = _shareable(run)
    name = run.data.name if "data" in settings else "its training data"
    if "data" not in settings and run.data_path:
        account.remember("data", run.data.fingerprint, run.data_path)  # so that `eval` finds it on this account
    contents = {WEIGHTS: save(arrays), **programs}
    config = {
        "jaxgan_export": FORMAT,
        "step": run.step,
        "weights": "ema" if run.is_average else "raw",
        "conditional": run.is_conditional,
        "can_truncate": run.can_truncate,
        "frozen": run.frozen_hashes,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()},
        "data": dataclasses.asdict(dataclasses.replace(run.data, name=name, skipped={})),
        "environment": environment(),
        "settings": settings,
    }
    partial_path = path.absolute().with_name(f".{path.absolute().name}.partial")
    with files.writing(path), files.new_folder(path, partial_path):
        for name, content in contents.items():
            files.write(partial_path / name, content)
        files.write_json(partial_path / CONFIG, config)


def _shareable(run: Run) -> dict[str, Any]:
    """Returns the settings, less what closures have captured, and less any text that could name a file or a folder."""
    values, shared = {entry.path: entry.value for entry in walk(run.experiment)}, {}
    for path, recorded in run.settings.items():
        parent = path.rpartition(".")[0]  # whose keys, if it is a dict, may be what kept it out
        if "<" in path or path not in values or (parent and parent not in shared):
            continue
        value, texts = values[path], re.findall(r'"(.*?)"', json.dumps(recorded))
        if path in ("data", "inputs") and (path == "data" or isinstance(value, str)):
            is_safe = isinstance(value, str) and (is_name(value) or bool(re.fullmatch(r"tfds:[\w:.*]+", value)))
        elif isinstance(value, str | PurePath | tuple | list | dict | set | frozenset):
            is_word = all(re.fullmatch(r"\w+", text) for text in texts) and not isinstance(value, PurePath)
            is_safe = path in DATA_SETTINGS or (is_word and path != "start_from" and not _names_a_file(value))
        else:
            is_safe, is_own = True, is_users(getattr(getattr(value, "func", value), "__module__", "builtins"))
            recorded = recorded.rpartition(".")[2] if texts and is_own else recorded  # without its file's name
        if is_safe:
            shared[path] = recorded
    return shared


def _names_a_file(value: Any) -> bool:
    return isinstance(value, str) and Path(value).exists()


def _programs(run: Run) -> dict[str, Any]:
    inference, translator = run.inference, run.sampler.translator
    programs = {INPUTS: _exported(inference.inputs, np.uint32(0), np.int32(0), np.float32(1))}
    if not run.sampler.only_translates:
        programs[GENERATE] = _generating(run, programs[INPUTS])
    if translator:
        programs[TRANSLATE] = _translating(run, translator, inference.translated)
    if run.reverser:
        programs[REVERSE] = _translating(run, run.reverser, inference.reversed)
    return programs


def _generating(run: Run, inputs: Any) -> Any:
    examples = partial(run.inference.examples, jax.device_get(run.calibrated))
    (first,) = run.sampler.inputs(0, range(1))
    own, renoised = (x.astype(float) for x in run.sampler.examples([first, first.with_key(lambda key: key + 1)]))
    # One at a time, unless the generator draws noise or couples its examples, and so needs the run's own chunks.
    for size in [CHUNK] if (renoised != own).any() else [1, CHUNK]:
        generate = _exported(partial(_in_groups, examples, size), *_any_batch(first.z, first.labels), first.noise)
        sampler = dataclasses.replace(run.sampler, draw=Looped(inputs.call), generate=Looped(generate.call), weights=())
        (found,) = sampler.chunks(CHUNK, 0)
        if _agrees(found, own):
            return generate
    raise InputError(f"The exported generator does not give the samples of {run.path}, so nothing is written.")


def _translating(run: Run, translator: Translator, function: Callable[..., Any]) -> Any:
    one = partial(function, *jax.device_get(translator.weights))

    def each(images: Array, labels: Array) -> tuple[Array, Array]:
        x, finite = jax.vmap(one)(images[:, None], labels[:, None])
        return x[:, 0], finite.all()

    images = np.random.RandomState(0).randint(0, 256, (2, *translator.takes), np.uint8)
    labels = run.labels(2) if run.sampler.is_steered else NO_LABEL.repeat(2)
    program = _exported(each, *_any_batch(images, labels))
    exported = dataclasses.replace(translator, program=Looped(program.call), weights=())
    found, own = (np.stack(list(translate(images, labels))) for translate in (exported, translator))
    require(
        _agrees(found, own), f"The exported generator does not translate as {run.path} does, so nothing is written."
    )
    return program


def _exported(function: Callable[..., Any], *arguments: Any) -> Any:
    limit = jax.config.values[_TRACEBACKS]
    jax.config.update(_TRACEBACKS, 0)  # they would give away the paths on this machine
    try:
        return jax.export.export(jax.jit(function), platforms=PLATFORMS)(*arguments)
    finally:
        jax.config.update(_TRACEBACKS, limit)


def _any_batch(*arrays: np.ndarray) -> list[jax.ShapeDtypeStruct]:
    (batch,) = jax.export.symbolic_shape("batch")
    return [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in arrays]


def _agrees(found: np.ndarray, own: np.ndarray) -> bool:
    """A GPU's products round to 10 bits, and differently in each form of a convolution."""
    return np.abs(found - own.astype(float)).mean() <= (0.25 if found.dtype == np.uint8 else 1e-3 * np.abs(own).mean())


def _in_groups(examples: Callable[..., Any], size: int, z: Array, labels: Array, noise: Any) -> tuple[Array, Array]:
    """Takes a batch of any size. The network sees groups of a fixed one, so it may take `len` of its input."""
    count = z.shape[0]
    groups = jnp.arange((count + size - 1) // size)

    def one(group: Array) -> tuple[Array, Array]:
        def own(key: Array) -> Array:
            return jnp.where(group == 0, key, jax.random.key_data(fold_in(jax.random.wrap_key_data(key), group)))

        rows = jnp.minimum(group * size + jnp.arange(size), count - 1)
        return examples(*ChunkInputs(z[rows], labels[rows], noise).with_key(own))

    x, finite = jax.vmap(one)(groups)
    return x[jnp.arange(count) // size, jnp.arange(count) % size], finite.all()


def _read(path: Path, config: dict[str, Any]) -> Any:
    content = path.read_bytes() if path.is_file() else b""
    is_whole = hashlib.sha256(content).hexdigest() == config["sha256"][path.name]
    require(is_whole, f"{path} is missing or damaged. Copy the export again.")
    try:
        return jax.export.deserialize(bytearray(content))
    except NotImplementedError as error:
        raise InputError(f"{path} needs jax {config['environment']['jax']} or later. Upgrade it.") from error
