"""The one to start with for your own images, at any size. It is conditional if the folder has classes.

Ours. The discriminator is a few small heads on a frozen EfficientNet, which knows what things look like from the start.
Nothing is mirrored, since that would spoil text: add flip=True where it does not.

    jaxgan train images data=~/photos
    jaxgan train images data=~/photos image_size=128 flip=True

It downloads two networks once, of 64 MB in all. The second is a ResNet, in which it scores itself: sample with
`--checkpoint best`. At 64x64 on two CPU cores, expect the first recognisable things after two minutes.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import (
    Adaptive,
    Call,
    DiffAugment,
    Evaluation,
    Experiment,
    HalfLife,
    Normal,
    Player,
    Simultaneous,
    State,
    losses,
)
from jaxgan.metrics import KID
from jaxgan.networks import FeatureDiscriminator, ImageDiscriminator, SkipGenerator
from jaxgan.pretrained import EfficientNet, ResNet


class Discriminator(FeatureDiscriminator):
    """Judges small grey images, such as digits, by their pixels alone. A network for photographs only slows those."""

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        if x.shape[-1] == 1 and max(x.shape[1:3]) <= 32:
            return ImageDiscriminator(width=48)(x, labels, train)
        return super().__call__(x, labels, train)


class Images(Experiment):
    def probability(self, state: State) -> Array:
        """`Adaptive` applies only where pixels are judged. Frozen features do better with augmentation always on."""
        is_always_on = self.adaptive and "colours" in state.discriminator.params
        return jnp.ones(()) if is_always_on else super().probability(state)


def convolutions(params: Any) -> Any:
    """Has Muon take each convolution's kernel as a matrix from its inputs to its outputs."""

    def axes(path: Any, kernel: Array) -> Any:
        inputs, outputs = (3, 2) if "Transpose" in jax.tree_util.keystr(path) else (2, 3)
        return optax.contrib.MuonDimensionNumbers((0, 1, inputs), outputs) if kernel.ndim == 4 else None

    return jax.tree.map_with_path(axes, params)


# Muon's orthogonal updates teach the generator more in few steps. Its other parameters get Adam.
muon = Call(
    optax.contrib.muon,
    learning_rate=1e-3,
    consistent_rms=2.0,
    beta=0.5,
    nesterov=False,
    adam_b1=0.0,
    adam_b2=0.99,
    muon_weight_dimension_numbers=convolutions,
)
adam = Call(optax.adam, learning_rate=1e-3, b1=0.0, b2=0.99)

experiment = Images(
    data="fashion_mnist",
    conditional=None,
    generator=Player(SkipGenerator(shallow=True), muon),
    discriminator=Player(Discriminator(EfficientNet()), adam),
    loss=losses.hinge,
    latent=Normal(64),
    updates=Simultaneous(),  # both gradients then share one pass through the backbone
    augment=DiffAugment(colour=0.5, cutout=0.3),
    augment_probability=Adaptive(images=10_000, most=1.0),
    ema=HalfLife(20_000, ramp=0.05),
    evaluation=Evaluation(features=ResNet(size=96), metrics={"kid": KID()}, count=500, reference_count=500),
    batch_size=16,
    steps=10_000,
    sample_every=500,
)
