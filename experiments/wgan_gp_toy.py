"""WGAN-GP with dense networks on eight Gaussians, and a start for any data that is vectors.

Source: the toy runs of Gulrajani et al. 2017, here for 2,000 steps.

    jaxgan train wgan_gp_toy
    jaxgan train wgan_gp_toy data=swiss_roll

Expect points on all eight modes, with some strung between them.
"""

import optax

from jaxgan import Alternating, Call, Experiment, GradientPenalty, Normal, Player, losses
from jaxgan.networks import DenseDiscriminator, DenseGenerator

adam = Call(optax.adam, learning_rate=1e-4, b1=0.5, b2=0.9)

experiment = Experiment(
    data="gaussians8",
    generator=Player(DenseGenerator(), optimizer=adam),
    discriminator=Player(DenseDiscriminator(), optimizer=adam, terms={"gradient_penalty": GradientPenalty(0.1)}),
    loss=losses.wasserstein,
    latent=Normal(2),
    updates=Alternating(critic_steps=5),
    batch_size=256,
    steps=2_000,
)
