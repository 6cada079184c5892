"""Labels that are no classes, and vectors and signals at any scale."""

from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import numpy as np
import pytest
from helpers import load
from hypothesis import given, settings
from hypothesis import strategies as st
from jaxgan.experiments.wgan_gp_toy import experiment as toy
from PIL import Image

import jaxgan
from jaxgan.data import toys
from jaxgan.data.encoding import Standardization
from jaxgan.study import results

RANDOM = np.random.RandomState(0)
IMAGES = RANDOM.randint(0, 256, (6, 8, 12, 3), np.uint8)


def saved(**arrays):
    np.savez_compressed("set.npz", **arrays)
    return "set.npz"


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.arange(6) / 4, np.arange(6, dtype="float32")[:, None] / 4),
        (np.tri(6, 3, dtype=bool), np.tri(6, 3, dtype="float32")),
        (IMAGES, IMAGES),
        (IMAGES.transpose(0, 3, 1, 2), IMAGES),
        (IMAGES[..., 0], IMAGES[..., :1]),
        (IMAGES[:, :5, :6].transpose(0, 3, 1, 2), IMAGES[:, :5, :6]),
        ((IMAGES[..., 0] > 99).astype("uint8"), (IMAGES[..., :1] > 99).astype("float32")),
        (IMAGES.transpose(0, 3, 1, 2) / 2, IMAGES / np.float32(2)),
    ],
    ids=["numbers", "attributes", "images", "channels first", "grey", "smaller", "masks", "maps"],
)
def test_labels_of_every_kind_are_read_and_cached(stored, expected):
    file = saved(x=IMAGES, y=stored)
    for data in (file, file, (IMAGES, stored)):
        dataset = load(data, split="train[1:]")
        np.testing.assert_array_equal(dataset.labels, expected[1:], strict=True)
        assert not dataset.classes and dataset.summary.condition.shape == expected.shape[1:]
    # Runs from before these labels were read must find their data unchanged.
    assert dataset.summary.fingerprint == load(IMAGES[1:]).summary.fingerprint


def test_images_that_are_labels_are_cropped_and_resized_with_their_examples():
    dataset = load(saved(x=IMAGES, y=IMAGES), image_size=4)
    np.testing.assert_array_equal(dataset.labels, dataset.examples)
    segments = np.broadcast_to(np.repeat([9, 0, 0, 20, 20, 9], 2).astype("uint8"), (6, 8, 12))  # the crop drops the 9s
    assert (load((IMAGES, segments), image_size=4).labels[..., 0] == [0, 0, 20, 20]).all()
    assert load((IMAGES, IMAGES[:, ::2, ::2]), image_size=4).labels.shape == (6, 2, 2, 3)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [((2, 50), (2, 50), (50, 2)), ((3, 16, 16), (3, 4, 4), (4, 4, 3)), ((3, 16, 16), (10, 8, 8), (8, 8, 10))],
)
def test_labels_follow_pytorchs_layout_with_their_examples(x, y, expected):
    assert load((RANDOM.rand(9, *x), RANDOM.rand(9, *y))).summary.condition.shape == expected


def test_ragged_labels_are_left_out():
    assert "differ in shape" in str(load([(image, [{"box": 1}] * row) for row, image in enumerate(IMAGES)]))


def test_a_narrow_range_far_from_zero_is_plotted(cli):
    cli("data", saved(x=1.7e9 + 100 * RANDOM.randn(50, 1)), "--out", "narrow.png")
    assert Image.open("narrow.png").size == (500, 500)


def test_whole_numbers_are_classes_unless_they_are_called_numbers():
    file = saved(x=IMAGES, y=np.arange(6.0))
    assert len(load(file).classes) == 6
    assert load(file, label_type="numbers").labels.tolist() == [[number] for number in range(6)]
    assert load(jaxgan.Dataset(IMAGES, np.arange(6.0))).summary.condition.shape == (1,)


@pytest.mark.parametrize(
    ("labels", "size", "cause"),
    [([0.5] * 5 + [np.nan], None, "NaN"), ([-1] * 6, None, "all -1"), (IMAGES[:, :7], 4, "cannot be scaled")],
)
def test_labels_that_cannot_be_used_stop_only_a_conditional_run(labels, size, cause):
    experiment = replace(toy, data=saved(x=IMAGES, y=labels), image_size=size)
    assert experiment.load_data().labels is None
    with pytest.raises(jaxgan.InputError, match=cause):
        replace(experiment, conditional=True).load_data()


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((9, 50, 1), None, (50, 1)),
        ((9, 2, 50), None, (50, 2)),
        ((9, 50, 12), "NLC", (50, 12)),
        ((9, 256), None, (256,)),
    ],
)
def test_signals_keep_their_values(shape, layout, expected):
    signals = RANDOM.normal(0, 300, shape).astype("float32")
    dataset = load(signals, layout=layout)
    assert dataset.summary.shape == expected and sorted(dataset.examples[0].flat) == sorted(signals[0].flat)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(-50, 50), st.floats(-20, 20)), min_size=1, max_size=4), st.integers(1, 40))
def test_standardising_has_mean_0_and_deviation_1_in_any_blocks_and_is_undone(columns, block):
    offsets, powers = np.array(columns).T
    x = ((np.random.RandomState(0).randn(40, len(columns)) + offsets) * 10**powers).astype("float32")
    x = np.hstack([x, np.full((40, 1), 0.1, "float32")])
    coding = Standardization.of(x[first : first + block] for first in range(0, 40, block))
    encoded = coding.encode(x)
    np.testing.assert_allclose(encoded.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(encoded.std(axis=0), [*np.ones(len(columns)), 0], atol=1e-4)
    assert (abs(coding.decode(encoded) - x) <= 1e-5 * abs(x).max(axis=0)).all()
    assert (coding.decode(encoded + 1)[:, -1] == x[:, -1]).all()


def test_the_papers_toys_and_prepared_data_stay_as_they_are():
    uniform = RANDOM.rand(100, 3)
    assert all(load(data).summary.standardization.is_unit_scale for data in (*toys.NAMES, uniform, 2 * uniform - 1))
    assert not any(load(x).summary.standardization.is_unit_scale for x in (uniform + 5, uniform * [1, 1, 1e-3]))


class Linear(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        return nn.Dense(shape[0])(labels)


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """Points on a line, far from unit scale, learnt from their numbers by regression."""
    folder, numbers = tmp_path_factory.mktemp("line"), np.linspace(1000, 2000, 300) + 0.5
    np.savez(folder / "line.npz", x=np.c_[5e4 + 10 * numbers, 1e-6 * numbers], y=numbers)
    (folder / "line.py").write_text(
        "from dataclasses import replace\nimport optax, jaxgan\nfrom test_conditions import Linear, toy\n"
        "terms = {'l2': lambda record: ((record.real - record.fake) ** 2).mean()}\n"
        "generator = jaxgan.Player(Linear(), jaxgan.Call(optax.sgd, 0.3), terms)\n"
        "experiment = replace(toy, generator=generator, updates=lambda step: (jaxgan.Phase(generator=('l2',)),),"
        "discriminator=jaxgan.Player(jaxgan.networks.DenseDiscriminator(()), optax.sgd(0.0)), steps=40, batch_size=64)"
    )
    return jaxgan.train(folder / "line.py", folder / "run", [f"data={folder / 'line.npz'}", "conditional=true"])


def test_numbers_go_in_and_points_come_out_in_the_datas_units(line, cli):
    numbers = np.array([1100, 1500.5, 1900])
    expected = np.c_[5e4 + 10 * numbers, 1e-6 * numbers]
    z = line.latents(3)
    np.testing.assert_allclose(line.generate(z, numbers), expected, rtol=1e-4)
    np.testing.assert_allclose(line.decode(line.generator(z, line.encode_labels(numbers))), expected, rtol=1e-4)
    batch = line.batch(expected, numbers)
    np.testing.assert_allclose(line.generator(z, batch.labels), batch.real, atol=1e-3)
    np.testing.assert_array_equal(line.discriminator(*batch)["logits"], line.discriminate(expected, numbers))
    with pytest.raises(jaxgan.InputError, match="encode_labels"):
        line.generator(z, numbers)
    np.save("numbers.npy", numbers)
    jaxgan.export(line, "export")
    for source in (line.path, "export"):
        cli("sample", source, "--label", "numbers.npy", "--out", "three.npz")
        np.testing.assert_allclose(np.load("three.npz")["vectors"], expected, rtol=1e-4)
    cli("sample", "export", "--label", 1100, "--count", 2, "--out", "two.npz")
    assert np.load("two.npz")["labels"].tolist() == [[1100], [1100]]
    assert "is a number, not all" in cli("sample", line.path, "--label", "all", code=2)
    assert jaxgan.evaluate(line, metrics="coverage", count=300)["coverage"].value > 0.95
    beyond = np.arange(3000, 3050)  # whole numbers, which alone would be read as classes
    against = saved(x=np.c_[5e4 + 10 * beyond, 1e-6 * beyond], y=beyond)
    assert jaxgan.evaluate("export", against, metrics="coverage", count=50)["coverage"].value == 1


def test_other_numbers_or_another_scaling_are_another_run(line, cli):
    arrays = dict(np.load(line.data_path))
    train = ("train", line.path, "steps=50")
    assert "data was" in cli(*train, f"data={saved(x=arrays['x'], y=arrays['y'] + 1)}", code=2)
    assert "standardize was None and is False" in cli(*train, "standardize=false", code=2)
    other = (
        "train",
        line.path.with_name("line.py"),
        "data=set.npz",
        "conditional=true",
        "seed=1",
        "--workdir",
        "other",
    )
    cli(*other, "standardize=false", "generator.optimizer.learning_rate=0", "steps=1")
    assert "standardize=False to go on" in cli(*other[:-1], "tuned", "start_from=other", code=2)
    with pytest.raises(jaxgan.InputError, match="set standardize"):
        jaxgan.save(other[1], line.state, "saved", other[2:4])
    assert len({result.data for result in results.find([line.path, Path("other")])}) == 2


def test_a_term_on_classes_refuses_numbers(cli):
    words = ("train", "acgan_mnist", f"data={saved(x=IMAGES, y=np.tri(6, 3))}", "evaluation=None", "--dry-run")
    assert "takes classes, and each label is 3 numbers" in cli(*words, code=2)


def test_label_all_gives_a_row_for_each_class(tiny, cli):
    run = jaxgan.train(tiny, "run", ["conditional=true", "steps=1"])
    cli("sample", "run", "--label", "all", "--count", 5, "--out", "all.npz")
    found = load("all.npz", layout="NHWC")
    assert (found.labels.tolist(), found.classes) == ([0, 0, 0, 1, 1, 1], ("common", "rare"))
    np.testing.assert_array_equal(found.examples[3:], run.sample(6, label="rare")[3:])
    np.testing.assert_array_equal(found.examples, run.generate(run.latents(6), ["common"] * 3 + ["rare"] * 3))
    cli("sample", "run", "--label", "all", "--out", "all.png")
    assert Image.open(Path("all.png")).size == (10 * 4, 2 * 4)
