"""Generators and discriminators, which take their shapes from the data.

A generator is called as `(z, labels, shape, train)` and returns a batch of examples of that shape. A
discriminator is called as `(x, labels, train)` and returns one logit for each example. `labels` is one-hot,
or None in an unconditional experiment.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose

__all__ = [
    "ConvDiscriminator",
    "ConvGenerator",
    "DCGANDiscriminator",
    "DCGANGenerator",
    "DenseDiscriminator",
    "DenseGenerator",
    "with_labels",
]


class _ConvNetwork(nn.Module):
    channels: tuple[int, ...]
    dense: int = 1024
    kernel_size: int = 4
    activation: Callable[[Array], Array] = nn.relu
    norm: Literal["batch", "layer"] = "batch"
    norm_scale: bool = True
    norm_momentum: float = 0.9
    norm_epsilon: float = 1e-3

    def __post_init__(self) -> None:
        sizes = (*self.channels, self.dense, self.kernel_size)
        require(self.channels and min(sizes) > 0, "channels, dense and kernel_size must all be at least 1.")
        require(self.norm in ("batch", "layer"), f'norm is "batch" or "layer", not {self.norm!r}.')
        super().__post_init__()

    @nn.nowrap
    def _norm_and_activate(self, x: Array, train: bool) -> Array:
        options: dict[str, Any] = {"epsilon": self.norm_epsilon, "use_scale": self.norm_scale}
        if self.norm == "layer":
            return self.activation(nn.LayerNorm(**options)(x))
        return self.activation(nn.BatchNorm(not train, momentum=self.norm_momentum, **options)(x))


_GLOROT = nn.initializers.glorot_uniform()


class ConvGenerator(_ConvNetwork):
    """Two dense layers, then transposed convolutions that each double the size, all normalised; then tanh.

    `channels` counts the first map's and then each doubled one's. A size that does not divide is cropped to.
    """

    channels: tuple[int, ...] = (128, 64, 32)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(len(shape) == 3, "The data is vectors, and ConvGenerator makes images. Start from wgan_gp_toy.")
        height, width, colours = shape
        scale = 2 ** (len(self.channels) - 1)
        first = (math.ceil(height / scale), math.ceil(width / scale), self.channels[0])
        x = with_labels(z, labels)
        for features in (self.dense, math.prod(first)):
            x = self._norm_and_activate(nn.Dense(features, use_bias=False, kernel_init=_GLOROT)(x), train)
        x = x.reshape(-1, *first)
        for features in self.channels[1:]:
            x = ConvTranspose(features, self.kernel_size, 2, use_bias=False, kernel_init=_GLOROT)(x)
            x = self._norm_and_activate(x, train)
        x = x[:, :height, :width]
        return nn.tanh(Conv(colours, self.kernel_size, kernel_init=_GLOROT, name="output")(x))


class ConvDiscriminator(_ConvNetwork):
    """Convolutions that each halve the size, one normalised dense layer, and a logit."""

    channels: tuple[int, ...] = (64, 128)

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x = with_labels(x, labels)
        for features in self.channels:
            x = self.activation(Conv(features, self.kernel_size, 2, kernel_init=_GLOROT)(x))
        x = with_labels(x.reshape(len(x), -1), labels)
        x = self._norm_and_activate(nn.Dense(self.dense, use_bias=False, kernel_init=_GLOROT)(x), train)
        return nn.Dense(1, kernel_init=_GLOROT, name="output")(x)[:, 0]


class _DCGANNetwork(nn.Module):
    channels: tuple[int, ...]
    kernel_size: int = 5
    use_bias: bool = True  # a bias that batch normalisation would cancel is left out either way

    def __post_init__(self) -> None:
        sizes = (*self.channels, self.kernel_size)
        require(self.channels and min(sizes) > 0, "channels and kernel_size must all be at least 1.")
        super().__post_init__()


_NORMAL = nn.initializers.normal(0.02)


class DCGANGenerator(_DCGANNetwork):
    """A dense layer to a small map, then transposed convolutions that each double it (Radford et al. 2016).

    `channels` counts what each convolution takes in. Sizes round up on the way down, so any image size works.
    """

    channels: tuple[int, ...] = (512, 256, 128, 64)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(len(shape) == 3, "The data is vectors, and DCGANGenerator makes images. Start from wgan_gp_toy.")
        depth = len(self.channels)
        first, *sizes = ([math.ceil(side / 2**up) for side in shape[:2]] for up in range(depth, -1, -1))
        x = nn.Dense(math.prod(first) * self.channels[0], self.use_bias, kernel_init=_NORMAL)(with_labels(z, labels))
        x = x.reshape(len(z), *first, -1)
        for features, (height, width) in zip(self.channels[1:], sizes, strict=False):
            x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(x))
            x = ConvTranspose(features, self.kernel_size, 2, use_bias=False, kernel_init=_NORMAL)(x)[:, :height, :width]
        x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(x))
        x = ConvTranspose(shape[2], self.kernel_size, 2, use_bias=self.use_bias, kernel_init=_NORMAL, name="output")(x)
        return nn.tanh(x[:, : shape[0], : shape[1]])


class DCGANDiscriminator(_DCGANNetwork):
    """Convolutions that each halve the size, all but the first with batch normalisation, and a logit."""

    channels: tuple[int, ...] = (64, 128, 256, 512)

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        first, *others = self.channels
        x = Conv(first, self.kernel_size, 2, use_bias=self.use_bias, kernel_init=_NORMAL)(with_labels(x, labels))
        x = nn.leaky_relu(x, 0.2)
        for features in others:
            x = Conv(features, self.kernel_size, 2, use_bias=False, kernel_init=_NORMAL)(x)
            x = nn.leaky_relu(nn.BatchNorm(not train, momentum=0.9)(x), 0.2)
        return nn.Dense(1, self.use_bias, kernel_init=_NORMAL, name="output")(x.reshape(len(x), -1))[:, 0]


class _DenseNetwork(nn.Module):
    hidden: tuple[int, ...] = (512, 512, 512)
    activation: Callable[[Array], Array] = nn.relu
    kernel_init: nn.initializers.Initializer = nn.initializers.he_uniform()

    @nn.nowrap
    def _layers(self, x: Array, labels: Array | None, outputs: int) -> Array:
        require(min(self.hidden, default=1) > 0, "Every hidden layer needs at least 1 unit.")
        x = with_labels(x.reshape(len(x), -1), labels)
        for features in self.hidden:
            x = self.activation(nn.Dense(features, kernel_init=self.kernel_init)(x))
        return nn.Dense(outputs, kernel_init=self.kernel_init, name="output")(x)


class DenseGenerator(_DenseNetwork):
    """Dense layers with a linear output, for vectors or images."""

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        return self._layers(z, labels, math.prod(shape)).reshape(-1, *shape)


class DenseDiscriminator(_DenseNetwork):
    """Dense layers and a logit."""

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        return self._layers(x, labels, 1)[:, 0]


def with_labels(x: Array, labels: Array | None) -> Array:
    """Appends the labels to the features, at every pixel if there are pixels (Mirza and Osindero 2014)."""
    if labels is None:
        return x
    labels = jnp.expand_dims(labels, tuple(range(1, x.ndim - 1)))
    return jnp.concatenate([x, jnp.broadcast_to(labels, (*x.shape[:-1], labels.shape[-1]))], axis=-1)
