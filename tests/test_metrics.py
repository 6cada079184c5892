"""The statistics, against closed forms, published values and plain implementations that hold every pair."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgan import InputError
from jaxgan.metrics import (
    KID,
    ClassifierScore,
    Coverage,
    Density,
    Features,
    Frechet,
    Mixture,
    ModeKL,
    Modes,
    NearModes,
    Parzen,
    Precision,
    Recall,
    nearest,
    pairs,
    parzen_likelihood,
)
from jaxgan.metrics.metric import FewSamples

pytestmark = pytest.mark.filterwarnings("ignore::jaxgan.metrics.metric.FewSamples")
BALLS = (Precision(), Recall(), Density(), Coverage())


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(pairs, "TILE", 37)


def normal(*shapes, seed=0):
    random = np.random.RandomState(seed)
    return [random.randn(*shape).astype(np.float32) for shape in shapes]


def cdist(a, b):
    return np.linalg.norm(a[:, None].astype(float) - b, axis=2)


def classified(logits):
    return Features(np.zeros((len(logits), 1)), np.asarray(logits, np.float32))


def test_reference_values():
    real, fake = np.repeat([[2, 1], [1, 1]], 50, axis=0), np.repeat([[9, 9], [2, 9]], 50, axis=0)
    assert Frechet()(fake, real) == pytest.approx(89.091, abs=1e-3)
    real, fake = normal((512, 256), (512, 256))
    assert Frechet()(fake, real) == pytest.approx(65.7427237, rel=1e-7)
    assert KID(subsets=1)(fake * 1.1 + 0.05, real) == pytest.approx(0.00838861, abs=1e-8)
    logits = [[1, 2] * 500 + [4], [4, 5] * 500 + [6]]
    assert ClassifierScore(splits=1)(classified(logits)) == pytest.approx(1.0008087799, abs=1e-9)


def test_values_of_torch_fidelity_and_prdc():
    """`benchmarks/check_statistics.py` prints these, from torch-fidelity 0.4.0 and prdc 0.2."""
    real, fake, logits = normal((400, 16), (300, 16), (300, 10))
    fake = 1.1 * fake + 0.2
    metrics = Frechet(), KID(subset_size=100), KID(subsets=3, subset_size=50), *BALLS
    found = [metric(fake, real) for metric in metrics] + [ClassifierScore()(classified(3 * logits))]
    theirs = [1.2620695, 0.13860091, 0.12251687, 0.63333333, 0.82999998, 0.666, 0.8475, 3.8053014]
    assert found == pytest.approx(theirs, rel=1e-5)


def test_frechet_of_correlated_features():
    x, y, a, b = normal((200, 6), (150, 6), (6, 6), (6, 6))
    x, y = (x @ a + 1000).astype(float), (y @ b + 1001).astype(float)
    c, d = np.cov(x.T), np.cov(y.T)
    expected = np.square(x.mean(0) - y.mean(0)).sum() + np.trace(c + d) - 2 * np.sqrt(np.linalg.eigvals(c @ d)).sum()
    assert Frechet()(x, y) == pytest.approx(expected, rel=1e-9)


@settings(max_examples=25)
@given(st.integers(6, 90), st.integers(6, 90), st.integers(1, 5), st.integers(1, 5), st.sampled_from([0, 1e4]))
def test_balls_agree_with_all_pairs(fakes, reals, width, k, offset):
    fake, real = (x.astype(float) + offset for x in normal((fakes, width), (reals, width)))
    fake_radii, real_radii = (np.sort(cdist(x, x))[:, k] for x in (fake, real))
    across = cdist(fake, real)
    inside = across < real_radii
    expected = (
        inside.any(1).mean(),
        (fake_radii > across.T).any(1).mean(),
        inside.sum(1).mean() / k,
        inside.any(0).mean(),
    )
    assert [type(metric)(k)(fake, real) for metric in BALLS] == pytest.approx(expected)
    rows, distances = nearest(fake, real)
    assert (rows == across.argmin(1)).all() and distances == pytest.approx(across.min(1), abs=1e-7)


def test_identical_sets_and_sets_changed_in_place():
    (x,) = normal((100, 8))
    y = x.copy()
    assert 0 <= Frechet()(x, y) < 1e-9
    assert [metric(x, y) for metric in BALLS] == [1, 1, 1, 1]
    y += 100
    assert [metric(x, y) for metric in BALLS] == [0, 0, 0, 0]


def test_constant_fakes_and_too_few_samples():
    (real,) = normal((20, 64))
    constant = np.ones((10, 64))
    with pytest.warns(FewSamples, match="10 samples .* 64 features"):
        found = Frechet()(constant, real)
    assert found == pytest.approx(np.square(real.mean(0) - 1).sum() + real.var(0, ddof=1).sum())
    assert 0 <= Frechet()(real, real) < 1e-4 and Frechet()(constant, constant) == 0
    assert KID()(constant, real) > 0 and Recall()(constant, real) == 0 and np.isfinite(Parzen()(constant, real))
    with pytest.raises(InputError, match="at least 6"):
        Coverage()(constant[:5], real)


@pytest.mark.parametrize("metric", [Frechet(), KID(), Precision(), Parzen(), ClassifierScore(), Modes()])
def test_nan_features_are_an_error(metric):
    x, logits = normal((50, 4), (50, 3))
    x[49, 3] = np.nan
    with pytest.raises(InputError, match="NaN"):
        metric(Features(x, logits), Features(logits, logits))


@pytest.mark.parametrize("make", [lambda: KID(subsets=0), lambda: Recall(k=1.5), lambda: Parzen(sigmas=(0.0,))])
def test_bad_settings(make):
    with pytest.raises(InputError, match="must be"):
        make()


def test_sorted_classes_score_as_shuffled_ones():
    logits = 1000 * np.eye(10).repeat(500, axis=0)
    shuffled = np.random.RandomState(0).permutation(logits)
    assert ClassifierScore()(classified(logits)) == pytest.approx(ClassifierScore()(classified(shuffled)), rel=0.005)
    assert ClassifierScore(splits=1)(classified(logits)) == pytest.approx(10)


def test_parzen_chooses_sigma_on_validation_data_alone():
    centres, test, validation = normal((80, 3), (60, 3), (1100, 3))
    validation[1000:] += 50  # beyond the first 1,000, so they must not widen sigma

    def likelihoods(points, sigma):
        exponents = -np.square(cdist(points, centres)) / (2 * sigma**2)
        return np.logaddexp.reduce(exponents, axis=1) - np.log(80) - 1.5 * np.log(2 * np.pi * sigma**2)

    sigma = max(np.logspace(-1, 0, 10), key=lambda sigma: likelihoods(validation[:1000], sigma).mean())
    values = likelihoods(9 * test, sigma)
    expected = {"value": values.mean(), "error": values.std() / 60**0.5, "sigma": sigma}
    assert 0.1 < sigma < 1 and parzen_likelihood(centres, 9 * test, validation) == pytest.approx(expected)
    assert Parzen()(centres, validation) == pytest.approx(likelihoods(validation, sigma).mean())


def test_parzen_takes_images_as_0_to_1():
    black, white = np.zeros((2, 2, 2, 1), np.uint8), np.full((2, 2, 2, 1), 255, np.uint8)
    assert parzen_likelihood(black, white, white)["value"] == pytest.approx(-2 - 2 * np.log(2 * np.pi))


def test_modes_of_a_mixture():
    mixture = Mixture([[0, 0], [10, 0], [0, 10], [10, 10]], deviation=1)
    points = np.array([[0, 2.9], [0, 0], [10, 1], [2.2, 12.2]])  # the last is nearest to a mode, but 3.1 from it
    found = [metric(mixture)(points, points) for metric in (Modes, NearModes, ModeKL)]
    assert found == pytest.approx([2, 0.75, 0.5 * np.log(2)])


def test_modes_of_labels():
    real, fake = (classified(np.eye(3)[labels]) for labels in ([0, 0, 1, 2], [1, 2]))
    assert (Modes()(fake, real), ModeKL()(fake, real)) == pytest.approx((2, np.log(2)))
    assert np.isfinite(ModeKL()(real, fake))
    with pytest.raises(InputError, match="classifier"):
        Modes()(real.vectors, real.vectors)


def test_a_perfect_sampler_of_three_digits():
    random = np.random.RandomState(0)
    real, fake = (classified(np.eye(10)[random.randint(10, size=(26_000, 3))]) for _ in range(2))
    assert Modes()(fake, real) == 1000 and ModeKL()(fake, real) == pytest.approx(999 / 52_000, rel=0.1)
