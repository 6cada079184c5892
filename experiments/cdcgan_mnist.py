"""A conditional DCGAN on MNIST: ask for a digit by its label.

Source: the conditional model of carpedm20's DCGAN-tensorflow, which appends the label to the input of every
layer (Mirza and Osindero 2014), for its 25 epochs.

    jaxgan train cdcgan_mnist
    jaxgan sample runs/cdcgan_mnist --label 7 --out sevens.png

Expect grids with one kind of digit in each row.

Departures. The source also trains on the test images, which are kept for scoring here. A bias that batch
normalisation would cancel is left out.
"""

import math

import flax.linen as nn
import optax
from jax import Array

from jaxgan import Alternating, Call, Evaluation, Experiment, Pixels, Player, Uniform, losses
from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose
from jaxgan.networks import with_labels

NORMAL = nn.initializers.normal(0.02)


def norm(x: Array, train: bool) -> Array:
    return nn.BatchNorm(not train, momentum=0.9)(x)


class Generator(nn.Module):
    channels: int = 128
    dense: int = 1024

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(min(self.channels, self.dense) > 0, "channels and dense must be at least 1.")
        height, width, colours = shape
        x, first = z, (math.ceil(height / 4), math.ceil(width / 4), self.channels)
        for features in (self.dense, math.prod(first)):
            x = nn.relu(norm(nn.Dense(features, use_bias=False, kernel_init=NORMAL)(with_labels(x, labels)), train))
        x = with_labels(x.reshape(-1, *first), labels)
        x = nn.relu(norm(ConvTranspose(self.channels, 5, 2, use_bias=False, kernel_init=NORMAL)(x), train))
        x = ConvTranspose(colours, 5, 2, kernel_init=NORMAL, name="output")(with_labels(x, labels))
        return nn.sigmoid(x[:, :height, :width])


class Discriminator(nn.Module):
    channels: tuple[int, int] = (11, 74)  # the source's: 1 and 64, each with one more for each digit
    dense: int = 1024

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        require(min(*self.channels, self.dense) > 0, "channels and dense must be at least 1.")
        x = nn.leaky_relu(Conv(self.channels[0], 5, 2, kernel_init=NORMAL)(with_labels(x, labels)), 0.2)
        x = Conv(self.channels[1], 5, 2, use_bias=False, kernel_init=NORMAL)(with_labels(x, labels))
        x = nn.leaky_relu(norm(x, train), 0.2).reshape(len(x), -1)
        x = nn.Dense(self.dense, use_bias=False, kernel_init=NORMAL)(with_labels(x, labels))
        x = nn.leaky_relu(norm(x, train), 0.2)
        return nn.Dense(1, kernel_init=NORMAL, name="output")(with_labels(x, labels))


adam = Call(optax.adam, learning_rate=2e-4, b1=0.5)

experiment = Experiment(
    data="mnist",
    conditional=True,
    pixels=Pixels(0, 1),
    generator=Player(Generator(), optimizer=adam),
    discriminator=Player(Discriminator(), optimizer=adam),
    loss=losses.non_saturating,
    latent=Uniform(100),
    updates=Alternating(generator_steps=2, fresh=False),
    batch_size=64,
    steps=23_438,
    sample_every=1_000,
    checkpoint_every=2_000,
    evaluation=Evaluation(),
    evaluate_every=1_000,
)
