"""The first GAN's dense model of CIFAR-10, with 127 million parameters.

Source: Goodfellow et al. 2014, Figure 2c, with the settings of their code. The second command is narrow enough
for a CPU.

    jaxgan train goodfellow_cifar10
    jaxgan train goodfellow_cifar10 generator.network.hidden=1000,1000 discriminator.network.hidden=200,200

The networks see each image centred and scaled to norm 55. That cannot be undone, so each sample is stretched
from black to white. Expect noise, and then blurs of colour.

Departures, besides those of `goodfellow_mnist`. With the source's settings a run overflowed within 200 steps: its
generator starts with one fixed pattern, many times the size of the data. So gradients are clipped to norm 1, the
sigmoids are centred, and the last layer starts on (-0.05, 0.05), a tenth of the source's range. The settings
`max_norm`, `centred` and `output_bound` undo these. The source gives no length: this is 50 epochs.
"""

import math
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
import optax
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
    output_bound: float = 0.05  # of the last layer's first weights
    centred: bool = True  # takes 1/2 from the sigmoids, whose constant part makes one large pattern in every sample

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        x = nn.relu(dense(self.hidden[0], 0.05)(with_labels(z, labels)))
        x = nn.sigmoid(dense(self.hidden[1], 0.05)(x))
        x = x - 0.5 if self.centred else x
        return dense(math.prod(shape), self.output_bound, "output")(x).reshape(-1, *shape)


def clipped_sgd(learning_rate: float, max_norm: float = 1.0) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(max_norm), annealed_sgd(learning_rate, ramp=250 * EPOCH))


experiment = Experiment(
    data="cifar10",
    split="train[:40000]",
    pixels=EqualContrast(),
    generator=Player(Generator(), Call(clipped_sgd, learning_rate=0.025)),
    discriminator=Player(MaxoutDiscriminator((1600, 1600)), Call(clipped_sgd, learning_rate=0.025 / 2)),
    loss=losses.non_saturating,
    latent=Normal(100),
    updates=Simultaneous(),
    batch_size=100,
    steps=50 * EPOCH,
    log_every=EPOCH // 2,
    sample_every=5 * EPOCH,
    checkpoint_every=25 * EPOCH,  # each is a gigabyte
)
