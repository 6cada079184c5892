"""BiGAN: an encoder learns to invert the generator, and its features know the digits without ever seeing a label.

Source: the permutation-invariant MNIST runs of Donahue et al. 2017, https://arxiv.org/abs/1605.09782. The
discriminator compares pairs, (x, E(x)) against (G(z), z), so the forward pass gives it each latent as a label.

    jaxgan train bigan_mnist

Expect rough digits, and features that classify over 95% of the test digits by nearest neighbour (docs/results.md).
Departures: half the width, twice the rate, 11 epochs, dropout in D for batch normalisation, and an average of G.
"""

import math

import flax.linen as nn
import optax
from jax import Array

from jaxgan import L2, Batch, Call, Evaluation, Experiment, Pass, Player, Simultaneous, Uniform, losses


class MLP(nn.Module):
    outputs: int
    width: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = nn.leaky_relu(nn.Dense(self.width)(x.reshape(len(x), -1)), 0.2)
        x = nn.leaky_relu(nn.BatchNorm(not train, momentum=0.9)(nn.Dense(self.width, use_bias=False)(x)), 0.2)
        return nn.Dense(self.outputs)(x)


class Generator(nn.Module):
    width: int = 512
    latent_size: int = 50

    @nn.compact
    def __call__(self, z: Array, labels: None, shape: tuple[int, ...], train: bool) -> Array:
        return nn.tanh(MLP(math.prod(shape), self.width, name="decoder")(z, train)).reshape(-1, *shape)

    @nn.compact
    def encode(self, x: Array, train: bool = False) -> Array:
        return MLP(self.latent_size, self.width, name="encoder")(x, train)


class Discriminator(nn.Module):
    width: int = 512

    @nn.compact
    def __call__(self, x: Array, z: Array, train: bool) -> Array:
        x = nn.Dropout(0.4, deterministic=not train)(x)
        h = nn.leaky_relu(nn.Dense(self.width)(x.reshape(len(x), -1)) + nn.Dense(self.width, use_bias=False)(z), 0.2)
        return nn.Dense(1)(nn.leaky_relu(nn.Dense(self.width)(h), 0.2))


def pairs(generator: Generator, batch: Batch, z: Array, train: bool) -> Pass:
    fake = generator(z, None, batch.real.shape[1:], train)
    return Pass(batch.real, fake, real_labels=generator.encode(batch.real, train), fake_labels=z)


def swapped(real: Array, fake: Array) -> tuple[Array, dict[str, Array]]:
    """The encoder acts on the real side, so the generator takes the discriminator's loss with the sides swapped."""
    return nn.softplus(real).mean() + nn.softplus(-fake).mean(), losses.non_saturating(real, fake)[1]


adam = Call(optax.adam, learning_rate=4e-4, b1=0.5)

experiment = Experiment(
    data="mnist",
    generator=Player(Generator(), adam, {"l2": L2(2.5e-5)}),
    discriminator=Player(Discriminator(), adam, {"l2": L2(2.5e-5)}),
    forward=pairs,
    loss=swapped,
    latent=Uniform(50),
    updates=Simultaneous(),
    ema=0.999,
    batch_size=128,
    steps=5_000,
    evaluation=Evaluation(),
)
