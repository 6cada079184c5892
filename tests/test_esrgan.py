"""ESRGAN's networks, its two stages, and the perceptual term."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxgan.experiments import esrgan
from jaxgan.experiments.papers.esrgan import bicubic

from jaxgan import InputError, Perceptual
from jaxgan.networks import RRDBGenerator, VGGDiscriminator
from jaxgan.training import checks


def test_the_networks_have_the_sources_parameters_at_any_size():
    def count(network, *inputs):
        output, variables = jax.eval_shape(lambda: network.init_with_output(jax.random.key(0), *inputs, True))
        return output.shape, sum(x.size for x in jax.tree.leaves(variables["params"]))

    generator = esrgan.experiment.generator.network
    assert count(generator, None, np.zeros((2, 5, 7, 3), "float32"), (128, 128, 3)) == ((2, 20, 28, 3), 16_697_987)
    for size in ((128, 128), (20, 200)):
        assert count(VGGDiscriminator(), np.zeros((2, *size, 3), "float32"), None) == ((2,), 14_499_401)


def test_the_generators_skip_is_pillows_bicubic_enlargement():
    small = np.random.RandomState(0).randint(64, 192, (1, 5, 6, 3), np.uint8)
    network, inputs = RRDBGenerator(2, 1, 1, 1, bicubic=True), (None, small.astype("float32"), (3,), False)
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), *inputs))
    found = jax.jit(lambda: network.apply(jax.tree.map(jnp.zeros_like, shapes), *inputs))()
    np.testing.assert_allclose(found, bicubic(small, 10, 12), atol=1.2)  # Pillow rounds twice


def test_the_perceptual_term():
    term = partial(Perceptual, 0.5, lambda x: {"same": x, "squares": x**2, "unused": 100 * x})
    record = SimpleNamespace(real=np.array([1.0, 2.0]), fake=np.array([3.0, 1.0]))
    assert term(("same", "squares"))(record) == 0.5 * (1.5 + 5.5)
    with pytest.raises(InputError, match=r"no map square\. Did you mean squares"):
        term(("square",))(record)


def test_the_first_stage_is_l1_alone_and_the_second_has_the_sources_weights():
    first, second = (esrgan.experiment.updates(step) for step in (999_999, 1_000_000))
    assert [(phase.generator, phase.discriminator) for phase in first + second] == [(("l1",), False), (True, True)]
    black_for_white = SimpleNamespace(real=np.ones(3), fake=-np.ones(3))
    l1 = esrgan.experiment.generator.terms["l1"](black_for_white)
    assert (first[0].scale * l1, l1) == pytest.approx((1, 0.01))
    generator, discriminator = esrgan.loss(jnp.zeros(2), jnp.zeros(2))
    assert (generator, sum(discriminator.values())) == pytest.approx((0.005 * np.log(2), np.log(2)))


def test_a_run_that_ends_in_the_first_stage_is_allowed_and_told_so(capsys):
    checks.mention_late_players(esrgan.experiment)
    assert not capsys.readouterr().err
    checks.check_terms_are_used(short := replace(esrgan.experiment, steps=2_000))
    checks.mention_late_players(short)
    assert "pixel_steps=1000000) first trains the discriminator" in capsys.readouterr().err
