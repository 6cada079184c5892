"""A whole run, as `jaxgan.train` and `jaxgan.load` return it: its networks as functions, and its state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image

from jaxgan.config import fingerprint
from jaxgan.config.description import describe, differences
from jaxgan.config.settings import build
from jaxgan.data.dataset import Summary
from jaxgan.errors import InputError, check_integer, require
from jaxgan.game.apply import BoundNetwork, apply, named_method
from jaxgan.game.checks import as_heads
from jaxgan.game.forward_pass import from_latent
from jaxgan.game.state import Batch, State, Weights
from jaxgan.game.step import initial_discriminator, initial_generator
from jaxgan.pretrained import frozen
from jaxgan.run import frozen_weights, logs
from jaxgan.run.checkpoints import Checkpoint, under, unflatten
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import RunFolder, summarise
from jaxgan.run.source import SourceCode
from jaxgan.sampling.generator import Context, TrainedGenerator
from jaxgan.sampling.inference import DataRows, Inference, noise_key, saved_weights
from jaxgan.sampling.labels import means_all
from jaxgan.sampling.projection import STEPS, Projection, Projector, check_count
from jaxgan.sampling.sampler import Sampler
from jaxgan.sampling.translator import Translator
from jaxgan.system.console import warn

_SAMPLING = ("generator.network", "latent", "pixels")  # the settings that make a picture of the weights


class Run(TrainedGenerator):
    """A run at one checkpoint. Its generator has the average of the weights, if the run keeps one, unless `raw`."""

    def __init__(
        self,
        folder: RunFolder,
        checkpoint: Checkpoint,
        experiment: Experiment,
        source: Callable[[], SourceCode],
        modules: Context,
        raw: bool = False,
    ) -> None:
        self.config, self._checkpoint, self._raw, self.source = folder.read_config(), checkpoint, raw, source
        self.frozen_entries = frozen_weights.entries_in(checkpoint.source.get("code", {}))
        self.frozen_hashes = frozen_weights.recorded_hashes(self.frozen_entries)
        conditional = experiment.is_conditional(Summary.from_json(self.config["data"]))
        super().__init__(folder.path, self.config, checkpoint.step, conditional, modules)
        self.experiment, self.data_path = experiment, self.data_path or experiment.data_path
        self._check_is_trained("generator", "latent.", "pixels.", "conditional.", "standardize.")
        self.experiment = experiment.with_kept_settings(self.config)
        self.is_average = experiment.ema is not None and not raw
        require(
            not raw or experiment.ema is None or under(checkpoint.arrays, "generator", "params"),
            f"Of step {self.step}, {self.path} keeps only the average of the weights. Leave out --raw.",
        )
        rows = DataRows.load(folder.data_rows)
        try:
            with self._loading():
                self.inference = Inference(self.experiment, self.data, self.config["sampling_batch"], rows)
                self._weights = self.inference.restored(saved_weights(checkpoint.arrays, "generator", raw))
        except FileNotFoundError as error:
            raise InputError(
                f"The generator of {self.path} reads a file that is not there: {error}\n"
                f"Put it back. If it is small, the run has a copy under {self.path / checkpoint.source['folder']}."
            ) from error
        self.can_truncate = self.inference.can_truncate

    @cached_property
    def generator(self) -> BoundNetwork:
        """`generator(z, labels=None, key=None)` returns examples in the networks' range, with train=False.

        It is a pure function, for `jax.grad`, `jit` and `vmap`. `labels` are classes, uint8 images, or floats
        in the networks' range, as `encode_labels` gives them. `key` seeds any noise that the network draws.
        Its other methods and submodules take their own arguments: `generator.encode(x, False)`.
        """
        network = self.inference.network
        sample = self._compiled(network, lambda: self.calibrated)

        def call(z: Array, labels: Any = None, key: Array | None = None) -> Array:
            z = jnp.asarray(z)
            return sample("__call__", z, self._network_labels(labels, len(z)), self.data.shape, False, key=key)

        return BoundNetwork(call, self._compiled(network, self._whole_generator))

    @cached_property
    def discriminator(self) -> BoundNetwork:
        """`discriminator(x, labels=None)` returns a dict of heads, with "logits", for x in the networks' range.

        It is as `generator`. Where the forward pass gives the discriminator labels of its own, pass those.
        """
        self._check_is_whole()
        self._check_is_trained("discriminator")
        with self._loading():
            network = build(self.experiment.discriminator.network, self.step, self.experiment.batch_size)
            labels_from = "the data"

            def shapes() -> Weights:
                nonlocal labels_from
                batch = self.experiment.blank_batch(self.data)
                compared, _ = initial_generator(self.experiment, batch, jax.random.key(0))
                if compared.real_labels is not batch.labels:
                    labels_from = "nowhere" if compared.real_labels is None else "the pass"
                return initial_discriminator(self.experiment, compared, jax.random.key(0))

            weights = unflatten(saved_weights(self._checkpoint.arrays, "discriminator"), jax.eval_shape(shapes))
        method = self._compiled(network, lambda: jax.device_put(weights))

        def call(x: Array, labels: Any = None, key: Array | None = None) -> dict[str, Array]:
            x = jnp.asarray(x)
            if labels_from == "the data":
                labels = self._network_labels(labels, len(x))
            require(labels is not None or labels_from != "the pass", "Give it labels, as the forward pass does.")
            return as_heads(method("__call__", x, labels, False, key=key), len(x))

        return BoundNetwork(call, method)

    @property
    def state(self) -> State:
        """A copy of the whole `State` of training, which `train_step` takes with `run.experiment`."""
        self._check_is_whole()
        with self._loading():
            return jax.tree.map(jnp.array, self.experiment.restored_state(self.data, self._checkpoint))

    def batch(self, examples: Any, labels: Any = None) -> Batch:
        """Returns what the networks see of examples and labels that are in the data's units."""
        x, data = jnp.asarray(examples, None if self.data.is_images else np.float32), self.data
        require(
            x.shape[1:] == data.shape and (x.dtype == np.uint8 or not data.is_images),
            f"x must be a batch like the data ({data}), in uint8 if that is images, not {x.dtype} of {x.shape}.",
        )
        labels = None if labels is None else self.encode_labels(labels, len(x))
        return Batch(self.experiment.coding(data).encode(x), labels)

    def encode_labels(self, labels: Any, count: int | None = None) -> Array:
        """Returns labels that are in the data's form as the networks take them. One label is repeated `count` times."""
        rows = self._rows(labels, count)
        found = self.experiment.encoded_labels(jnp.broadcast_to(rows, (count or len(rows), *rows.shape[1:])), self.data)
        assert found is not None
        # A traced class cannot be refused, and one that does not exist must not pass for "no class".
        return jnp.where(found.any(axis=1, keepdims=True), found, jnp.nan) if self.data.classes else found

    def decode(self, x: Array) -> np.ndarray:
        """Returns examples in the networks' range as uint8 images, or as vectors in the data's units."""
        return np.asarray(self.experiment.coding(self.data).decode(jnp.asarray(x)))

    def discriminate(self, x: np.ndarray, label: Any = None) -> np.ndarray:
        """Returns the discriminator's logits for examples like the data's."""
        real = self.batch(x).real
        self._check(len(real), 0)
        if label is not None and self.is_conditional:
            label = self.encode_labels(label, len(real))
        return np.asarray(self.discriminator(real, label)["logits"])

    def project(
        self, images: np.ndarray, label: Any = None, steps: int | None = None, space: str | None = None
    ) -> Projection:
        """Finds the latents whose samples are closest to these uint8 images (N, H, W, C), which are like the data's.

        Args:
            label: of a conditional run. Without one, or with "all", each picture gets the class that suits it best.
            steps: of gradient descent for each picture, by default 500.
            space: "z"; or, for a generator with a mapping, "w" (its default) or "w+", which is one w for each layer.
        """
        data, images, steps = self.data, np.asarray(images), STEPS if steps is None else steps
        self.check_can_project()
        require(
            images.shape[1:] == data.shape and images.dtype == np.uint8,
            f"images must be a uint8 batch like the data ({data}), not {images.dtype} of {images.shape}.",
        )
        check_count(len(images), data.shape)
        check_integer("steps", steps, 1)
        spaces = ("w", "w+", "z") if self.inference.has_mapping else ("z",)
        require(space in (None, *spaces), f"{self.path} has no space {space}. Choose from: {', '.join(spaces)}.")
        if data.condition:
            self._check_has_label(label)
        labels = None if self.is_conditional and means_all(label, data) else self._rows(label, len(images))
        with self.context():
            return self._projector.project(images, labels, steps, space or spaces[0])

    def check_can_project(self) -> None:
        require(self.data.is_images, f"{self.path} makes {self.data.kind}, and only pictures can be projected.")
        require(self.experiment.latent is not None, f"{self.path} has no latent to find.")

    def generate(self, z: np.ndarray, label: Any = None, noise: np.ndarray | None = None) -> np.ndarray:
        """Returns the samples of these latents, with the `noise` that `project` found, if that is given.

        A generator with a mapping also takes styles (N, layers, W). Those need no label, and all get the same noise.
        """
        is_styles = self.inference.has_mapping and np.ndim(z) == 3
        if noise is None and not is_styles:
            return super().generate(z, label)
        if not is_styles:
            self._check_has_label(label)
        self._check(len(z), 0)
        with self.context():
            return self._projector.generate(np.asarray(z), self._rows(label, len(z)), noise, is_styles)

    def log(self) -> list[dict[str, Any]]:
        """Returns the rows of metrics.jsonl."""
        return logs.read(self.path / logs.NAME)

    @cached_property
    def calibrated(self) -> Weights:
        with self.context():
            return self.inference.calibrated(self._weights)

    @cached_property
    def sampler(self) -> Sampler:  # type: ignore[override]
        return self.inference.sampler(self.calibrated)

    @cached_property
    def reverser(self) -> Translator | None:  # type: ignore[override]
        if not self.inference.can_reverse:
            return None
        with self._loading():
            return self.inference.reverser(self._whole_generator())

    @cached_property
    def _projector(self) -> Projector:
        return Projector(self.inference, self.calibrated)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Steps out of any `jit` of the user's, and refuses frozen weights that the run was not trained with."""
        with jax.core.eval_context(), self.context(), frozen.only(self.frozen_hashes):
            yield

    def _whole_generator(self) -> Weights:
        """Returns the weights of every method that training used, where sampling needs only those of `__call__`."""
        experiment = self.experiment
        if experiment.forward is from_latent:
            return self.calibrated
        like = jax.eval_shape(
            lambda: initial_generator(experiment, experiment.blank_batch(self.data), jax.random.key(0))[1]
        )
        weights = unflatten(saved_weights(self._checkpoint.arrays, "generator", self._raw), like)
        return self.inference.calibrated(
            self.inference.calibrated(weights, build(experiment.forward, self.step, experiment.batch_size))
        )

    def _compiled(self, network: nn.Module, find_weights: Callable[[], Weights]) -> Callable[..., Any]:
        """Returns `method(name, ...)`, which compiles once for each shape. Flags and whole numbers are static."""

        @cache
        def constants() -> tuple[Weights, Array]:
            with self._loading():
                return find_weights(), noise_key(0, 0)

        @partial(jax.jit, static_argnums=(0, 1, 2))
        def compiled(name: str, structure: Any, static: Any, arrays: Any, weights: Weights, key: Array) -> Any:
            leaves = [fixed if array is None else array for fixed, array in zip(static, arrays, strict=True)]
            arguments, keywords = jax.tree.unflatten(structure, leaves)
            with self.context():
                return apply(network, weights, *arguments, key=key, method=named_method(name, **keywords))[0]

        def method(name: str, /, *arguments: Any, key: Array | None = None, **keywords: Any) -> Any:
            leaves, structure = jax.tree.flatten((arguments, keywords))
            arrays = [x if isinstance(x, float) or hasattr(x, "dtype") else None for x in leaves]
            static = tuple(x if array is None else None for x, array in zip(leaves, arrays, strict=True))
            has_images = any(x.dtype == np.uint8 and x.ndim > 2 for x in arrays if hasattr(x, "dtype"))  # type: ignore[union-attr]
            require(not has_images, "The networks take floats in their own range, not uint8. Use run.batch(x).real.")
            weights, usual_key = constants()
            return compiled(name, structure, static, arrays, weights, usual_key if key is None else key)

        return method

    def _network_labels(self, labels: Any, count: int) -> Array | None:
        """Takes floats as they are, since they are in the networks' range, and encodes classes and uint8 images."""
        self._check_has_label(labels)
        if labels is None:
            return None
        numbers = self.data.condition.standardization if self.data.condition else None
        require(
            isinstance(labels, Array) or not self.is_conditional or self.experiment.scaling(numbers) is not numbers,
            "The networks take standardised numbers. Give them run.encode_labels(numbers).",
        )
        shape = self.data.condition.shape if self.data.condition else (len(self.data.classes),)
        is_float = hasattr(labels, "dtype") and jnp.issubdtype(labels.dtype, jnp.floating)
        if numbers:
            return jnp.broadcast_to(self._rows(labels, count), (count, *shape))
        if self.is_conditional and is_float and labels.shape == (count, *shape):
            return jnp.asarray(labels)
        return self.encode_labels(labels, count)

    def check_code(self, code: fingerprint.Fingerprint) -> None:
        """Refuses a generator whose code, or jaxgan's, has changed, unless it still draws the run's own grid."""
        trained = self._checkpoint.source
        recorded = {
            key: x for key, x in trained.get("code", {}).items() if key.startswith((*_SAMPLING, fingerprint.FILE))
        }
        changes = fingerprint.changes(recorded, code)
        if not changes and trained.get("jaxgan") == fingerprint.of_jaxgan():
            return
        error = self._error_of_grid()
        if error is None and not changes:
            warn(f"{self.path} was trained by other code of jaxgan's, and step {self.step} has no images to check by.")
            return
        cause = summarise(changes) or "with this jaxgan, it draws other pictures from these weights than training did"
        require(
            error is not None and error < 0.5,
            f"The generator is not the one that {self.path} trained: {cause}.\n"
            "Undo that, give jaxgan.load(run, experiment) the experiment that was trained, or add --allow-code-change.",
        )

    def _error_of_grid(self) -> float | None:
        """Returns the mean difference from the grid that training drew, in levels of 255. None if it drew none."""
        drawn = None
        with suppress(OSError), Image.open(RunFolder(self.path).grid(self.step)) as image:
            drawn = np.atleast_3d(np.asarray(image, np.int16))
        if drawn is None or not self.data.is_images:
            return None
        with self.context():
            if self.is_average or self.experiment.ema is None:
                sampler = self.sampler
            else:
                average = self.inference.restored(saved_weights(self._checkpoint.arrays, "generator"))
                sampler = self.inference.sampler(self.inference.calibrated(average))
            grid = sampler.picture()
        return float(np.abs(grid - drawn).mean()) if grid.shape == drawn.shape else None

    def _check_is_whole(self) -> None:
        require(("step",) in self._checkpoint.arrays, f"Of step {self.step}, {self.path} keeps only the generator.")

    def _check_is_trained(self, player: str, *others: str) -> None:
        """Weights may fit a network that they were not trained in."""
        with self.context():
            wanted = (f"{player}.network.", *others)
            settings = [entry for entry in describe(self.experiment) if f"{entry.path}.".startswith(wanted)]
        changes = differences(self.settings, settings, ignore=tuple(self.config["kept_settings"]))
        require(
            not changes,
            f"The {player} is not the one that {self.path} trained: {summarise(changes)}.\n"
            "Call jaxgan.load(run, experiment) with the experiment that was trained.",
        )
