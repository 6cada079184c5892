"""The rewriting of products with large kernels, against plain differentiation."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxgan.experiments.tfgan_mnist import experiment

import jaxgan
from jaxgan import Phase
from jaxgan.game import step
from jaxgan.game.objective import Update
from jaxgan.networks import DenseDiscriminator, DenseGenerator
from jaxgan.shard import Shard
from jaxgan.training import cpu_gradients


@pytest.mark.parametrize("width", [96, 80], ids=["square", "oblong"])
def test_a_critic_with_a_penalty_gets_the_plain_gradient_from_fewer_products(monkeypatch, width):
    if jax.default_backend() != "cpu":
        pytest.skip("Only a CPU's products are rewritten.")
    critic = replace(experiment.discriminator, network=DenseDiscriminator((96, width), jnp.tanh))
    game = replace(
        experiment, generator=replace(experiment.generator, network=DenseGenerator(())), discriminator=critic
    )
    batch, key = jaxgan.Batch(np.random.RandomState(0).randn(3, 5).astype("float32")), jax.random.key(0)
    state = jax.jit(lambda: jaxgan.init(game, batch))()

    def gradient(large):
        def differentiate():
            inputs = step.draw_inputs(game, batch, key, Shard())
            return step._gradient(Update("discriminator", game, Phase(discriminator=True), state, inputs, key, Shard()))

        monkeypatch.setattr(cpu_gradients, "LARGE", large)
        lowered = jax.jit(lambda: cpu_gradients.tuning_for(state)(differentiate)).lower()
        lines = [line for line in lowered.as_text().splitlines() if "dot_general" in line]
        products = sum(line.endswith((f"<96x{width}xf32>", f"<{width}x96xf32>")) for line in lines)
        return lowered.compile()(), products, "_kernel_first" in lowered.as_text()

    (plain, *before), (tuned, *after) = gradient(10**9), gradient(5_000)
    assert (before, after) == ([3, False], [1, True])
    for ours, theirs in zip(jax.tree.leaves(tuned), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
