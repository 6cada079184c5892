"""Scores of generated samples, each with the protocol that gave it."""

from jaxgan.metrics.classes import ClassifierScore, Mixture, ModeKL, Modes, NearModes
from jaxgan.metrics.default_features import RawPixels
from jaxgan.metrics.digits import MNIST, FashionMNIST, StackedMNIST
from jaxgan.metrics.distances import KID, Frechet
from jaxgan.metrics.evaluation import Evaluation, Score, Scorer, protocol_differences
from jaxgan.metrics.feature_networks import DINOv2, Inception
from jaxgan.metrics.lpips import LPIPS
from jaxgan.metrics.metric import Extractor, Features
from jaxgan.metrics.neighbours import Coverage, Density, Precision, Recall, nearest
from jaxgan.metrics.paired import L1, PSNR, SSIM
from jaxgan.metrics.parzen import Parzen, parzen_likelihood

__all__ = [
    "KID",
    "L1",
    "LPIPS",
    "MNIST",
    "PSNR",
    "SSIM",
    "ClassifierScore",
    "Coverage",
    "DINOv2",
    "Density",
    "Evaluation",
    "Extractor",
    "FashionMNIST",
    "Features",
    "Frechet",
    "Inception",
    "Mixture",
    "ModeKL",
    "Modes",
    "NearModes",
    "Parzen",
    "Precision",
    "RawPixels",
    "Recall",
    "Score",
    "Scorer",
    "StackedMNIST",
    "nearest",
    "parzen_likelihood",
    "protocol_differences",
]
