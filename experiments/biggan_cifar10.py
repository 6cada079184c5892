"""Conditional BigGAN on CIFAR-10. It has not yet been run at full length.

Source: Brock et al. 2019, https://arxiv.org/abs/1809.11096, with the networks and settings under which the StudioGAN
library reports an FID of 4.16.

    jaxgan train biggan_cifar10
    jaxgan eval runs/biggan_cifar10 --metrics fid --count 50000

It wants a GPU. From step 1,000 the average of the generator remembers some 10,000 steps, so give a short run ema=0.99.

Departures: that average gets batch statistics of its own, where StudioGAN averages those too. Like StudioGAN, and
unlike the paper, this has no orthogonal penalty.
"""

import optax

from jaxgan import Alternating, Call, Experiment, Normal, Player, Ramp, losses
from jaxgan.networks import BigGANDiscriminator, BigGANGenerator

adam = Call(optax.adam, learning_rate=2e-4, b1=0.5, b2=0.999, eps=1e-6)

experiment = Experiment(
    data="cifar10",
    conditional=True,
    generator=Player(BigGANGenerator(), adam),
    discriminator=Player(BigGANDiscriminator(), adam),
    loss=losses.hinge,
    latent=Normal(80),
    updates=Alternating(critic_steps=5),
    flip=True,
    ema=Ramp(0.0, 0.9999, steps=1, delay=999),
    batch_size=64,
    steps=100_000,
    sample_every=2_500,
    checkpoint_every=2_500,
)
