"""The open forward pass, against gradients worked out by hand."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxgan
from jaxgan import Alternating, Batch, InputError, Lazy, Pass, Phase, Player
from jaxgan.training.checks import check_everything_is_trained

SGD = optax.sgd(1.0)
BATCH = Batch(jnp.array([[1.0], [3.0]]))


class Generator(nn.Module):
    """G(z) = 2z, and E(x) = 5x."""

    def setup(self):
        self.g = self.param("g", lambda _: 2.0)
        self.encoder = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.constant(5))
        self.unused = nn.Dense(1)

    def __call__(self, z, labels, shape, train):
        return self.g * z

    def scaled(self, z, by):
        return by * self.g * z


class Critic(nn.Module):
    """D(x, z) = 7x + 11z."""

    @nn.compact
    def __call__(self, x, z, train):
        return self.param("x", lambda _: 7.0) * x + (0 if z is None else self.param("z", lambda _: 11.0) * z)


def pairs(generator, batch, z, train):
    code = generator.encoder(batch.real)
    return Pass(batch.real, generator(z, None, (1,), train), code, z, {"code": code})


def game(generator_terms=(), critic_terms=(), **fields):
    defaults = {
        "generator": Player(Generator(), SGD, dict(generator_terms)),
        "discriminator": Player(Critic(), SGD, dict(critic_terms)),
        "loss": lambda real, fake: (real.mean() - fake.mean(), fake.mean() - real.mean()),
        "latent": lambda key: jnp.ones(1),
        "forward": pairs,
    }
    return jaxgan.Game(**defaults | fields)


def gradients(game, *phases, batch=BATCH):
    before = jaxgan.init(game, batch)
    after, metrics = jaxgan.train_step(game, phases, before, [batch] * sum(phase.fresh for phase in phases))
    moved = jax.tree.map(
        lambda a, b: (a - b).item(), *((s.generator.params, s.discriminator.params) for s in (before, after))
    )
    return *moved, metrics


@pytest.mark.parametrize("together", [True, False])
def test_each_side_has_its_own_labels_and_gradients_pass_through_them(together):
    phase = Phase(generator=together, discriminator=True)
    generator, critic, metrics = gradients(game(), phase)
    assert metrics["discriminator/loss"] == (7 * 2 + 11 * 1) - (7 * 2 + 11 * 10)
    assert critic == {"x": 2 - 2, "z": 1 - 10}
    assert generator == ({"g": -7, "encoder": {"kernel": 11 * 2}} if together else {"g": 0, "encoder": {"kernel": 0}})


def test_terms_read_the_outputs_and_call_any_method_at_any_parameters():
    terms = {
        "code": lambda record: record.outputs["code"].mean(),
        "method": lambda record: record.generator.scaled(record.z, by=3).mean(),
        "submodule": lambda record: record.generator.encoder(record.fake).mean(),
        "other": lambda record: record.generator(record.z, params=record.params | {"g": 9.0}).mean(),
    }
    generator, _, metrics = gradients(game(terms), Phase(generator=tuple(terms)))
    assert [metrics[f"generator/{name}"] for name in terms] == [10, 6, 10, 9]
    assert generator == {"g": 3 + 5, "encoder": {"kernel": 2 + 2}}


def test_the_gradient_penalty_interpolates_the_labels_with_the_examples():
    class Product(nn.Module):
        def __call__(self, x, z, train):
            return (x - z) ** 2  # whose gradient is 0 wherever x = z

    def equal_pairs(generator, batch, z, train):
        return Pass(batch.real, 9 * z, batch.real, 9 * z)

    critic = Player(Product(), SGD, {"penalty": jaxgan.GradientPenalty(1.0)})
    metrics = gradients(game(discriminator=critic, forward=equal_pairs), Phase(discriminator=True))[2]
    assert metrics["discriminator/penalty"] == pytest.approx(1, abs=1e-4)


def test_either_player_has_lazy_terms_and_each_adam_is_corrected_for_its_own():
    updates = Lazy(Lazy(Alternating(), ("r1",), every=4), ("path",), every=2, player="generator")
    assert [[(phase.generator, phase.discriminator, phase.scale) for phase in updates(step)] for step in (0, 3)] == [
        [(False, True, 1), (True, False, 1)],
        [(False, True, 1), (False, ("r1",), 4), (True, False, 1), (("path",), False, 2)],
    ]
    adam = jaxgan.Call(optax.adam, learning_rate=1.0, b1=0.5, b2=0.5)
    players = {
        "generator": Player(Generator(), adam, {"path": lambda record: record.fake.mean()}),
        "discriminator": Player(Critic(), adam, {"r1": jaxgan.R1()}),
    }
    metrics = gradients(game(**players), *updates(0))[2]
    assert "generator/path" not in metrics and "discriminator/r1" not in metrics
    assert (metrics["generator/learning_rate"], metrics["discriminator/learning_rate"]) == pytest.approx((2 / 3, 4 / 5))


class Copier(nn.Module):
    def __call__(self, z, labels, shape, train):
        return labels


class Comparer(nn.Module):
    def __call__(self, x, labels, train):
        return jnp.abs(x - labels).sum((1, 2, 3))


def test_flips_and_augmentation_move_an_image_and_its_condition_alike():
    images = jnp.asarray(np.random.RandomState(0).uniform(-1, 1, (8, 8, 8, 1)), "float32")
    watch = {
        "apart": lambda r: r.real_logits.sum() + r.fake_logits.sum(),
        "moved": lambda r: abs(r.real - images).mean(),
    }
    paired = game(
        generator=Player(Copier(), SGD),
        discriminator=Player(Comparer(), SGD, diagnostics=watch),
        forward=jaxgan.from_latent,
        flip=True,
        augment=jaxgan.DiffAugment(),
    )

    def metrics(game, batch):
        return jaxgan.train_step(game, (Phase(discriminator=True),), jaxgan.init(game, batch), [batch])[1]

    found = jax.jit(metrics, static_argnums=0)(paired, Batch(images, images))
    assert found["discriminator/apart"] == pytest.approx(0, abs=1e-4) and found["discriminator/moved"] > 0.1
    smaller = replace(paired, forward=lambda g, batch, z, train: Pass(batch.real, batch.real, *[images[:, :1, :1]] * 2))
    with pytest.raises(InputError, match="augment cannot move"):
        jax.eval_shape(lambda: metrics(smaller, Batch(images, images)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"forward": lambda g, batch, z, train: (batch.real, z)}, "must return a jaxgan.Pass"),
        ({"forward": lambda g, batch, z: None}, r"function of \(generator, batch, z, train\)"),
        ({"forward": lambda g, batch, z, train: Pass(batch.real, z[:1])}, "as many fakes as reals"),
        ({"forward": lambda g, batch, z, train: Pass(batch.real, z, z)}, "labels of one shape"),
        ({"generator_terms": {"a": lambda record: record.generator.unused(record.z).sum()}}, "never made"),
    ],
)
def test_a_faulty_pass_is_named(fields, message):
    with pytest.raises(InputError, match=message):
        gradients(game(**fields), Phase(generator=True))


class TwoMethods(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        return nn.Dense(1)(z)

    @nn.compact
    def encoder(self, x):
        return nn.Dense(1)(x)


def test_layers_that_two_methods_would_share_are_refused():
    with pytest.raises(InputError, match="encoder and __call__ both make a layer named Dense_0"):
        jax.eval_shape(lambda: jaxgan.init(game(generator=Player(TwoMethods(), SGD)), BATCH))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"loss": jaxgan.losses.non_saturating}, "depends on encoder.kernel"),
        ({"critic_terms": {"kl": lambda record: record.outputs["code"].sum()}}, "term kl does not depend"),
    ],
)
def test_parts_that_would_never_learn_are_refused(fields, message):
    experiment = jaxgan.Experiment(data=BATCH.real, batch_size=2, **vars(game(**fields)))
    data = experiment.load().summary
    with pytest.raises(InputError, match=message):
        check_everything_is_trained(experiment, data, experiment.state_shapes(data))
