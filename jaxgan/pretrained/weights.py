"""Running a trained Flax network, also on weights that come from PyTorch."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax import traverse_util
from jax import Array

from jaxgan.errors import require

_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
_TORCH_AXES = {2: (1, 0), 4: (3, 2, 0, 1)}  # a kernel's outputs come first there, then its inputs


def exactly(network: nn.Module) -> Callable[[Any, Any], Any]:
    """`network.apply`, compiled so that a GPU gives the same features in every run, and near those of a CPU."""

    def apply(variables: Any, images: Array) -> Any:
        with jax.default_matmul_precision("highest"):  # a GPU would otherwise round to 10 bits
            return network.apply(variables, images)

    return jax.jit(apply, compiler_options={"xla_gpu_deterministic_ops": True})


def with_weights(network: nn.Module, size: int, tensors: Mapping[str, np.ndarray], file: str) -> Callable[[Any], Any]:
    """`network` as a function of RGB images of this size. Its layers must be named as they are in `tensors`."""

    def find(path: tuple[Any, ...], wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        _collection, *layers, leaf = path
        name = ".".join([*layers, _TORCH_NAMES.get(leaf, leaf)])
        axes = _TORCH_AXES[wanted.ndim] if leaf == "kernel" else range(wanted.ndim)
        shape = tuple(wanted.shape[axis] for axis in axes)
        found = tensors[name].shape if name in tensors else "missing"
        require(found == shape, f"{file} holds another network's weights: {name} should be {shape}, and is {found}.")
        return tensors[name].transpose(*np.argsort(axes)).astype(np.float32, order="C")

    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), np.zeros((1, size, size, 3), np.float32)))
    variables = traverse_util.path_aware_map(lambda path, wanted: jax.device_put(find(path, wanted)), shapes)
    return partial(exactly(network), variables)
