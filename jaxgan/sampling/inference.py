"""An experiment's networks outside training: their weights in a checkpoint, and the programs that sample."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgan.config.settings import build
from jaxgan.data.dataset import Summary
from jaxgan.game.apply import forward
from jaxgan.game.objective import heads
from jaxgan.game.players import State, Tree
from jaxgan.run.checkpoints import Arrays, under, unflatten
from jaxgan.run.experiment import Experiment
from jaxgan.sampling.looped import Repeated
from jaxgan.sampling.sampler import CHUNK, Inputs, Sampler
from jaxgan.shard import fold_in, is_float, keys_at
from jaxgan.system.xla import exact_jit

MEASURING_BATCHES = 16
SMALL_PIXELS = CHUNK * 64 * 64


class Weights(NamedTuple):
    params: Tree
    stats: Tree


def weights_of(state: State) -> Weights:
    """The generator that is sampled: the average of its parameters, where there is one."""
    return Weights(state.generator.params if state.ema is None else state.ema, state.generator.stats)


def saved_weights(state: Arrays, player: str, raw: bool = False) -> Arrays:
    """A player's `Weights` in a checkpoint. The generator's are the average, if there is one, unless `raw`."""
    average = {} if raw or player != "generator" else under(state, "ema")
    parts = {"params": average or under(state, player, "params"), "stats": under(state, player, "stats")}
    return {(part, *path): array for part, arrays in parts.items() for path, array in arrays.items()}


def sampling_batch(experiment: Experiment, data: Summary) -> int:
    """How many images the generator makes at once. Of large ones, few enough to need no more memory than a step."""
    size, in_a_step = CHUNK, experiment.batch_size // experiment.microbatches // jax.device_count()
    while size > max(2 * in_a_step, 2) and size * math.prod(data.shape[:2]) > SMALL_PIXELS:
        size //= 2
    return size


def initial_weights(network: nn.Module, *inputs: Any) -> Weights:
    """Call this under `jax.eval_shape`."""
    variables = dict(network.init(jax.random.key(0), *inputs, True))
    return Weights(variables.pop("params", {}), variables)


def logits(experiment: Experiment, saved: Arrays, step: int, examples: Any, labels: Any, classes: int) -> np.ndarray:
    """What the discriminator with these weights says of these examples, in inference mode."""
    network = build(experiment.discriminator.network, step)
    batch = experiment.batch(jnp.asarray(examples), labels, classes)
    weights = unflatten(saved, jax.eval_shape(lambda: initial_weights(network, *batch)))
    apply = exact_jit(lambda *args: forward(network, *args, False, key=jax.random.key(0))[0])
    return np.asarray(heads(apply(*weights, *batch), len(examples))["logits"])


class Inference:
    """The generator. `inputs` and `examples` are pure, so they can be exported."""

    def __init__(self, experiment: Experiment, data: Summary, batch: int = CHUNK) -> None:
        self._batch = batch
        self._data, self._is_conditional = data, experiment.is_conditional(len(data.classes))
        self._network, self._latent = build(experiment.generator.network), build(experiment.latent)
        self._pixels = build(experiment.pixels)
        self.can_truncate = hasattr(self._latent, "truncate")
        self._draw, self._generate = Repeated(self.inputs), Repeated(self.examples)
        self._measure = Repeated(self._statistics)

    def restored(self, saved: Arrays) -> Weights:
        return unflatten(saved, self._like)

    def check(self) -> None:
        """Traces sampling, so that a generator which cannot sample fails before it is trained."""
        jax.eval_shape(lambda weights: self.examples(weights, *self.inputs(0, 0, 1.0)), self._like)

    def sampler(self, weights: Weights) -> Sampler:
        """Of weights that are `calibrated`."""
        return Sampler(self._draw, self._generate, self._is_conditional, (weights,))

    def calibrated(self, weights: Weights) -> Weights:
        """The weights, with batch statistics measured for them on fixed latents.

        Running statistics lag behind the weights, by the whole of a short run if their decay is slow, and
        never describe an average of the weights.
        """
        weights = jax.device_put(weights, jax.local_devices()[0])
        if not weights.stats:
            return weights
        found = self._measure([(np.int32(chunk),) for chunk in range(MEASURING_BATCHES)], weights)
        stats = jax.tree.map(lambda *xs: np.mean(xs, axis=0) if is_float(xs[0]) else xs[0], *found)
        return Weights(weights.params, jax.device_put(stats, jax.local_devices()[0]))

    def inputs(self, seed: Any, chunk: Any, truncation: Any) -> tuple[Array, Array, Array]:
        z, labels, noise = self._inputs(fold_in(jax.random.key(seed), "sample"), chunk)
        return self._latent.truncate(z, truncation) if self.can_truncate else z, labels, noise

    def examples(self, weights: Weights, z: Array, labels: Array, noise: Array) -> tuple[Array, Array]:
        if len(z) > self._batch:
            batches = len(z) // self._batch
            keys = jax.random.key_data(jax.random.split(jax.random.wrap_key_data(noise), batches))
            parts = (z.reshape(batches, -1, *z.shape[1:]), labels.reshape(batches, -1), keys)
            x, finite = lax.map(lambda part: self.examples(weights, *part), parts)
            return x.reshape(-1, *x.shape[2:]), finite.all()
        x, _ = self._forward(weights, Inputs(z, labels, noise), measuring=False)
        return self._pixels.decode(x) if self._data.is_images else x, jnp.isfinite(x).all()

    @cached_property
    def _like(self) -> Weights:
        def init() -> Weights:
            z, labels, _ = self.inputs(0, 0, 1.0)
            return initial_weights(self._network, z, self._one_hot(labels), self._data.shape)

        return jax.eval_shape(init)

    def _inputs(self, key: Array, chunk: int | Array) -> Inputs:
        z = jax.vmap(self._latent)(keys_at(fold_in(key, "z"), chunk * CHUNK + jnp.arange(CHUNK)))
        labels = jnp.zeros(CHUNK, "int32")
        if self._is_conditional:
            logits = jnp.log(jnp.array(self._data.class_counts))
            labels = jax.random.categorical(fold_in(key, "labels", chunk), logits, shape=(CHUNK,)).astype("int32")
        return Inputs(z, labels, jax.random.key_data(fold_in(key, "noise", chunk)))

    def _one_hot(self, labels: Array) -> Array | None:
        return jax.nn.one_hot(labels, len(self._data.classes)) if self._is_conditional else None

    def _forward(self, weights: Weights, inputs: Inputs, measuring: bool) -> tuple[Array, Tree]:
        arguments = (inputs.z, self._one_hot(inputs.labels), self._data.shape, measuring)
        key = jax.random.wrap_key_data(inputs.noise)
        return forward(self._network, *weights, *arguments, key=key, measuring=measuring)

    def _statistics(self, weights: Weights, chunk: Array) -> Tree:
        z, labels, noise = self._inputs(fold_in(jax.random.key(0), "statistics"), chunk)
        return self._forward(weights, Inputs(z[: self._batch], labels[: self._batch], noise), measuring=True)[1]
