from argparse import Namespace
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import jax
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jaxgan.experiments.tfgan_mnist import experiment

import jaxgan
from jaxgan import InputError
from jaxgan.config.description import describe, differences
from jaxgan.config.settings import Setting, build
from jaxgan.shell import override_values
from jaxgan.shell.overrides import apply
from jaxgan.shell.workdirs import default_workdir


def settings(experiment):
    return {entry.path: entry.value for entry in describe(experiment)}


def changed(*overrides, names=None):
    before, after = settings(experiment), settings(apply(experiment, overrides, names or {}))
    return {path: value for path, value in after.items() if path not in before or before[path] != value}


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("steps=1e5", 100_000),
        ("steps=10_000", 10_000),
        ("ema=0.99", 0.99),
        ("image_size=48x80", "48x80"),
        ("value_range=-1,1", [-1, 1]),
        ("conditional=true", True),
        ("data=1e5", "1e5"),
        ("split=train[:100]", "train[:100]"),
        ("generator.optimizer.learning_rate=2e-4", 2e-4),
        ("generator.optimizer.learning_rate=1", 1.0),
        ("generator.optimizer.nesterov=True", True),
        ("generator.network.channels=8,4", [8, 4]),
        ("generator.network.channels=(8,)", [8]),
        ("generator.network.channels=[8, 4]", [8, 4]),
        ("generator.network.activation=elu", "jax.nn.elu"),
        ("generator.terms.l2.skip=Dense_0,output", ["Dense_0", "output"]),
        ("generator.terms.l2.skip=()", []),
        ("discriminator.clip=0.01", 0.01),
        ("loss=hinge", "jaxgan.losses.hinge"),
        ("updates=simultaneous", "jaxgan.Simultaneous"),
        ("updates.critic_steps=5", 5),
    ],
)
def test_a_value_is_read_by_its_type_and_changes_nothing_else(override, value):
    key = override.partition("=")[0]
    found = {path: x for path, x in changed(override).items() if not path.startswith(f"{key}.")}
    assert found == {key: value} and type(found[key]) is type(value)


def test_none():
    assert apply(replace(experiment, ema=0.9), ["ema=None"], {}).ema is None


def test_a_part_is_replaced_before_its_own_settings_in_any_order():
    overrides = ["loss.real_target=0.9", "loss=non_saturating"]
    expected = {"loss": "jaxgan.losses.non_saturating", "loss.real_target": 0.9}
    assert (
        changed(*overrides) == changed(*overrides[::-1]) == changed("loss=non_saturating(real_target=.9)") == expected
    )


def test_choices_and_initialisers():
    @dataclass
    class Layer:
        norm: Literal["batch", "none"] = "batch"
        init: object = jax.nn.initializers.lecun_normal()

    layer = build(apply(Layer(), ["norm=none", "init=orthogonal"], {}))
    kernel = layer.init(jax.random.key(0), (2, 2))
    assert layer.norm == "none" and (kernel @ kernel.T).ravel().tolist() == pytest.approx([1, 0, 0, 1], abs=1e-6)
    with pytest.raises(InputError, match="batch or none"):
        apply(Layer(), ["norm=bacth"], {})


def test_the_order_of_overrides_does_not_matter():
    overrides = ["generator.terms.a=L2(1)", "generator.terms.b=L2(2)"]
    assert changed(*overrides) == changed(*overrides[::-1])


def test_settings_that_depend_on_each_other_change_together():
    assert changed("pixels.low=2", "pixels.high=3") == {"pixels.low": 2, "pixels.high": 3}


def test_another_optimizer_keeps_the_rate_and_a_rate_can_be_a_schedule():
    overrides = ["generator.optimizer=sgd", "discriminator.optimizer=sgd(linear_schedule(1.0, 0.0, 2))"]
    built = build(apply(experiment, [*overrides, "discriminator.optimizer.learning_rate.init_value=3"], {}))
    for player, step in ((built.generator, -1e-4), (built.discriminator, -3)):
        assert player.optimizer.update(jax.numpy.ones(()), player.optimizer.init(0.0))[0] == pytest.approx(step)


def test_terms_are_added_and_removed_and_the_files_own_names_are_known():
    @dataclass
    class Mine:
        weight: "float" = 1.0

        def __call__(self, record):
            return self.weight

    overrides = ["generator.terms.l2=None", "generator.terms.mine=Mine", "generator.terms.mine.weight=2"]
    assert apply(experiment, overrides, {"Mine": Mine}).generator.terms == {"mine": Mine(2.0)}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("step=1", "Did you mean steps"),
        ("learning_rate=1", "generator.optimizer.learning_rate or discriminator.optimizer.learning_rate"),
        ("generator.optimizer.learnig_rate=1", "Did you mean learning_rate"),
        ("generator.optimizer.learning_rate=fast", "takes a number"),
        ("generator.optimizer.learning_rate=nan", "takes a number"),
        ("generator.optimizer=sgd generator.optimizer.b1=0", "no setting generator.optimizer.b1"),
        ("generator.terms.l3=None", "no setting generator.terms.l3"),
        ("generator.terms.l3=1", "cannot stand for"),
        ("generator.terms.new=L2", "needs weight"),
        ("generator.network=hinge", "cannot stand for"),
        ("generator.network.channels=8,x", "commas"),
        ("generator.network.dense=0", "at least 1"),
        ("steps=1.5", "whole number"),
        ("steps=0", "from 1"),
        ("steps=None", "whole number"),
        ("steps=1 steps=2", "given twice"),
        ("steps.x=1", "no setting steps.x"),
        ("steps", "KEY=VALUE"),
        ("ema=1", "under 1"),
        ("conditional=maybe", "True or False"),
        ("loss=hing", "Did you mean hinge"),
        ("latent=Normal(2.5)", "size takes a whole number"),
        ("generator.terms.l2=hinge", "function of .record"),
        ("generator.network.activation=leaky_relu(0.1)", "cannot stand for"),
        ("generator.optimizer=sgd generator.optimizer.momentum=0,9", "a number"),
        ("image_size=64x", "HEIGHTxWIDTH"),
        ("channels=2", "1 or 3"),
        ("loss=relu", "function of"),
        ("loss=None", "cannot stand for"),
        ("updates=Alternating(critics=2)", "critics"),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(InputError, match=message):
        apply(experiment, overrides.split(), {})


@given(st.sampled_from(sorted(settings(experiment))), st.text("01.,-e()[]'= aNone", max_size=7))
def test_any_text_is_taken_or_refused_in_words(key, text):
    try:
        found = changed(f"{key}={text}")
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert all(f"{path}.".startswith(f"{key}.") or key.startswith(path) for path in found)


@given(st.floats(1e-12, 1e3), st.integers(1, 2**31 - 1), st.lists(st.integers(1, 999), min_size=1, max_size=4))
def test_printed_values_read_back(rate, steps, channels):
    wanted = {"generator.optimizer.learning_rate": rate, "steps": steps, "generator.network.channels": channels}
    found = settings(apply(experiment, [f"{key}={value}" for key, value in wanted.items()], {}))
    assert {key: found[key] for key in wanted} == wanted


class Plain:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, record):
        return self.weight


@pytest.mark.parametrize(
    "player",
    [
        lambda x: {"optimizer": optax.adam(x)},
        lambda x: {"optimizer": jaxgan.Call(optax.adam, optax.linear_schedule(x, 0, 10))},
        lambda x: {"optimizer": jaxgan.Call(optax.chain, jaxgan.Call(optax.clip, x), optax.sgd(1.0))},
        lambda x: {"optimizer": optax.MultiSteps(optax.adam(x), 2)},
        lambda x: {"terms": {"mine": (lambda flags: lambda record: flags.weight)(Namespace(weight=x))}},
        lambda x: {"terms": {"mine": Plain(x)}},
        lambda x: {"terms": {"mine": partial(lambda record, table: 0, table=jax.numpy.array([x]))}},
    ],
)
def test_numbers_inside_closures_and_objects_count_as_settings(player):
    a, same, other = (
        replace(experiment, generator=replace(experiment.generator, **player(x))) for x in (0.1, 0.1, 0.2)
    )
    assert differences(settings(a), list(describe(same))) == []
    assert len(differences(settings(a), list(describe(other)))) >= 1


def test_the_default_folder_is_named_for_what_affects_training():
    assert str(default_workdir("a", ["seed=1", "steps=5", "loss=hinge"])) == "runs/a,loss=hinge,seed=1"
    folders = {default_workdir("a", [f"data={text}"]) for text in ("../x/y", ".._x_y", "é" * 300, "è" * 300, "x" * 300)}
    assert len(folders) == 5
    assert all(len(folder.parts) == 2 and len(folder.name) < 140 for folder in folders)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("(64,)", (64,)), ("()", ()), ("1e-3, None", (1e-3, None)), ("['a,b', it's, c's]", ("a,b", "it's", "c's"))],
)
def test_a_tuple_splits_at_the_commas_outside_quotes(text, expected):
    assert override_values.read(text, Setting((), annotation=tuple), {}) == expected
