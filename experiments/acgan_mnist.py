"""AC-GAN: digits by their label, which the discriminator must also tell.

Source: the objective of Odena et al. 2017, on the small networks of `quickstart`. The paper has no run on digits.

    jaxgan train acgan_mnist
    jaxgan sample runs/acgan_mnist --label 7

Expect the digit that was asked for, with less variety than the data has: the objective favours typical examples.
"""

import flax.linen as nn
import optax

from jaxgan import Alternating, Call, Classification, Evaluation, Experiment, Normal, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator

adam = Call(optax.adam, learning_rate=5e-4, b1=0.5, b2=0.99)

experiment = Experiment(
    data="mnist",
    conditional=True,
    generator=Player(ConvGenerator((32, 16, 8), dense=256), adam, {"classes": Classification(real=False)}),
    discriminator=Player(
        ConvDiscriminator((16, 32), dense=256, activation=nn.leaky_relu, norm="layer", classify=True),
        adam,
        {"classes": Classification()},
    ),
    loss=losses.non_saturating,
    latent=Normal(32),
    updates=Alternating(fresh=False),
    ema=0.998,
    batch_size=32,
    steps=5_000,
    sample_every=1_000,
    evaluation=Evaluation(),
)
