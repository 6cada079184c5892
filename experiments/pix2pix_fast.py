"""The one to start with for your own pairs of images, such as label maps and photographs."""

from dataclasses import replace

from jaxgan import Evaluation, Player, Reconstruction
from jaxgan.experiments import images
from jaxgan.game.perceptual import Perceptual
from jaxgan.metrics import KID, L1, PSNR, SSIM
from jaxgan.networks import FeatureDiscriminator
from jaxgan.networks.image import SkipUNet
from jaxgan.pretrained import EfficientNet, ResNet

terms = {"l1": Reconstruction(2), "perceptual": Perceptual(0.05, EfficientNet(), ("stage2", "stage3"))}

experiment = replace(
    images.experiment,
    data="facades",
    conditional=True,
    direction="AtoB",
    paired=True,
    generator=Player(SkipUNet(), images.muon, terms),
    discriminator=Player(FeatureDiscriminator(EfficientNet()), images.adam),
    latent=None,
    augment_probability=1.0,
    jitter=0.125,
    flip=True,
    evaluation=Evaluation(
        features=ResNet(size=96),
        metrics={"kid": KID(), "l1": L1(), "psnr": PSNR(), "ssim": SSIM()},
        split=("validation", "test", None),
        reference_count=200,
    ),
    batch_size=8,
)
