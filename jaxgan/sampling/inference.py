"""An experiment's generator outside training: its weights, their batch statistics, and the programs that sample."""

import math
import zipfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.encoding import Coding
from jaxgan.data.order import stream_rows
from jaxgan.errors import InputError
from jaxgan.game.apply import apply, initialize, named_method
from jaxgan.game.checks import has_batch_norm
from jaxgan.game.forward_pass import Forward, Pass, from_latent, no_latent
from jaxgan.game.framing import framed
from jaxgan.game.state import Batch, State, Tree, Weights
from jaxgan.run.checkpoints import Arrays, flatten_paths, under, unflatten
from jaxgan.run.experiment import Experiment
from jaxgan.run.reference import takes_images
from jaxgan.sampling.looped import Looped
from jaxgan.sampling.sampler import CHUNK, ChunkInputs, Sampler, translations_per_side
from jaxgan.sampling.translator import Translator, translator_of
from jaxgan.shard import Shard, fold_in, is_float, keys_at
from jaxgan.system import files
from jaxgan.system.xla import exact_jit

MEASURING_BATCHES = 16
SMALL_PIXELS = CHUNK * 64 * 64
MIN_ROWS, MAX_ROWS, MAX_ROW_BYTES = 16, 10_000, 2**24
W_AVG_LATENTS, W_AVG_LATENTS_PER_LABEL = 10_000, 1_000


class DataRows(NamedTuple):
    """The part of its data that a run keeps, so that it can be sampled without the rest. Most runs keep none."""

    examples: Any = None  # to measure batch statistics of layers that read the reals, as an encoder's do
    labels: Any = None  # conditions to draw from, or the examples' classes
    sources: Any = None  # the pictures that an image-to-image run translates in its grids
    targets: Any = None  # what they should become, if the data is paired

    @staticmethod
    def load(path: Path) -> "DataRows":
        try:
            return DataRows(**np.load(path)) if path.exists() else DataRows()
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it.") from error

    def save(self, path: Path) -> None:
        if arrays := {name: array for name, array in self._asdict().items() if array is not None}:
            with files.replacing(path) as file:
                np.savez(file, **arrays)


def sampled_weights(state: State) -> Weights:
    """Returns the generator that is sampled: the average of its parameters, where there is one."""
    return Weights(state.generator.params if state.ema is None else state.ema, state.generator.stats)


def saved_weights(state: Arrays, player: str, raw: bool = False) -> Arrays:
    """Returns a player's `Weights` in a checkpoint. The generator's are the average, if there is one, unless `raw`."""
    average = {} if raw or player != "generator" else under(state, "ema")
    parts = {"params": average or under(state, player, "params"), "stats": under(state, player, "stats")}
    return {(part, *path): array for part, arrays in parts.items() for path, array in arrays.items()}


def noise_key(seed: Any, chunk: Any) -> Array:
    return fold_in(jax.random.key(seed), "sample", "noise", chunk)


def _some_rows(array: np.ndarray, count: int) -> np.ndarray:
    """Chooses by the array's own length, since the two sides of unpaired data differ in theirs."""
    return np.random.RandomState(0).permutation(len(array))[:count]


def _steered(generator: Any, batch: Batch, z: Array, train: bool) -> Pass:
    """Stands for `from_latent` in the sampling of a generator that takes a picture and a label."""
    return Pass(batch.real, generator.translate(batch.real, batch.labels, train))


class Inference:
    """Runs the generator's `__call__` with train=False. `inputs` and `examples` are pure, so they can be exported.

    A generator with the methods `mapping(z, labels)`, `synthesis(styles, shape)` and `num_styles(shape)` is run
    through those, and is truncated between them. `batch_size` is how many samples the network makes at once.

    A generator translates if its labels are images, or if it has no latent and the method `translate(images, labels,
    train)`. Without a latent, all its samples are translations.
    """

    def __init__(self, experiment: Experiment, data: Summary, batch_size: int, rows: DataRows) -> None:
        self.data, self.batch_size, self.rows, self._experiment = data, batch_size, rows, experiment
        self.network, self._latent = build(experiment.generator.network), build(experiment.latent or no_latent)
        self.has_mapping = callable(getattr(self.network, "num_styles", None))
        self.can_truncate = self.has_mapping or hasattr(self._latent, "truncate")
        self._is_conditional = experiment.is_conditional(data)
        self._draw, self._generate = Looped(self.inputs), Looped(self.examples)
        has_images = takes_images(data, self._is_conditional)
        can_steer = self._is_conditional and data.is_images and callable(getattr(self.network, "translate", None))
        self._is_steered = can_steer and not has_images and experiment.latent is None
        self.translates = has_images or self._is_steered
        self.only_translates = self.translates and experiment.latent is None
        self.can_reverse = has_images and callable(getattr(self.network, "reverse", None))
        self._translate, self._reverse = Looped(self.translated), Looped(self.reversed)
        self._forward = _steered if self._is_steered else from_latent
        self._measure = Looped(partial(self._statistics, self._forward))
        self._measure_w_avg = exact_jit(self._w_avg)

    @staticmethod
    def for_training(
        experiment: Experiment, dataset: Dataset, state: State, batch_size: int | None, held_out: Dataset | None = None
    ) -> "Inference":
        """Chooses the rows of data to keep, and a batch that needs no more memory than a step."""
        data = dataset.summary
        if batch_size is None:
            batch_size, in_a_step = CHUNK, experiment.batch_size // experiment.microbatches // jax.device_count()
            while batch_size > max(2 * in_a_step, 2) and batch_size * math.prod(data.shape[:2]) > SMALL_PIXELS:
                batch_size //= 2
        inference = Inference(experiment, data, batch_size, DataRows())
        inference.rows = inference._rows_to_keep(dataset, held_out or dataset, has_batch_norm(state.generator.stats))
        return inference

    def _rows_to_keep(self, dataset: Dataset, shown: Dataset, is_measured: bool) -> DataRows:
        needs_examples = is_measured and self._experiment.forward is not from_latent
        draws_labels = self.data.condition and (is_measured or not self._samples_its_sources)
        needs_labels = self._is_conditional and (draws_labels or needs_examples)
        arrays = DataRows(dataset.examples if needs_examples else None, dataset.labels if needs_labels else None)
        row_bytes = sum(array[:1].nbytes for array in jax.tree.leaves(arrays))
        count = int(np.clip(MAX_ROW_BYTES // max(row_bytes, 1), MIN_ROWS, MAX_ROWS))
        rows = jax.tree.map(lambda array: array[np.sort(_some_rows(array, count))], arrays)
        if not self.translates:
            return rows
        count = translations_per_side(self.data) ** 2 // 2
        if self._is_steered:
            return rows._replace(sources=shown.examples[_some_rows(shown.examples, count)])
        shown = shown if np.shape(shown.labels)[1:] == dataset.labels.shape[1:] else dataset
        chosen = _some_rows(shown.labels, count)
        return rows._replace(sources=shown.labels[chosen], targets=shown.examples[chosen] if shown.paired else None)

    @property
    def _samples_its_sources(self) -> bool:
        return self.only_translates and not self._is_steered

    def restored(self, saved: Arrays) -> Weights:
        """Returns those of the saved weights that sampling uses. A forward pass may have others, such as an encoder."""
        if self._experiment.forward is not from_latent:
            saved = {path: saved[path] for path in flatten_paths(self._shapes) if path in saved}
        return unflatten(saved, self._shapes)

    def check(self) -> None:
        """Traces sampling, so that a generator which cannot sample fails before it is trained."""
        weights = jax.eval_shape(partial(self._with_w_avg, self._w_avg), self._shapes)
        if self._is_steered:
            jax.eval_shape(self.translated, weights, *self.data.zeros(1, np.zeros))
        else:
            jax.eval_shape(lambda weights: self.examples(weights, *self._blank_inputs()), weights)

    def sampler(self, calibrated: Weights) -> Sampler:
        rows, weights = self.rows, (calibrated,)
        return Sampler(
            draw=self._draw,
            generate=None if self.only_translates else self._generate,
            data=self.data,
            is_conditional=self._is_conditional,
            weights=weights,
            conditions=rows.sources if self._samples_its_sources else rows.labels if self.data.condition else None,
            translator=translator_of(self._translate, self.data, weights) if self.translates else None,
            sources=rows.sources,
            targets=rows.targets,
        )

    def reverser(self, whole: Weights) -> Translator:
        return translator_of(self._reverse, self.data, (whole,), reverse=True)

    def calibrated(self, weights: Weights, forward: Forward | None = None) -> Weights:
        """Returns the weights with batch statistics, and any mean of w, that are measured for them, on fixed latents.

        Running statistics lag behind the weights, by the whole of a short run if their decay is slow, and never
        describe an average of the weights. This measures the layers of `__call__`, or else those of `forward`.
        """
        weights = jax.device_put(weights, jax.local_devices()[0])
        return self._with_w_avg(self._measure_w_avg, self._with_statistics(weights, forward))

    def _with_statistics(self, weights: Weights, forward: Forward | None) -> Weights:
        if not weights.stats or (self.only_translates and not has_batch_norm(weights.stats)):
            return weights
        if forward and self.rows.examples is not None:
            measure, rows = Looped(partial(self._statistics, forward)), DataRows(self.rows.examples, self.rows.labels)
        elif self._is_steered:
            measure, rows = self._measure, DataRows(self.rows.examples, self.rows.labels)
        else:
            measure, rows = self._measure, DataRows(None, self.rows.labels if self.data.condition else None)

        def batch_of(array: np.ndarray, index: int) -> np.ndarray:
            places = range(index * self.batch_size, (index + 1) * self.batch_size)
            return array[stream_rows(len(array), places, seed=0, stream=0)]

        batches = ((np.int32(i), jax.tree.map(partial(batch_of, index=i), rows)) for i in range(MEASURING_BATCHES))
        stats = jax.tree.map(lambda *xs: np.mean(xs, axis=0) if is_float(xs[0]) else xs[0], *measure(batches, weights))
        return Weights(weights.params, jax.device_put(stats, jax.local_devices()[0]))

    def inputs(self, seed: Any, chunk: Any, truncation: Any) -> tuple[Array, Array, Any]:
        """Returns a chunk's latents, class numbers and noise. Other conditions are drawn on the host."""
        z, labels, noise = self._inputs(fold_in(jax.random.key(seed), "sample"), chunk)
        if self.has_mapping:
            return z, labels, (noise, jnp.float32(truncation))
        return self._latent.truncate(z, truncation) if self.can_truncate else z, labels, noise

    def examples(self, weights: Weights, z: Array, labels: Array, noise: Any) -> tuple[Array, Array]:
        """Returns samples in the data's units, for labels as the data has them, and whether all are finite."""
        key_data, truncation = noise if self.has_mapping else (noise, jnp.float32(1))

        def batch(z: Array, labels: Array, key: Array) -> tuple[Array, Array]:
            if self.has_mapping:
                x = self.from_w(weights, self._truncated(weights, z, labels, truncation), key)
            else:
                x = self.from_z(weights, z, labels, key)
            return self.coding.decode(x), jnp.isfinite(x).all()

        key, batches = jax.random.wrap_key_data(key_data), len(z) // self.batch_size
        if len(z) <= self.batch_size:
            return batch(z, labels, key)
        parts = [x.reshape(batches, -1, *x.shape[1:]) for x in (z, labels)]
        x, finite = lax.map(lambda part: batch(*part), (*parts, jax.random.split(key, batches)))
        return x.reshape(-1, *x.shape[2:]), finite.all()

    def translated(self, weights: Weights, images: Array, labels: Array) -> tuple[Array, Array]:
        """Translates a batch of one uint8 picture, always with the same latent and noise, as `examples` returns it."""
        if self._is_steered:
            return self._on_pictures("translate", weights, images, self._encoded(labels))
        z, _, noise = self.inputs(0, 0, 1.0)
        return self.examples(weights, z[:1], images, noise)

    def reversed(self, weights: Weights, images: Array, _: Array) -> tuple[Array, Array]:
        """Is as `translated`, from the targets' side to the inputs'."""
        assert self.data.condition
        return self._on_pictures("reverse", weights, images, self.data.condition.shape[-1])

    def _on_pictures(self, name: str, weights: Weights, images: Array, argument: Any) -> tuple[Array, Array]:
        inputs = self.coding.encode(images), argument, False
        x, _ = apply(self.network, weights, *inputs, key=noise_key(0, 0), method=named_method(name))
        return self.coding.decode(x), jnp.isfinite(x).all()

    def from_z(self, weights: Weights, z: Array, labels: Array, key: Array, shard: Shard = Shard()) -> Array:  # noqa: B008
        """Returns examples in the networks' range, for labels as the data has them."""
        return apply(self.network, weights, z, self._encoded(labels), self.data.shape, False, key=key, shard=shard)[0]

    def mapping(self, weights: Weights, z: Array, labels: Array) -> Array:
        """Returns w, of shape (N, W), for labels as the data has them."""
        method = named_method("mapping")
        return apply(self.network, weights, z, self._encoded(labels), key=noise_key(0, 0), method=method)[0]

    def from_w(self, weights: Weights, w: Array, key: Array, shard: Shard = Shard()) -> Array:  # noqa: B008
        """Returns examples in the networks' range, for one w for all layers (N, W), or one for each (N, L, W)."""
        styles = w if w.ndim == 3 else w[:, None].repeat(self.network.num_styles(self.data.shape), axis=1)
        method = named_method("synthesis")
        return apply(self.network, weights, styles, self.data.shape, key=key, method=method, shard=shard)[0]

    @property
    def coding(self) -> Coding:
        return self._experiment.coding(self.data)

    def _truncated(self, weights: Weights, z: Array, labels: Array, psi: Array) -> Array:
        """Returns w_avg + psi (w - w_avg), where w_avg is the mean for each example's own label."""
        w = self.mapping(weights, z, labels)
        if self._is_conditional and self.data.condition:  # such labels are too many for a table
            w_avg = lax.cond(psi < 1, lambda: self._w_avg(weights, labels), lambda: w)
        else:
            w_avg = jnp.asarray(weights.stats["truncation"]["w_avg"])[labels if self._is_conditional else 0]
        return w + (1 - psi) * (w_avg - w)  # in this form, 1 changes no bit

    def _with_w_avg(self, measure: Callable[..., Array], weights: Weights) -> Weights:
        if not self.has_mapping or (self._is_conditional and self.data.condition):
            return weights
        w_avg = measure(weights, np.arange(len(self.data.classes) if self._is_conditional else 1))
        return Weights(weights.params, {**weights.stats, "truncation": {"w_avg": w_avg}})

    def _w_avg(self, weights: Weights, labels: Array) -> Array:
        """Returns the mean of w for each label, over fixed latents."""
        count = W_AVG_LATENTS_PER_LABEL if self._is_conditional else W_AVG_LATENTS
        z = jax.vmap(self._latent)(keys_at(fold_in(jax.random.key(0), "w_avg"), jnp.arange(count)))
        return lax.map(lambda label: self.mapping(weights, z, label[None].repeat(count, axis=0)).mean(axis=0), labels)

    @cached_property
    def _shapes(self) -> Weights:
        def weights() -> Weights:
            batch, z = self._experiment.blank_batch(self.data, CHUNK), self._blank_inputs()[0]
            if self._experiment.crop:  # a network may take its depth from the size that it is made at
                batch = framed(self._experiment, batch, jax.random.key(0), Shard())
            return initialize(self.network, jax.random.key(0), batch, z, method=self._forward)[1]

        return jax.eval_shape(weights)

    def _blank_inputs(self) -> tuple[Array, Array, Any]:
        z, _, noise = self.inputs(0, 0, 1.0)
        return z, self.data.zeros(CHUNK, jnp.zeros)[1], noise

    def _inputs(self, key: Array, chunk: int | Array) -> ChunkInputs:
        z = jax.vmap(self._latent)(keys_at(fold_in(key, "z"), chunk * CHUNK + jnp.arange(CHUNK)))
        labels = jnp.zeros(CHUNK, "int32")
        if self._is_conditional and self.data.classes:
            logits = jnp.log(jnp.array(self.data.class_counts))
            labels = jax.random.categorical(fold_in(key, "labels", chunk), logits, shape=(CHUNK,)).astype("int32")
        return ChunkInputs(z, labels, jax.random.key_data(fold_in(key, "noise", chunk)))

    def _encoded(self, labels: Array) -> Array | None:
        return self._experiment.encoded_labels(labels, self.data)

    def _statistics(self, forward: Forward, weights: Weights, chunk: Array, rows: DataRows) -> Tree:
        z, classes, noise = self._inputs(fold_in(jax.random.key(0), "statistics"), chunk)
        examples = self.data.zeros(self.batch_size, jnp.zeros)[0] if rows.examples is None else rows.examples
        labels = classes[: self.batch_size] if rows.labels is None else rows.labels
        inputs = self._experiment.batch(examples, labels, self.data), z[: self.batch_size], True
        # A pass usually gives an encoder the reals first, and fakes or reconstructions later.
        call: Any = "last" if forward is from_latent else "first"
        return apply(
            self.network, weights, *inputs, key=jax.random.wrap_key_data(noise), method=forward, measuring=call
        )[1]
