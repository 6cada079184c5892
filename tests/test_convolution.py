from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax import lax

from jaxgan import InputError, layers
from jaxgan.convolution import conv, conv_transpose, forms, primitive, winograd

LAYOUT = ("NHWC", "HWIO", "NHWC")
lax_conv = partial(lax.conv_general_dilated, dimension_numbers=LAYOUT)
lax_transpose = partial(lax.conv_transpose, dimension_numbers=LAYOUT, transpose_kernel=True)


def normal(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape).astype("float32")


def assert_close(ours, theirs):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=5e-5 * np.abs(b).max())


def derivatives(function, x, w):
    """The value, the gradients, and the gradients of a penalty on those."""
    gradient = jax.grad(lambda x, w: jnp.sum(jnp.sin(function(x, w))), (0, 1))
    second = jax.grad(lambda x, w: sum(jnp.sum(g**2) for g in gradient(x, w)), (0, 1))
    return jax.jit(lambda x, w: (function(x, w), gradient(x, w), second(x, w)))(x, w / np.sqrt(w[..., 0].size))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


FORMS = [forms.patches, forms.shifts, forms.channels_last, forms.unstrided(forms.mirrored(forms.patches))]


@settings(max_examples=8)
@given(pairs(5, 11), pairs(1, 5), pairs(1, 3), st.sampled_from(["SAME", "VALID"]), pairs(1, 4))
@example((1, 2), (5, 4), (2, 2), "SAME", (2, 3))  # smaller than the kernel
@example((8, 7), (1, 2), (3, 3), "SAME", (1, 4))  # a kernel narrower than the stride
@example((8, 9), (3, 2), (2, 3), "VALID", (7, 2))  # pixels that no output sees
@example((9, 6), (5, 5), (1, 1), "SAME", (4, 4))  # all of Winograd's points
def test_every_form_gives_each_operand_as_lax_does(size, kernel, strides, padding, tile):
    geometry = primitive._geometry((2, *size, 2), (*kernel, 2, 3), strides, padding)

    def solved(form, x, w, y):
        return [form(*known, unknown, geometry) for unknown, known in enumerate([(w, y), (x, y), (x, w)])]

    tuned = [*FORMS, winograd.Winograd(forms.X, tile), winograd.Winograd(forms.Y, tile)]
    every = jax.jit(lambda *operands: [solved(form, *operands) for form in [forms.direct, *tuned]])
    plain, *others = every(*(normal(*shape) for shape in geometry.shapes))
    assert_close(others, [plain] * len(tuned))


@settings(max_examples=2)
@given(pairs(5, 11), pairs(1, 5), pairs(1, 3), st.sampled_from(["SAME", "VALID"]), st.just((2, 3)))
@example((7, 6), (5, 5), (1, 1), "SAME", (128, 130))  # wide enough for Winograd's form
@example((1, 2), (5, 4), (2, 2), "SAME", (1, 1))  # smaller than the kernel
@example((8, 7), (3, 2), (3, 3), "SAME", (5, 1))  # few outputs
def test_values_and_two_derivatives_match_lax(size, kernel, strides, padding, channels):
    w = normal(*kernel, *channels)
    for ours, theirs, features in ((conv, lax_conv, channels[0]), (conv_transpose, lax_transpose, channels[1])):
        x = normal(2, *size, features)
        assert_close(*(derivatives(lambda x, w, f=f: f(x, w, strides, padding), x, w) for f in (ours, theirs)))


@pytest.mark.parametrize(
    ("size", "kernel", "strides", "padding"),
    [((5, 4), (3, 2), (1, 1), "SAME"), ((8, 9), (3, 2), (2, 3), "VALID"), ((2, 8), (5, 1), (2, 3), "SAME")],
)
def test_a_depthwise_convolution_and_two_derivatives_match_lax(size, kernel, strides, padding):
    x, w = normal(2, *size, 3), normal(*kernel, 1, 3)
    functions = conv, partial(lax_conv, feature_group_count=3)
    assert_close(*(derivatives(lambda x, w, f=f: f(x, w, strides, padding), x, w) for f in functions))


def test_a_depthwise_layer_takes_a_kernel_for_each_run_and_an_open_batch():
    x, w = normal(2, 5, 6, 3), normal(4, 3, 3, 1, 3)

    def ours(x, w):
        return layers.Conv(3, 3, 2, use_bias=False, groups=3).apply({"params": {"kernel": w}}, x)

    def gradients(function):
        return jax.jit(jax.vmap(jax.grad(lambda x, w: jnp.sum(function(x, w) ** 2), (0, 1)), (None, 0)))(x, w)

    theirs = partial(lax_conv, window_strides=(2, 2), padding="SAME", feature_group_count=3)
    assert_close(gradients(ours), gradients(theirs))
    open_batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("n"), *x.shape[1:]), x.dtype)
    assert_close(jax.export.export(jax.jit(ours))(open_batch, w[0]).call(x, w[0]), theirs(x, w[0]))


@pytest.mark.parametrize("overlapping", [forms.X, forms.Y])
def test_winograds_largest_tiles_stay_close_to_float64(overlapping):
    x, w = normal(2, 12, 12, 64), normal(3, 3, 64, 32)
    geometry = primitive._geometry(x.shape, w.shape, (1, 1), "VALID")
    found = jax.jit(winograd.Winograd(overlapping, (6, 6)), static_argnums=(2, 3))(x, w, forms.Y, geometry)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (3, 3), (1, 2))
    assert_close(found, np.einsum("bhwcij,ijco->bhwo", windows, w))


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0), (2, None)])
@pytest.mark.parametrize(("ours", "theirs"), [(conv, lax_conv), (conv_transpose, lax_transpose)])
def test_vmap_and_forward_mode_match_lax(ours, theirs, axes):
    x, w = (
        normal(*shape) if axis is None else np.moveaxis(normal(3, *shape), 0, axis)
        for shape, axis in zip([(2, 5, 6, 4), (3, 3, 4, 4)], axes, strict=True)
    )

    def results(function):
        mapped = jax.vmap(lambda x, w: function(x, w, (2, 2), "SAME"), axes)
        gradient = jax.grad(lambda x, w: jnp.sum(mapped(x, w) ** 2), (0, 1))
        return jax.jit(lambda x, w: (mapped(x, w), jax.jvp(gradient, (x, w), (x, w))))(x, w)

    assert_close(results(ours), results(theirs))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(layers.Conv, nn.Conv), (layers.ConvTranspose, partial(nn.ConvTranspose, transpose_kernel=True))],
)
def test_layers_have_the_parameters_and_results_of_flax(ours, theirs):
    x, key, options = normal(2, 7, 5, 3), jax.random.key(0), {"bias_init": nn.initializers.normal(1.0)}
    assert_close(
        ours(4, (5, 3), 2, **options).init_with_output(key, x),
        theirs(4, (5, 3), (2, 2), **options).init_with_output(key, x),
    )


@pytest.mark.parametrize("size", [1, (2, 3), 5])
def test_upsampling_is_fused_exactly(size):
    x, key = normal(2, 3, 4, 3), jax.random.key(0)
    plain = jax.jit(nn.Conv(2, size if size == (2, 3) else (size, size)).init_with_output)
    assert_close(
        jax.jit(layers.UpsampleConv(2, size).init_with_output)(key, x), plain(key, x.repeat(2, 1).repeat(2, 2))
    )


def lowered(function, platform, *shapes):
    traced = jax.jit(function).trace(*(jax.ShapeDtypeStruct(shape, "float32") for shape in shapes))
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(
    ("platform", "side", "convolves"), [("cpu", 16, False), ("cuda", 16, True), ("cuda", 4, False), ("tpu", 4, True)]
)
def test_the_form_goes_by_platform_and_shape(platform, side, convolves):
    shapes = (64, side, side, 256), (5, 5, 128, 256)
    program = lowered(lambda y, w: conv_transpose(y, w, (2, 2), "SAME"), platform, *shapes)
    assert ("stablehlo.convolution" in program) == convolves


def test_a_precision_that_is_set_while_tracing_reaches_the_gpu():
    def exact(x, w):
        with jax.default_matmul_precision("highest"):
            return conv(x, w, (1, 1), "SAME")

    with jax.default_matmul_precision("default"):
        assert "HIGHEST" in lowered(exact, "cuda", (1, 8, 8, 8), (3, 3, 8, 8))


def test_pytorch_style_padding_is_refused():
    with pytest.raises(InputError, match="SAME"):
        layers.Conv(4, 3, padding=1).init(jax.random.key(0), normal(1, 4, 4, 1))
