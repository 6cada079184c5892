"""The first GAN's dense model of CIFAR-10, with 127 million parameters.

Source: Goodfellow et al. 2014, Figure 2c, with the settings of their code. The second command is narrow enough
for a CPU.

    jaxgan train goodfellow_cifar10
    jaxgan train goodfellow_cifar10 generator.network.hidden=1000,1000 discriminator.network.hidden=200,200

The networks see each image centred and scaled to norm 55. That cannot be undone, so each sample is stretched
from black to white. Expect noise for a long while, and then blurs of colour.

The departures are those of `goodfellow_mnist`. The source gives no length: this is 100 epochs.
"""

import math
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxgan.experiments.goodfellow_mnist import MaxoutDiscriminator, annealed_sgd, dense

from jaxgan import Call, Experiment, Normal, Pixels, Player, Simultaneous, losses
from jaxgan.networks import with_labels

EPOCH = 400
IMAGE_AXES = (-3, -2, -1)


@dataclass(frozen=True)
class EqualContrast:
    """In place of `Pixels`: every image gets a mean of 0 and the same norm."""

    norm: float = 55.0

    def encode(self, images: Array) -> Array:
        x = images.astype("float32")
        x -= x.mean(IMAGE_AXES, keepdims=True)
        # Two whole numbers that differ give a norm over 0.5, so the floor touches only blank images.
        return self.norm * x / jnp.sqrt(jnp.sum(x**2, IMAGE_AXES, keepdims=True)).clip(0.5)

    def decode(self, x: Array) -> Array:
        x -= x.min(IMAGE_AXES, keepdims=True)
        return Pixels(0, 1).decode(x / x.max(IMAGE_AXES, keepdims=True).clip(1e-8))


class Generator(nn.Module):
    hidden: tuple[int, int] = (8000, 8000)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        x = nn.relu(dense(self.hidden[0], 0.05)(with_labels(z, labels)))
        x = nn.sigmoid(dense(self.hidden[1], 0.05)(x))
        return dense(math.prod(shape), 0.5, "output")(x).reshape(-1, *shape)


experiment = Experiment(
    data="cifar10",
    split="train[:40000]",
    pixels=EqualContrast(),  # type: ignore[arg-type]
    generator=Player(Generator(), Call(annealed_sgd, learning_rate=0.025, ramp=250 * EPOCH)),
    discriminator=Player(
        MaxoutDiscriminator((1600, 1600)), Call(annealed_sgd, learning_rate=0.025 / 2, ramp=250 * EPOCH)
    ),
    loss=losses.non_saturating,
    latent=Normal(100),
    updates=Simultaneous(),
    batch_size=100,
    steps=100 * EPOCH,
    log_every=EPOCH // 2,
    sample_every=5 * EPOCH,
    checkpoint_every=25 * EPOCH,  # each is a gigabyte
)
