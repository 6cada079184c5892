"""Which features suit which data, and the features that need no network."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxgan.data.dataset import Summary
from jaxgan.metrics.digits import MNIST, FashionMNIST, StackedMNIST
from jaxgan.metrics.features import Extractor, Features

_CLASSIFIERS = {"mnist": MNIST, "mnist_5k": MNIST, "fashion_mnist": FashionMNIST, "stacked_mnist": StackedMNIST}
# The starts of the fingerprints of the whole training and test splits, for copies that are given by path.
_KNOWN = {
    "2a9bac7d365be67d": "mnist",
    "8e4f653f4234f022": "mnist",
    "76704e3cd579f182": "fashion_mnist",
    "ed2fb2e398948e85": "fashion_mnist",
}


@dataclass(frozen=True)
class RawPixels:
    """An image's pixels, from 0 to 1. Vectors stay as they are."""

    def load(self) -> Extractor:
        def apply(examples: np.ndarray) -> Features:
            vectors = examples.reshape(len(examples), -1)
            return Features(vectors / np.float32(255) if examples.dtype == np.uint8 else vectors)

        return Extractor(apply, 1_000, {"features": "raw", "weights": None, "resize": "none"})


def set_name(data: Summary) -> str:
    """The name of the named set that the data comes from, or ""."""
    match = re.fullmatch(r"(?:tfds:)?(\w+)(?::[\d.*]+)? \w+ ?(?:\[.*\])?", data.name)
    return _KNOWN.get(data.fingerprint[:16], match[1] if match else "")


def suited_features(data: Summary) -> Any:
    """None for images that no bundled classifier knows: its features would give a number that means nothing."""
    if not data.is_images:
        return RawPixels()
    classifier = _CLASSIFIERS.get(set_name(data))
    return None if classifier is None or (classifier is StackedMNIST and data.shape[2] != 3) else classifier()
