"""A dense GAN on MNIST, with both players updated at once.

Source: a Keras tutorial's form of the GAN of Goodfellow et al. 2014, for its 160 epochs.

    jaxgan train mlp_mnist

Expect digits on grey, and a grid for each epoch. The generator normalises after its tanh, as the tutorial's does,
so its output is unbounded and pictures clip it. The discriminator's own normalisation hides each pixel's mean, so
nothing teaches the generator that the background is black.

Two departures. An epoch is 235 full batches, where the tutorial's last one is short: one shape compiles once.
Pictures use batch statistics that are measured afresh, not running ones; training is the same either way.
"""

import math

import flax.linen as nn
import optax
from jax import Array

from jaxgan import Call, Evaluation, Experiment, Normal, Player, Simultaneous, losses
from jaxgan.errors import require
from jaxgan.networks import with_labels

EPOCH = 235
GLOROT = nn.initializers.glorot_uniform()


def hidden_layers(x: Array, widths: tuple[int, ...], train: bool) -> Array:
    require(min(widths, default=1) > 0, "Every hidden layer needs at least 1 unit.")
    for features in widths:
        x = nn.Dense(features, use_bias=False, kernel_init=GLOROT)(x)
        x = nn.leaky_relu(nn.BatchNorm(not train, epsilon=1e-3)(x), 0.3)
    return x


class Generator(nn.Module):
    hidden: tuple[int, ...] = (256, 512)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        x = hidden_layers(with_labels(z, labels), self.hidden, train)
        x = nn.tanh(nn.Dense(math.prod(shape), use_bias=False, kernel_init=GLOROT, name="output")(x))
        return nn.BatchNorm(not train, epsilon=1e-3)(x).reshape(-1, *shape)


class Discriminator(nn.Module):
    hidden: tuple[int, ...] = (512, 256)

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x = hidden_layers(with_labels(x.reshape(len(x), -1), labels), self.hidden, train)
        return nn.Dense(1, kernel_init=GLOROT, name="output")(x)


adam = Call(optax.adam, learning_rate=1e-4, eps=1e-7)

experiment = Experiment(
    data="mnist",
    generator=Player(Generator(), optimizer=adam),
    discriminator=Player(Discriminator(), optimizer=adam),
    loss=losses.non_saturating,
    latent=Normal(100),
    updates=Simultaneous(),
    batch_size=256,
    steps=160 * EPOCH,
    log_every=EPOCH,
    sample_every=EPOCH,
    checkpoint_every=20 * EPOCH,
    evaluation=Evaluation(),
    evaluate_every=10 * EPOCH,
)
