"""The networks of `images`, Projected GAN and BigGAN, against PyTorch and the published counts."""

import jax
import network_references as references
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jaxgan import InputError, layers
from jaxgan.networks import (
    BigGANDiscriminator,
    BigGANGenerator,
    FastGANGenerator,
    FeatureDiscriminator,
    ProjectedDiscriminator,
    SkipGenerator,
)


@pytest.mark.parametrize("name", references.CASES)
def test_outputs_and_gradients_agree_with_pytorch(name, monkeypatch):
    monkeypatch.setattr(layers, "normal", references.noise)
    (network, _, arguments), (variables, x) = references.CASES[name], references.inputs(name)

    def total(params, x):
        output, _ = network.apply(variables | {"params": params}, x, *arguments, True, mutable="batch_stats")
        return (output * references.seeded("cotangent", output.shape)).sum(), output

    (by_params, by_input), output = jax.device_get(jax.jit(jax.grad(total, (0, 1), True))(variables["params"], x))
    with np.load(references.PATH) as kept:
        for part, found in references.summary(output, flatten_dict(by_params, sep="/"), by_input).items():
            expected = kept[f"{name}_{part}"]
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5 * abs(expected).max(), err_msg=part)


def traced(network, shape, *arguments):
    """The output and the variables, as shapes."""
    return jax.eval_shape(
        lambda: network.init_with_output(jax.random.key(0), np.zeros(shape, "float32"), None, *arguments, True)
    )


def test_the_heavy_generator_has_the_published_number_of_parameters():
    _, variables = traced(FastGANGenerator(heavy=True), (2, 256), (256, 256, 3))
    assert sum(x.size for x in jax.tree.leaves(variables["params"])) == 105_684_175


def test_images_need_not_be_square_or_even():
    assert traced(FastGANGenerator(1), (2, 4), (75, 131, 1))[0].shape == (2, 75, 131, 1)
    assert traced(BigGANGenerator((4, 4), 1), (2, 4), (5, 7, 1))[0].shape == (2, 5, 7, 1)
    logits, _ = traced(ProjectedDiscriminator(references.backbone, ("map2", "map4"), 1, 0), (2, 9, 21, 1))
    assert logits.shape == (2, 2 * 3)  # each head ends on a map of 3x6
    assert traced(SkipGenerator(1), (2, 4), (75, 131, 1))[0].shape == (2, 75, 131, 1)
    logits, _ = traced(FeatureDiscriminator(references.backbone, ("map2", "map4"), 1, 0), (2, 9, 21, 1))
    assert logits.shape == (2, 3 * 3 * 6)  # each of three heads is repeated to the largest one's 3x6


@pytest.mark.parametrize(
    ("network", "arguments", "message"),
    [
        (ProjectedDiscriminator(references.backbone), [(2, 8, 8, 3)], r"backbone's maps \['map2', 'map4'\]"),
        (ProjectedDiscriminator(references.backbone), [(2, 8)], "takes images"),
        (FastGANGenerator(0), [(2, 8), (8, 8, 3)], "width and embedding"),
        (BigGANGenerator(), [(2, 6), (8, 8, 3)], "multiple of the 4 entries of channels, not 6"),
        (BigGANDiscriminator(attention=5), [(2, 8, 8, 3)], "attention is None or from 1 to 4"),
    ],
)
def test_mistakes_are_named(network, arguments, message):
    with pytest.raises(InputError, match=message):
        traced(network, *arguments)
