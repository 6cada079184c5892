"""The forward pass: the function that runs the generator, and says what the discriminator compares."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.game.state import Batch, Tree


class Pass(NamedTuple):
    """What a forward pass returns. The discriminator gets (real, real_labels) and (fake, fake_labels).

    Gradients reach the generator through every field, so the labels may be an encoder's output.

    Attributes:
        real, fake: two batches of one shape.
        real_labels, fake_labels: None, or two batches of one shape.
        outputs: whatever else the terms read, as `record.outputs`: reconstructions, codes, a posterior.
    """

    real: Array
    fake: Array
    real_labels: Tree = None
    fake_labels: Tree = None
    outputs: dict[str, Tree] = {}  # noqa: RUF012


Forward = Callable[[Any, Batch, Array, bool], Pass]  # (the generator with its weights, batch, z, train)


def no_latent(key: Array) -> Array:
    """Draws the empty z of a game whose `latent` is None."""
    return jnp.zeros(0)


def from_latent(generator: nn.Module, batch: Batch, z: Array, train: bool) -> Pass:
    """The usual forward pass: x against G(z), where each fake takes the label of a real."""
    fake = generator(z, batch.labels, batch.real.shape[1:], train)
    return Pass(batch.real, fake, batch.labels, batch.labels)


def run_whole_generator(forward: Forward, generator: nn.Module, batch: Batch, z: Array, train: bool) -> Pass:
    """Runs the forward pass and then what sampling runs, so that every layer in use is initialised."""
    if forward is from_latent:
        return from_latent(generator, batch, z, train)
    with nn.intercept_methods(partial(_refuse_shared_names, {}, {})):
        found = forward(generator, batch, z, train)
        from_latent(generator, batch, z, train)
    require(isinstance(found, Pass), f"forward must return a jaxgan.Pass(real, fake), not {type(found).__name__}.")
    return found


def _refuse_shared_names(running: Any, makers: Any, call: Any, args: Any, kwargs: Any, context: Any) -> Any:
    """Flax numbers layers anew in each compact method, so two of those would share the weights of Dense_0."""
    module, path = context.module, context.module.path if context.module.scope else ()
    if path and (maker := running.get(path[:-1])) and re.fullmatch(rf"{type(module).__name__}_\d+", path[-1]):
        require(
            makers.setdefault(path, maker) == maker,
            f"The methods {makers[path]} and {maker} both make a layer named {path[-1]}, and would share its weights. "
            "Give those layers a name= each, or make them in `setup`.",
        )
    if not module.scope or path in running or not hasattr(getattr(type(module), context.method_name), "compact"):
        return call(*args, **kwargs)
    running[path] = context.method_name
    try:
        return call(*args, **kwargs)
    finally:
        del running[path]
