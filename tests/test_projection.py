"""Projection, and truncation in w, on a generator so simple that the answers are known."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import least
import numpy as np
import pytest
from PIL import Image

import jaxgan
from jaxgan import layers
from jaxgan.plots import pictures
from jaxgan.sampling import projection
from jaxgan.sampling.inference import DataRows, Inference

PATTERNS = 0.06 * np.random.RandomState(0).randn(2, 3, 8, 8, 1).astype("float32")
OFFSETS = np.array([[3, 0, 0], [0, -3, 0]], "float32")


class Styled(nn.Module):
    """w is gain * z² plus a class's offset, so its mean is gain plus that offset, and is not the w of z = 0."""

    @nn.compact
    def mapping(self, z, labels):
        return self.param("gain", lambda _: 1.0) * z**2 + labels @ OFFSETS

    def synthesis(self, styles, shape):
        noise = layers.normal(self, (len(styles), 1, 8, 1))
        return jnp.tensordot(styles, PATTERNS) + 0.1 * noise

    def num_styles(self, shape):
        return 2

    def __call__(self, z, labels, shape, train):
        return self.synthesis(jnp.stack([self.mapping(z, labels)] * 2, axis=1), shape)


class Critic(least.Critic):
    def __call__(self, x, labels, train):
        return super().__call__(x, labels, train) + labels[:, 0]


experiment = replace(
    least.experiment,
    data=jaxgan.Dataset(np.zeros((8, 8, 8, 1), "uint8"), np.arange(8) % 2, ("cat", "dog")),
    generator=jaxgan.Player(Styled(), jaxgan.Call(least.optax.sgd, learning_rate=10.0)),
    discriminator=jaxgan.Player(Critic(), least.sgd),
    latent=jaxgan.Normal(3),
    conditional=True,
    ema=0.9,
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return jaxgan.train(experiment, tmp_path_factory.mktemp("styled"))


def error(a, b):
    return np.abs(a.astype(int) - b).mean()


def test_truncation_moves_w_toward_the_mean_of_its_class_for_the_weights_in_use(run):
    z, labels, gains = run.latents(20), run.labels(20), []
    for opened in (run, jaxgan.load(run.path, raw=True)):
        gains.append(gain := opened.calibrated.params["gain"])
        np.testing.assert_allclose(opened.calibrated.stats["truncation"]["w_avg"], gain + OFFSETS, atol=0.1 * gain)
    assert abs(gains[0] / gains[1] - 1) > 0.2
    # The picture is linear in w, and the noise is the same.
    w_avg = run.calibrated.stats["truncation"]["w_avg"][labels]
    moved = np.tensordot(-0.75 * (gains[0] * z**2 + OFFSETS[labels] - w_avg), PATTERNS.sum(axis=0), 1)
    expected = run.decode(run.generator(z, labels) + moved).astype(int)
    np.testing.assert_allclose(run.sample(20, truncation=0.25), expected, atol=1)


def test_labels_that_are_numbers_each_have_their_own_mean_of_w():
    numbers = replace(experiment, data=jaxgan.Dataset(np.zeros((8, 8, 8, 1), "uint8"), np.eye(8, 2)), standardize=False)
    inference = Inference(numbers, numbers.data.data.summary, 64, DataRows())
    weights, labels = jaxgan.game.state.Weights({"gain": 1.0}, {}), np.float32([[0.5, 0], [1, 2]])
    w = jax.jit(inference._truncated)(weights, np.zeros((2, 3), "float32"), labels, 0.0)
    np.testing.assert_allclose(w, 1 + labels @ OFFSETS, atol=0.1)


def test_an_export_truncates_in_w_and_says_that_it_cannot_project(run, cli):
    jaxgan.export(run, "export")
    found = jaxgan.load("export").sample(70, 1, "dog", 0.3)
    np.testing.assert_allclose(found, run.sample(70, 1, "dog", 0.3).astype(int), atol=1)
    assert "Project with its run" in cli("project", "export", "a.png", "--out", "b.png", code=2)
    scoring = {"features": "raw", "metrics": {"spread": lambda fake, real: fake.vectors.var(axis=0).mean()}, "count": 9}
    whole, truncated = (jaxgan.evaluate(run, truncation=t, **scoring)["spread"] for t in (1, 0.3))
    assert truncated.value < whole.value and truncated.protocol == whole.protocol | {"truncation": 0.3}


def test_samples_come_back_with_their_w_their_class_and_their_noise(run):
    images, labels = run.sample(3, seed=1, label=[0, 1, 0]), np.array([0, 1, 0])
    found = run.project(images, steps=200)
    assert error(found.images, images) < 1 < 5 < error(run.generate(found.latents), images)
    np.testing.assert_array_equal(found.labels, labels)
    w = run.generator.mapping(run.latents(3, seed=1), run.encode_labels(labels))
    np.testing.assert_allclose(found.latents, np.stack([w, w], axis=1), atol=0.2)
    np.testing.assert_array_equal(run.generate(found.latents, found.labels, found.noise), found.images)
    for alone, among_others in zip(run.project(images[2:], steps=200), found, strict=True):
        np.testing.assert_array_equal(alone, among_others[2:])


def test_only_w_plus_finds_mixed_styles(run):
    styles = np.float32([[[4, 0, 2], [3, 2, 0]]])
    image = run.generate(styles)
    assert error(run.project(image, steps=200).images, image) > 3
    np.testing.assert_allclose(run.project(image, steps=200, space="w+").latents, styles, atol=0.2)


def test_the_command_takes_the_datas_own_classes_by_name(run, cli):
    images = run.sample(2, label="cat")
    np.savez("dogs.npz", images=images.repeat(3, axis=3), labels=["dog", "dog"])
    cli("project", run.path, "dogs.npz", "--space", "z", "--steps", 20, "--out", "found.npz")
    found = np.load("found.npz")
    assert found["labels"].tolist() == [1, 1] and found["latents"].shape == (2, 3)
    np.testing.assert_array_equal(run.generate(found["latents"], found["labels"], found["noise"]), found["images"])


def test_a_uniform_latent_stays_in_its_range(finished, cli):
    run = jaxgan.load(finished)
    images = np.concatenate([run.sample(1, seed=1), np.full((1, 4, 4, 1), 255, "uint8")])
    found = run.project(images, steps=100)
    np.testing.assert_allclose(found.latents[:, 0], [run.latents(1, seed=1)[0, 0], 1], atol=0.02)
    assert found.latents.max() <= 1 and found.labels is None and found.noise is None
    np.testing.assert_array_equal(run.generate(found.latents), found.images)

    Image.new("RGB", (30, 20), "white").save("white.jpg")
    cli("project", finished, "white.jpg", "--steps", 100, "--out", "pair.png")
    np.testing.assert_array_equal(Image.open("pair.png"), pictures.grid(np.stack([images[1], found.images[1]]))[..., 0])


def test_codes_stay_and_a_sphere_is_kept_to():
    normal = np.random.RandomState(0).randn(1_000, 3)
    coded = np.c_[normal[:, 0] > 0, normal[:, 0] <= 0, np.linspace(-1, 1, 1_000), normal[:, 1:]]
    sphere = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    found = projection._Spread.of(coded, is_bounded=True).confined(np.float32([0, 1, 2, 0, 0]))
    np.testing.assert_allclose(found, [0, 1, 1, 0, 0], atol=0.01)
    found = projection._Spread.of(sphere, is_bounded=True).confined(np.float32([0.3, 0.4, 0]))
    np.testing.assert_allclose(found, [0.6, 0.8, 0], atol=1e-4)


def test_bad_input_is_named(run, cli):
    assert "Name a .png or .npz" in cli("project", run.path, "a.npy", "--out", "a.gif", code=2)
    assert "Leave out image_size" in cli("project", run.path, "a.npy", "image_size=4", "--out", "a.png", code=2)
    images = np.zeros((10_001, 8, 8, 1), "uint8")
    for arguments, message in [
        ((images,), "From 1 to 10,000 pictures"),
        ((images[:1] / 255,), "uint8 batch like the data"),
        ((images[:1], "cow"), "no class cow"),
        ((images[:1], "cat", 0), "steps must be"),
        ((images[:1], "cat", 1, "s"), "has no space s"),
    ]:
        with pytest.raises(jaxgan.InputError, match=message):
            run.project(*arguments)
