"""ESRGAN, which enlarges pictures four times and invents their fine detail. It wants a GPU.

Source: Wang et al. 2018, https://arxiv.org/abs/1809.00219, with the settings of BasicSR. The inputs are made by
shrinking the data. The first `updates.pixel_steps` steps minimise the L1 distance alone, which gives the best PSNR. The
rest add a perceptual and an adversarial loss, which give up some PSNR for sharpness. A shorter run has no second
stage unless you lower `updates.pixel_steps` too.

    jaxgan train esrgan data=~/photos split=fit
    jaxgan train esrgan data=~/photos split=fit steps=20000 updates.pixel_steps=10000 snapshot_every=10000

A snapshot at the end of the first stage keeps it, for `--checkpoint 10000`. `jaxgan reproduce esrgan` suits a CPU.
The default is the source's length, at which this has not been run. The learning rates fall at its steps in any run.
For another factor, set both `inputs.factor` and `generator.network.factor`.

Departures:
- The generator adds its output to a bicubic enlargement, so that even a short run improves on that.
- The perceptual loss is in an EfficientNet. The paper's has not been tried here. For that, set
  generator.terms.perceptual="Perceptual(1.0, jaxgan.pretrained.VGG('timm/vgg19.tv_in1k'), ('conv5_4',))".
- Both stages are one run, so Adam keeps its state between them.
- The discriminator's gradient passes through the means of the relativistic loss.
- Pictures are first cut to `image_size`, and crops are mirrored but not turned. Biases start at 0.
"""

from dataclasses import dataclass

import optax
from jax import Array

from jaxgan import Call, Evaluation, Experiment, Perceptual, Phase, Player, Reconstruction, losses
from jaxgan.data.derived import Smaller
from jaxgan.metrics import LPIPS, PSNR, SSIM
from jaxgan.networks import RRDBGenerator, VGGDiscriminator
from jaxgan.pretrained import EfficientNet

PIXEL_STEPS, GAN_STEPS = 1_000_000, 400_000
L1_WEIGHT = 0.01


@dataclass(frozen=True)
class TwoStages:
    """The generator alone on L1, at a weight of 1; and then both players on everything."""

    pixel_steps: int = PIXEL_STEPS

    def __call__(self, step: int) -> tuple[Phase, ...]:
        if step < self.pixel_steps:  # XLA drops the networks that this phase does not read
            return (Phase(generator=("l1",), scale=1 / L1_WEIGHT),)
        return (Phase(generator=True, discriminator=True),)


def loss(real: Array, fake: Array, weight: float = 0.005) -> tuple[Array, dict[str, Array]]:
    """The relativistic average loss, as the mean of its two sides."""
    generator, discriminator = losses.relativistic_average(real, fake)
    return weight * generator / 2, {side: part / 2 for side, part in discriminator.items()}


# Each schedule counts its own player's updates, so the discriminator's starts with the second stage.
first_rate = optax.exponential_decay(2e-4, 200_000, 0.5, staircase=True)
second_rate = optax.piecewise_constant_schedule(1e-4, dict.fromkeys((50_000, 100_000, 200_000, 300_000), 0.5))
both_rates = optax.join_schedules([first_rate, second_rate], [PIXEL_STEPS])

terms: dict = {
    "l1": Reconstruction(L1_WEIGHT / 2),  # since their pixels run from 0 to 1, and ours from -1
    "perceptual": Perceptual(0.05, EfficientNet(), ("stage1", "stage2", "stage3")),
}

experiment = Experiment(
    data="tfds:tf_flowers",
    inputs=Smaller(4),
    conditional=True,
    image_size=256,
    crop=128,
    flip=True,
    generator=Player(RRDBGenerator(bicubic=True), Call(optax.adam, learning_rate=both_rates, b2=0.99), terms),
    discriminator=Player(VGGDiscriminator(), Call(optax.adam, learning_rate=second_rate, b2=0.99)),
    loss=loss,
    updates=TwoStages(),
    evaluation=Evaluation(
        metrics={"lpips": LPIPS(), "psnr": PSNR(), "ssim": SSIM()}, split=("validation", "test", None), count=100
    ),
    batch_size=16,
    steps=PIXEL_STEPS + GAN_STEPS,
    sample_every=5_000,
    checkpoint_every=5_000,
    evaluate_every=5_000,
    snapshot_every=100_000,
)
