"""Applying a network so that it computes the same on one device as on many.

Networks use Flax's own `nn.BatchNorm` and `nn.Dropout` and know nothing of devices. Left alone under pmap,
the first would normalise each device's examples apart, and the second would repeat its mask on each. So their
calls are intercepted here.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, Literal

import flax.linen as nn
import jax
from flax.errors import ScopeCollectionNotFound, ScopeParamNotFoundError
from jax import Array

from jaxgan.errors import InputError
from jaxgan.game.state import Tree, Weights
from jaxgan.shard import SHARED_RNG, Shard, fold_in, is_float

Method = Callable[..., Any] | None  # a function of the bound network and the inputs. None stands for __call__


def initialize(network: nn.Module, key: Array, *inputs: Any, method: Method = None) -> tuple[Any, Weights]:
    """Returns the network's output with train=True, and its first weights."""
    output, variables = network.init_with_output(key, *inputs, True, method=method)
    stats = dict(variables)
    return output, Weights(stats.pop("params", {}), stats)


def apply(
    network: nn.Module,
    weights: Weights,
    *inputs: Any,
    key: Array,
    method: Method = None,
    shard: Shard = Shard(),  # noqa: B008
    measuring: Literal["first", "last"] | None = None,
    dtype: str | None = None,
) -> tuple[Any, Tree]:
    """Returns the network's output and its new statistics.

    Args:
        measuring: dropout is off, and the new batch statistics are those of this batch alone. This says which
            call counts for a layer that is called more than once.
        dtype: each layer that leaves its own open computes in this one. The output is float32 again.
    """

    measured = set()

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        # The layer is a copy made for this one pass, so setting its fields leaves the user's module untouched.
        if dtype and getattr(layer, "dtype", dtype) is None:
            object.__setattr__(layer, "dtype", dtype)
        if context.method_name == "__call__" and isinstance(layer, nn.BatchNorm):
            object.__setattr__(layer, "axis_name", layer.axis_name or shard.axis)
            if measuring:
                object.__setattr__(layer, "momentum", float(measuring == "first" and layer.path in measured))
                measured.add(layer.path)
        if isinstance(layer, nn.Dropout) and context.orig_method.func is nn.Dropout.__call__.__wrapped__:  # type: ignore[attr-defined]
            call = _no_dropout if measuring else partial(_dropout, call, layer, shard)
        return call(*args, **kwargs)

    # Flax serves any other stream from "params", so noise that a network draws itself differs on each device.
    rngs = {name: fold_in(key, name, shard.index) for name in ("params", "dropout")}
    rngs[SHARED_RNG] = fold_in(key, SHARED_RNG)
    variables = {"params": weights.params, **weights.stats}
    with nn.intercept_methods(intercept), shard.made_current():
        output, stats = network.apply(variables, *inputs, rngs=rngs, mutable=list(weights.stats), method=method)
    if dtype:
        output = jax.tree.map(_widened, output)
    return output, dict(stats)


def _widened(x: Any) -> Any:
    return x.astype("float32") if is_float(x) and jax.typeof(x).dtype != "float32" else x


def named_method(name: str, **keywords: Any) -> Method:
    """Makes a `method` for `apply` from a dotted name, such as "encode" or "mapping.embed"."""

    def call(network: nn.Module, *arguments: Any) -> Any:
        try:
            method = attrgetter(name)(network)
        except AttributeError:
            raise InputError(
                f"{type(network).__name__} has no method {name}, and no such submodule. A submodule can be reached by "
                "name if `setup` makes it, but not if an @nn.compact method does."
            ) from None
        try:
            return method(*arguments, **keywords)
        except (ScopeParamNotFoundError, ScopeCollectionNotFound) as error:
            raise InputError(
                f"{type(network).__name__}.{name} has weights that were never made: neither the network's __call__ "
                "nor the experiment's forward pass uses them. Call it in one of those."
            ) from error

    return call


class BoundNetwork:
    """A network with its weights. Call it, or any of its methods and submodules: `generator.encode(x)`."""

    def __init__(self, call: Callable[..., Any], method: Callable[..., Any]) -> None:
        self._call, self._method = call, method  # `method` takes a dotted name first

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(*arguments, **keywords)

    def __getattr__(self, name: str) -> "BoundNetwork":
        if name.startswith("_"):
            raise AttributeError(name)

        def below(inner: str, /, *arguments: Any, **keywords: Any) -> Any:
            return self._method(f"{name}.{inner}", *arguments, **keywords)

        return BoundNetwork(partial(self._method, name), below)


def _no_dropout(inputs: Array, *_: Any, **__: Any) -> Array:
    return inputs


def _dropout(
    call: Callable[..., Array],
    layer: nn.Dropout,
    shard: Shard,
    inputs: Array,
    deterministic: bool | None = None,
    rng: Array | None = None,
) -> Array:
    # The first device's key, which is the same however many others there are.
    key = shard.gather((layer.make_rng(layer.rng_collection) if rng is None else rng)[None])[0]
    if any(axis % inputs.ndim == 0 for axis in layer.broadcast_dims):  # one mask for the whole batch
        return call(inputs, deterministic, key)
    keys = shard.keys(key, len(inputs))
    return jax.vmap(lambda example, key: call(example[None], deterministic, key)[0])(inputs, keys)
