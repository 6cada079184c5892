"""A user's experiment that is quick to compile, and has every kind of state and randomness."""

from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

import jaxgan


class Generator(nn.Module):
    width: int = 8

    @nn.compact
    def __call__(self, z, labels, shape, train):
        x = z if labels is None else jnp.concatenate([z, labels], axis=1)
        x = nn.BatchNorm(not train, momentum=0.999)(nn.Dense(self.width, use_bias=False)(x))
        return nn.tanh(nn.Dense(np.prod(shape))(nn.tanh(x))).reshape(-1, *shape)


class Critic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        x = nn.Dropout(0.3, deterministic=not train)(x.reshape(len(x), -1))
        x = x if labels is None else jnp.concatenate([x, labels], axis=1)
        return nn.Dense(1)(nn.tanh(nn.Dense(4)(x)))


@dataclass(frozen=True)
class Anchor:
    """Pulls the real logits toward their running mean, and turns to NaN at a chosen step."""

    fail_at: int = 0

    def init(self):
        return 0.0

    def __call__(self, record, mean):
        value = 0.1 * jnp.mean((record.real_logits - mean) ** 2)
        value = jnp.where(record.step + 1 == self.fail_at, jnp.nan, value)
        return value, 0.9 * mean + 0.1 * record.real_logits.mean()


adam = jaxgan.Call(optax.adam, learning_rate=1e-2)
images = np.random.RandomState(0).randint(0, 256, (70, 4, 4, 1), np.uint8)

experiment = jaxgan.Experiment(
    data=jaxgan.Dataset(images, (np.arange(70) >= 63).astype(int), ("common", "rare")),
    generator=jaxgan.Player(Generator(), adam),
    discriminator=jaxgan.Player(Critic(), adam, terms={"anchor": Anchor()}),
    loss=jaxgan.losses.non_saturating,
    latent=jaxgan.Normal(3),
    ema=0.9,
    batch_size=8,
    steps=20,
    log_every=5,
    checkpoint_every=5,
)
