"""The first GAN in one dimension, where the densities and the discriminator can be drawn.

Source: Figure 1 and Algorithm 1 of Goodfellow et al. 2014. The figure is a sketch, so the sizes and rates are ours.

    jaxgan train goodfellow_1d
"""

import flax.linen as nn
import optax

from jaxgan import Alternating, Call, Experiment, Player, Uniform, losses
from jaxgan.networks import DenseDiscriminator, DenseGenerator

experiment = Experiment(
    data="gaussian_1d",
    generator=Player(DenseGenerator((32, 32), nn.tanh), Call(optax.adam, learning_rate=1e-4, b1=0.5)),
    discriminator=Player(DenseDiscriminator((32, 32), nn.tanh), Call(optax.adam, learning_rate=3e-3, b1=0.5)),
    loss=losses.non_saturating,
    latent=Uniform(1),
    updates=Alternating(critic_steps=2),
    batch_size=512,
    steps=4_000,
    log_every=20,
)
