"""`jaxgan eval`, on runs and on data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import load
from PIL import Image

import jaxgan
from jaxgan.metrics import Frechet, RawPixels
from jaxgan.shell import commands
from jaxgan.shell.evaluate import FEATURES, METRICS, evaluate

RANDOM = np.random.RandomState(0)
REALS = RANDOM.randint(0, 256, (70, 5, 5, 1), np.uint8)
RAW = ("--features", "raw")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its own metric rises at every score, so the best checkpoint is the first."""
    folder = tmp_path_factory.mktemp("scored")
    np.savez(folder / "data.npz", images=REALS)
    extra = f"""
import dataclasses, itertools
print("a file that prints")
def tick(fake, real):
    return next(_ticks)
_ticks = itertools.count()
evaluation = jaxgan.Evaluation(features=jaxgan.metrics.RawPixels(), metrics={{"tick": tick}}, count=20)
experiment = dataclasses.replace(experiment, data={str(folder / "data.npz")!r}, evaluation=evaluation, evaluate_every=5)
"""
    (folder / "scored.py").write_text(Path(__file__).with_name("least.py").read_text() + extra)
    return jaxgan.train(folder / "scored.py", folder / "run", ["steps=10"])


@pytest.fixture
def scores(capsys):
    def from_json(*words):
        capsys.readouterr()
        assert commands.run(["eval", *map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return from_json


def save(folder, images):
    Path(folder).mkdir(exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0]).save(f"{folder}/{number:03d}.png")


def test_a_run_scores_as_its_saved_samples_do(run, cli, scores):
    found = scores(run.path, "--metrics", "frechet,kid,recall", "--count", 103, "--seed", 3, "metrics.recall.k=5")
    expected = Frechet()(*(x.reshape(len(x), -1) / 255 for x in (run.sample(103, seed=3), REALS)))
    assert list(found) == ["frechet", "kid", "recall"] and found["frechet"]["value"] == pytest.approx(expected)
    stated = {"features": "raw", "count": 103, "seed": 3, "reference_count": 70, "metric.k": 5}
    assert found["recall"]["protocol"].items() >= stated.items()
    cli("sample", run.path, "--count", 103, "--seed", 3, "--out", "fakes/")
    save("reals", REALS)
    saved = scores("fakes", "--against", "reals", *RAW, "--metrics", "frechet,kid")
    assert all(saved[name]["value"] == found[name]["value"] for name in saved)


def test_the_best_checkpoint(run, cli):
    printed = cli("eval", run.path, "--checkpoint", "best", "--count", 30)
    assert "step 5" in printed and "tick" in printed and "30, seed 0, against 70" in printed
    assert "from step 5" in cli("sample", run.path, "--checkpoint", "best")
    assert evaluate(run, metrics=["kid"], overrides=["split=train[:9]"])["kid"].protocol["count"] == 10_000


def test_a_run_whose_data_has_changed_or_gone(run, cli):
    data = run.path.with_name("data.npz")
    shutil.move(data, "kept.npz")
    try:
        assert "--against" in cli("eval", run.path, code=2)
        np.savez(data, images=REALS // 2)
        assert "has changed" in cli("eval", run.path, code=2)
        assert "of kept.npz" in cli("eval", run.path, "--against", "kept.npz", "--count", 30)
    finally:
        shutil.move("kept.npz", data)


def test_new_pixels_under_the_same_names(scores):
    digits = load("mnist_5k").examples[::16]
    save("reals", digits)
    np.save("fakes.npy", digits)
    command = "fakes.npy", "--against", "reals", "--features", "mnist"
    assert scores(*command)["frechet"]["value"] < 0.01
    save("reals", np.concatenate([digits[:260], 255 - digits[260:]]))
    assert scores(*command)["frechet"]["value"] > 1


def test_large_pictures_keep_their_size(cli):
    def shape(*overrides):
        found = evaluate("fakes", "reals", features=lambda x: x[:, 0, 0], metrics="kid", overrides=overrides)
        return found["kid"].protocol["shape"]

    save("fakes", RANDOM.randint(0, 256, (3, 140, 130, 1), np.uint8))
    save("reals", RANDOM.randint(0, 256, (3, 200, 200, 1), np.uint8))
    assert shape() == [140, 130, 1] and shape("image_size=8", "channels=3") == [8, 8, 3]
    shutil.copy("reals/000.png", "fakes/other.png")
    assert "image_size=" in cli("eval", "fakes", "--against", "reals", code=2)


def test_a_count_draws_from_the_whole_of_a_sorted_set(scores):
    found = scores("mnist_5k", "--features", "mnist", "--metrics", "classifier_score", "--count", 500)
    assert found["classifier_score"]["value"] > 8 and "reference" not in found["classifier_score"]["protocol"]


def test_arrays_from_python():
    found = evaluate(REALS // 2, REALS, features=RawPixels(), metrics={"mean": lambda fake, real: real.vectors.mean()})
    assert found["mean"].value == pytest.approx(REALS.mean() / 255)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.npy", "--against DATA"),
        ("a.npy --against a.npy", "weights-inception-2015-12-05-6726825d.pth"),
        ("a.npy --against a.npy --weights gone.pth", "gone.pth"),
        ("a.npy --against a.npy --features dinov2 --weights ./gone", "gone/config.json"),
        ("a.npy --against a.npy --features minst", "Did you mean mnist?"),
        ("a.npy --against a.npy --metrics recal", "Did you mean recall?"),
        ("a.npy --against a.npy --features raw --metrics fid", "standard Inception"),
        ("a.npy --against a.npy --features raw --count 71", "at most 70"),
        ("a.npy --against a.npy --features raw --count 0", "count must be"),
        ("a.npy --against a.npy --checkpoint best", "only in a run"),
        ("a.npy --against a.npy metrics.frechet.k=1", "no setting metrics.frechet.k"),
        ("a.npy --against gaussians8", "vectors"),
        ("gaussians8 --against gaussians8 --features mnist", "takes images"),
        ("RUN image_size=8", "does not apply"),
        ("RUN --checkpoint worst", "last, best or a step"),
    ],
)
def test_bad_input(words, message, run, capsys):
    np.save("a.npy", REALS)
    assert commands.run(["eval", *(str(run.path) if word == "RUN" else word for word in words.split())]) == 2
    error = capsys.readouterr().err.partition("error: ")[2]
    assert message in error and len(error.splitlines()) <= 2


def test_help_names_every_choice(capsys):
    with pytest.raises(SystemExit):
        commands.run(["eval", "--help"])
    printed = capsys.readouterr().out
    assert [name for name in FEATURES | METRICS if name not in printed] == ["fid"]
