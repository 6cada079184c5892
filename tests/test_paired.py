"""One run with an image condition, a frozen network, noise and minibatch deviation, through every command."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import edit, finish, outcome, start
from paired import sketches
from PIL import Image

import jaxgan
from jaxgan.metrics import RawPixels
from jaxgan.run import checkpoints


def project(folder, seed=0):
    file = Path(shutil.copy(Path(__file__).with_name("paired.py"), folder))
    runpy.run_path(file)["write_weights"](seed)
    return file


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paired")
    return jaxgan.train(project(folder), folder / "run")


def test_it_resumes_exactly_and_only_with_the_same_frozen_weights(run, cli, tmp_path):
    shutil.copytree(run.path, "run", ignore=shutil.ignore_patterns("6", "*06.*"))
    file = run.path.with_name("paired.py")
    weights = file.with_name("frozen.safetensors").read_bytes()
    try:
        runpy.run_path(file)["write_weights"](1)
        assert "frozen weights frozen.safetensors has changed" in cli("train", file, "--workdir", "run", code=2)
        with pytest.raises(jaxgan.InputError, match="not those that the run was trained with"):
            jaxgan.load("run", run.experiment, allow_code_change=True).discriminate(sketches[..., :1], sketches)
        file.with_name("frozen.safetensors").unlink()
        assert jaxgan.load("run", run.experiment).sample(2).shape == (2, 4, 4, 1)
    finally:
        file.with_name("frozen.safetensors").write_bytes(weights)
    assert "Resuming from step 4" in cli("train", file, "--workdir", "run")
    assert outcome(Path("run")) == outcome(run.path)


def test_four_devices_agree_with_one(run):
    assert "4 x cpu" in finish(start("train", run.path.with_name("paired.py"), "--workdir", "four", devices=4))
    one, four = (checkpoints.restore(path / "checkpoints").arrays for path in (run.path, Path("four")))
    assert abs(one["generator", "params", "Noise_0", "strength"]) > 1e-4
    for path, array in one.items():
        np.testing.assert_allclose(four[path], array, atol=2e-5, err_msg=str(path))


def test_frozen_weights_are_recorded_by_hash_and_are_in_no_checkpoint(run):
    (sha256,) = run.frozen_hashes
    assert (
        sha256
        == jaxgan.pretrained.Frozen(run.inference.network, run.path.with_name("frozen.safetensors")).load().sha256
    )
    assert sha256 in (run.path / "config.json").read_text()
    shapes = [shape for path, _, shape in json.loads((run.path / "checkpoints/6/contents.json").read_text())["arrays"]]
    assert [1, 3] not in shapes


def test_features_that_training_has_seen_score_nothing(run):
    class Seen(RawPixels):
        def load(self):
            extractor = super().load()
            return extractor._replace(protocol=extractor.protocol | {"weights": run.frozen_hashes[0]})

    with pytest.raises(jaxgan.InputError, match="would flatter it"):
        jaxgan.evaluate(run, features=Seen(), count=40)


def test_a_frozen_network_that_the_run_cannot_record_is_refused(cli, tmp_path):
    edit(
        file := project(tmp_path),
        "with_labels(backbone(x)",
        'with_labels(Frozen(nn.Dense(3), "./frozen.safetensors")(x)',
    )
    assert "so that the run can record it" in cli("train", file, "--dry-run", code=2)


def test_samples_come_with_their_conditions(run, cli):
    cli("sample", run.path, "--count", 40, "--out", "pairs.npz")
    pairs = np.load("pairs.npz")
    assert sorted(map(bytes, pairs["labels"])) == sorted(map(bytes, sketches))  # each once, before any comes twice
    np.testing.assert_array_equal(run.generate(run.latents(40), pairs["labels"]), pairs["images"])

    Image.fromarray(sketches[0]).save("sketch.png")
    cli("sample", run.path, "--count", 2, "--label", "sketch.png", "--out", "two.png")
    expected = np.concatenate([sketches[[0, 0]], run.sample(2, label=sketches[0]).repeat(3, axis=3)], axis=2)
    np.testing.assert_array_equal(Image.open("two.png"), np.concatenate(expected))
    assert Image.open(run.path / "samples/0000006.png").size == (48, 40)  # 40 triples of input, output and target


def test_an_export_takes_conditions_and_holds_none(run, cli):
    jaxgan.export(run, "export")
    export = jaxgan.load("export")
    np.testing.assert_allclose(
        export.sample(3, label=sketches[:3]), run.sample(3, label=sketches[:3]).astype(int), atol=1
    )
    assert "Give --label" in cli("sample", "export", code=2)
    assert not any(sketches[0].tobytes() in path.read_bytes() for path in Path("export").iterdir())
    data = run.experiment.data.data
    ours, theirs = (jaxgan.evaluate(x, data, features="raw", metrics="kid", count=40)["kid"] for x in (run, export))
    assert ours.value == pytest.approx(theirs.value, abs=1e-3)


@pytest.mark.parametrize(
    ("label", "message"),
    [(sketches[0] / 255, "in uint8, not float64"), (sketches[:3], "3 labels for 2"), (sketches[0, :2], "of shape")],
)
def test_conditions_of_another_kind_are_named(run, label, message):
    with pytest.raises(jaxgan.InputError, match=message):
        run.sample(2, label=label)
