"""Small distributions with known modes. Each is a fixed draw, labelled by mode where it has modes."""

import numpy as np

from jaxgan.data.source import Stored, check_split

COUNTS = {"train": 100_000, "test": 10_000}
_ANGLES, _STEPS = np.arange(8) * np.pi / 4, np.arange(-4, 5, 2)

# Centres and deviation. The two-dimensional ones, and the roll, are those of Gulrajani et al. 2017.
MIXTURES = {
    "gaussian_1d": (np.array([[1.0]]), 0.5),
    "mixture_1d": (np.array([[-2.0], [2.0]]), 0.5),
    "gaussians8": (2 * np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1) / 1.414, 0.02 / 1.414),
    "gaussians25": (np.array([(x, y) for x in _STEPS for y in _STEPS]) / 2.828, 0.05 / 2.828),
}
NAMES = (*MIXTURES, "swiss_roll")


def random_for(split: str) -> np.random.RandomState:
    check_split(split, COUNTS)
    return np.random.RandomState(list(COUNTS).index(split))


def read(name: str, split: str) -> Stored:
    random, count = random_for(split), COUNTS[split]
    if name == "swiss_roll":
        turn = 1.5 * np.pi * (1 + 2 * random.rand(count, 1))
        return Stored([(turn * np.hstack([np.cos(turn), np.sin(turn)]) + 0.25 * random.randn(count, 2)) / 7.5])
    centres, deviation = MIXTURES[name]
    labels = np.arange(count) % len(centres)
    return Stored([centres[labels] + deviation * random.randn(count, centres.shape[1])], labels)


def stacked(digits: Stored, split: str) -> Stored:
    """Stacked MNIST (Metz et al. 2017): three random digits as red, green and blue, which makes 1,000 modes."""
    images = digits.examples[0]
    rows = random_for(split).randint(len(digits.labels), size=({"train": 128_000, "test": 26_000}[split], 3))
    labels = digits.labels[rows] @ np.array([100, 10, 1])
    return Stored([np.asarray(images)[rows]], labels, [f"{number:03d}" for number in range(1000)], layout="NCHW")
