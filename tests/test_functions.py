"""A run as a set of functions, its state in the user's own loop, and callbacks."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import least as least_module
import numpy as np
import pytest
import tiny as tiny_module
from helpers import edit, outcome

import jaxgan
from jaxgan.run import checkpoints


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return jaxgan.train(Path(tiny_module.__file__), tmp_path_factory.mktemp("run"), ["conditional=true", "steps=1"])


def test_the_networks_are_functions_under_every_transformation(run):
    run, labels = jaxgan.load(run.path), np.array([0, 1, 1])
    z = np.random.RandomState(0).randn(3, 3).astype("float32")

    def logits(z, labels):
        return run.discriminator(run.generator(z, labels), labels)["logits"]

    jitted = jax.jit(logits)(z, labels)  # first, so that the weights are loaded inside a trace
    np.testing.assert_allclose(jitted, logits(z, ["common", "rare", "rare"]), atol=1e-6)
    np.testing.assert_allclose(jitted, logits(z, np.eye(2, dtype="float32")[labels]), atol=1e-6)
    np.testing.assert_allclose(jitted, jax.vmap(lambda z, y: logits(z[None], y)[0])(z, labels), atol=1e-6)
    np.testing.assert_allclose(run.decode(run.generator(z, labels)), run.generate(z, labels).astype(int), atol=1)
    gradient, shift = jax.grad(lambda z: logits(z, labels).sum())(z), np.float32([0.01, 0, 0])
    np.testing.assert_allclose(
        gradient[:, 0], (logits(z + shift, labels) - logits(z - shift, labels)) / 0.02, atol=1e-3
    )
    assert np.isnan(jax.jit(logits)(z, labels + 1)[1:]).all()  # where no error can be raised
    with pytest.raises(jaxgan.InputError, match="no class 2"):
        logits(z, labels + 1)
    with pytest.raises(jaxgan.InputError, match="needs a label"):
        run.generator(z)


def test_they_compile_once(run):
    compiled = []
    jax.monitoring.register_event_duration_secs_listener(listener := lambda event, *_, **__: compiled.append(event))
    for call in range(2):
        compiled.clear()
        x = run.generator(jnp.full((5, 3), 1.0 + call), call)
        run.discriminate(run.decode(x), call)
        assert any("compile" in event for event in compiled) == (call == 0)
    jax.monitoring.unregister_event_duration_listener(listener)


class WithEncoder(least_module.Generator):
    @nn.compact
    def encode(self, x, train):
        return nn.BatchNorm(not train, momentum=0.999, use_bias=False, use_scale=False)(x.mean((1, 2)))


def autoencoder(generator, batch, z, train):
    compared = jaxgan.from_latent(generator, batch, z, train)
    return compared._replace(
        outputs={name: generator.encode(getattr(compared, name), train) for name in ("real", "fake")}
    )


def test_an_encoders_statistics_are_measured_on_the_data():
    generator = replace(least_module.experiment.generator, network=WithEncoder())
    experiment = replace(least_module.experiment, generator=generator, forward=autoencoder, steps=1)
    jaxgan.train(experiment, "run")
    run = jaxgan.load("run")
    codes = run.generator.encode(run.batch(experiment.load().examples).real, train=False)
    with pytest.raises(jaxgan.InputError, match="not uint8"):
        run.generator.encode(run.sample(1), False)
    assert (codes.mean(), codes.std()) == pytest.approx((0, 1), abs=0.05)


def test_a_state_goes_through_the_users_loop_into_a_run_that_every_command_opens(run, cli):
    data, state = run.experiment.load(), run.state
    saved = checkpoints.restore(run.path / "checkpoints").arrays
    assert all((array == saved[path]).all() for path, array in checkpoints.flatten(state).items())
    step = jax.jit(jaxgan.train_step, static_argnums=(0, 1), donate_argnums=2)
    batch = run.batch(data.examples[:8], data.labels[:8])
    for _ in range(2):
        state, _ = step(run.experiment, run.experiment.updates(0), state, [batch, batch])
    tuned = jaxgan.save(run, state, "tuned")
    assert (tuned.step, run.state.step) == (3, 1) and (tuned.sample(4) != run.sample(4)).any()
    np.testing.assert_array_equal(jaxgan.load("tuned").sample(4), tuned.sample(4))
    cli("eval", "tuned", "--features", "raw", "--count", 70)
    assert "changed at step 1" in cli("compare", "tuned", run.path)
    assert "Nothing is left" in cli("train", "tuned")
    assert "Resuming from step 3" in cli("train", "tuned", "steps=4")
    with pytest.raises(jaxgan.InputError, match="is taken"):
        jaxgan.save(run, state, "tuned")


def test_a_state_from_init_is_saved_with_its_experiment(least):
    experiment = least_module.experiment
    state = jaxgan.init(experiment, jaxgan.Batch(jnp.zeros((4, 4, 4, 1))), seed=7)
    with pytest.raises(jaxgan.InputError, match="whole step"):
        jaxgan.save(least, state, "run")
    state = state._replace(step=jnp.int32(9))
    with pytest.raises(jaxgan.InputError, match="does not fit"):
        jaxgan.save(least, state._replace(ema=state.generator.params), "run")
    broken = state.generator._replace(params=jax.tree.map(lambda x: x * jnp.nan, state.generator.params))
    with pytest.raises(jaxgan.Diverged):
        jaxgan.save(least, state._replace(generator=broken), "run")
    assert not Path("run").exists()
    jaxgan.save(least, state, "run")
    assert (jaxgan.load("run").state.step, jaxgan.load("run").experiment.seed) == (9, 7)


def test_callbacks_get_rows_scores_and_grids_and_are_no_part_of_the_run():
    rows, secret = [], "an API key"
    evaluation = jaxgan.Evaluation(features=jaxgan.metrics.RawPixels(), metrics={"kid": jaxgan.metrics.KID()}, count=8)
    experiment = replace(least_module.experiment, evaluation=evaluation)
    run = jaxgan.train(replace(experiment, callbacks=[rows.append, lambda row: row.pop("step") and secret]), "run")
    first, second, score, grid = rows
    assert [first, second | score] == run.log()
    assert (grid["step"], grid["samples"].shape, grid["samples"].dtype) == (4, (40, 40, 1), np.uint8)
    assert not any("<" in name and name.startswith("callbacks") for name in run.settings)
    assert "callbacks" not in json.dumps(run.config["source"])
    assert jaxgan.train(replace(experiment, steps=6), "run").step == 6


def test_a_callback_that_fails_costs_no_work(least, least_run, cli):
    edit(least, "sgd = ", "def offline(row):\n    raise SystemExit\n\n\nsgd = ")
    train = ("train", least, "checkpoint_every=100", "sample_every=2", "--workdir", "run")
    with pytest.raises(SystemExit):
        cli(*train, "callbacks=offline")
    assert "Resuming from step 2" in cli(*train)
    shutil.copytree(least_run, "straight")
    assert outcome(Path("run")) == outcome(Path("straight"))
