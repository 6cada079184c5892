"""A network with fixed weights, as a plain function of its inputs."""

import functools
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxgan.errors import InputError, require
from jaxgan.pretrained.weights import Arrays, Weights, as_variables, find_file, read_weights
from jaxgan.system.xla import DETERMINISTIC

_GIVEN: ContextVar[Mapping["Frozen", Arrays] | None] = ContextVar("arrays of frozen networks", default=None)
_ALLOWED: ContextVar[Collection[str] | None] = ContextVar("hashes of frozen weights", default=None)
_TRACE_KEY = jax.make_user_context()  # its value is part of the key under which JAX caches a trace


@dataclass(frozen=True)
class Frozen:
    """A Flax network with fixed weights: `frozen(*inputs)` is `network.apply(variables, *inputs)`.

    It is differentiable in its inputs. It is not a Flax module, so a network that calls it gains no variables, and its
    weights get no gradient, optimiser state or average. No file is read until it is called or loaded.

    Attributes:
        network: the module. It gets no random keys, and cannot update its statistics.
        weights: a .safetensors file, a PyTorch state dict (.pth, .pt or .bin), a folder with model.safetensors, or a
            model's name on Hugging Face. Tensors are named as in PyTorch (`conv1.weight`, for the layer named
            "conv1") or as in an export (`params.conv1.kernel`).
    """

    network: nn.Module
    weights: str

    def __post_init__(self) -> None:
        require(isinstance(self.network, nn.Module), f"Frozen takes an instance of a Flax module, not {self.network}.")
        if self.network.parent is not None:  # Flax gives a parent to a module that is made inside another
            object.__setattr__(self, "network", self.network.copy(parent=None))
        self._check_weights()

    def __hash__(self) -> int:
        return hash((type(self.network), self.weights))  # a module that holds a list has no hash of its own

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        variables = self._variables(self._arrays(), *inputs, **options)
        return self.network.apply(variables, *inputs, **options)

    def load(self) -> Weights:
        """The arrays and the file's hash. A process reads the file once, and again only if it has changed."""
        return read_weights(find_file(self.weights))

    def _check_weights(self) -> None:
        require(
            isinstance(self.weights, str | os.PathLike) and self.weights,
            f"{type(self).__name__}'s weights are a path or a name on Hugging Face, not {self.weights!r}.",
        )
        object.__setattr__(self, "weights", os.fspath(self.weights))

    def _arrays(self) -> Arrays:
        given = _GIVEN.get()
        if given is None:
            weights, allowed = self.load(), _ALLOWED.get()
            require(
                allowed is None or weights.sha256 in allowed,
                f"The weights in {self.weights} are not those that the run was trained with. Put those back.",
            )
            return weights.arrays
        if self not in given:
            raise InputError(
                f"{type(self).__name__}(weights={self.weights!r}) was called, but is not among the run's networks.\n"
                "A frozen network must be a field of a network or a term, or a global of the experiment file, "
                "so that the run can record it."
            )
        return given[self]

    def _variables(self, arrays: Arrays, *inputs: Any, **options: Any) -> dict[str, Any]:
        leaves, structure = jax.tree.flatten((inputs, options))
        abstract = [
            jax.ShapeDtypeStruct(x.shape, x.dtype) if isinstance(x, jax.Array | np.ndarray) else x for x in leaves
        ]
        return as_variables(arrays, _variable_shapes(self, structure, tuple(abstract)), self.weights)


@functools.lru_cache(maxsize=128)
def _variable_shapes(frozen: Frozen, structure: Any, leaves: tuple[Any, ...]) -> dict[str, Any]:
    """Traces `init`, since names alone do not give the tree: a layer's name may have dots in it."""
    # Only arrays are traced. A shape or a flag such as `train` must stay a Python value.
    traced = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, jax.ShapeDtypeStruct)}

    def init(arrays: dict[int, jax.Array]) -> Any:
        inputs, options = structure.unflatten([arrays.get(index, leaf) for index, leaf in enumerate(leaves)])
        return nn.unbox(frozen.network.init(jax.random.key(0), *inputs, **options))

    return jax.eval_shape(init, traced)


@contextmanager
def using(arrays: Mapping[Frozen, Arrays]) -> Iterator[None]:
    """Inside this context each frozen network takes its arrays from the dict, and one that is not in it is refused.

    Enter it inside a compiled function that takes the arrays as arguments. They would otherwise be constants of the
    program, which make it large and slow to compile.
    """
    token = _GIVEN.set(arrays)
    try:
        # An inner jit or remat would otherwise reuse a trace that holds the arrays, or tracers, of another context.
        with _TRACE_KEY(object() if arrays else "no arrays"):
            yield
    finally:
        _GIVEN.reset(token)


@contextmanager
def only(hashes: Collection[str]) -> Iterator[None]:
    """Inside this context, a frozen network whose file has none of these hashes is refused."""
    token = _ALLOWED.set(hashes)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def jit_for_scores(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function so that a GPU gives the same features in every run, and near those of a CPU."""

    def precise(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # a GPU would otherwise round to 10 bits
            return function(*arguments)

    return jax.jit(precise, compiler_options=DETERMINISTIC)
