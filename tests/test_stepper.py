"""On whatever runs the tests: many steps in one call, and bfloat16."""

import shutil
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
import tiny as tiny_module
from helpers import edit, outcome, saved_state

import jaxgan
from jaxgan.networks import ConvDiscriminator
from jaxgan.run import checkpoints, logs
from jaxgan.system import xla
from jaxgan.training import loop, stepper
from jaxgan.training.stepper import Stepper

CRITIC = ("updates.critic_steps=3", "checkpoint_every=100", "log_every=10")


def repeat_up_to(monkeypatch, most):
    monkeypatch.setattr(stepper, "MAX_STEPS_PER_CALL", most)
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 1000)


def arrays(run):
    return checkpoints.restore(Path(run, "checkpoints")).arrays


def test_a_compiled_loop_equals_single_steps_and_resumes_exactly(tiny, cli, monkeypatch):
    """Without the loop, a step with several critic updates is calls of two programs."""
    repeat_up_to(monkeypatch, 1)
    cli("train", tiny, *CRITIC, "--workdir", "single")
    repeat_up_to(monkeypatch, 8)
    cli("train", tiny, *CRITIC, "--workdir", "straight")
    cli("train", tiny, *CRITIC, "steps=9", "--workdir", "resumed")
    cli("train", tiny, *CRITIC, "--workdir", "resumed")
    assert outcome(Path("resumed")) == outcome(Path("straight"))
    looped, single = arrays("straight"), arrays("single")
    for path, array in single.items():
        np.testing.assert_allclose(looped[path], array, rtol=1e-3, atol=1e-5, err_msg=str(path))
    rows = (logs.read(Path(run, "metrics.jsonl")) for run in ("straight", "single"))
    for ours, theirs in zip(*rows, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)


class FlaxCritic(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        return nn.Conv(2, (3, 3))(x).mean((1, 2, 3))


@pytest.mark.parametrize(("network", "loops"), [(FlaxCritic(), False), (ConvDiscriminator((8, 8), 4), True)])
def test_a_cpu_loops_unless_a_convolution_would_be_slow_there(monkeypatch, network, loops):
    from jaxgan.experiments.mnist_fast import experiment

    np.save("images.npy", np.random.RandomState(0).randint(0, 256, (40, 16, 16, 1), "uint8"))
    experiment = replace(
        experiment, data="images.npy", discriminator=replace(experiment.discriminator, network=network)
    )
    stepper = Stepper(experiment, dataset := experiment.load_data())
    monkeypatch.setattr(stepper._compiler, "submit", lambda *_: None)
    ((_, kind),) = stepper.prepare(jax.eval_shape(lambda: experiment.initial_state(dataset, 0)), range(1))
    assert (kind.max_repeats > 1) == (loops or jax.default_backend() != "cpu")


def test_a_nan_inside_a_call_is_named_by_its_step(least, cli, monkeypatch):
    repeat_up_to(monkeypatch, 8)
    edit(
        least, "(Critic(), sgd)", '(Critic(), sgd, {"anchor": lambda record: jnp.where(record.step == 5, jnp.nan, 0)})'
    )
    output = cli("train", least, *CRITIC[1:], "steps=20", code=3)
    assert "diverged at step 6: discriminator/anchor is nan" in output


def test_strides_grow_and_end_wherever_something_is_due(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 1000)
    experiment = replace(tiny_module.experiment, steps=45, log_every=20, checkpoint_every=30)
    assert [steps.stop for steps in loop.step_ranges(experiment, 0, max_length=8)] == [
        1,
        3,
        7,
        15,
        20,
        28,
        30,
        38,
        40,
        45,
    ]
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 0)
    assert {len(steps) for steps in loop.step_ranges(experiment, 0, max_length=8)} == {1}


def test_bfloat16_is_close_keeps_a_float32_state_and_resumes_exactly(tiny, tiny_run, cli):
    shutil.copytree(tiny_run, "float32")
    cli("train", tiny, "precision=bfloat16", "--workdir", "straight")
    shutil.copytree("straight", "resumed", ignore=shutil.ignore_patterns("20", "*20.*"))
    assert "Resuming from step 15" in cli("train", tiny, "precision=bfloat16", "--workdir", "resumed")
    assert outcome(Path("resumed")) == outcome(Path("straight"))
    assert saved_state(Path("straight")) != saved_state(Path("float32"))
    assert {array.dtype.name for array in arrays("straight").values()} == {"float32", "int32", "uint32"}
    narrow, wide = (logs.read(Path(run, "metrics.jsonl"))[0] for run in ("straight", "float32"))
    assert narrow == pytest.approx(wide, rel=0.05, abs=2e-3)


def test_bfloat16_reaches_every_product_and_convolution():
    from jaxgan.experiments.quickstart import experiment

    game, batch = replace(experiment, precision="bfloat16"), jaxgan.Batch(np.zeros((2, 8, 8, 1), "float32"))
    state = jax.eval_shape(lambda: jaxgan.init(game, batch))
    traced = jax.make_jaxpr(lambda state: jaxgan.train_step(game, game.updates(0), state, [batch] * 2))(state)
    products = [eqn for eqn in traced.eqns if eqn.primitive.name in ("dot_general", "jaxgan_conv")]
    assert len(products) > 20
    assert {eqn.invars[0].aval.dtype.name for eqn in products if eqn.outvars[0].aval.shape} == {"bfloat16"}


@pytest.mark.parametrize("platform", xla.FOR_STEPS)
def test_xla_knows_every_option(platform):
    options = xla.FOR_STEPS[platform] | xla.DETERMINISTIC | {"xla_backend_optimization_level": 2}
    assert jax.jit(lambda x: x + 1).lower(1).compile(options)(1) == 2
