"""`dcgan` with networks of 3x3 residual blocks, for 32x32 images. It is only for timing."""

from dataclasses import replace

import flax.linen as nn
from jax import Array
from jaxgan.experiments.dcgan import experiment as dcgan

from jaxgan.layers import Conv


def block(x: Array) -> Array:
    return x + Conv(128, 3)(nn.relu(Conv(128, 3)(nn.relu(x))))


class Generator(nn.Module):
    @nn.compact
    def __call__(self, z: Array, labels: None, shape: tuple[int, ...], train: bool) -> Array:
        x = nn.Dense(4 * 4 * 128)(z).reshape(-1, 4, 4, 128)
        for _ in range(3):
            x = block(x.repeat(2, axis=1).repeat(2, axis=2))
        return nn.tanh(Conv(3, 3)(x))


class Discriminator(nn.Module):
    @nn.compact
    def __call__(self, x: Array, labels: None, train: bool) -> Array:
        x = Conv(128, 3)(x)
        for side in (16, 8, 4):
            x = block(x).reshape(-1, side, 2, side, 2, 128).mean(axis=(2, 4))
        return nn.Dense(1)(x.reshape(len(x), -1))


experiment = replace(
    dcgan,
    generator=replace(dcgan.generator, network=Generator()),
    discriminator=replace(dcgan.discriminator, network=Discriminator()),
)
