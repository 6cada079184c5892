from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgan
from jaxgan.networks import ConvDiscriminator, ConvGenerator, DCGANDiscriminator, DCGANGenerator

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(("shape", "labels"), [((30, 30, 1), None), ((48, 80, 3), np.eye(3)[:2]), ((1, 5, 3), None)])
@pytest.mark.parametrize("networks", [(ConvGenerator, ConvDiscriminator), (DCGANGenerator, DCGANDiscriminator)])
def test_networks_take_their_shapes_from_the_data(networks, shape, labels):
    generator, discriminator = networks

    def both(key):
        fake, _ = generator().init_with_output(key, jnp.zeros((2, 7)), labels, shape, True)
        return fake, discriminator().init_with_output(key, fake, labels, True)[0]

    assert [x.shape for x in jax.eval_shape(both, jax.random.key(0))] == [(2, *shape), (2,)]


class Small(nn.Module):
    @nn.compact
    def __call__(self, x, labels, *rest):
        x = jnp.concatenate([x.reshape(len(x), -1), labels], axis=1)
        x = nn.Dense(1)(nn.leaky_relu(nn.Dense(32)(x)))
        return x.reshape(-1, *rest[0]) if len(rest) == 2 else x


def test_a_conditional_gan_learns_each_class_of_one_pixel_images():
    labels = np.arange(2000) % 2
    images = np.random.RandomState(0).normal(70 + 120 * labels, 15).astype("uint8").reshape(-1, 1, 1, 1)
    experiment = jaxgan.Experiment(
        data=jaxgan.Dataset(images, labels),
        conditional=True,
        generator=jaxgan.Player(Small(), jaxgan.Call(optax.adam, 5e-4, b1=0.0)),
        discriminator=jaxgan.Player(Small(), jaxgan.Call(optax.adam, 1e-2, b1=0.0)),
        batch_size=128,
        loss=jaxgan.losses.non_saturating,
        latent=jaxgan.Normal(2),
        ema=0.995,
        steps=3000,
    )
    run = jaxgan.train(experiment, "run")
    for label, mean in enumerate((70, 190)):
        samples = run.sample(2000, label=label)
        assert (samples.mean(), samples.std()) == pytest.approx((mean, 15), abs=5)
