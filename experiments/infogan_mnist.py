"""InfoGAN: a code that finds the ten digits with no labels, and two continuous ones for their style.

Source: Chen et al. 2016, with their codes: one of 10 categories, and 2 continuous. The networks are `quickstart`'s.

    jaxgan train infogan_mnist
    jaxgan reproduce codes/infogan  # which shows what each code does

Expect each value of the code to stand for one digit. On some seeds a pair, such as 3 and 5, shares one.

Departures, without which the code sorted digits by their slant or hid in their details: the discriminator sees digits
slanted and stretched at random, the noise has 6 numbers in place of 62, and the categorical code weighs more.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Alternating, Call, Coded, Evaluation, Experiment, MutualInformation, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator


def slant(key: Array, image: Array, probability: Array, shear: float = 0.7, stretch: float = 0.25) -> Array:
    """Shears the image, and changes its width by a factor of up to exp(stretch). What comes into view is black."""
    chance, *draws = jax.random.uniform(key, (3,))
    lean, widen = ((chance < probability) * (2 * draw - 1) for draw in draws)
    rows, columns = (jnp.arange(side) - (side - 1) / 2 for side in image.shape[:2])
    sources = columns * jnp.exp(stretch * widen) + shear * lean * rows[:, None]
    return jnp.einsum("yxw,ywc->yxc", nn.relu(1 - abs(sources[..., None] - columns)), image + 1) - 1


adam = Call(optax.adam, learning_rate=4e-3, b1=0.5, b2=0.99)
latent = Coded(6, categories=(10,), continuous=2)
terms: dict = {"information": MutualInformation(weight=2.0, deviation=2.0)}

experiment = Experiment(
    data="mnist",
    generator=Player(ConvGenerator((32, 16, 8), dense=256), adam, terms),
    discriminator=Player(
        ConvDiscriminator((16, 32), dense=256, activation=nn.leaky_relu, norm="layer", codes=latent.code_size),
        adam,
        terms,
    ),
    loss=partial(losses.non_saturating, real_target=0.9),
    latent=latent,
    updates=Alternating(fresh=False),
    augment=slant,
    ema=0.998,
    batch_size=64,
    steps=5_000,
    sample_every=1_000,
    evaluation=Evaluation(),
    evaluate_every=1_000,
)
