"""From a generator's weights to images. Grids in training and samples after it all come from here."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.data.dataset import Summary
from jaxgan.errors import Diverged
from jaxgan.game.forward import forward
from jaxgan.game.players import Tree
from jaxgan.game.shard import derive, is_float, keys_from
from jaxgan.run.checkpoints import Arrays, unflatten
from jaxgan.run.devices import DETERMINISTIC
from jaxgan.run.experiment import Experiment
from jaxgan.settings import build

CHUNK = 64  # images are always made this many at a time, so image i of a seed is the same whatever the count
MEASURING_CHUNKS = 16
WALK_STOPS, WALK_FRAMES = 5, 16


class Weights(NamedTuple):
    params: Tree
    stats: Tree


class Latents(NamedTuple):
    z: Array
    labels: Array | None
    key: Array  # for noise that the generator draws itself


class Sampler:
    def __init__(self, experiment: Experiment, data: Summary) -> None:
        self._experiment, self._data = experiment, data
        self._network, self._latent = build(experiment.generator.network), build(experiment.latent)
        jit = partial(jax.jit, compiler_options=DETERMINISTIC)
        self._draw, self._measure, self._generate = (jit(self._latents), jit(self._statistics), jit(self._pixels))

    def weights_in(self, state: Arrays) -> Weights:
        """The generator in a state's arrays: the average of its parameters, where there is one."""
        params = ("ema",) if any(path[0] == "ema" for path in state) else ("generator", "params")
        roots = {"params": params, "stats": ("generator", "stats")}
        arrays = {
            (field, *path[len(root) :]): array
            for field, root in roots.items()
            for path, array in state.items()
            if path[: len(root)] == root
        }
        return unflatten(arrays, self._like)

    def check(self) -> None:
        """Traces sampling, so that a generator which cannot sample fails before it is trained."""
        jax.eval_shape(lambda weights: self._pixels(weights, self._latents(jax.random.key(0), 0, None)), self._like)

    def calibrated(self, weights: Weights) -> Weights:
        """The weights, with batch statistics measured for them on fixed latents.

        Running statistics lag behind the weights, by the whole of a short run if their decay is slow, and
        never describe an average of the weights.
        """
        weights = jax.device_put(weights, jax.local_devices()[0])
        if not weights.stats:
            return weights
        key = derive(jax.random.key(0), "statistics")
        found = [self._measure(weights, self._draw(key, chunk, None)) for chunk in range(MEASURING_CHUNKS)]
        stats = jax.tree.map(lambda *xs: np.mean(xs, axis=0) if is_float(xs[0]) else xs[0], *found)
        return Weights(weights.params, jax.device_put(stats, jax.local_devices()[0]))

    def latents(self, seed: int, chunk: int, labels: np.ndarray | None = None) -> Latents:
        """The inputs of one chunk of a seed's images. Labels that are not given follow the data's."""
        return self._draw(derive(jax.random.key(np.uint32(seed)), "sample"), chunk, labels)

    def images(self, weights: Weights, latents: Latents) -> np.ndarray:
        images, finite = self._generate(weights, latents)
        if not finite:
            raise Diverged("The generator's samples are not finite.")
        return np.asarray(images)

    def chunks(self, weights: Weights, count: int, seed: int, labels: np.ndarray | None) -> Iterator[np.ndarray]:
        """`count` uint8 images, a chunk at a time."""
        for chunk, first in enumerate(range(0, count, CHUNK)):
            some = None if labels is None else np.resize(labels[first : first + CHUNK], CHUNK)
            yield self.images(weights, self.latents(seed, chunk, some))[: count - first]

    def walk(self, weights: Weights, count: int, seed: int, labels: np.ndarray | None) -> Iterator[np.ndarray]:
        """Frames of `count` images, whose latents move in straight lines round a loop that starts at `chunks`."""
        chunks = range(-(-count // CHUNK))
        labels = None if labels is None else np.resize(labels, CHUNK)
        stops = [[self.latents(seed, stop * len(chunks) + c, labels) for c in chunks] for stop in range(WALK_STOPS)]
        for starts, ends in zip(stops, [*stops[1:], stops[0]], strict=True):
            for t in np.arange(WALK_FRAMES) / WALK_FRAMES:
                trios = zip(stops[0], starts, ends, strict=True)
                moved = [first._replace(z=(1 - t) * a.z + t * b.z) for first, a, b in trios]
                yield np.concatenate([self.images(weights, latents) for latents in moved])[:count]

    @cached_property
    def _like(self) -> Weights:
        def init() -> Weights:
            z, labels, key = self._latents(jax.random.key(0), 0, None)
            variables = dict(self._network.init(key, z, labels, self._data.shape, True))
            return Weights(variables.pop("params", {}), variables)

        return jax.eval_shape(init)

    def _latents(self, key: Array, chunk: int | Array, labels: Array | None) -> Latents:
        z = jax.vmap(self._latent)(keys_from(derive(key, "z"), chunk * CHUNK, CHUNK))
        if not self._experiment.conditional:
            return Latents(z, None, derive(key, "noise", chunk))
        if labels is None:
            logits = jnp.log(jnp.array(self._data.class_counts))
            labels = jax.random.categorical(derive(key, "labels", chunk), logits, shape=(CHUNK,))
        return Latents(z, jax.nn.one_hot(labels, len(self._data.classes)), derive(key, "noise", chunk))

    def _forward(self, weights: Weights, latents: Latents, measuring: bool) -> tuple[Array, Tree]:
        inputs = (latents.z, latents.labels, self._data.shape, measuring)
        return forward(self._network, *weights, *inputs, key=latents.key, measuring=measuring)

    def _statistics(self, weights: Weights, latents: Latents) -> Tree:
        return self._forward(weights, latents, measuring=True)[1]

    def _pixels(self, weights: Weights, latents: Latents) -> tuple[Array, Array]:
        x, _ = self._forward(weights, latents, measuring=False)
        return build(self._experiment.pixels).decode(x) if self._data.is_images else x, jnp.isfinite(x).all()
