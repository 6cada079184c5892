"""An experiment with an image condition, a frozen network, noise, minibatch deviation and its own forward pass."""

from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from safetensors.numpy import save_file

import jaxgan
from jaxgan import layers, networks
from jaxgan.pretrained import Frozen


def write_weights(seed=0):
    kernel = np.random.RandomState(seed).randn(3, 1).astype("float32")
    save_file({"weight": kernel, "bias": np.zeros(3, "float32")}, Path(__file__).with_name("frozen.safetensors"))


backbone = Frozen(nn.Dense(3), str(Path(__file__).with_name("frozen.safetensors")))


class Generator(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        x = layers.Noise()(nn.Dense(3, use_bias=False)(networks.with_labels(labels, z)))
        x = layers.InstanceNorm()(x + layers.normal(self, x.shape)) + nn.BatchNorm(not train)(x)
        return nn.tanh(nn.Dense(1)(x))


class Critic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        x = nn.tanh(nn.Dense(2)(networks.with_labels(backbone(x), labels)))
        return nn.Dense(1)(layers.MinibatchStd()(x).reshape(len(x), -1))


def with_error(generator, batch, z, train):
    compared = jaxgan.from_latent(generator, batch, z, train)
    return compared._replace(outputs={"error": backbone(compared.fake) - backbone(batch.real)})


def perceptual(record):
    return jnp.mean(record.outputs["error"] ** 2)


sgd = jaxgan.Call(optax.sgd, learning_rate=0.1)  # not Adam, which would hide a wrong scale
sketches = np.random.RandomState(0).randint(0, 256, (40, 4, 4, 3), np.uint8)

experiment = jaxgan.Experiment(
    data=jaxgan.Dataset(255 - sketches[..., :1], sketches),
    conditional=True,
    generator=jaxgan.Player(Generator(), sgd, {"perceptual": perceptual}),
    discriminator=jaxgan.Player(Critic(), sgd, {"r1": jaxgan.R1()}),
    forward=with_error,
    loss=jaxgan.losses.non_saturating,
    latent=jaxgan.Normal(2),
    flip=True,
    ema=0.9,
    batch_size=8,
    steps=6,
    log_every=1,
    checkpoint_every=2,
)
