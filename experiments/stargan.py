"""StarGAN: one generator translates a picture to any of several domains, with no pairs to learn from.

Source: the CelebA runs of Choi et al. 2018, https://arxiv.org/abs/1711.09020, and their code. The domains are the
data's class folders, or its rows of attributes. With five, the networks have 8,430,528 and 44,762,048 parameters.

    jaxgan train stargan data=~/faces --workdir runs/stargan
    jaxgan translate runs/stargan portrait.jpg --label blond --out blond.png

A step is five updates of the critic and one of the generator, so these 40,000 are the code's 200,000 iterations.
The scores compare translations with real pictures of all domains, so only the grids show whether the domain changes.

Departures:
- Classes are told by a sigmoid each, like attributes, where the paper takes a softmax for RaFD's.
- The rate falls at every step, and not every 1,000 iterations. Biases start at 0.
- There is no mask vector for training on several data sets at once.
"""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import (
    Alternating,
    Batch,
    Call,
    Classification,
    Evaluation,
    Experiment,
    GradientPenalty,
    InputError,
    Pass,
    Player,
    Ramp,
    Record,
    layers,
    losses,
)
from jaxgan.networks import with_labels
from jaxgan.shard import current_shard

INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's default


class Generator(nn.Module):
    """Table 4 of the paper."""

    width: int = 64
    blocks: int = 6

    def __call__(self, z: Array, labels: Array, shape: tuple[int, ...], train: bool) -> Array:
        """Translates a blank picture, which is enough to make the weights. Samples come from `translate`."""
        return self.translate(jnp.zeros((len(labels), *shape)), labels, train)

    @nn.compact
    def translate(self, images: Array, labels: Array, train: bool) -> Array:
        def normalised(x: Array, features: int, size: int, strides: int = 1, layer: type = layers.Conv) -> Array:
            return layers.InstanceNorm(epsilon=1e-5)(layer(features, size, strides, "SAME", False, INIT)(x))

        x = nn.relu(normalised(with_labels(images, labels), self.width, 7))
        for factor in (2, 4):
            x = nn.relu(normalised(x, factor * self.width, 4, 2))
        for _ in range(self.blocks):
            x += normalised(nn.relu(normalised(x, x.shape[-1], 3)), x.shape[-1], 3)
        for factor in (2, 1):
            x = nn.relu(normalised(x, factor * self.width, 4, 2, layers.ConvTranspose))
        _, height, width, channels = images.shape  # which the strides have rounded up to a multiple of 4
        return nn.tanh(layers.Conv(channels, 7, use_bias=False, kernel_init=INIT)(x[:, :height, :width]))


class Discriminator(nn.Module):
    """Table 5 of the paper. It halves the picture until 2x2 is left, so six times at 128x128."""

    width: int = 64

    @nn.compact
    def __call__(self, x: Array, labels: Array, train: bool) -> dict[str, Array]:
        for level in range(min(min(x.shape[1:3]).bit_length() - 2, 6)):
            x = nn.leaky_relu(layers.Conv(self.width << level, 4, 2, kernel_init=INIT)(x), 0.01)
        return {
            "logits": layers.Conv(1, 3, use_bias=False, kernel_init=INIT)(x),
            "classes": nn.Dense(labels.shape[1], use_bias=False, kernel_init=INIT)(x.reshape(len(x), -1)),
        }


def to_another_domain(generator: Generator, batch: Batch, z: Array, train: bool) -> Pass:
    """Translates each real to the domain of its neighbour in the shuffled batch, on whichever device, and back."""
    if batch.labels is None or batch.labels.ndim != 2:
        raise InputError("StarGAN needs conditional=True, and data with class folders or attributes.")
    shard = current_shard()
    everyones = shard.gather(batch.labels)
    if len(everyones) < 2:
        raise InputError("A picture with no neighbour in its batch would keep its own domain. Raise batch_size.")
    domains = shard.own_rows(jnp.roll(everyones, 1, axis=0))
    fake = generator.translate(batch.real, domains, train)
    return Pass(batch.real, fake, batch.labels, domains, {"back": generator.translate(fake, batch.labels, train)})


def reconstruction(record: Record, weight: float = 10.0) -> Array:
    """Equation 4."""
    return weight * jnp.abs(record.outputs["back"] - record.real).mean()


steps = 40_000
adam = Call(optax.adam, learning_rate=Ramp(1e-4, 0.0, steps // 2, delay=steps // 2), b1=0.5)

experiment = Experiment(
    data="tfds:tf_flowers",
    image_size=128,
    conditional=True,
    flip=True,
    generator=Player(
        Generator(), adam, {"classes": Classification(real=False, attributes=True), "reconstruction": reconstruction}
    ),
    discriminator=Player(
        Discriminator(), adam, {"classes": Classification(fake=False, attributes=True), "penalty": GradientPenalty()}
    ),
    forward=to_another_domain,
    loss=losses.wasserstein,
    updates=Alternating(critic_steps=5),
    batch_size=16,
    steps=steps,
    evaluation=Evaluation(),
)
