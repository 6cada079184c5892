"""StyleGAN2 with adaptive augmentation, for any images, in the paper's `auto` preset. It wants a GPU.

Source: Karras et al. 2020, https://arxiv.org/abs/2006.06676. The networks' depth and width follow the images' size,
and R1's gamma and the average's half-life follow that and the batch size.

    jaxgan train stylegan2 data=~/photos image_size=256 batch_size=16 flip=True
    jaxgan train stylegan2 data=~/photos image_size=256 batch_size=16 discriminator.terms.r1.gamma=5

The paper trains on 25 million images, and its samples are fair after 5 million. This has not been run at that length.

Departures:
- The batch size is 32 at any size. To fit one GPU the paper takes 4096 / size if that is less, as 16 at 256 pixels.
- The rate is 0.0025 at any size. From 1024 pixels the paper takes 0.002, as `stylegan2_1024` does.
- The probability of augmentation moves at every step, by a quarter of what the paper's does at every fourth, and it
  stops at 1.
- All layers compute in `precision`, where the paper has float16 for the four largest sizes. A gradient that is not
  finite stops the run, where the paper replaces it.
- The minibatch deviation takes its groups from the batch of all devices.
"""

from dataclasses import dataclass

import optax
from jax import Array

from jaxgan import (
    ADA,
    R1,
    Adaptive,
    Alternating,
    Call,
    Experiment,
    HalfLife,
    Lazy,
    Normal,
    PathLength,
    Player,
    Record,
    Schedule,
    losses,
)
from jaxgan.networks import StyleGAN2Discriminator, StyleGAN2Generator


@dataclass(frozen=True)
class AutoR1(R1):
    """R1, whose gamma is by default 0.0002 * pixels / batch size."""

    gamma: float | None = None

    def __call__(self, record: Record) -> Array:
        count, height, width, _ = record.real.shape
        batch_size = count * record.shard.devices * record.shard.microbatches
        return R1(0.0002 * height * width / batch_size if self.gamma is None else self.gamma)(record)


def decay(step: Array, half_life: float = 10_000 / 32, ramp: float | None = 0.05) -> Array:
    """The average's decay. Its half-life is in steps: 10,000 images at a batch size of 32, and more in proportion."""
    return HalfLife(half_life, ramp).at(step, batch_size=1)


adam = Call(optax.adam, learning_rate=0.0025, b1=0.0, b2=0.99)
lazy_r1 = Lazy(Alternating(generator_first=True), ("r1",), every=16)

experiment = Experiment(
    data="cifar10",
    generator=Player(StyleGAN2Generator(), adam, terms={"path_length": PathLength()}),
    discriminator=Player(StyleGAN2Discriminator(), adam, terms={"r1": AutoR1()}),
    loss=losses.non_saturating,
    latent=Normal(512),
    updates=Lazy(lazy_r1, ("path_length",), every=4, player="generator"),
    augment=ADA(),
    augment_probability=Adaptive(images=500_000, most=1.0, threshold=0.0),
    ema=Schedule(decay),
    batch_size=32,
    steps=25_000_000 // 32,
    sample_every=2_500,
    checkpoint_every=2_500,
)
