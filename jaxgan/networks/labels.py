"""Ways to give a network its labels. With `labels=None`, each is the unconditional layer.

Labels are floats: vectors (N, K) such as one-hot classes or attributes, signals (N, L, C), or images (N, H, W, C).
"""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def with_labels(x: Array, labels: Array | None) -> Array:
    """Appends the labels to the last axis of `x` (N, ..., C).

    An image or signal with the same axes as `x` is joined pixel by pixel, after a linear resize if its size differs.
    Any other labels are flattened, and repeated at every pixel of `x`. See Mirza and Osindero 2014:
    https://arxiv.org/abs/1411.1784.
    """
    if labels is None:
        return x
    if not _is_aligned(x, labels):
        labels = _at_every_pixel(x, labels)
    elif labels.shape[1:-1] != x.shape[1:-1]:
        labels = jax.image.resize(labels, (*x.shape[:-1], labels.shape[-1]), "linear")
    return jnp.concatenate([x, jnp.broadcast_to(labels, (*x.shape[:-1], labels.shape[-1]))], axis=-1)


def with_image_labels(x: Array, labels: Array | None) -> tuple[Array, Array | None]:
    """Joins an image condition to a discriminator's input. Returns that input, and any labels still to be embedded."""
    if labels is not None and _is_aligned(x, labels):
        return with_labels(x, labels), None
    return x, labels


def flattened(labels: Array) -> Array:
    """Returns each example's labels as one vector."""
    return labels.reshape(labels.shape[0], math.prod(labels.shape[1:]))


def _is_aligned(x: Array, labels: Array) -> bool:
    return labels.ndim == x.ndim > 2


def _at_every_pixel(x: Array, labels: Array) -> Array:
    """Flattens the labels to (N, 1, ..., 1, K), which broadcasts over the pixels of `x`."""
    return jnp.expand_dims(flattened(labels), tuple(range(1, x.ndim - 1)))


class ConditionalBatchNorm(nn.Module):
    """Batch normalisation of `x` (N, ..., C) whose gain and offset are linear in the labels, and start at 1 and 0.

    It returns batch_norm(x) * (1 + labels @ gain) + labels @ offset. With one-hot labels, each class has its own gain
    and offset, as in Dumoulin et al. 2017: https://arxiv.org/abs/1610.07629. The last three fields are those of the two
    linear layers. To be `spectral`, they need a `kernel_init` that is not 0.
    """

    momentum: float = 0.9
    epsilon: float = 1e-5
    spectral: bool = False
    use_bias: bool = False
    kernel_init: nn.initializers.Initializer = nn.initializers.zeros_init()

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        is_plain = labels is None
        x = nn.BatchNorm(
            not train, momentum=self.momentum, epsilon=self.epsilon, use_bias=is_plain, use_scale=is_plain
        )(x)
        if labels is None:
            return x
        labels = _at_every_pixel(x, labels)
        layers = [
            nn.Dense(x.shape[-1], self.use_bias, kernel_init=self.kernel_init, name=name) for name in ("gain", "offset")
        ]
        gain, offset = (spectrally(layer, train)(labels) if self.spectral else layer(labels) for layer in layers)
        return x * (1 + gain) + offset


class Projection(nn.Module):
    """Turns features (N, F) into logits (N,): dense(features) + <features, labels @ embedding>.

    See Miyato and Koyama 2018, equation 3: https://arxiv.org/abs/1802.05637. With `spectral`, both of its layers are
    spectrally normalised.
    """

    spectral: bool = False
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, features: Array, labels: Array | None, train: bool) -> Array:
        def dense(x: Array, size: int, **options: Any) -> Array:
            layer = nn.Dense(size, kernel_init=self.kernel_init, **options)
            return spectrally(layer, train)(x) if self.spectral else layer(x)

        logits = dense(features, 1, name="output")[:, 0]
        if labels is None:
            return logits
        embedding = dense(flattened(labels), features.shape[-1], use_bias=False, name="classes")
        return logits + jnp.sum(features * embedding, axis=-1)


def spectrally(layer: nn.Module, train: bool) -> Callable[[Array], Array]:
    """Returns the layer as a function, with its kernel divided by an estimate of its largest singular value.

    With `train`, a call advances the power iteration. Miyato et al. 2018: https://arxiv.org/abs/1802.05957.
    """
    # The power iteration's vector is stored and small, so it stays in float32 whatever the experiment's precision.
    normalised = nn.SpectralNorm(layer, dtype=jnp.float32)
    return lambda x: normalised(x, update_stats=train)
