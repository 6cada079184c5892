"""The least experiment that trains, for tests of what surrounds training."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

import jaxgan

WEIGHT = 1.0


class Generator(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        """One picture, and noise."""
        return jnp.tanh(self.param("picture", lambda _: jnp.full(shape, 0.5)) + z[..., None, None])


class Critic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        return (self.param("slope", lambda _: jnp.ones(x.shape[1:])) * x).mean((1, 2, 3))


def loss(real, fake):
    return -WEIGHT * fake.mean(), fake.mean() - real.mean()


sgd = jaxgan.Call(optax.sgd, learning_rate=0.1)

experiment = jaxgan.Experiment(
    data=jaxgan.Dataset(np.random.RandomState(0).randint(0, 256, (40, 4, 4, 1), np.uint8)),
    generator=jaxgan.Player(Generator(), sgd),
    discriminator=jaxgan.Player(Critic(), sgd),
    loss=loss,
    latent=jaxgan.Uniform(1),
    updates=jaxgan.Simultaneous(),
    batch_size=4,
    steps=4,
    log_every=2,
    checkpoint_every=2,
)
