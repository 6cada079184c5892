"""The modern networks and their layers, against NumPy and Flax."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxgan import layers, networks
from jaxgan.networks.labels import spectrally

KEY = jax.random.key(0)
PAIRS = {
    "image": (networks.ImageGenerator(2), networks.ImageDiscriminator(2)),
    "sngan": (networks.SNGANGenerator((4, 2, 2)), networks.SNGANDiscriminator((2, 4, 4))),
    "r3gan": (networks.R3GANGenerator((4, 2, 2), 1, 2), networks.R3GANDiscriminator((4, 2, 2), 1, 2)),
}


def noise(*shape):
    return np.random.RandomState(len(shape)).randn(*shape).astype("float32")


@pytest.mark.parametrize("name", PAIRS)
@settings(max_examples=4)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]), st.booleans())
def test_any_size_works(name, height, width, channels, conditional):
    def both():
        labels = jnp.eye(2) if conditional else None
        fake, _ = PAIRS[name][0].init_with_output(KEY, jnp.ones((2, 3)), labels, (height, width, channels), True)
        return fake, PAIRS[name][1].init_with_output(KEY, fake, labels, True)[0]

    assert [x.shape for x in jax.eval_shape(both)] == [(2, height, width, channels), (2,)]


def test_conditional_batch_norm_starts_with_unit_gain_and_then_goes_by_class():
    x, labels, layer = 3 * noise(4, 2, 2, 3) + 1, np.eye(2)[[0, 1, 1, 0]], networks.ConditionalBatchNorm()
    y, variables = layer.init_with_output(KEY, x, labels, True)
    np.testing.assert_allclose(y, (x - x.mean((0, 1, 2))) / x.std((0, 1, 2)), atol=1e-4)
    variables["params"] = {
        "gain": {"kernel": np.full((2, 3), [[0], [1.0]])},
        "offset": {"kernel": np.full((2, 3), [[5.0], [0]])},
    }
    moved, _ = layer.apply(variables, x, labels, True, mutable=True)
    np.testing.assert_allclose(moved, [y[0] + 5, 2 * y[1], 2 * y[2], y[3] + 5], atol=1e-5)


def test_projection_adds_the_product_with_the_class_vector():
    features, classes = noise(4, 5), [2, 0, 1, 2]
    logits, variables = networks.Projection().init_with_output(KEY, features, np.eye(3)[classes], True)
    linear, vectors = (np.asarray(variables["params"][name]["kernel"]) for name in ("output", "classes"))
    np.testing.assert_allclose(logits, features @ linear[:, 0] + (features * vectors[classes]).sum(axis=1), atol=1e-5)


def test_spectral_normalisation_converges_to_the_largest_singular_value():
    class Normalised(nn.Module):
        @nn.compact
        def __call__(self, x):
            return spectrally(layers.Conv(4, 3, use_bias=False, name="conv"), True)(x)

    x, kernel = noise(1, 5, 5, 2), 7 * noise(3, 3, 2, 4)
    stats, params = Normalised().init(KEY, x)["batch_stats"], {"conv": {"kernel": kernel}}
    apply = jax.jit(lambda stats: Normalised().apply({"params": params, **stats}, x, mutable=["batch_stats"]))
    stats = {"batch_stats": stats}
    for _ in range(100):
        y, stats = apply(stats)
    unit = kernel / np.linalg.norm(kernel.reshape(-1, 4), 2)
    np.testing.assert_allclose(y, nn.Conv(4, (3, 3), use_bias=False).apply({"params": {"kernel": unit}}, x), atol=1e-4)


@pytest.mark.parametrize(("groups", "strides"), [(3, 1), (6, 2)])
def test_grouped_convolutions_equal_flaxs_to_the_second_derivative(groups, strides):
    x = noise(2, 5, 6, 6)
    ours, flaxs = layers.Conv(12, 3, strides, groups=groups), nn.Conv(12, (3, 3), strides, feature_group_count=groups)
    variables = flaxs.init(KEY, x)

    def penalty(layer, variables):
        return jnp.sum(jax.grad(lambda x: jnp.sin(layer.apply(variables, x)).sum())(x) ** 2)

    found = [jax.jit(jax.value_and_grad(penalty, 1), static_argnums=0)(layer, variables) for layer in (ours, flaxs)]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-3), *found)


def test_r3gans_blocks_start_as_the_identity_so_its_generator_is_linear():
    network, z = PAIRS["r3gan"][0], noise(2, 3)
    z = np.vstack([z, 2 * z[0] - z[1]])
    x = jax.jit(lambda: network.init_with_output(KEY, z, None, (8, 8, 1), True)[0])()
    assert np.ptp(x) > 0.1
    np.testing.assert_allclose(x[2], 2 * x[0] - x[1], atol=1e-5)


def test_with_labels_joins_maps_pixel_by_pixel_and_flattens_the_rest():
    image, signal = noise(2, 4, 4, 3), np.full((2, 8, 1), [[[2]], [[5]]], "float32")
    cases = [(image, 2 * image), (noise(2, 4, 3), signal), (noise(2, 3), image), (image, signal)]
    same, resized, vector, spread = jax.jit(lambda: [networks.with_labels(*case)[..., 3:] for case in cases])()
    np.testing.assert_array_equal(same, 2 * image)
    np.testing.assert_allclose(resized, signal[:, :4], rtol=1e-6)
    np.testing.assert_array_equal(vector, image.reshape(2, -1))
    np.testing.assert_array_equal(spread, np.broadcast_to(signal.reshape(2, 1, 1, 8), (2, 4, 4, 8)))


SHALLOW = {
    "conv": (networks.ConvGenerator((2,), 2), networks.ConvDiscriminator((2,), 2)),
    "dcgan": (networks.DCGANGenerator((2,)), networks.DCGANDiscriminator((2,))),
    "dense": (networks.DenseGenerator(()), networks.DenseDiscriminator(())),
    "image": PAIRS["image"],
    "sngan": (networks.SNGANGenerator((2, 2)), networks.SNGANDiscriminator((2,), 1)),
    "r3gan": (networks.R3GANGenerator((2,), 1, 4), networks.R3GANDiscriminator((2,), 1, 4)),
}


@pytest.mark.parametrize("name", SHALLOW)
def test_labels_may_be_images_or_signals(name):
    generator, discriminator = SHALLOW[name]

    def passes(image, signal):
        fake, _ = generator.init_with_output(KEY, jnp.ones((2, 3)), image, (4, 4, 1), True)
        return fake, *(discriminator.init_with_output(KEY, fake, labels, True) for labels in (image, signal))

    fake, (logits, variables), (others, _) = jax.eval_shape(passes, noise(2, 2, 2, 6), noise(2, 5, 2))
    assert (fake.shape, logits.shape, others.shape) == ((2, 4, 4, 1), (2,), (2,))
    if name != "dense":  # the first layer sees the image's channel and the condition's six
        assert variables["params"]["Dense_0" if name == "r3gan" else "Conv_0"]["kernel"].shape[-2] == 7
