"""The public layers, against Flax and NumPy, and on several devices."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from jaxgan import InputError, layers
from jaxgan.shard import SHARED_RNG, Shard

KEY = jax.random.key(0)


def noise(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape).astype("float32")


def assert_close(ours, theirs):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=5e-5 * np.abs(b).max(initial=0), strict=True)


def variables_of(layer, x):
    return jax.tree.map(lambda leaf: noise(*leaf.shape), jax.eval_shape(layer.init, KEY, x))


def assert_same_layer(ours, theirs, x, before_theirs=lambda x: x):
    """Compares the values and the gradients, at parameters of Flax's names and shapes."""

    def results(apply, variables, x):
        y, pull_back = jax.vjp(apply, variables, x)
        return y, pull_back(noise(*y.shape))

    applies = ours.apply, lambda variables, x: theirs.apply(variables, before_theirs(x))
    assert_close(*jax.jit(lambda *inputs: [results(f, *inputs) for f in applies])(variables_of(theirs, x), x))


# The size, the taps, the stride and the dilation.
AXIS = st.tuples(st.integers(3, 12), st.integers(1, 3), st.integers(1, 3), st.integers(1, 4))


@settings(max_examples=4)
@given(st.lists(AXIS, min_size=1, max_size=2), st.sampled_from(["SAME", "VALID", "REFLECT"]), st.just(1))
@example([(7, 2, 1, 3), (8, 3, 2, 2)], "SAME", 1)
@example([(2, 3, 1, 3), (7, 2, 2, 1)], "REFLECT", 1)  # more padding than image
@example([(11, 3, 1, 2)], "VALID", 2)
@example([(4, 3, 1, 4)], "VALID", 1)  # no output
def test_conv_equals_flaxs(axes, padding, groups):
    size, kernel, strides, dilation = zip(*axes, strict=True)
    ours = layers.Conv(4, kernel, strides, padding, groups=groups, kernel_dilation=dilation)
    theirs = nn.Conv(4, kernel, strides, padding, feature_group_count=groups, kernel_dilation=dilation)
    assert_same_layer(ours, theirs, noise(2, *size, 2))


@pytest.mark.parametrize(("taps", "stride", "padding"), [(5, 4, "SAME"), (4, 2, "VALID")])
def test_conv_transpose_of_a_signal_equals_flaxs(taps, stride, padding):
    theirs = nn.ConvTranspose(3, (taps,), (stride,), padding, transpose_kernel=True)
    assert_same_layer(layers.ConvTranspose(3, taps, stride, padding), theirs, noise(2, 5, 2))


@pytest.mark.parametrize("taps", [2, 5])
def test_upsampling_a_signal_repeats_its_samples(taps):
    assert_same_layer(layers.UpsampleConv(3, taps), nn.Conv(3, taps), noise(2, 5, 2), lambda x: x.repeat(2, axis=1))


@pytest.mark.parametrize("size", [(6,), (4, 5)])
def test_layers_export_with_an_open_batch(size):
    network = nn.Sequential(
        [
            layers.Conv(2, 3, padding="REFLECT", kernel_dilation=2),
            layers.Conv(2, 2, 2, groups=2, kernel_dilation=3),
            layers.ConvTranspose(2, 3, 2),
            layers.UpsampleConv(2, 3),
            layers.Noise(),
        ]
    )
    x = noise(3, *size, 2)
    variables = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.5, "float32"), jax.eval_shape(network.init, KEY, x))
    apply = jax.jit(lambda x: network.apply(variables, x, rngs={"params": jax.random.key(1)}))
    open_batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("n"), *x.shape[1:]), x.dtype)
    assert_close(jax.export.export(apply)(open_batch).call(x), apply(x))


@pytest.mark.parametrize(
    ("layer", "shape", "message"),
    [
        (layers.Conv(2, 3), (2, 4), "images .NHWC. or signals"),
        (layers.Conv(2, (3, 3)), (4, 4, 1), "kernel_size"),
        (layers.Conv(2, 3, kernel_dilation=0), (2, 4, 1), "kernel_dilation"),
        (layers.ConvTranspose(2, 3, padding="REFLECT"), (2, 4, 1), "padding"),
        (layers.MinibatchStd(features=2), (4, 3), "2 features"),
        (layers.MinibatchStd(0), (4, 3), "at least 1"),
    ],
)
def test_what_does_not_fit_is_refused(layer, shape, message):
    with pytest.raises(InputError, match=message):
        jax.eval_shape(layer.init, KEY, noise(*shape))


def on_devices(devices, function, x):
    """Applies `function` to each device's rows, and stacks the results."""
    with Shard("devices").made_current():
        return jax.vmap(function, axis_name="devices")(x.reshape(devices, -1, *x.shape[1:]))


def test_noise_is_standard_fresh_and_the_same_on_any_number_of_devices():
    def draw(x):
        def twice(module):
            return jnp.stack([layers.normal(module, x.shape), layers.normal(module, x.shape)], axis=1)

        return layers.Noise().apply({}, method=twice, rngs={SHARED_RNG: KEY})

    whole, split = jax.jit(lambda x: (draw(x), on_devices(3, draw, x)))(noise(6, 500))
    np.testing.assert_array_equal(split.reshape(whole.shape), whole)
    np.testing.assert_allclose(np.cov(whole.reshape(12, -1)), np.eye(12), atol=0.2)


def test_the_noise_layer_starts_at_zero_and_shares_one_map_among_channels():
    @jax.jit
    def results(x):
        start, variables = layers.Noise().init_with_output(KEY, x)
        return start, variables, layers.Noise().apply({"params": {"strength": jnp.float32(3)}}, x, rngs={"params": KEY})

    start, variables, y = results(np.zeros((2, 8, 8, 4, 2), jnp.bfloat16))
    assert variables == {"params": {"strength": 0}} and not np.any(start) and y.dtype == jnp.bfloat16
    y = np.asarray(y, "float32")
    np.testing.assert_array_equal(y[..., 0], y[..., 1])
    assert y.std() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(("shape", "groups"), [((8, 2, 3, 4), 2), ((6, 5, 4), 2), ((5, 4), 5), ((2, 4), 1)])
def test_minibatch_std_is_that_of_strided_groups(shape, groups):
    x = noise(*shape)
    y = np.asarray(jax.jit(layers.MinibatchStd(4, 2).apply)({}, x))
    np.testing.assert_array_equal(y[..., :4], x)
    for index in range(len(x)):
        deviation = np.sqrt(x[index % groups :: groups].var(axis=0) + 1e-8)
        expected = [deviation[..., :2].mean(), deviation[..., 2:].mean()]
        np.testing.assert_allclose(y[index, ..., 4:], np.broadcast_to(expected, (*shape[1:-1], 2)), rtol=1e-5)


def test_minibatch_std_has_the_same_two_derivatives_on_any_number_of_devices():
    def logits(w, x):
        return jnp.sin(layers.MinibatchStd().apply({}, x * w)).sum(axis=(1, 2))

    def r1(w, x):
        gradients = jax.grad(lambda x: logits(w, x).sum())(x)
        return jnp.mean(gradients**2), (logits(w, x), gradients)

    @jax.jit
    def results(w, x):
        step = partial(jax.grad(r1, has_aux=True), w)
        second, rows = on_devices(4, step, x)
        return (second.mean(axis=0), jax.tree.map(jnp.concatenate, rows)), step(x)

    assert_close(*results(noise(3), noise(8, 2, 3)))


def test_instance_norm_has_pytorchs_formula():
    x, layer = 0.01 * noise(2, 4, 5, 3), layers.InstanceNorm(1e-5, use_bias=False, use_scale=False)
    expected = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    assert_close(jax.jit(layer.apply)({}, x), expected)
