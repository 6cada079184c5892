"""Which features suit which data, and the features that need no network."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxgan.data.dataset import Summary
from jaxgan.metrics.digits import MNIST, FashionMNIST, StackedMNIST
from jaxgan.metrics.metric import Extractor, Features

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
    """Takes an image's pixels, from 0 to 1, as its features: (N, height * width * channels). Vectors are kept."""

    def load(self) -> Extractor:
        def apply(examples: np.ndarray) -> Features:
            vectors = examples.reshape(len(examples), -1)
            return Features(vectors / np.float32(255) if examples.dtype == np.uint8 else vectors)

        return Extractor(apply, 1_000, {"features": "raw", "weights": None, "resize": "none"})


def set_name(data: Summary) -> str:
    """The name of the data set that this is a split or a copy of, such as "mnist", or else ""."""
    match = re.fullmatch(r"(?:tfds:)?(\w+)(?::[\d.*]+)? \w+ ?(?:\[.*\])?", data.name)
    return _KNOWN.get(data.fingerprint[:16], match[1] if match else "")


def default_features(data: Summary) -> Any:
    """The default features: raw values for vectors, the bundled classifier of a set that has one, or else None."""
    if not data.is_images:
        return RawPixels()
    classifier = _CLASSIFIERS.get(set_name(data))
    if classifier is None or (classifier is StackedMNIST and data.shape[2] != 3):
        return None  # another set's classifier would give a number that means nothing
    return classifier()
