"""Run by test_devices.py with four simulated devices: saves what one step does on one of them and on all."""

import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxgan
from jaxgan.run.checkpoints import flatten


class Critic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        x = nn.tanh(nn.BatchNorm(not train)(jaxgan.layers.Conv(4, 3, 2, use_bias=False)(x)))
        x = nn.Dropout(0.4, deterministic=not train)(x).reshape(len(x), -1)
        drop = nn.scan(
            lambda _, x, __: (nn.Dropout(0.2, deterministic=not train)(x), None),
            split_rngs={"params": True, "dropout": True},
            length=2,
            variable_broadcast=True,
        )
        x, _ = drop(self, x, None)
        return nn.Dense(1)(jnp.concatenate([x, labels], axis=1))


def relativistic_average(real, fake):
    real, fake = real - fake.mean(), fake - real.mean()
    return jaxgan.losses.least_squares(fake, real)[0], jaxgan.losses.least_squares(real, fake)[1]


def matched_means(record):
    return jnp.sum((record.mean(record.real) - record.mean(record.fake)) ** 2)


# Keeps the gradients as its state and moves nothing, since Adam would hide a wrong scale.
keep = optax.GradientTransformation(lambda p: p, lambda g, *_: (jax.tree.map(jnp.zeros_like, g), g))
game = jaxgan.Game(
    generator=jaxgan.Player(jaxgan.networks.ConvGenerator((2,), dense=6), keep, {"means": matched_means}),
    discriminator=jaxgan.Player(Critic(), keep, {"penalty": jaxgan.GradientPenalty()}),
    loss=relativistic_average,
    latent=jaxgan.Normal(3),
)
batch = jaxgan.Batch(np.random.RandomState(0).randn(16, 5, 6, 1).astype("float32"), np.eye(2)[np.arange(16) % 2])
state = jax.device_get(jax.jit(lambda: jaxgan.init(game, batch))())


def step(state, batch, axis="devices"):
    return jaxgan.train_step(game, game.updates(0), state, [batch, batch], axis=axis)


results = {0: jax.tree.map(lambda x: x[None], jax.jit(lambda: step(state, batch, None))())}
for count in (1, 4):
    parts = jax.tree.map(lambda x, count=count: x.reshape(count, -1, *x.shape[1:]), batch)
    results[count] = jax.pmap(step, "devices", in_axes=(None, 0), devices=jax.devices()[:count])(state, parts)
np.savez(sys.argv[1], **{"|".join(path): array for path, array in flatten(results).items()})
