"""Two small image-to-image experiments: one that doubles the size and can reverse, and one steered by a class."""

from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

import jaxgan
from jaxgan.networks import with_labels


class Doubler(nn.Module):
    """Like pix2pix's generator, it keeps its dropout on and normalises by the batch that it is given."""

    @nn.compact
    def __call__(self, z, labels, shape, train):
        x = nn.Dropout(0.5, deterministic=False)(nn.Dense(4)(labels))
        return nn.tanh(nn.Dense(shape[-1])(x - x.mean(axis=(0, 1, 2)))).repeat(2, axis=1).repeat(2, axis=2)

    @nn.compact
    def reverse(self, images, channels, train):
        return nn.tanh(nn.Dense(channels, name="back")(images[:, ::2, ::2]))


class Tinter(nn.Module):
    def __call__(self, z, labels, shape, train):
        return self.translate(jnp.zeros((len(labels), *shape)), labels, train)

    @nn.compact
    def translate(self, images, labels, train):
        return nn.tanh(nn.Dense(3)(with_labels(images, labels)))


class Critic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        return nn.Dense(1)(with_labels(x, labels)).mean(axis=(1, 2))


def there_and_back(generator, batch, z, train):
    compared = jaxgan.from_latent(generator, batch, z, train)
    return compared._replace(outputs={"error": generator.reverse(compared.fake, 1, train) - batch.labels})


def tinted(generator, batch, z, train):
    return jaxgan.Pass(batch.real, generator.translate(batch.real, batch.labels, train), batch.labels, batch.labels)


def cycle(record):
    return jnp.mean(record.outputs["error"] ** 2)


sgd = jaxgan.Call(optax.sgd, learning_rate=0.1)
photos = np.random.RandomState(0).randint(0, 256, (10, 8, 8, 3), np.uint8)

experiment = jaxgan.Experiment(
    data=jaxgan.Dataset(photos, photos[:, ::2, ::2, :1]),
    conditional=True,
    generator=jaxgan.Player(Doubler(), sgd, {"cycle": cycle}),
    discriminator=jaxgan.Player(Critic(), sgd),
    forward=there_and_back,
    loss=jaxgan.losses.non_saturating,
    updates=jaxgan.Simultaneous(),
    batch_size=2,
    steps=1,
)

steered = replace(
    experiment,
    data=jaxgan.Dataset(photos, np.arange(10) % 2, ["day", "night"]),
    generator=jaxgan.Player(Tinter(), sgd),
    forward=tinted,
)
