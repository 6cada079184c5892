"""An experiment with every modern part switched on, small enough to compile quickly."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

import jaxgan
from jaxgan import Ramp, layers, networks
from jaxgan.networks.labels import spectrally


class Critic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        x = nn.tanh(spectrally(layers.Conv(4, 3, 2), train)(x)).reshape(len(x), -1)
        x = nn.Dropout(0.2, deterministic=not train)(x)
        classes, codes = jnp.split(nn.Dense(5)(x), [2], axis=1)
        return {"logits": networks.Projection(spectral=True)(x, labels, train), "classes": classes, "codes": codes}


# Not Adam, which would hide a wrong scale.
sgd = jaxgan.Call(optax.sgd, learning_rate=Ramp(0.1, 0.02, 6, cosine=True), momentum=0.5)
both = {"classes": jaxgan.Classification(), "codes": jaxgan.MutualInformation(Ramp(1, 2, 6))}
penalties = {"r1": jaxgan.R1(), "r2": jaxgan.R2(), "penalty": jaxgan.GradientPenalty(one_sided=True)}

experiment = jaxgan.Experiment(
    data=jaxgan.Dataset(np.random.RandomState(0).randint(0, 256, (70, 4, 4, 1), np.uint8), np.arange(70) % 2),
    conditional=None,
    generator=jaxgan.Player(networks.ImageGenerator(2), sgd, both),
    discriminator=jaxgan.Player(Critic(), sgd, both | penalties),
    loss=jaxgan.losses.relativistic_average,
    latent=jaxgan.Coded(2, (2,), 1),
    updates=jaxgan.Lazy(jaxgan.Alternating(), tuple(penalties), every=1),
    ema=Ramp(0.5, 0.9, 6),
    microbatches=2,
    flip=True,
    augment=jaxgan.DiffAugment(),
    augment_probability=jaxgan.Adaptive(target=0.01, updates=4, threshold=-99),
    batch_size=16,
    steps=6,
    log_every=1,
)
