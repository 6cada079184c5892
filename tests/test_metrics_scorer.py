"""From images to scores: batches, the cache, protocols, and the bundled classifiers on real data."""

import json
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest
from helpers import load
from PIL import Image, ImageFilter

from jaxgan import Dataset, InputError
from jaxgan.metrics import (
    KID,
    MNIST,
    ClassifierScore,
    Coverage,
    Evaluation,
    Extractor,
    FashionMNIST,
    Features,
    Frechet,
    ModeKL,
    Modes,
    NearModes,
    Parzen,
    Precision,
    RawPixels,
    Recall,
    StackedMNIST,
    protocol_differences,
)
from jaxgan.metrics.default_features import default_features

IMAGES = np.random.RandomState(0).randint(0, 256, (303, 2, 2, 1), np.uint8)
FAKES, REALS = IMAGES[:103] // 2, Dataset(IMAGES[103:])


@dataclass(frozen=True)
class Network:
    """Counts its batches."""

    batch_size: int = 10
    weights: str = "abc"
    standard: bool = False
    batches = []  # noqa: RUF012

    def load(self):
        def apply(images):
            assert len(images) == self.batch_size and images.dtype == np.uint8
            self.batches.append(len(images))
            pixels = images.reshape(len(images), -1) / np.float32(255)
            return Features(pixels, 9 * pixels[:, :2])

        protocol = {"features": "test", "weights": self.weights, "resize": "none", "standard": self.standard}
        return Extractor(apply, self.batch_size, protocol)


def values(scores):
    return {name: score.value for name, score in scores.items()}


@pytest.mark.parametrize("batch_size", [10, 64, 200])
def test_every_image_counts_once_at_any_batch_size(batch_size):
    metrics = {"frechet": Frechet(), "kid": KID(), "seen": lambda fake, real: len(fake.logits) + len(real.logits)}
    scorer = Evaluation(features=Network(batch_size), metrics=metrics, count=103).scorer(REALS)
    scores = scorer(np.split(FAKES, [1, 50, 57]))
    fake, real = (x.reshape(len(x), -1) / np.float32(255) for x in (FAKES, REALS.examples))
    assert values(scores) == pytest.approx({"frechet": Frechet()(fake, real), "kid": KID()(fake, real), "seen": 303})
    assert scores["kid"].protocol == scorer.protocols["kid"] == json.loads(json.dumps(scores["kid"].protocol))
    assert scorer(FAKES[:50])["kid"].protocol["count"] == 50


def test_reference_features_are_cached_by_content():
    def scored(network, data):
        Network.batches.clear()
        scorer = Evaluation(features=network, metrics={"frechet": Frechet(), "kl": ModeKL()}).scorer(data)
        return len(Network.batches), values(scorer(FAKES))

    batches, first = scored(Network(), REALS)
    assert batches == 20 and scored(Network(), Dataset(REALS.examples.copy(), name="moved")) == (1, first)
    assert scored(Network(weights="def"), REALS) == (20, first)
    changed = REALS.examples.copy()
    changed[-1] = 0
    batches, other = scored(Network(), Dataset(changed))
    assert batches == 20 and other != first


def test_protocols_tell_scores_apart():
    def protocol(data=REALS, **changes):
        return replace(Evaluation(features=Network(), metrics={"m": Recall()}), **changes).scorer(data).protocols["m"]

    usual = protocol()
    assert usual["reference_count"] == 200 and usual["higher_is_better"] and usual["weights"] == "abc"
    assert protocol_differences(usual, protocol(Dataset(REALS.examples, name="moved"), seed=1)) == []
    assert protocol_differences(usual, protocol(count=50)) == ["count"]
    assert protocol_differences(usual, protocol(metrics={"m": Recall(k=5)})) == ["metric.k"]
    assert protocol_differences(usual, protocol(Dataset(REALS.examples // 2))) == ["reference_sha256"]
    assert "features" in protocol_differences(usual, protocol(features=RawPixels()))


def test_only_the_standard_network_gives_fid():
    assert "known_as" not in Evaluation(features=Network()).scorer(REALS).protocols["frechet"]
    standard = Evaluation(features=Network(standard=True), metrics={"fid": Frechet()})
    assert standard.scorer(REALS).protocols["fid"]["known_as"] == "FID"
    with pytest.raises(InputError, match="standard Inception"):
        replace(standard, features=Network()).scorer(REALS)


def test_own_features_and_metric():
    def brightness(images):
        return images.mean(axis=(1, 2, 3))

    def gap(fake, real):
        return fake.vectors.mean() - real.vectors.mean()

    gap.higher_is_better = True
    evaluation = Evaluation(features=brightness, metrics={"gap": gap, "frechet": Frechet()})
    score = evaluation.scorer(REALS)([FAKES])["gap"]
    assert score.value == pytest.approx(FAKES.mean() - REALS.examples.mean())
    assert score.protocol["higher_is_better"] and "brightness" in score.protocol["features"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": None}, "No bundled features suit"),
        ({"features": None, "metrics": {"parzen": Parzen(), "kid": KID()}}, "Score it alone"),
        ({"features": MNIST}, "features is None, a network"),
        ({"metrics": {"frechet": Frechet}}, "metrics is a dict"),
        ({"metrics": {"score": ClassifierScore()}}, "from a classifier"),
        ({"metrics": {"near": NearModes()}}, "gaussians25"),
        ({"metrics": {"coverage": Coverage()}, "count": 5}, "at least 6"),
        ({"features": lambda images: np.full((len(images), 2), np.nan)}, "NaN"),
        ({"features": lambda images: np.zeros(3)}, "a row for each"),
    ],
)
def test_what_cannot_work_is_refused_before_any_sample(settings, message):
    with pytest.raises(InputError, match=message):
        Evaluation(**{"features": RawPixels()} | settings).scorer(REALS)


def test_bad_samples_and_bad_results():
    scorer = Evaluation(features=RawPixels(), metrics={"own": lambda fake, real: np.nan}).scorer(REALS)
    for samples, message in (
        (FAKES / 255, "uint8"),
        (FAKES[:, :1], "same shape"),
        ([], "no samples"),
        (FAKES, "finite"),
    ):
        with pytest.raises(InputError, match=message):
            scorer(samples)


def test_features_follow_the_data():
    def suited(name, channels=1):
        return default_features(Dataset(np.zeros((1, 28, 28, channels), np.uint8), name=name).summary)

    assert suited("mnist_5k train") == suited("tfds:mnist test") == suited("mnist train[50000:]") == MNIST()
    assert suited("fashion_mnist test") == FashionMNIST() and suited("stacked_mnist train", 3) == StackedMNIST()
    assert suited("photos train") is suited("mnist photos train") is suited("quickdraw/cat train") is None
    assert not Evaluation().has_features_for(REALS) and Evaluation(features=RawPixels()).has_features_for(REALS)
    digits = Dataset(REALS.examples, name="mnist train")
    assert Evaluation(metrics={"p": Parzen()}).scorer(digits).protocols["p"]["features"] == "raw"


def test_a_named_mixture_needs_no_settings():
    metrics = {"modes": Modes(), "near": NearModes(), "kl": ModeKL(), "parzen": Parzen(sigmas=(0.02,))}
    scorer = Evaluation(metrics=metrics).scorer(load("gaussians25", split="test[:500]"))
    data = load("gaussians25", split="train[:5000]")
    found = values(scorer(data.examples[data.labels < 20]))
    assert found["modes"] == 20 and found["kl"] == pytest.approx(np.log(25 / 20)) and found["parzen"] < -10
    assert found["near"] == pytest.approx(1 - np.exp(-4.5), abs=0.005)


@pytest.fixture(scope="module")
def digits():
    data = load("mnist_5k")
    order = np.random.RandomState(0).permutation(len(data))
    return data.examples[order], data.labels[order]


def test_the_digit_classifier_reads_digits_at_any_size_and_stacked(digits):
    images, labels = (x[:750] for x in digits)
    large = images[:250].repeat(2, axis=1).repeat(2, axis=2).repeat(3, axis=3)
    assert np.mean(MNIST().load().apply(large).logits.argmax(axis=1) == labels[:250]) > 0.98
    stacked = StackedMNIST().load().apply(images.reshape(250, 3, 28, 28).transpose(0, 2, 3, 1))
    assert stacked.vectors.shape == (250, 384) and np.mean(stacked.logits.argmax(axis=2).ravel() == labels) > 0.98


def test_the_fashion_classifier_on_its_test_split():
    try:
        data = load("/usr/share/datasets/fashion-mnist", split="test")
    except InputError:
        pytest.skip("needs Debian's dataset-fashion-mnist")
    assert default_features(data.summary) == FashionMNIST()
    logits = np.concatenate([FashionMNIST().load().apply(x).logits for x in np.split(data.examples[:1000], 4)])
    assert np.mean(logits.argmax(axis=1) == data.labels[:1000]) > 0.9


def test_scores_follow_blur_noise_and_dropped_classes(digits):
    images, labels = (x[1000:] for x in digits)
    metrics = {"frechet": Frechet(), "kid": KID(subsets=1), "precision": Precision(), "recall": Recall()}
    scorer = Evaluation(features=MNIST(), metrics=metrics).scorer(Dataset(digits[0][:1000]))
    some, noise = images[:500], np.random.RandomState(0).randn(500, 28, 28, 1)

    def blurred(radius):
        return np.stack([Image.fromarray(x[..., 0]).filter(ImageFilter.GaussianBlur(radius)) for x in some])[..., None]

    for sets in (
        map(blurred, (0, 1, 2)),
        [(some + deviation * noise).clip(0, 255).astype(np.uint8) for deviation in (0, 60, 120)],
        [images[labels < kept][:500] for kept in (10, 6, 2)],
    ):
        found = [values(scorer(fakes)) for fakes in sets]
        assert all(a[name] < b[name] for a, b in pairwise(found) for name in ("frechet", "kid"))
    assert [row["recall"] / found[0]["recall"] for row in found] == pytest.approx([1, 0.6, 0.2], abs=0.1)
    assert all(row["precision"] > found[0]["precision"] - 0.05 for row in found)
    for rubbish in (0 * some, (255 * (noise > 0)).astype(np.uint8), blurred(4)):
        assert scorer(rubbish)["precision"].value < 0.1
