"""Finding the latents of pictures: gradient descent on a pixel loss at all scales, from the nearest of many samples.

Like the projector of Karras et al. 2020, https://arxiv.org/abs/1912.04958, it finds the noise too. Pictures
are searched one at a time, so that none can affect another, and the device's memory does not grow with their number.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxgan.errors import Diverged, require
from jaxgan.game.state import Weights
from jaxgan.sampling.inference import Inference, noise_key
from jaxgan.shard import Shard
from jaxgan.system.console import progress
from jaxgan.system.xla import exact_jit

STEPS, MAX_PICTURES, MAX_PIXELS = 500, 10_000, 2**26
SAMPLES, STARTS, THUMBNAIL = 1_024, 8, 8
KEPT_LABELS = 20  # whose samples are kept for later pictures
RATE = 0.1  # in deviations of the latent
PRIOR, NOISE_PRIOR = 0.5, 1.0  # the weights of their mean squares in the loss
NOISE_WAITS = 0.3  # for this share of the steps, so that the noise explains only what the latent cannot
_ADAM = optax.scale_by_adam(b2=0.99)


class Projection(NamedTuple):
    """What `Run.project` finds. `run.generate(latents, labels, noise)` gives the images again.

    Attributes:
        latents: z; or in w and w+ the styles, (N, layers, W).
        images: uint8 (N, H, W, C).
        labels: in the data's form, or None for an unconditional run.
        noise: all that the generator draws with `layers.normal`, as (N, size). None if it draws no noise.
    """

    latents: np.ndarray
    images: np.ndarray
    labels: np.ndarray | None
    noise: np.ndarray | None


def check_count(count: int, shape: tuple[int, ...]) -> None:
    most = min(MAX_PICTURES, max(MAX_PIXELS // math.prod(shape[:2]), 1))
    require(
        1 <= count <= most,
        f"From 1 to {most:,} pictures of this size can be projected at once, not {count:,}. "
        "Take a part, as with 'split=train[:16]'.",
    )


@dataclass(frozen=True, kw_only=True)
class _GivenNoise(Shard):
    """Answers each call of `layers.normal` with the next part of one vector. Without one, it only notes the sizes."""

    noise: Array | None
    sizes: list[int] = field(default_factory=list)

    def normal(self, key: Array, shape: Sequence[int], dtype: Any) -> Array:
        first = sum(self.sizes)
        self.sizes.append(math.prod(shape))
        if self.noise is None:
            return jnp.zeros(shape, dtype)
        return self.noise[first : first + self.sizes[-1]].reshape(shape).astype(dtype)


class _Spread(NamedTuple):
    """Where latents lie. It is measured on samples, so any function can be a latent."""

    mean: Any
    std: Any  # 0 where an entry is discrete, as a one-hot code is. The search leaves those alone
    low: Any
    high: Any
    norms: Any  # the least and the largest that are allowed

    @staticmethod
    def of(latents: np.ndarray, is_bounded: bool) -> "_Spread":
        values = 1 + np.count_nonzero(np.diff(np.sort(latents, axis=0), axis=0), axis=0)
        mean, std = latents.mean(axis=0), latents.std(axis=0) * (values > len(latents) // 8)
        if not is_bounded:
            return _Spread(mean, std, -np.inf, np.inf, (0.0, np.inf))
        norms = np.linalg.norm(latents.reshape(len(latents), -1), axis=1)
        least = norms.min() if np.isclose(norms.min(), norms.max()) else 0.0  # on a sphere
        return _Spread(mean, std, latents.min(axis=0), latents.max(axis=0), (least, norms.max()))

    def confined(self, latent: Array) -> Array:
        norm = jnp.linalg.norm(latent) + 1e-12
        return jnp.where(self.std > 0, latent * norm.clip(*self.norms) / norm, latent).clip(self.low, self.high)

    def distance(self, latent: Array) -> Array:
        """Returns the mean squared distance from the mean, in deviations."""
        return jnp.mean(((latent - self.mean) / jnp.where(self.std > 0, self.std, jnp.inf)) ** 2)


class _Samples(NamedTuple):
    """What the search starts from."""

    latents: np.ndarray
    labels: np.ndarray
    thumbnails: np.ndarray
    spread: _Spread

    def nearest(self, image: np.ndarray) -> np.ndarray:
        """Returns the rows of the nearest few. Each class gets one before any gets a second."""
        rows = np.argsort(((self.thumbnails - _thumbnails(image[None])) ** 2).sum(axis=1), kind="stable")
        if self.labels.ndim == 1:
            firsts = np.sort(np.unique(self.labels[rows], return_index=True)[1])
            rows = np.concatenate([rows[firsts], np.delete(rows, firsts)])
        return rows[:STARTS]


class Projector:
    """Searches a generator's z, w or w+, and draws from what it finds. It works on one picture at a time."""

    def __init__(self, inference: Inference, weights: Weights) -> None:
        self._inference, self._weights, self._sampler = inference, weights, inference.sampler(weights)
        self._mapping = exact_jit(inference.mapping)
        self._step = {in_w: exact_jit(partial(self._descend, in_w)) for in_w in (False, True)}
        self._draw = {in_w: exact_jit(partial(self._decoded, in_w)) for in_w in (False, True)}

    def project(self, images: np.ndarray, labels: np.ndarray | None, steps: int, space: str) -> Projection:
        """`labels` are one for each image or one for all. None leaves the class open."""
        found = []
        samples_of: dict[bytes | None, _Samples] = {}
        for index, image in enumerate(progress(images, "Projecting", len(images))):
            label = None if labels is None else labels[index % len(labels)][None]
            if (name := None if label is None else label.tobytes()) not in samples_of:
                samples_of = dict(list(samples_of.items())[-KEPT_LABELS:])
                samples_of[name] = self._samples(label, space)
            found.append(self._search(image, samples_of[name], steps, space))
        latents, chosen, maps = (np.stack(arrays) for arrays in zip(*found, strict=True))
        noise = maps if self._is_noisy else None
        if space != "z" or self._is_noisy:
            made = self.generate(latents, chosen, noise, space != "z")
        else:  # as `Run.generate` will make them
            made = np.concatenate(list(self._sampler.chunks(len(images), 0, chosen, z=latents)))
        return Projection(latents, made, chosen if self._sampler.is_conditional else None, noise)

    def generate(self, latents: np.ndarray, labels: Any, noise: np.ndarray | None, in_w: bool) -> np.ndarray:
        shape, noise_shape = self._styles_shape if in_w else self._z.shape[1:], (len(latents), sum(self._noise_sizes))
        require(latents.shape[1:] == shape, f"z must be a batch of latents of shape {shape}, not {latents.shape}.")
        require(noise is None or np.shape(noise) == noise_shape, f"noise must have the shape {noise_shape}.")
        labels = self._blank_label if labels is None else labels

        def one(index: int) -> np.ndarray:
            inputs = latents[index], None if noise is None else noise[index], labels[index % len(labels)]
            image, finite = self._draw[in_w](self._weights, *inputs, noise_key(0, 0))
            if not finite:
                raise Diverged("The generator's samples are not finite.")
            return np.asarray(image)

        return np.stack([one(index) for index in range(len(latents))])

    def _search(self, image: np.ndarray, samples: _Samples, steps: int, space: str) -> tuple[np.ndarray, ...]:
        """Tries several starts for a tenth of the steps, and goes on from the best. Returns (latent, label, noise)."""
        step, spread, target = self._step[space != "z"], jax.device_put(samples.spread), jnp.asarray(image)

        def descend(latent: Any, label: Any, steps: int, has_noise: bool) -> tuple[float, Any, Any, Any]:
            point, label = (latent, np.zeros(sum(self._noise_sizes), np.float32)), jnp.asarray(label)
            state = _ADAM.init(point)
            for t in (np.arange(steps, dtype=np.float32) + 0.5) / steps:
                rate = RATE * min(t / 0.05, 1, 2 * (1 - t))  # it warms up, and falls over the second half
                rates = np.array([rate, rate if has_noise and t > NOISE_WAITS else 0], np.float32)
                point, state, loss = step(self._weights, target, label, spread, rates, point, state)
            return float(loss), point[0], label, point[1]

        rows = samples.nearest(image)
        tried = [descend(samples.latents[row], samples.labels[row], -(-steps // 10), False) for row in rows]
        _, latent, label, _ = min(tried, key=lambda found: np.nan_to_num(found[0], nan=np.inf))
        if space == "w+":
            latent = jnp.broadcast_to(latent, self._styles_shape)
        _, latent, label, noise = jax.device_get(descend(latent, label, steps, True))
        latent = latent.astype(self._z.dtype) if space == "z" else np.broadcast_to(latent, self._styles_shape)
        return latent, label, noise

    def _descend(
        self, in_w: bool, weights: Weights, target: Array, label: Array, spread: _Spread, rates: Array, *now: Any
    ) -> tuple[Any, Any, Array]:
        """Takes one step of Adam from `now`, which is the point (latent, noise) and Adam's state."""
        coding, sizes = self._inference.coding, np.array(self._noise_sizes, int)
        shares = jnp.repeat(1 / sizes / max(len(sizes), 1), sizes)  # coarse maps are small, and must not be cheap

        def loss(point: tuple[Array, Array]) -> Array:
            x = self._example(in_w, weights, *point, label, noise_key(0, 0))
            # A pixel that is right has no error, even if the output goes beyond black or white there.
            error = jnp.where(coding.decode(x) == target, 0, x - coding.encode(target[None]))
            prior = PRIOR * spread.distance(point[0]) + NOISE_PRIOR * jnp.sum(shares * point[1] ** 2)
            return _log_error(error[0]) + prior

        (latent, noise), state = now
        value, gradient = jax.value_and_grad(loss)((latent, noise))
        moves, state = _ADAM.update(gradient, state)
        return (spread.confined(latent - rates[0] * spread.std * moves[0]), noise - rates[1] * moves[1]), state, value

    def _example(self, in_w: bool, weights: Weights, latent: Array, noise: Any, label: Array, key: Array) -> Array:
        """Returns a batch of one, in the networks' range. `noise` is a vector of all of it, or None to draw it."""
        shard = Shard() if noise is None else _GivenNoise(noise=noise)
        if in_w:
            return self._inference.from_w(weights, latent[None], key, shard)
        return self._inference.from_z(weights, latent[None].astype(self._z.dtype), label[None], key, shard)

    def _decoded(self, in_w: bool, *inputs: Any) -> tuple[Array, Array]:
        x = self._example(in_w, *inputs)
        return self._inference.coding.decode(x)[0], jnp.isfinite(x).all()

    def _samples(self, label: np.ndarray | None, space: str) -> _Samples:
        """Draws samples for one label, given as a batch of one, or else for each class in turn."""
        sampler, count = self._sampler, max(SAMPLES, len(self._sampler.data.classes))
        if label is None and sampler.is_conditional:
            label = np.resize(np.flatnonzero(sampler.data.class_counts).astype(np.int32), count)
        label = self._blank_label if label is None else label
        z, labels = np.resize(self._z, (count, *self._z.shape[1:])), np.broadcast_to(label, (count, *label.shape[1:]))
        thumbnails = np.concatenate([_thumbnails(chunk) for chunk in sampler.chunks(count, 0, label, z=z)])
        if space == "z":
            return _Samples(z.astype(np.float32), labels, thumbnails, self._z_spread)
        w = np.asarray(self._mapping(self._weights, z, labels))
        return _Samples(w, labels, thumbnails, _Spread.of(w, is_bounded=False))

    @cached_property
    def _z(self) -> np.ndarray:
        return np.concatenate(list(self._sampler.latents(8 * SAMPLES, 0)))

    @cached_property
    def _z_spread(self) -> _Spread:
        return _Spread.of(self._z.astype(np.float32), is_bounded=True)

    @cached_property
    def _blank_label(self) -> np.ndarray:
        return self._sampler.data.zeros(1, np.zeros)[1]

    @cached_property
    def _styles_shape(self) -> tuple[int, int]:
        w = jax.eval_shape(self._inference.mapping, self._weights, self._z[:1], self._blank_label)
        return self._inference.network.num_styles(self._sampler.data.shape), w.shape[1]

    @cached_property
    def _noise_sizes(self) -> list[int]:
        shard = _GivenNoise(noise=None)
        inputs = self._weights, self._z[:1], self._blank_label, noise_key(0, 0)
        jax.eval_shape(partial(self._inference.from_z, shard=shard), *inputs)
        return shard.sizes

    @cached_property
    def _is_noisy(self) -> bool:
        """Is true of any other noise too, such as dropout's. That is not searched, and all pictures get the same."""
        if self._noise_sizes:
            return True
        (first,) = self._sampler.inputs(0, range(1), self._blank_label)
        own, renoised = self._sampler.examples([first, first.with_key(lambda key: key + 1)])
        return bool((own != renoised).any())


def _pyramid(x: Any, side: int) -> list[Any]:
    """Halves images (..., H, W, C) by their 2x2 means, until a side is under 2 * `side`. Returns every level."""
    levels = [x]
    while min(x.shape[-3:-1]) >= 2 * side:
        height, width = x.shape[-3] // 2, x.shape[-2] // 2
        x = x[..., : 2 * height, : 2 * width, :].reshape(*x.shape[:-3], height, 2, width, 2, -1).mean(axis=(-4, -2))
        levels.append(x)
    return levels


def _thumbnails(images: np.ndarray) -> np.ndarray:
    return _pyramid(images.astype(np.float32), THUMBNAIL)[-1].reshape(len(images), -1)


def _log_error(error: Array) -> Array:
    """The logarithm makes the priors count for less as the error falls, so a true sample is found exactly."""
    return jnp.log(sum(jnp.mean(level**2) for level in _pyramid(error, 4)) + 1e-5)
