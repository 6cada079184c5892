"""Running a network so that it computes the same on one device as on many.

Networks use Flax's own `nn.BatchNorm` and `nn.Dropout` and know nothing of devices. Left alone under pmap,
the first would normalise each device's examples apart, and the second would repeat its mask on each. So their
calls are intercepted here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from jaxgan.game.players import Tree
from jaxgan.shard import SHARED_RNG, Shard, fold_in, is_float


def forward(
    network: nn.Module,
    params: Tree,
    stats: Tree,
    *inputs: Any,
    key: Array,
    shard: Shard = Shard(),  # noqa: B008
    measuring: bool = False,
    dtype: str | None = None,
) -> tuple[Any, Tree]:
    """The network's output and its new statistics.

    With `measuring`, dropout is off and the new batch statistics are those of this batch alone. With a
    `dtype`, each layer that leaves its own open computes in that one, and the output is float32 again.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        # The layer is a copy made for this one pass, so setting its fields leaves the user's module untouched.
        if dtype and getattr(layer, "dtype", dtype) is None:
            object.__setattr__(layer, "dtype", dtype)
        if context.method_name == "__call__" and isinstance(layer, nn.BatchNorm):
            object.__setattr__(layer, "axis_name", layer.axis_name or shard.axis)
            object.__setattr__(layer, "momentum", 0.0 if measuring else layer.momentum)
        if context.method_name == "__call__" and type(layer) is nn.Dropout:
            call = _no_dropout if measuring else partial(_dropout, call, layer, shard)
        return call(*args, **kwargs)

    # Flax serves any other stream from "params", so noise that a network draws itself differs on each device.
    rngs = {name: fold_in(key, name, shard.index) for name in ("params", "dropout")}
    rngs[SHARED_RNG] = fold_in(key, SHARED_RNG)
    with nn.intercept_methods(intercept), shard.made_current():
        output, new_stats = network.apply({"params": params, **stats}, *inputs, rngs=rngs, mutable=list(stats))
    if dtype:
        output = jax.tree.map(lambda x: x.astype("float32") if is_float(x) else x, output)
    return output, dict(new_stats)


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
