import shutil
import sys
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import least
import numpy as np
import pytest
import tiny as tiny_module
from helpers import finish, python
from PIL import Image

import jaxgan
from jaxgan.plots import pictures
from jaxgan.sampling.inference import DataRows, Inference, Weights, saved_weights


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A conditional run whose experiment file is gone."""
    folder = tmp_path_factory.mktemp("sampled")
    file = Path(shutil.copy(tiny_module.__file__, folder))
    trained = jaxgan.train(file, folder / "run", ["conditional=True", "generator.network.width=6"])
    file.unlink()
    return trained


def test_image_i_is_the_same_whatever_the_count(run):
    many = jaxgan.load(run.path).sample(130, seed=3)
    assert (many.shape, many.dtype) == ((130, 4, 4, 1), np.uint8)
    assert len(np.unique(many, axis=0)) == 130
    np.testing.assert_array_equal(run.sample(1, seed=3), many[:1])
    np.testing.assert_array_equal(run.sample(70, seed=3), many[:70])
    assert (run.sample(1, seed=4) != many[:1]).any()


def test_the_grid_in_training_is_what_sampling_gives(run):
    rows = [run.sample(100, label=row % 2)[10 * row : 10 * row + 10] for row in range(10)]
    drawn = np.asarray(Image.open(run.path / "samples/0000020.png"))
    np.testing.assert_array_equal(drawn, pictures.grid(np.concatenate(rows))[..., 0])


def test_labels_follow_the_data(run):
    free, rare = run.sample(2000), run.sample(2000, label="rare")
    assert (free == rare).all(axis=(1, 2, 3)).mean() == pytest.approx(0.1, abs=0.02)


def test_every_kind_of_output_holds_the_same_images(run, cli):
    expected = run.sample(5, seed=1, label=1)
    for out in ("a.npz", "new/a.PNG", "a.gif", "lr0.001"):
        cli("sample", run.path, "--count", 5, "--seed", 1, "--label", "rare", "--out", out)
    np.testing.assert_array_equal(np.load("a.npz")["images"], expected)
    np.testing.assert_array_equal([Image.open(p) for p in sorted(Path("lr0.001").iterdir())], expected[..., 0])
    for picture in ("new/a.PNG", "a.gif"):
        np.testing.assert_array_equal(Image.open(picture).convert("L"), pictures.grid(expected)[..., 0])
    assert Image.open("a.gif").n_frames == 80
    assert "not empty" in cli("sample", run.path, "--out", "lr0.001", code=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--out", "a.jpg"], "Cannot write a .jpg"),
        (["--count", "0"], "count must be"),
        (["--count", "1000000"], "at most 10,000"),
        (["--seed", "-1"], "seed must be"),
        (["--label", "rar"], "Did you mean rare"),
    ],
)
def test_bad_requests_are_named(run, cli, words, message):
    assert message in cli("sample", run.path, *words, code=2)
    assert list(Path().iterdir()) == []


def test_a_label_matches_in_either_spelling_of_its_accent(run, monkeypatch):
    monkeypatch.setattr(run, "data", replace(run.data, classes=("a", "\u00e9")))
    np.testing.assert_array_equal(run.sample(2, label="e\u0301"), run.sample(2, label=1))


def test_a_mistyped_run_is_not_created(cli):
    assert "not a run folder" in cli("sample", "typo", code=2)
    assert not Path("typo").exists()


class Standardised(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        x = nn.Dropout(0.5, deterministic=not train)(self.param("gain", lambda _: 1.0) * z[:, :1] + 50)
        return 0.25 * nn.BatchNorm(not train, momentum=0.999, use_bias=False, use_scale=False)(x)[..., None, None]


def test_statistics_are_measured_for_the_averaged_weights_without_dropout():
    experiment = replace(tiny_module.experiment, generator=jaxgan.Player(Standardised(), tiny_module.adam))
    inference = Inference(experiment, experiment.load().summary, 64, DataRows())
    stale = {
        ("generator", "stats", "batch_stats", "BatchNorm_0", name): np.ones(1, "float32") for name in ("mean", "var")
    }
    gains = {("generator", "params", "gain"): np.float32(1), ("ema", "gain"): np.float32(10)}
    weights = inference.calibrated(inference.restored(saved_weights(stale | gains, "generator")))
    assert weights.stats["batch_stats"]["BatchNorm_0"]["var"] == pytest.approx(100, rel=0.15)
    images = np.concatenate(list(inference.sampler(weights).chunks(2000, 0)))
    assert (images.mean(), images.std()) == pytest.approx((127.5, 127.5 / 4), abs=3)
    with pytest.raises(jaxgan.Diverged):
        next(inference.sampler(Weights({"gain": np.float32("inf")}, weights.stats)).chunks(1, 0))


@pytest.mark.parametrize("pixels", [jaxgan.Pixels(), jaxgan.Pixels(0, 1)])
def test_pixels_survive_the_round_trip_and_clip(pixels):
    levels = jnp.arange(256, dtype="uint8")
    np.testing.assert_array_equal(pixels.decode(pixels.encode(levels)), levels)
    assert pixels.encode(levels)[jnp.array([0, -1])].tolist() == pytest.approx([pixels.low, pixels.high])
    assert pixels.decode(jnp.array([-9.0, 9.0])).tolist() == [0, 255]


def test_runs_keep_their_own_modules_even_under_one_name(least):
    for name, level in (("dark", -1), ("light", 1)):
        (project := Path(name) / "parts").mkdir(parents=True)
        (project / "level.py").write_text(f"LEVEL = {level}")
        (project / "nets.py").write_text(
            "import flax.linen as nn, jax.numpy as jnp\n"
            "class Flat(nn.Module):\n"
            "    def __call__(self, z, labels, shape, train):\n"
            "        from .level import LEVEL\n"
            "        return jnp.full((len(z), *shape), LEVEL, float)\n"
        )
        source = least.read_text().replace("(Generator(),", "(nets.Flat(),")
        Path(name, "flat.py").write_text(f"from parts import nets\n{source}")
        jaxgan.train(f"{name}/flat.py", f"runs/{name}", ["steps=1"])
        shutil.rmtree(name)
    dark, light = jaxgan.load("runs/dark"), jaxgan.load("runs/light")
    assert (dark.sample(1).max(), light.sample(1).min()) == (0, 255)
    assert "parts" not in sys.modules


def test_an_experiment_built_in_python_opens_from_its_folder(capsys):
    experiment = replace(least.experiment, latent=jaxgan.Uniform(1, 0.5), loss=lambda r, f: jaxgan.losses.hinge(r, f))
    jaxgan.train(experiment, "run", ["steps=1"])
    trained = jaxgan.train(experiment, "run", ["steps=2"])
    assert "warning" not in capsys.readouterr().err
    assert list(Path("run").glob("source/*/least.py"))
    np.testing.assert_array_equal(jaxgan.load("run").sample(3), trained.sample(3))


@pytest.mark.parametrize(
    "guard", ['if __name__ == "__main__":', "if True:", 'import sys; sys.argv\nif __name__ == "__main__":']
)
def test_a_script_is_imported_again_only_if_that_is_safe(least, cli, guard):
    least.write_text(f"{least.read_text()}\n{guard}\n    jaxgan.train(experiment, 'run')\n")
    output = finish(python(least))
    least.unlink()
    if guard.startswith("if __name__"):
        assert "warning" not in output and "Wrote 100 samples" in cli("sample", "run")
    else:
        assert "jaxgan.load(workdir, experiment)" in output
        assert "jaxgan.load(run, experiment)" in cli("sample", "run", code=2)
        experiment = replace(tiny_module.experiment, generator=jaxgan.Player(tiny_module.Generator(5), None))
        with pytest.raises(jaxgan.InputError, match="not the one"):
            jaxgan.load("run", experiment)
