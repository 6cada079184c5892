"""pix2pix: learns a map between aligned pairs of images, such as from label maps to photographs. It wants a GPU.

Source: Isola et al. 2017, https://arxiv.org/abs/1611.07004, as in the authors' PyTorch code. A U-Net minimises its L1
distance from the target, which gets the layout right, and a discriminator of 70x70 patches asks for sharp detail.

    jaxgan train pix2pix data=~/facades direction=BtoA
    jaxgan train pix2pix data=~/facades direction=BtoA image_size=64 steps=10000

The 80,000 steps are the paper's 200 epochs of 400 facades. This has not been run at that length. The rates fall to 0
at those steps in any run, so that it can be extended. docs/methods.md shows how to move that.

Departures:
- Each image is normalised by its own statistics at any batch size. At the paper's, of 1, that is batch normalisation.
- Under 256 pixels, the U-Net has fewer levels.
- Jitter enlarges the images from `image_size`, and not from their files.
- The rate falls at every step, and not at every epoch.
"""

import optax
from jax import Array

from jaxgan import Alternating, Call, Evaluation, Experiment, Player, Ramp, Reconstruction, losses
from jaxgan.metrics import L1, PSNR, SSIM
from jaxgan.networks import PatchDiscriminator, UNetGenerator


def loss(real: Array, fake: Array, weight: float = 1.0) -> tuple[Array, dict[str, Array]]:
    """The non-saturating loss, of which the discriminator takes half. A `weight` of 0 leaves the generator to L1."""
    generator, discriminator = losses.non_saturating(real, fake)
    return weight * generator, {side: part / 2 for side, part in discriminator.items()}


STEPS = 200 * 400
adam = Call(optax.adam, learning_rate=Ramp(2e-4, 0.0, STEPS // 2, delay=STEPS // 2), b1=0.5)

experiment = Experiment(
    data="facades",  # the folder that the authors' archive unpacks to
    conditional=True,
    direction="AtoB",
    paired=True,
    image_size=256,
    generator=Player(UNetGenerator(), adam, {"l1": Reconstruction(100)}),
    discriminator=Player(PatchDiscriminator(), adam),
    loss=loss,
    updates=Alternating(fresh=False),
    jitter=286 / 256 - 1,
    flip=True,
    evaluation=Evaluation(metrics={"l1": L1(), "psnr": PSNR(), "ssim": SSIM()}, split=("validation", "test", None)),
    batch_size=1,
    steps=STEPS,
    sample_every=2_000,
    checkpoint_every=5_000,
    evaluate_every=2_000,
)
