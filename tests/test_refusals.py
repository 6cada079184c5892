"""Training that cannot work is refused before it starts."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import least
import numpy as np
import optax
import pytest
import tiny
from test_step import Linear, Point, dirac

import jaxgan
from jaxgan import Alternating, Batch, Call, InputError, Player, Ramp
from jaxgan.networks import ConvDiscriminator
from jaxgan.plots import pictures
from jaxgan.training.checks import check_labels_are_used, check_rates

SGD = optax.sgd(0.1)


def trace(game, real=None):
    def step():
        batch = Batch(jnp.zeros((2, 1)) if real is None else real)
        return jaxgan.train_step(game, game.updates(0), jaxgan.init(game, batch), [batch, batch])

    return jax.eval_shape(step)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["batch_size=1"], "Batch normalisation needs more than 1 example"),
        (["batch_size=2", "microbatches=2"], "Batch normalisation needs more than 1 example"),
        (["generator.optimizer.learning_rate=-1e-3"], "generator's learning rate is negative"),
        (["generator.optimizer.learning_rate=Ramp(1e-3,0,12)"], "generator's learning rate is 0 from step 12 on"),
        (["generator.terms.penalty=GradientPenalty"], "List it in discriminator.terms"),
        (["snapshot_every=often"], "auto or None"),
    ],
)
def test_the_command_refuses_and_leaves_no_run(cli, words, message):
    assert message in cli("train", tiny.__file__, *words, "--workdir", "run", code=2)
    assert not Path("run/config.json").exists()


def test_a_finished_run_is_not_trained_on_past_the_end_of_its_rate(least, cli):
    train = ("train", least, "discriminator.optimizer.learning_rate=Ramp(0.1,0,4)")
    cli(*train)
    assert "is 0 from step 4 on" in cli(*train, "steps=5", code=2)


@pytest.mark.parametrize(
    ("optimizer", "steps", "message"),
    [
        (Call(optax.adam, Ramp(1e-3, 0, 100_000, cosine=True)), 100_000, None),
        (Call(optax.adam, Ramp(0, 1e-3, 10, delay=50)), 20, None),
        (Call(optax.adam, 0), 20, None),
        (optax.adam(optax.polynomial_schedule(0.1, 0, 3, 10_000)), 2_000, None),
        (optax.adam(optax.linear_schedule(1e-3, 0, 100)), 20, None),
        (optax.adam(optax.linear_schedule(1e-3, 0, 100)), 21, "is 0 from step 20 on"),  # 5 updates a step
        (Call(optax.adam, Ramp(1e-3, -1e-3, 100)), 100, "negative"),
        (optax.chain(optax.clip(1), optax.adam(-0.1)), 1, "negative"),
        (optax.apply_if_finite(optax.adamw(-0.1, mask=lambda params: True), 1), 1, "negative"),
        (Call(optax.optimistic_adam_v2, Ramp(1e-3, 0, 4)), 9, "is 0 from step 4 on"),
        (Call(lambda learning_rate: optax.MultiSteps(optax.sgd(learning_rate), 2), -0.1), 1, "negative"),
        (optax.contrib.cocob(1e-3), 9, None),
        (Call(optax.adam, jaxgan.Schedule(lambda step: 1e-3 * (step % 20 < 10))), 40, None),
    ],
)
def test_a_rate_is_followed_to_the_last_step(optimizer, steps, message):
    critic = Player(least.Critic(), optimizer)
    experiment = replace(least.experiment, discriminator=critic, updates=Alternating(5), steps=steps)
    with pytest.raises(InputError, match=message) if message else nullcontext():
        check_rates(experiment)


@pytest.mark.parametrize(
    ("generator", "critic", "terms", "message"),
    [
        (least.Generator(), tiny.Critic(), {}, "the generator ignores its labels"),
        (tiny.Generator(), least.Critic(), {"penalty": jaxgan.GradientPenalty()}, "every term ignore the labels"),
        (tiny.Generator(), ConvDiscriminator((2,), 2, classify=True), {}, "every term ignore the labels"),
        (tiny.Generator(), ConvDiscriminator((2,), 2, classify=True), {"a": jaxgan.Classification()}, None),
    ],
)
def test_a_conditional_run_must_use_its_labels(generator, critic, terms, message):
    players = {"generator": Player(generator, SGD), "discriminator": Player(critic, SGD, terms)}
    experiment = replace(tiny.experiment, **players, conditional=None, latent=jaxgan.Normal(1))
    data = experiment.load_data()
    with pytest.raises(InputError, match=message) if message else nullcontext():
        check_labels_are_used(experiment, data, jax.eval_shape(lambda: experiment.initial_state(data, 0)))


class Forgetful:
    def __init__(self, change):
        self.mean, self.calls, self.history, self.change = None, 0, [], change
        self.helper = Stateful()

    def __call__(self, record):
        self.change(self, record.real_logits.mean())
        return 0.0


class Stateful:
    def init(self):
        return 0.0

    def __call__(self, record, state):
        return state


class Short(nn.Module):
    def __call__(self, x, train):
        return x


class Swapped(nn.Module):
    def __call__(self, x, train, labels):
        return x


class Several(nn.Module):
    def __call__(self, z, labels, shape, train):
        return z, z


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terms": {"a": Forgetful(lambda self, x: setattr(self, "mean", x))}}, r"changes self\.mean"),
        ({"terms": {"a": Forgetful(lambda self, x: setattr(self, "calls", self.calls + 1))}}, r"changes self\.calls"),
        ({"terms": {"a": Forgetful(lambda self, x: self.history.append(x))}}, r"changes self\.history"),
        ({"terms": {"a": Forgetful(lambda self, x: self.history.append(1))}}, r"changes self\.history"),
        ({"terms": {"a": Forgetful(lambda self, x: setattr(self, "n", getattr(self, "n", 0) + 1))}}, r"self\.n"),
        ({"terms": {"a": Forgetful(lambda self, x: setattr(self.helper, "mean", x))}}, r"self\.helper\.mean"),
        ({"terms": {"a": Stateful()}}, r"must return a pair: \(value, state\)"),
        ({"terms": {"a": lambda real, fake: 0.0}}, r"a function of \(record\)"),
        ({"terms": {"a": lambda record: None}}, "must return a number, not None"),
        ({"terms": {"a": jaxgan.R1}}, "is a class"),
        ({"generator": Player(Point(), SGD, {"a": jaxgan.R1()})}, "penalty on the discriminator"),
        ({"generator": Player(Linear(), SGD)}, r"a function of \(z, labels, shape, train\)"),
        ({"generator": Player(Point, SGD)}, "an instance of an nn.Module"),
        ({"generator": Player(Several(), SGD)}, "one array of examples, not a tuple"),
        ({"discriminator": Player(Short(), SGD)}, r"a function of \(x, labels, train\)"),
        ({"discriminator": Player(Swapped(), SGD)}, r"takes \(x, train, labels\)"),
        ({"augment_probability": jaxgan.Adaptive()}, "no augment"),
    ],
)
def test_mistakes_in_a_game_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        trace(dirac(**changes))


def test_a_term_may_note_what_is_the_same_at_every_call():
    assert "discriminator/a" in trace(dirac({"a": Forgetful(lambda self, x: setattr(self, "calls", x.size))}))[1]


def test_uint8_images_are_refused_by_init_and_by_the_step():
    game, images = dirac(), np.zeros((2, 1), "uint8")
    state = jax.eval_shape(lambda: jaxgan.init(game, Batch(jnp.zeros((2, 1)))))
    with pytest.raises(InputError, match="uint8"):
        trace(game, images)
    with pytest.raises(InputError, match="uint8"):
        jaxgan.train_step(game, game.updates(0), state._replace(seed=0, step=0, phase=0), [Batch(images)] * 2)


def test_a_stray_picture_does_not_make_a_run_unconditional_unasked(least, cli):
    for name in ["stray", *(f"{'ab'[number % 2]}/{number}" for number in range(20))]:
        pictures.save_png(np.zeros((4, 4, 1), "uint8"), Path("set", f"{name}.png"))
    assert "stray.png is outside the class" in cli("train", least, "data=set", "conditional=None", "--dry-run", code=2)
    cli("train", least, "data=set", "conditional=False", "--dry-run")
