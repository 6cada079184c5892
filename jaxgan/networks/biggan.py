"""BigGAN's ResNets with self-attention. The defaults are for 32x32 images."""

import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, UpsampleConv
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import (
    ConditionalBatchNorm,
    Projection,
    flattened,
    spectrally,
    with_image_labels,
    with_labels,
)

_ORTHOGONAL = nn.initializers.orthogonal()
_EPSILON = 1e-4  # of batch normalisation


class BigGANGenerator(nn.Module):
    """Makes images (N, H, W, C) in (-1, 1) by spectrally normalised residual blocks that each double the size.

    z is split into a part for each of `channels`. The first makes the smallest map. Each of the others, with the
    labels' embedding, conditions one block's batch normalisation. See Brock et al. 2019: https://arxiv.org/abs/1809.11096.

    Attributes:
        channels: those of the first feature map, and then of each doubled one.
        attention: the number of blocks before `SelfAttention`, or None.
        embedding: the size of the labels' embedding.
    """

    channels: tuple[int, ...] = (384, 384, 384, 384)
    attention: int | None = 2
    embedding: int = 128

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(self.channels and min(*self.channels, self.embedding) > 0, "channels and embedding must be at least 1.")
        _check_attention(self.attention, len(self.channels) - 1)
        require(
            z.shape[1] % len(self.channels) == 0,
            f"The latent's size must be a multiple of the {len(self.channels)} entries of channels, not {z.shape[1]}.",
        )
        smallest, *sizes = map_sizes(shape, len(self.channels) - 1)
        first, *parts = jnp.split(z, len(self.channels), axis=1)
        if labels is not None:
            labels = nn.Dense(self.embedding, False, kernel_init=_ORTHOGONAL, name="classes")(flattened(labels))
        x = spectrally(nn.Dense(math.prod(smallest) * self.channels[0], kernel_init=_ORTHOGONAL), train)(first)
        x = x.reshape(len(z), *smallest, self.channels[0])
        norm = partial(ConditionalBatchNorm, epsilon=_EPSILON, spectral=True, kernel_init=_ORTHOGONAL)
        for done, (features, (height, width), part) in enumerate(zip(self.channels[1:], sizes, parts, strict=True), 1):
            condition = with_labels(part, labels)
            h = _conv(nn.relu(norm()(x, condition, train)), features, 3, train, UpsampleConv)[:, :height, :width]
            h = _conv(nn.relu(norm()(h, condition, train)), features, 3, train)
            x = h + _conv(x, features, 1, train).repeat(2, axis=1).repeat(2, axis=2)[:, :height, :width]
            if done == self.attention:
                x = SelfAttention()(x, train)
        x = nn.relu(nn.BatchNorm(not train, momentum=0.9, epsilon=_EPSILON)(x))
        return nn.tanh(_conv(x, shape[2], 3, train, name="output"))


class BigGANDiscriminator(nn.Module):
    """Gives logits (N,) for images, by spectrally normalised residual blocks and a sum over the pixels.

    Labels enter by `Projection`, and an image condition as input channels. A shortcut starts after its block's first
    ReLU, as in StudioGAN. See Brock et al. 2019: https://arxiv.org/abs/1809.11096.

    Attributes:
        channels: those of each block.
        halvings: so many blocks, from the first, halve the size.
        attention: the number of blocks before `SelfAttention`, or None.
    """

    channels: tuple[int, ...] = (192, 192, 192, 192)
    halvings: int = 2
    attention: int | None = 1

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        require(self.channels and min(self.channels) > 0, "channels must all be at least 1.")
        require(0 <= self.halvings <= len(self.channels), "halvings is at most the number of channels' entries.")
        _check_attention(self.attention, len(self.channels))
        x, labels = with_image_labels(x, labels)
        for done, features in enumerate(self.channels, 1):
            h = _conv(nn.relu(_conv(x, features, 3, train)), features, 3, train)
            if done <= self.halvings:
                x, h = pooled(x), pooled(h)
            if done <= self.halvings or x.shape[3] != features:
                x = _conv(x, features, 1, train)
            x = nn.relu(SelfAttention()(x + h, train) if done == self.attention else x + h)
        return Projection(spectral=True, kernel_init=_ORTHOGONAL)(x.sum(axis=(1, 2)), labels, train)


class SelfAttention(nn.Module):
    """Lets each pixel of `x` (N, H, W, C) attend to the whole map, and adds the result times a gain that starts at 0.

    Queries and keys have C / 8 channels, and values C / 2. Keys and values are max-pooled 2x2, and the products are not
    scaled. The weights are spectrally normalised. See Zhang et al. 2019: https://arxiv.org/abs/1805.08318.
    """

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        narrow, half = max(x.shape[3] // 8, 1), max(x.shape[3] // 2, 1)

        def mixed(x: Array, features: int, name: str) -> Array:
            return spectrally(nn.Dense(features, False, kernel_init=_ORTHOGONAL, name=name), train)(x)

        queries = mixed(x, narrow, "query")
        keys, values = (
            pooled(mixed(x, features, name), jnp.maximum).reshape(x.shape[0], -1, features)
            for name, features in (("key", narrow), ("value", half))
        )
        weights = nn.softmax(jnp.einsum("nhwc,nkc->nhwk", queries, keys, preferred_element_type=jnp.float32))
        attended = mixed(jnp.einsum("nhwk,nkc->nhwc", weights.astype(values.dtype), values), x.shape[3], "output")
        return x + self.param("gain", nn.initializers.zeros_init(), ()).astype(x.dtype) * attended


def pooled(x: Array, join: Callable[[Array, Array], Array] = lambda a, b: (a + b) / 2) -> Array:
    """Joins the pixels of each 2x2 block, by default into their mean. The last row or column of an odd side repeats."""
    x = jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)), "edge")
    x = x.reshape(x.shape[0], x.shape[1] // 2, 2, x.shape[2] // 2, 2, x.shape[3])
    x = join(x[:, :, 0], x[:, :, 1])  # on CPU, a reduction can take ten times as long
    return join(x[:, :, :, 0], x[:, :, :, 1])


def _conv(x: Array, features: int, size: int, train: bool, kind: type = Conv, name: str | None = None) -> Array:
    return spectrally(kind(features, size, kernel_init=_ORTHOGONAL, name=name), train)(x)


def _check_attention(attention: int | None, blocks: int) -> None:
    require(attention is None or 1 <= attention <= blocks, f"attention is None or from 1 to {blocks}, not {attention}.")
