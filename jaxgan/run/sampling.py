"""From a generator's weights to images. Grids in training and samples after it all come from here."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan import pictures
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.errors import Diverged
from jaxgan.game.forward import forward
from jaxgan.game.objective import heads
from jaxgan.game.players import State, Tree
from jaxgan.game.shard import derive, is_float, keys_at
from jaxgan.run.checkpoints import Arrays, under, unflatten
from jaxgan.run.devices import DETERMINISTIC
from jaxgan.run.experiment import Experiment
from jaxgan.settings import build

CHUNK = 64  # images are always made this many at a time, so image i of a seed is the same whatever the count
MEASURING_CHUNKS, AHEAD = 16, 16
WALK_STOPS, WALK_FRAMES = 5, 16
GRID_SIDE, POINTS = 10, 2_000


class Weights(NamedTuple):
    params: Tree
    stats: Tree


class Latents(NamedTuple):
    z: Array
    labels: Array | None
    key: Array  # for noise that the generator draws itself


def weights_of(state: State) -> Weights:
    """The generator that is sampled: the average of its parameters, where there is one."""
    return Weights(state.generator.params if state.ema is None else state.ema, state.generator.stats)


@lru_cache(maxsize=1)
def _sampling_key(seed: int) -> Array:
    return derive(jax.random.key(np.uint32(seed)), "sample")


def _restored(state: Arrays, params: Arrays, player: str, like: Weights) -> Weights:
    parts = {"params": params, "stats": under(state, player, "stats")}
    return unflatten({(part, *path): x for part, arrays in parts.items() for path, x in arrays.items()}, like)


def _like(network: nn.Module, *inputs: Any) -> Weights:
    """Call this under `jax.eval_shape`."""
    variables = dict(network.init(jax.random.key(0), *inputs, True))
    return Weights(variables.pop("params", {}), variables)


def logits(experiment: Experiment, state: Arrays, examples: np.ndarray, labels: Any, classes: int) -> np.ndarray:
    """What a checkpoint's discriminator says of these examples, in inference mode."""
    network = build(experiment.discriminator.network, state["step",])
    batch = experiment.batch(jnp.asarray(examples), labels, classes)
    like = jax.eval_shape(lambda: _like(network, *batch))
    weights = _restored(state, under(state, "discriminator", "params"), "discriminator", like)
    apply = jax.jit(
        lambda *args: forward(network, *args, False, key=jax.random.key(0))[0], compiler_options=DETERMINISTIC
    )
    return np.asarray(heads(apply(*weights, *batch), len(examples))["logits"])


class Sampler:
    def __init__(self, experiment: Experiment, data: Summary) -> None:
        self._experiment, self._data = experiment, data
        self.classes = data.classes if experiment.is_conditional(len(data.classes)) else ()
        self._network, self._latent = build(experiment.generator.network), build(experiment.latent)
        jit = partial(jax.jit, compiler_options=DETERMINISTIC)
        self._draw, self._measure, self._generate = (jit(self._latents), jit(self._statistics), jit(self._pixels))

    def weights_in(self, state: Arrays) -> Weights:
        """`weights_of`, for a checkpoint."""
        return _restored(state, under(state, "ema") or under(state, "generator", "params"), "generator", self._like)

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
        stats = jax.tree.map(lambda *xs: np.mean(xs, axis=0) if is_float(xs[0]) else xs[0], *jax.device_get(found))
        return Weights(weights.params, jax.device_put(stats, jax.local_devices()[0]))

    def latents(self, seed: int, chunk: int, labels: np.ndarray | None = None) -> Latents:
        """The inputs of one chunk of a seed's images. Labels that are not given follow the data's."""
        return self._draw(_sampling_key(seed), chunk, labels)

    def images(self, weights: Weights, latents: Iterable[Latents]) -> Iterator[np.ndarray]:
        """Starts several chunks before it reads any, so that the device does not wait for the host."""
        latents = iter(latents)
        while started := [self._generate(weights, some) for some in islice(latents, AHEAD)]:
            for images, finite in jax.device_get(started):
                if not finite:
                    raise Diverged("The generator's samples are not finite.")
                yield images

    def chunks(
        self, weights: Weights, count: int, seed: int, labels: np.ndarray | None, z: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """`count` uint8 images, a chunk at a time: a seed's, or those of the latents `z`."""

        def filled(rows: np.ndarray) -> Any:
            return np.resize(rows[:CHUNK], (CHUNK, *rows.shape[1:]))

        def inputs(first: int) -> Latents:
            latents = self.latents(seed, first // CHUNK, None if labels is None else filled(labels[first:]))
            return latents if z is None else latents._replace(z=filled(z[first:]))

        firsts = range(0, count, CHUNK)
        for first, images in zip(firsts, self.images(weights, map(inputs, firsts)), strict=True):
            yield images[: count - first]

    def picture(self, weights: Weights, dataset: Dataset) -> np.ndarray:
        """From the same latents each time: a grid, with a class for each row if there are classes."""

        def sample(count: int, labels: np.ndarray | None = None) -> np.ndarray:
            return np.concatenate(list(self.chunks(weights, count, 0, labels)))

        if not self._data.is_images:
            return pictures.plot(sample(POINTS), dataset.some(POINTS))
        if not self.classes:
            return pictures.grid(sample(GRID_SIDE**2))
        rows = np.resize(np.flatnonzero(self._data.class_counts), GRID_SIDE)
        return pictures.grid(sample(GRID_SIDE**2, rows.repeat(GRID_SIDE)))

    def walk(self, weights: Weights, count: int, seed: int, labels: np.ndarray | None) -> Iterator[np.ndarray]:
        """Frames of `count` images, whose latents move in straight lines round a loop that starts at `chunks`."""
        chunks = range(-(-count // CHUNK))
        labels = None if labels is None else np.resize(labels, CHUNK)
        stops = [[self.latents(seed, stop * len(chunks) + c, labels) for c in chunks] for stop in range(WALK_STOPS)]
        for starts, ends in zip(stops, [*stops[1:], stops[0]], strict=True):
            for t in np.arange(WALK_FRAMES) / WALK_FRAMES:
                trios = zip(stops[0], starts, ends, strict=True)
                moved = [first._replace(z=(1 - t) * a.z + t * b.z) for first, a, b in trios]
                yield np.concatenate(list(self.images(weights, moved)))[:count]

    @cached_property
    def _like(self) -> Weights:
        def init() -> Weights:
            z, labels, _ = self._latents(jax.random.key(0), 0, None)
            return _like(self._network, z, labels, self._data.shape)

        return jax.eval_shape(init)

    def _latents(self, key: Array, chunk: int | Array, labels: Array | None) -> Latents:
        z = jax.vmap(self._latent)(keys_at(derive(key, "z"), chunk * CHUNK + jnp.arange(CHUNK)))
        if not self.classes:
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
