"""Terms, schedules, augmentation and accumulation, against reference values and closed forms."""

import math
from dataclasses import replace
from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from test_step import D, G, Linear, Point, dirac, play, t_and_p

import jaxgan
from jaxgan import R1, R2, Adaptive, Alternating, Call, Coded, DiffAugment, InputError, Lazy, Player, Ramp
from jaxgan.augmentations import blank, recolour, shift
from jaxgan.config.schedules import HalfLife
from jaxgan.config.settings import build
from jaxgan.shell.overrides import apply


class Square(nn.Module):
    @nn.compact
    def __call__(self, x, labels, train):
        return (self.param("p", lambda _: 1.0) * x**2).sum(axis=1)


def test_r1_of_a_linear_critic_and_its_gradient():
    state, metrics = play(dirac({"r1": R1(gamma=2)}, slope=3.0), (D,))
    assert metrics["discriminator/r1"] == pytest.approx(4.5 * 2)
    assert t_and_p(state)[1] == pytest.approx(3 - 0.1 * (1 + 2 * 3))  # the loss is p + gamma p^2 / 2


def test_r1_is_on_the_reals_and_r2_on_the_fakes_both_through_the_augmentation():
    game = dirac(discriminator=Player(Square(), optax.sgd(0), {"r1": R1(), "r2": R2(4)}))
    real = jnp.array([[3.0], [5.0]])
    metrics = play(game, (D,), real)[1]
    assert (metrics["discriminator/r1"], metrics["discriminator/r2"]) == pytest.approx(((36 + 100) / 4, 4 * 4 / 2))
    scaled = replace(game, augment=lambda key, x, probability: probability * x, augment_probability=0.5)
    assert play(scaled, (D,), real)[1]["discriminator/r2"] == pytest.approx(8 * 0.5**4)


@pytest.mark.parametrize(("slope", "expected"), [(3.0, 4), (0.5, 0)])
def test_the_one_sided_penalty_spares_gentle_slopes(slope, expected):
    game = dirac({"penalty": jaxgan.GradientPenalty(1, one_sided=True)}, slope)
    assert play(game, (D,))[1]["discriminator/penalty"] == pytest.approx(expected)


def test_a_lazy_penalty_makes_up_for_the_updates_that_it_missed():
    game = dirac({"r1": R1(0.1)}, loss=lambda real, fake: (0.0, 0.0), updates=Lazy(Alternating(2), ("r1",), 3))
    assert [len(game.updates(step)) for step in range(6)] == [3, 3, 4] * 2
    state, metrics = play(game, steps=2)
    assert t_and_p(state)[1] == 1 and "discriminator/r1" not in metrics
    assert t_and_p(play(game, steps=3)[0])[1] == pytest.approx(1 - 0.1 * (3 * 2) * 0.1)


def test_classification_has_tfgans_values():
    fake = [[10, 4.4, -5.5, 3.6], [-4, 4.4, 5.2, 4.6], [1.1, 2.4, -3.5, 5.6], [1.1, 2.4, -3.5, 5.6]]
    real = [[-2, 0.4, 12.5, 2.7], [-1.2, 1.9, 12.3, 2.6], [-2.4, -1.7, 2.5, 2.7], [1.1, 2.4, -3.5, 5.6]]
    outputs = {f"{side}_outputs": {"classes": jnp.array(x)} for side, x in (("real", real), ("fake", fake))}
    labels = jnp.eye(4)[jnp.array([1, 2, 0, 0])]
    record = SimpleNamespace(labels=labels, fake_labels=labels, **outputs)
    found = jaxgan.Classification(real=False)(record), jaxgan.Classification()(record)
    assert found == pytest.approx((3.84974, 9.4395), abs=1e-4)
    record.labels = jnp.eye(5)[:4]
    with pytest.raises(InputError, match=r"with 5 outputs, and it has one of shape \(4,\)"):
        jaxgan.Classification()(record)


def test_mutual_information_has_tfgans_value():
    z, head = jnp.array([[0, 1, 2.0, 99]]), jnp.array([[1, 2, 0.0]])
    record = SimpleNamespace(latent=Coded(1, (2,), 1), z=z, fake_outputs={"codes": head})
    assert jaxgan.MutualInformation()(record) == pytest.approx(1.6161, abs=1e-4)
    narrow = (math.log(1 + math.exp(-1)) + 8 + math.log(0.5 * math.sqrt(2 * math.pi))) / 2
    assert jaxgan.MutualInformation(3, deviation=0.5)(record) == pytest.approx(3 * narrow)


def test_a_coded_latent_has_even_codes_which_truncation_spares():
    latent = Coded(4, (3, 2), 1)
    z = jax.vmap(latent)(jax.random.split(jax.random.key(0), 4000))
    first, second, continuous = map(np.asarray, latent.codes(z))
    assert (first.max(axis=1) == 1).all() and first.mean(axis=0) == pytest.approx(1 / 3, abs=0.03)
    assert second.mean(axis=0) == pytest.approx(1 / 2, abs=0.03) and continuous.var() == pytest.approx(1 / 3, 0.1)
    np.testing.assert_array_equal(latent.truncate(z, 0.5), z * np.repeat([1, 0.5], [6, 4]))


def test_ramps_and_schedules_at_known_steps():
    steps = jnp.array([0, 10, 15, 20, 30, 99])
    assert Ramp(1, 3, 20, delay=10).at(steps).tolist() == [1, 1, 1.5, 2, 3, 3]
    assert Ramp(1, 3, 20, 10, cosine=True).at(steps) == pytest.approx(np.array([1, 1, 2 - 0.5**0.5, 2, 3, 3]))
    assert jaxgan.Schedule(optax.linear_schedule(1, 0, 4)).at(1) == 0.75


def test_a_schedule_counts_steps_and_not_updates():
    critic = Player(Linear(), Call(optax.sgd, learning_rate=Ramp(0.1, 0.0, 2)))
    game = dirac(generator=Player(Point(), optax.sgd(0)), discriminator=critic, updates=Alternating(critic_steps=3))
    assert t_and_p(play(game, steps=3)[0])[1] == pytest.approx(1 - 3 * (0.1 + 0.05 + 0))


def test_a_schedule_that_the_step_would_not_see_is_refused():
    frozen = Call(optax.inject_hyperparams(optax.sgd), learning_rate=Ramp(1, 0, 9))
    for optimizer, message in ((frozen, "would freeze"), (optax.sgd(0.1, momentum=Ramp(1, 0, 9)), "as in Call")):
        with pytest.raises(InputError, match=message):
            play(dirac(generator=Player(Point(), optimizer)))


def test_a_weight_and_the_averages_length_follow_schedules():
    game = dirac({"r1": R1(Ramp(0, 8, 4))}, ema=Ramp(0.0, 0.5, 1), loss=lambda real, fake: (-fake.mean(), 0.0))
    state, metrics = play(game, steps=2)
    assert metrics["discriminator/r1"] == pytest.approx(2 / 2)
    first, second = 1.1, 1.1 + 0.1 * 0.8
    assert state.ema["t"] == pytest.approx((first + second) / 2)


def test_a_scheduled_average_weighs_each_step_as_its_decays_say():
    state, _ = play(dirac(ema=Ramp(0.5, 0.9, 2)), (G,), steps=3)  # t is 1.1, 1.2 and 1.3, at decays of 0.5, 0.7 and 0.9
    assert state.ema["t"] == pytest.approx(np.average([1.1, 1.2, 1.3], weights=[0.5 * 0.7 * 0.9, 0.3 * 0.9, 0.1]))


@pytest.mark.parametrize("batch_size", [2, 4])
def test_what_is_counted_in_images_does_not_depend_on_the_batch_size(batch_size):
    rate = Call(optax.sgd, learning_rate=Ramp(0.0, 1e-3, delay=4, images=16))
    game = dirac(
        discriminator=Player(Linear(), rate),
        augment=lambda key, x, probability: x,
        augment_probability=Adaptive(images=100),
        ema=HalfLife(12),
    )
    state, _ = play(game, (D,), jnp.full((batch_size, 1), 5.0), steps=12 // batch_size)
    assert (state.augment_probability, state.ema_weight) == pytest.approx((0.12, 0.5))
    metrics = jaxgan.train_step(game, (D,), state, [jaxgan.Batch(jnp.ones((batch_size, 1)))])[1]
    assert metrics["discriminator/learning_rate"] == pytest.approx(0.5e-3)


def test_a_half_life_may_follow_a_schedule_or_the_images_seen():
    steps = jnp.array([0, 20, 40, 2**30])
    assert HalfLife(64, ramp=0.05).at(steps, 16) == pytest.approx(np.array([0, 0.5, 0.5**0.5, 0.5**0.25]))
    assert build(HalfLife(Ramp(0, 64, images=1280)), steps, 16) == pytest.approx(HalfLife(64, 0.05).at(steps, 16))
    for make in (lambda: Ramp(0, 1), lambda: Ramp(0, 1, 5, images=5), lambda: Adaptive(updates=5, images=5)):
        with pytest.raises(InputError, match="or as images"):
            make()


@pytest.mark.parametrize("rate", [0.1, Ramp(0.1, 0.1, 1), optax.constant_schedule(0.1)])
def test_lazy_corrects_adam_as_stylegan2_does(rate):
    def game(optimizer, **options):
        critic = Player(Square(), optimizer, {"r1": R1()})
        return dirac(discriminator=critic, updates=Lazy(Alternating(), ("r1",), 4, **options))

    state, metrics = play(game(Call(optax.adam, rate, b1=0.5, b2=0.99)))
    moments = state.discriminator.optimizer[0]  # of a gradient of 1
    assert (moments.mu["p"], moments.nu["p"]) == pytest.approx((1 - 0.5**0.8, 1 - 0.99**0.8), rel=1e-4)
    assert (t_and_p(state)[1], metrics["discriminator/learning_rate"]) == pytest.approx((1 - 0.08, 0.08), rel=1e-4)
    if rate == 0.1:
        assert t_and_p(play(game(optax.adam(0.1), correct_adam=False))[0])[1] == pytest.approx(0.9)
        with pytest.raises(InputError, match="cannot reach them"):
            play(game(optax.adam(0.1)))
        with pytest.raises(InputError, match="cannot reach them"):
            play(game(Call(optax.inject_hyperparams(optax.adam), learning_rate=0.1)))


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (optax.chain(optax.clip_by_global_norm(1), optax.adamw(optax.linear_schedule(0.4, 0, 4))), 0.3),
        (optax.chain(optax.scale_by_schedule(lambda count: 1 + count), optax.scale(-0.1)), 0.2),
        (optax.inject_hyperparams(optax.sgd)(lambda count: 0.5 / (1 + count)), 0.25),
        (optax.chain(optax.MultiSteps(optax.sgd(0.1), 2), optax.scale(0.5)), None),
    ],
)
def test_the_rate_is_logged_as_the_optimiser_used_it(optimizer, expected):
    metrics = play(dirac(generator=Player(Point(), optimizer)), (G,), steps=2)[1]
    assert metrics.get("generator/learning_rate") == pytest.approx(expected)


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, x, labels, *rest):
        return jax.random.normal(self.make_rng("params"), (len(x), 1))


def test_each_call_of_a_network_draws_its_own_noise_unless_it_is_given_a_key():
    def calls(name, x, shared):
        def difference(record):
            a, b = (getattr(record, name)(getattr(record, x), None, record.key if shared else None) for _ in "ab")
            return jnp.abs(a - b if name == "generate" else a["logits"] - b["logits"]).sum()

        return difference

    kinds = {"generate": "z", "discriminate": "real"}
    watched = {f"{name} {shared}": calls(name, x, shared) for name, x in kinds.items() for shared in (False, True)}
    watched |= {name: lambda record: record.discriminate(record.real, None)["logits"].sum() for name in "ab"}
    game = dirac(generator=Player(Noisy(), optax.sgd(0)), discriminator=Player(Noisy(), optax.sgd(0), watched))
    metrics = {name.removeprefix("discriminator/"): value for name, value in play(game, (D,))[1].items()}
    assert [metrics[f"{name} {shared}"] > 0 for name in kinds for shared in (False, True)] == [True, False] * 2
    assert metrics["a"] != metrics["b"]


@pytest.mark.parametrize("augment", [DiffAugment(), jaxgan.ADA(blit=0, geometry=0, cutout=1)])
def test_an_augmentation_changes_a_picture_alike_whatever_the_range_of_the_pixels(augment):
    def seen(pixels):
        experiment = replace(tiny.experiment, augment=augment, pixels=pixels)
        return pixels.decode(jax.jit(experiment.augmented)(jax.random.key(1), pixels.encode(tiny.images[0]), 1.0))

    usual = np.asarray(seen(jaxgan.Pixels()), int)
    assert (usual != tiny.images[0]).all() and (usual == 128).any()  # the cutout is grey
    np.testing.assert_allclose(seen(jaxgan.Pixels(0, 1)), usual, atol=1)


def test_schedules_are_overrides_both_ways():
    words = ["generator.optimizer.learning_rate=Ramp(1e-3,0,50)", "ema=Ramp(0,0.9,5)", "augment=DiffAugment"]
    scheduled = apply(tiny.experiment, [*words, "augment_probability=Adaptive(target=0.5)"], {})
    assert scheduled.generator.optimizer.args[0] == Ramp(1e-3, 0, 50) and scheduled.adaptive
    assert apply(scheduled, ["ema=Ramp(0.5,0.6)"], {}).ema == Ramp(0.5, 0.6, 5)
    assert apply(scheduled, ["ema=HalfLife(Ramp(0,9,images=1e3))"], {}).ema == HalfLife(Ramp(0, 9, images=1000))
    plain = apply(scheduled, ["generator.optimizer.learning_rate=2e-4", "ema=None", "augment=None"], {})
    assert (plain.generator.optimizer.args[0], plain.ema, plain.augment) == (2e-4, None, None)
    others = apply(plain, ["ema=linear_schedule(0.5,0.9,4)", "generator.clip=Ramp(1,2,steps=1e2)"], {})
    assert build(others, 1).ema == pytest.approx(0.6) and others.generator.clip == Ramp(1, 2, 100)
    assert apply(scheduled, ["augment_probability=0.3"], {}).augment_probability == 0.3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ema=Ramp(0,1.5,9)"], "ema must be"),
        (["discriminator.terms.r1=R1(-1)"], "0 or more"),
        (["augment_probability=2"], "from 0 to 1"),
        (["augment_probability=0.5"], "no augment"),
        (["microbatches=3"], "Try 6 or 9"),
        (["updates=Lazy(Alternating,('r1',))"], "r1, which is no term"),
        (["generator.terms.codes=MutualInformation"], "needs a latent with codes"),
        (["generator.terms.classes=Classification"], "Set conditional=True"),
        (["data=gaussians8", "flip=True"], "flip takes images"),
        (["data=gaussians8", "augment=DiffAugment"], "DiffAugment takes images"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(cli, words, message):
    assert message in cli("train", tiny.__file__, *words, "--dry-run", code=2)


def test_sampling_cannot_see_a_schedule():
    experiment = replace(tiny.experiment, generator=Player(tiny.Generator(Ramp(8, 8, 1)), tiny.adam))
    with pytest.raises(InputError, match="only training uses"):
        jaxgan.train(experiment, "run")


def test_accumulated_gradients_are_those_of_the_whole_batch():
    networks = jaxgan.networks.DenseGenerator((4,)), jaxgan.networks.DenseDiscriminator((4,))
    terms = {"penalty": jaxgan.GradientPenalty(), "r2": R2(), "anchor": tiny.Anchor()}
    whole = jaxgan.Game(
        generator=Player(networks[0], optax.sgd(0.1)),
        discriminator=Player(networks[1], optax.sgd(0.1), terms),
        loss=jaxgan.losses.relativistic,
        latent=jaxgan.Normal(2),
        flip=True,
        augment=DiffAugment(),
    )
    real = jax.random.normal(jax.random.key(0), (6, 4, 4, 1))
    one, three = (play(replace(whole, microbatches=parts), real=real) for parts in (1, 3))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6), one, three)


def test_half_of_the_reals_are_mirrored():
    share = {"mirrored": lambda record: record.real[:, 0, 0, 0].mean()}
    game = dirac(discriminator=Player(Linear(), optax.sgd(0), diagnostics=share), flip=True)
    real = jnp.zeros((2000, 2, 2, 1)).at[:, 0, 1].set(1)
    assert play(game, (D,), real)[1]["discriminator/mirrored"] == pytest.approx(0.5, abs=0.04)


@settings(max_examples=15)
@given(st.integers(-6, 6), st.integers(-8, 8))
def test_shifts_and_cutouts_equal_slicing(down, across):
    image = np.random.RandomState(0).rand(5, 7, 3).astype("float32") + 1
    padded = np.pad(image, ((8, 8), (8, 8), (0, 0)))
    expected = padded[8 - down : 13 - down, 8 - across : 15 - across]
    np.testing.assert_array_equal(shift(image, jnp.array([down, across])), expected)
    padded[8 + down : 10 + down, 8 + across : 11 + across] = 0
    np.testing.assert_array_equal(blank(image, jnp.array([down, across]), jnp.array([2, 3])), padded[8:-8, 8:-8])


def test_colour_changes_on_paper():
    image = jnp.array([[[0.0, 0.2, 0.4], [0.6, 0.6, 0.6]]])
    # Brighter by 0.1, then grey, and then at twice the distance from the mean of 0.5.
    np.testing.assert_allclose(recolour(image, 0.1, -1, 1), [[[0.1] * 3, [0.9] * 3]], atol=1e-6)


def test_diffaugment_has_the_papers_ranges_and_the_probability_asked_for():
    keys, image = jax.random.split(jax.random.key(0), 2000), jnp.ones((16, 16, 1))

    def augmented(probability, **strengths):
        augment = DiffAugment(**{"colour": 0, "translation": 0, "cutout": 0} | strengths)
        return np.asarray(jax.jit(jax.vmap(augment, (0, None, None)))(keys, image, probability))[..., 0]

    assert (augmented(0, colour=1, translation=0.5, cutout=0.5) == 1).all()
    bright = augmented(0.3, colour=1)[:, 0, 0]
    assert [bright.min(), bright.max(), np.mean(bright != 1)] == pytest.approx([0.5, 1.5, 0.3], abs=0.03)
    kept = augmented(1, translation=0.125).max(axis=2).sum(axis=1)
    assert [np.mean(kept == rows) for rows in (14, 15, 16)] == pytest.approx([0.4, 0.4, 0.2], abs=0.03)
    cut = (augmented(1, cutout=0.5) == 0).sum(axis=(1, 2))
    assert (cut.min(), cut.max()) == (4 * 4, 8 * 8)


@pytest.mark.parametrize(("real", "expected"), [(5.0, 0.25), (-5.0, 0.0)])
def test_the_probability_rises_to_its_cap_only_for_a_critic_that_knows_the_reals(real, expected):
    game = dirac(augment=lambda key, x, probability: x, augment_probability=Adaptive(updates=10, most=0.25))
    frozen = replace(game, discriminator=Player(Linear(), optax.sgd(0)))
    assert play(frozen, (D,), jnp.full((2, 1), real), steps=4)[0].augment_probability == expected


def test_r_t_ignores_a_shift_of_the_logits_unless_it_has_a_threshold():
    real, fake = jnp.array([3.0, 2, 1, -2]), jnp.array([-1.0, -1, -1, -1])
    assert Adaptive().r_t(real, fake) == Adaptive().r_t(real + 9, fake + 9) == 0.5
    assert Adaptive(threshold=0).r_t(real + 9, fake + 9) == 1
