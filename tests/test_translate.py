"""Translating pictures: the tiles against closed forms, and then runs, exports and the command."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import translators
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import jaxgan
from jaxgan.metrics import L1
from jaxgan.sampling.translator import Translator

PAIRS = np.random.RandomState(1).randint(0, 256, (9, 8, 8, 3), np.uint8)
INPUTS, TARGETS = PAIRS[:, ::2, ::2, :1], PAIRS
TEST = slice(6, 9)


def noise(*shape):
    return np.random.RandomState(0).randint(0, 256, shape, np.uint8)


def by_tiles(function, takes, gives):
    return Translator(lambda tiles: ((function(images), True) for images, _ in tiles), takes, gives)


@pytest.mark.parametrize("size", [(1, 1), (5, 30), (8, 12), (9, 13), (41, 23)])
@pytest.mark.parametrize(
    ("function", "gives"),
    [
        (lambda x: 255 - x, (8, 12)),
        (lambda x: x.repeat(3, 1).repeat(3, 2), (24, 36)),
        (lambda x: x[:, ::2, ::2], (4, 6)),
    ],
)
def test_a_map_of_single_pixels_comes_out_as_if_there_were_no_tiles(size, function, gives):
    pictures = [noise(*size, 3), noise(8, 12, 3), noise(*size[::-1], 3)]
    for picture, result in zip(pictures, by_tiles(function, (8, 12, 3), (*gives, 3))(pictures), strict=True):
        assert_array_equal(result, function(picture[None])[0])


def test_tiles_that_disagree_leave_no_seam():
    shades = iter([0, 240] * 100)
    (result,) = by_tiles(lambda x: np.full_like(x, next(shades)), (64, 64, 1), (64, 64, 1))([noise(192, 192, 1)])
    assert np.ptp(result) == 240
    steepest = max(np.abs(np.diff(result.astype(int), axis=axis)).max() for axis in (0, 1))
    assert steepest <= 240 * np.pi / 64 + 1  # the slope of the window


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It is trained from folders, and scored on held-out pairs."""
    folder = tmp_path_factory.mktemp("translate")
    for row, (a, b) in enumerate(zip(INPUTS, TARGETS, strict=True)):
        for side, image in (("A", a[..., 0]), ("B", b)):
            path = folder / "pairs" / ("test" if row >= TEST.start else "train") / side / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
    evaluation = jaxgan.Evaluation(metrics={"l1": L1()}, split="test")
    experiment = replace(translators.experiment, data=folder / "pairs", paired=True, evaluation=evaluation)
    return jaxgan.train(experiment, folder / "run")


@pytest.fixture(scope="module")
def steered(tmp_path_factory):
    return jaxgan.train(translators.steered, tmp_path_factory.mktemp("steered"))


@pytest.fixture
def command(cli, run, steered, monkeypatch):
    """Runs commands on the runs that are open already, which spares their compilation."""
    monkeypatch.setattr("jaxgan.shell.api.load", lambda path, **_: run if path == run.path else steered)
    return cli


def test_a_result_depends_on_its_own_picture_alone(run):
    together, large = run.translate(INPUTS), noise(9, 14, 1)
    assert together.shape == TARGETS.shape
    assert_array_equal(run.translate(INPUTS[::-1])[::-1], together)
    assert_array_equal(run.translate(INPUTS[3, ..., 0]), together[3])
    mixed = run.translate([INPUTS[0], large, INPUTS[1]])
    assert_array_equal(mixed[1], run.translate(large))
    assert_array_equal(mixed[2], together[1])
    assert mixed[1].shape == (18, 28, 3)


def test_the_grid_and_the_scores_are_of_the_held_out_translations(run):
    made = run.translate(INPUTS[TEST])
    triples = np.concatenate([INPUTS[TEST].repeat(2, 1).repeat(2, 2).repeat(3, 3), made, TARGETS[TEST]], axis=2)
    drawn = np.split(np.asarray(Image.open(run.path / "samples/0000001.png")), 3, axis=1)
    assert sorted(map(bytes, drawn)) == sorted(map(bytes, triples))
    assert run.log()[-1]["scores/l1"] == pytest.approx(np.abs(made.astype(int) - TARGETS[TEST]).mean() / 255)
    assert run._error_of_grid() == 0


def test_colour_and_transparency_are_converted_as_in_training(run):
    colour = noise(4, 4, 3)
    assert_array_equal(run.translate(colour), run.translate(np.asarray(Image.fromarray(colour).convert("L"))))
    assert_array_equal(run.translate(np.zeros((4, 4, 4), np.uint8)), run.translate(np.full((4, 4), 255, np.uint8)))


def test_reverse_and_labels_reach_the_generators_methods(run, steered):
    back = run.generator.reverse(run.batch(TARGETS).real, 1, False)
    assert_allclose(run.translate(TARGETS, reverse=True), run.decode(back).astype(int), atol=1)
    labels = ["day", "night", "night"]
    tinted = steered.generator.translate(*steered.batch(TARGETS[:3], labels), False)
    assert_allclose(steered.translate(TARGETS[:3], labels), steered.decode(tinted).astype(int), atol=1)


def test_a_steered_run_draws_every_domain_and_samples_by_translating(steered):
    drawn = np.asarray(Image.open(steered.path / "samples/0000001.png"))
    picture, day, night = np.split(drawn[:8, :24], 3, axis=1)
    assert_array_equal(steered.translate([picture, picture], ["day", "night"]), [day, night])
    expected = steered.translate(translators.photos, "night")
    assert sorted(map(bytes, steered.sample(10, label="night"))) == sorted(map(bytes, expected))


def test_exports_translate_as_their_runs_do(run, steered):
    picture = noise(11, 6, 3)
    for name, (trained, ways) in {"a": (run, [{}, {"reverse": True}]), "b": (steered, [{"label": "night"}])}.items():
        jaxgan.export(trained, name)
        for way in ways:
            expected = trained.translate(picture, **way).astype(int)
            assert_allclose(jaxgan.load(name).translate(picture, **way), expected, atol=1)


def test_the_command_takes_the_input_side_of_pairs(run, command):
    command("translate", run.path, run.data_path, "split=test", "--out", "there.npz")
    assert_array_equal(np.load("there.npz")["images"], run.translate(INPUTS[TEST]))
    command("translate", run.path, run.data_path, "split=test", "--reverse", "--out", "back.npz")
    assert_array_equal(np.load("back.npz")["images"], run.translate(TARGETS[TEST], reverse=True))
    assert "Wrote 3 samples" in command("sample", run.path)


def test_one_picture_is_taken_whole_and_shown_beside_its_result(steered, run, command):
    Image.fromarray(wide := noise(8, 16, 3)).save("wide.png")
    command("translate", steered.path, "wide.png", "--label", "day", "--out", "shown.png")
    assert_array_equal(Image.open("shown.png"), np.hstack([wide, steered.translate(wide, "day")]))
    command("translate", run.path, "wide.png", "--out", "whole.npz")
    assert np.load("whole.npz")["images"].shape == (1, 16, 32, 3)


def test_a_folder_keeps_the_names_and_loses_no_file(run, command):
    names = {"may/a.png": "may/a.png", "may/a.bmp": "may/a.bmp.png", "june/b.bmp": "june/b.png"}
    for row, name in enumerate(names):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(5 + row, 5)).save(f"photos/{name}")
    command("translate", run.path, "photos", "--out", "out/")
    for row, name in enumerate(names.values()):
        assert_array_equal(Image.open(f"out/{name}"), run.translate(noise(5 + row, 5)))
    for out, message in {"out": "not empty", "photos/new/": "the data itself", "all.npz": "of one size"}.items():
        assert message in command("translate", run.path, "photos", "--out", out, code=2)
    assert "change the data" in command("translate", run.path, "out/may/a.png", "--out", "out/may/a.png", code=2)


def test_what_cannot_be_translated_is_named(run, steered, least_run):
    for message, call in {
        "uint8": lambda: run.translate(INPUTS / 255),
        "up to 64 megapixels": lambda: run.translate(np.broadcast_to(np.uint8(0), (9000, 9000, 3))),
        "takes no label": lambda: run.translate(INPUTS, 0),
        "one of day, night": lambda: steered.translate(TARGETS),
        "no class dusk": lambda: steered.translate(TARGETS, "dusk"),
        "one way only": lambda: steered.translate(TARGETS, "day", reverse=True),
        "no latent": lambda: run.project(TARGETS, INPUTS),
        "translates no pictures": lambda: jaxgan.load(least_run).translate(INPUTS),
    }.items():
        with pytest.raises(jaxgan.InputError, match=message):
            call()


@pytest.mark.parametrize("no", [0.0, -1.0])
def test_attributes_are_classified_one_by_one(no):
    heads = {"classes": np.log(np.float32([[3, 3]]))}  # each is a yes with probability 3/4
    record = SimpleNamespace(labels=np.array([[1.0, no]]), real_outputs=heads)
    assert jaxgan.Classification(fake=False, attributes=True)(record) == pytest.approx(-np.log(3 / 4 * 1 / 4))
