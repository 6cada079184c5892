"""The one to start with for your own pairs of images, such as label maps and their photographs.

Ours. It is `images` with a light U-Net, which is also held to its target, in pixels and in frozen features.

    jaxgan train pix2pix_fast data=~/facades direction=BtoA
    jaxgan train pix2pix_fast data=~/photos inputs=grey split=fit image_size=128

Pairs are mirrored at random, so set flip=False for text. At 64x64 on two CPU cores, expect plausible buildings from
facade labels within five minutes.
"""

from dataclasses import replace

from jaxgan.experiments import images

from jaxgan import Evaluation, Perceptual, Player, Reconstruction
from jaxgan.metrics import KID, L1, PSNR, SSIM
from jaxgan.networks import FeatureDiscriminator, SkipUNet
from jaxgan.pretrained import EfficientNet, ResNet

terms: dict = {"l1": Reconstruction(1.0), "perceptual": Perceptual(0.02, EfficientNet(), ("stage2", "stage3"))}

experiment = replace(
    images.experiment,
    data="facades",
    conditional=True,
    direction="AtoB",
    paired=True,
    generator=Player(SkipUNet(), images.muon, terms),
    discriminator=Player(FeatureDiscriminator(EfficientNet(), ("stage2", "stage3", "stage5")), images.adam),
    latent=None,
    jitter=0.125,
    flip=True,
    augment_probability=1.0,
    evaluation=Evaluation(
        features=ResNet(size=96),
        metrics={"kid": KID(), "l1": L1(), "psnr": PSNR(), "ssim": SSIM()},
        split=("validation", "test", None),
        reference_count=200,
    ),
    batch_size=8,
)
