"""Frozen pretrained networks, for discriminators, loss terms and scores."""

from jaxgan.pretrained.dinov2 import DINOv2
from jaxgan.pretrained.efficientnet import EfficientNet
from jaxgan.pretrained.frozen import Frozen
from jaxgan.pretrained.image_network import ImageNetwork
from jaxgan.pretrained.inception import Inception
from jaxgan.pretrained.resnet import ResNet
from jaxgan.pretrained.vgg import VGG
from jaxgan.pretrained.weights import Weights

__all__ = ["VGG", "DINOv2", "EfficientNet", "Frozen", "ImageNetwork", "Inception", "ResNet", "Weights"]
