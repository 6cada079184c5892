"""A convolutional GAN that sketches camels, from Quick, Draw!

Source: chapter 4 of Foster's Generative Deep Learning (2019). The discriminator takes two updates a step, one on
reals and one on fakes, and the log has its loss and accuracy on each.

    jaxgan train quickdraw
    jaxgan train quickdraw data=quickdraw/cat
    jaxgan train quickdraw generator.network.transposed=True,True,False,False

Expect white strokes in the rough shape of the subject. A folder of .npy files gives equal shares of its classes.

Departures. The 80,000 drawings are the first in the files, where the book draws them at random and so differs
from run to run, and they are read in shuffled epochs. A bias that batch normalisation would cancel is left out.
`discriminator/loss` is the sum of its two parts, as in every experiment: the book plots their mean.
"""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Call, Experiment, Normal, Phase, Player, Record, losses
from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose, UpsampleConv
from jaxgan.networks import with_labels


class Network(nn.Module):
    """The tuples have an entry for each convolution."""

    channels: tuple[int, ...]
    strides: tuple[int, ...]
    kernel_sizes: tuple[int, ...] = (5, 5, 5, 5)
    activation: Callable[[Array], Array] = nn.relu
    batch_norm: bool = False
    norm_momentum: float = 0.9
    dropout: float = 0.0
    init_deviation: float = 0.02

    def __post_init__(self) -> None:
        lengths = {name: len(value) for name, value in vars(self).items() if isinstance(value, tuple)}
        require(len(set(lengths.values())) == 1, f"These need one entry for each convolution, and have {lengths}.")
        require(min(self.channels + self.strides + self.kernel_sizes, default=0) > 0, "Every size must be at least 1.")
        require(0 <= self.dropout < 1, f"dropout must be from 0 to under 1, not {self.dropout}.")
        super().__post_init__()

    @nn.nowrap
    def finish(self, x: Array, norm: bool, train: bool) -> Array:
        return self.activation(nn.BatchNorm(not train, momentum=self.norm_momentum, epsilon=1e-3)(x) if norm else x)


class Generator(Network):
    """`channels` counts what each convolution takes in. One that is not `transposed` repeats pixels to stride."""

    channels: tuple[int, ...] = (64, 128, 64, 64)
    strides: tuple[int, ...] = (2, 2, 1, 1)
    transposed: tuple[bool, ...] = (False, False, False, False)
    batch_norm: bool = True

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(len(shape) == 3, "The data is vectors, and this generator makes images. Start from wgan_gp_toy.")
        init = nn.initializers.normal(self.init_deviation)
        first = (*(math.ceil(side / math.prod(self.strides)) for side in shape[:2]), self.channels[0])
        x = nn.Dense(math.prod(first), not self.batch_norm, kernel_init=init)(with_labels(z, labels))
        x = self.finish(x, self.batch_norm, train).reshape(-1, *first)
        x = nn.Dropout(self.dropout, deterministic=not train)(x) if self.dropout else x
        for index, features in enumerate(self.channels[1:]):
            x = self.convolution(index, features, use_bias=not self.batch_norm, kernel_init=init)(x)
            x = self.finish(x, self.batch_norm, train)
        x = self.convolution(-1, shape[2], kernel_init=init, name="output")(x)
        return nn.tanh(x[:, : shape[0], : shape[1]])

    @nn.nowrap
    def convolution(self, index: int, features: int, **options: Any) -> nn.Module:
        size, stride = self.kernel_sizes[index], self.strides[index]
        if self.transposed[index]:
            return ConvTranspose(features, size, stride, **options)
        require(stride <= 2, f"A stride of {stride} needs a transposed convolution. Set its entry of transposed.")
        return (UpsampleConv if stride == 2 else Conv)(features, size, **options)


class Discriminator(Network):
    channels: tuple[int, ...] = (64, 64, 128, 128)
    strides: tuple[int, ...] = (2, 2, 2, 1)
    dropout: float = 0.4

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x, init = with_labels(x, labels), nn.initializers.normal(self.init_deviation)
        for index, layer in enumerate(zip(self.channels, self.kernel_sizes, self.strides, strict=True)):
            norm = self.batch_norm and index > 0
            x = self.finish(Conv(*layer, use_bias=not norm, kernel_init=init)(x), norm, train)
            x = nn.Dropout(self.dropout, deterministic=not train)(x) if self.dropout else x
        return nn.Dense(1, kernel_init=init, name="output")(x.reshape(len(x), -1))


def reals_passed(record: Record) -> Array:
    return jnp.mean(record.real_logits > 0)


def fakes_caught(record: Record) -> Array:
    return jnp.mean(record.fake_logits <= 0)


def fakes_passed(record: Record) -> Array:
    return jnp.mean(record.fake_logits > 0)


def reals_fakes_generator(step: int) -> tuple[Phase, ...]:
    return (
        Phase(discriminator=("real", "real_accuracy")),
        Phase(discriminator=("fake", "fake_accuracy"), fresh=False, inference=("generator",)),
        Phase(generator=True),
    )


experiment = Experiment(
    data="quickdraw/camel",
    max_examples=80_000,
    generator=Player(
        Generator(),
        optimizer=Call(optax.rmsprop, learning_rate=4e-4, eps=1e-7, eps_in_sqrt=False),
        diagnostics={"accuracy": fakes_passed},
    ),
    discriminator=Player(
        Discriminator(),
        optimizer=Call(optax.rmsprop, learning_rate=8e-4, eps=1e-7, eps_in_sqrt=False),
        diagnostics={"real_accuracy": reals_passed, "fake_accuracy": fakes_caught},
    ),
    loss=losses.non_saturating,
    latent=Normal(100),
    updates=reals_fakes_generator,
    batch_size=64,
    steps=6_000,
    log_every=10,
    sample_every=250,
)
