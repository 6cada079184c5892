"""The step, on games small enough to work out on paper."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tiny

import jaxgan
from jaxgan import L2, Alternating, Batch, GradientPenalty, InputError, Phase, Player, Simultaneous, losses
from jaxgan.training.programs import segments

D, G = Phase(discriminator=True), Phase(generator=True)


class Point(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        return jnp.full((len(z), *shape), self.param("t", lambda _: 1.0))


class Linear(nn.Module):
    slope: float = 1.0

    @nn.compact
    def __call__(self, x, labels, train):
        return (self.param("p", lambda _: self.slope) * x).reshape(len(x), -1).sum(axis=1)


def dirac(terms=None, slope=1.0, **changes):
    """The Dirac GAN: the data is 0, G(z) = t and D(x) = p x."""
    sgd = optax.sgd(0.1)
    players = {"generator": Player(Point(), sgd), "discriminator": Player(Linear(slope), sgd, terms or {})}
    return jaxgan.Game(**{**players, "loss": losses.wasserstein, "latent": jaxgan.Normal(1), **changes})


def play(game, phases=None, real=None, steps=1):
    batch = Batch(jnp.zeros((2, 1)) if real is None else real)
    state = jax.jit(lambda: jaxgan.init(game, batch))()
    step = jax.jit(jaxgan.train_step, static_argnums=(0, 1))
    for number in range(steps):
        plan = phases or game.updates(number)
        state, metrics = step(game, plan, state, [batch] * sum(phase.fresh for phase in plan))
    return state, metrics


def t_and_p(state):
    return float(state.generator.params["t"]), float(state.discriminator.params["p"])


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        (Simultaneous(), (1.1, 0.9)),
        (Alternating(critic_steps=3), (1.07, 0.7)),
        (Alternating(generator_steps=2), (1.18, 0.9)),
        (Alternating(generator_steps=2, fresh=False), (1.18, 0.9)),
        (Alternating(generator_first=True), (1.1, 0.89)),
    ],
)
def test_update_orders(updates, expected):
    state, _ = play(dirac(updates=updates))
    assert t_and_p(state) == pytest.approx(expected)
    assert (state.step, state.phase) == (1, 0)


def test_separate_updates_on_reals_and_fakes():
    # With the data at 3: p = 1 - 0.1 (3 - 1) 3 = 0.4 on the reals, and then 0.4 - 0.1 * 0.4 on the fakes.
    phases = (Phase(discriminator=("real",)), Phase(discriminator=("fake",), fresh=False))
    state, metrics = play(dirac(loss=losses.least_squares), phases, jnp.full((2, 1), 3.0))
    assert t_and_p(state) == pytest.approx((1, 0.36))
    assert metrics["discriminator/loss"] == pytest.approx(2**2 / 2 + 0.4**2 / 2)


def test_a_lazy_term_acts_only_in_its_phase():
    main, lazy = Phase(discriminator=("adversarial",)), Phase(discriminator=("pull",), fresh=False)
    game = dirac({"pull": lambda record: 5 * record.params["p"]}, updates=lambda n: (main, lazy) if n == 1 else (main,))
    assert t_and_p(play(game, steps=3)[0]) == pytest.approx((1, 1 - 3 * 0.1 - 0.5))


def test_a_warm_up_is_more_calls_of_the_same_programs():
    short, long = (segments(Alternating(critic_steps=count)(0)) for count in (5, 100))
    assert set(short) == set(long) == {((D,), False), ((D, G), True)}
    assert [phase for program in long for phase in program.phases] == [D] * 100 + [G]


def test_a_step_spread_over_calls_is_the_same_step():
    game, batch = replace(tiny.experiment, updates=Alternating(critic_steps=2)), Batch(jnp.ones((8, 4, 4, 1)))
    whole, _ = play(game, real=batch.real)
    step = jax.jit(jaxgan.train_step, static_argnums=(0, 1), static_argnames="ends_step")
    state, _ = step(game, (D,), jax.jit(lambda: jaxgan.init(game, batch))(), [batch], ends_step=False)
    state, _ = step(game, (D, G), state, [batch, batch])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), state, whole)


@pytest.mark.parametrize("fresh", [True, False])
def test_noise_is_fresh_or_kept_as_asked(fresh):
    terms = {"z": lambda record: record.z.sum()}
    game = dirac(terms, generator=Player(Point(), optax.sgd(0.1), terms), updates=Alternating(fresh=fresh))
    _, metrics = play(game)
    assert (metrics["generator/z"] != metrics["discriminator/z"]) == fresh


@pytest.mark.parametrize(("slope", "elements", "weight", "expected"), [(2, 4, 1, 9), (1, 9, 1, 4), (2, 4, 10, 90)])
def test_gradient_penalty_reference_values(slope, elements, weight, expected):
    side = int(elements**0.5)
    _, metrics = play(dirac({"gp": GradientPenalty(weight)}, float(slope)), (D,), jnp.zeros((3, side, side, 1)))
    assert metrics["discriminator/gp"] == pytest.approx(expected)


def test_gradient_penalty_of_a_zero_critic_has_finite_gradients():
    state, metrics = play(dirac({"gp": GradientPenalty(1.0)}, slope=0.0), (D,))
    assert (metrics["discriminator/gp"], t_and_p(state)[1]) == pytest.approx((1, -0.1), abs=1e-5)


def test_gradient_penalty_mixes_each_example_with_one_uniform_weight():
    seen = []

    def spy(record):
        def discriminate(x, labels):
            jax.debug.callback(seen.append, x)
            return record.discriminate(x, labels)

        return GradientPenalty()(replace(record, discriminate=discriminate))

    jax.block_until_ready(play(dirac({"spy": spy}), (D,), jnp.zeros((1000, 3))))
    weights = np.asarray(seen[0])  # the reals are 0 and the fakes 1
    assert (weights == weights[:, :1]).all()
    np.testing.assert_allclose(np.sort(weights[:, 0]), np.linspace(0, 1, 1000), atol=0.06)


def test_clipping_reference_value():
    critic = Player(Linear(2.0), optax.sgd(1.0), clip=0.1)
    assert t_and_p(play(dirac(discriminator=critic), (D,))[0])[1] == np.float32(0.1)


@pytest.mark.parametrize("phases", [(D, G), (G,)])
def test_the_generator_meets_a_clipped_critic(phases):
    critic = Player(Linear(2.0), optax.sgd(0.1), clip=0.1)
    assert t_and_p(play(dirac(discriminator=critic), phases)[0])[0] == pytest.approx(1.01)


def test_l2_counts_kernels_and_their_biases_but_no_offsets():
    layer = {"kernel": jnp.array([1.0, 2.0]), "bias": jnp.array([3.0])}
    record = type("Record", (), {"params": {"a": layer, "b": layer, "norm": {"bias": jnp.array([9.0])}}})
    assert [L2(2.0)(record), L2(2.0, biases=True)(record), L2(2.0, skip=("b",))(record)] == [10, 28, 5]
    with pytest.raises(InputError, match="skip the layer c"):
        L2(2.0, skip=("c",))(record)


def test_ema_is_the_debiased_average_over_steps():
    state, _ = play(dirac(ema=0.5), (G, G), steps=3)  # t is 1.2, 1.4 and 1.6 after the steps
    assert state.ema["t"] == pytest.approx((1.2 * 0.25 + 1.4 * 0.5 + 1.6) / 1.75)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        x = nn.BatchNorm(not train, momentum=0.5)(x)
        return {"logits": x, "twice": 2 * x}


def test_reals_and_fakes_are_normalised_apart_and_only_the_updated_player_stores_statistics():
    game, real = dirac(discriminator=Player(Normed(), optax.sgd(0.1))), jnp.array([[4.0], [6.0]])
    state, metrics = play(game, (D,), real)
    assert metrics["discriminator/real"] == pytest.approx(0, abs=1e-6)
    assert state.discriminator.stats["batch_stats"]["BatchNorm_0"]["mean"] == pytest.approx(0.5 * (5 + 1) / 2)
    assert play(game, (G,), real)[0].discriminator.stats["batch_stats"]["BatchNorm_0"]["mean"] == 0


def test_inference_mode_and_named_heads():
    critic = Player(Normed(), optax.sgd(0.1), {"head": lambda record: record.real_outputs["twice"].mean()})
    phase = Phase(discriminator=True, inference=("discriminator",))
    _, metrics = play(dirac(discriminator=critic), (phase,), jnp.array([[4.0], [6.0]]))
    assert (metrics["discriminator/real"], metrics["discriminator/head"]) == pytest.approx((-5, 10), rel=1e-4)


def test_the_step_is_traced_once():
    traces = []
    play(dirac({"count": lambda record: traces.append(1) or 0.0}), steps=4)
    assert len(traces) == 1


class Counter:
    def init(self):
        return 0

    def __call__(self, record, count):
        return 0.0, count + 0.5


@pytest.mark.parametrize(
    ("game", "phases", "message"),
    [
        (dirac({"rows": lambda record: record.real_logits}), None, r"rows has shape \(2,\)"),
        (dirac({"real": lambda record: 0.0}), None, "name of a part of the loss"),
        (dirac({"counter": Counter()}), None, "int32.* into float32"),
        (dirac(loss=lambda real, fake: real.mean()), None, "must return a pair"),
        (dirac(generator=Player(Point(), optax.adam)), None, "Call"),
        (dirac(), (Phase(discriminator=("reals",)),), "Did you mean real"),
        (dirac(), (Phase(generator=True, fresh=False),), "must be fresh"),
    ],
)
def test_mistakes_are_named(game, phases, message):
    with pytest.raises(InputError, match=message):
        play(game, phases)


def test_a_diagnostic_is_logged_and_not_minimised():
    player = Player(Linear(), optax.sgd(0.1), diagnostics={"logit": lambda record: 5 * record.fake_logits.mean()})
    state, metrics = play(dirac(discriminator=player, updates=Simultaneous()))
    assert t_and_p(state) == pytest.approx((1.1, 0.9))
    assert (metrics["discriminator/logit"], metrics["discriminator/loss"]) == (5, 1)


def test_a_network_can_adapt_its_first_parameters_to_the_data():
    class Centred(Point):
        def adapt(self, params, mean):
            return {"t": mean[0]}

    game = dirac(generator=Player(Centred(), optax.sgd(0.1)))
    assert jaxgan.init(game, Batch(jnp.array([[2.0], [6.0]]))).generator.params["t"] == 4
