"""Generators and discriminators, which take their shapes from the data.

A generator is called as `(z, labels, shape, train)` with latents (N, Z), and returns examples (N, *shape). A
discriminator is called as `(x, labels, train)` and returns logits (N,). `labels` is None in an unconditional
experiment. Otherwise it holds floats: vectors (N, K) such as one-hot classes, signals or images.
"""

from jaxgan.networks.biggan import BigGANDiscriminator, BigGANGenerator, SelfAttention
from jaxgan.networks.conv import ConvDiscriminator, ConvGenerator
from jaxgan.networks.dcgan import DCGANDiscriminator, DCGANGenerator
from jaxgan.networks.dense import DenseDiscriminator, DenseGenerator
from jaxgan.networks.esrgan import RRDBGenerator, VGGDiscriminator
from jaxgan.networks.fastgan import FastGANGenerator
from jaxgan.networks.features import FeatureDiscriminator
from jaxgan.networks.image import ImageDiscriminator, ImageGenerator, SkipGenerator, SkipUNet
from jaxgan.networks.labels import ConditionalBatchNorm, Projection, with_labels
from jaxgan.networks.projected import ProjectedDiscriminator
from jaxgan.networks.r3gan import R3GANDiscriminator, R3GANGenerator
from jaxgan.networks.sngan import SNGANDiscriminator, SNGANGenerator
from jaxgan.networks.stylegan2 import StyleGAN2Discriminator, StyleGAN2Generator
from jaxgan.networks.translation import PatchDiscriminator, ResNetGenerator, UNetGenerator

__all__ = [
    "BigGANDiscriminator",
    "BigGANGenerator",
    "ConditionalBatchNorm",
    "ConvDiscriminator",
    "ConvGenerator",
    "DCGANDiscriminator",
    "DCGANGenerator",
    "DenseDiscriminator",
    "DenseGenerator",
    "FastGANGenerator",
    "FeatureDiscriminator",
    "ImageDiscriminator",
    "ImageGenerator",
    "PatchDiscriminator",
    "ProjectedDiscriminator",
    "Projection",
    "R3GANDiscriminator",
    "R3GANGenerator",
    "RRDBGenerator",
    "ResNetGenerator",
    "SNGANDiscriminator",
    "SNGANGenerator",
    "SelfAttention",
    "SkipGenerator",
    "SkipUNet",
    "StyleGAN2Discriminator",
    "StyleGAN2Generator",
    "UNetGenerator",
    "VGGDiscriminator",
    "with_labels",
]
