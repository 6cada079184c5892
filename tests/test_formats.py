"""Runs and exports as released versions wrote them.

`1_derived` builds on a bundled experiment. The ones named `vectors` are far from unit scale, and `3_vectors` is
labelled with numbers. `3_r3gan` has R3GAN's networks as they were in format 3.
"""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import edit

import jaxgan
from jaxgan.run import checkpoints, folder, tensorboard
from jaxgan.sampling import export

FORMATS = Path(__file__).with_name("formats")


def expected(name):
    return np.load(FORMATS / f"{name}.npz")


@pytest.fixture(autouse=True)
def another_account(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("account").absolute()))


@pytest.mark.parametrize("version", range(1, folder.FORMAT + 1))
def test_a_run_of_every_released_format_samples_and_resumes(cli, version):
    shutil.copytree(FORMATS / str(version), "run")
    assert "add --trust" in cli("sample", "run", code=2)
    np.testing.assert_allclose(
        jaxgan.load("run", trust=True).sample(4), expected(version)["images"].astype(int), atol=1
    )
    file = shutil.copy(next(Path("run").glob("source/*/tiny.py")), ".")
    train = ("train", file, "conditional=True", "steps=6", "--workdir", "run")
    edit(file, "steps=20", "steps=30")
    edit(file, "0.1 * jnp", "0.2 * jnp")
    assert "__call__ in discriminator.terms.anchor (Anchor) has changed" in cli(*train, code=2)
    edit(file, "0.2 * jnp", "0.1 * jnp")
    assert "Resuming from step 5" in cli(*train)
    assert json.loads(Path("run/config.json").read_text())["jaxgan_format"] == folder.FORMAT


def test_a_run_of_format_1_outlives_the_bundled_experiments_and_goes_on_as_it_would_have(cli, monkeypatch):
    """It has Lazy, DiffAugment on pixels from 0 to 1 and a scheduled average, which have all changed since."""
    shutil.copytree(FORMATS / "1_derived", "run")
    (retuned := Path("retuned/experiments")).mkdir(parents=True)
    (retuned / "__init__.py").write_text("raise ImportError('These have all been retuned')")
    monkeypatch.setattr(jaxgan, "__path__", [str(retuned.parent.absolute()), *jaxgan.__path__])
    then = expected("1_derived")
    np.testing.assert_allclose(jaxgan.load("run", trust=True).sample(4), then["images"].astype(int), atol=1)
    assert "keeps updates.correct_adam=False" in cli("train", "run", "steps=7")
    now = {".".join(path): array for path, array in checkpoints.restore(Path("run/checkpoints")).arrays.items()}
    for name in then.keys() - {"images"}:
        np.testing.assert_allclose(now[name], then[name], rtol=1e-3, atol=1e-5, err_msg=name)
    assert now["ema_weight"] == pytest.approx(1 - np.prod(0.5 + 0.05 * np.arange(7)))


def test_an_r3gan_of_format_3_keeps_its_networks(cli):
    shutil.copytree(FORMATS / "3_r3gan", "run")
    then = expected("3_r3gan")
    np.testing.assert_allclose(jaxgan.load("run", trust=True).sample(4), then["images"].astype(int), atol=1)
    assert "keeps discriminator.network.equalized=True" in cli("train", "run", "steps=4")
    now = {".".join(path): array for path, array in checkpoints.restore(Path("run/checkpoints")).arrays.items()}
    for name in then.keys() - {"images"}:
        np.testing.assert_allclose(now[name], then[name], rtol=1e-4, atol=1e-6, err_msg=name)


def test_a_run_of_format_1_that_was_trained_in_its_folder_needs_no_trust(cli):
    shutil.copytree(FORMATS / "1", "run")
    time.sleep(0.02)
    Path("run", tensorboard.NAME).write_bytes(tensorboard.record({"step": 5}))  # as the last thing that training logs
    file = shutil.copy(next(Path("run").glob("source/*/tiny.py")), ".")
    cli("train", file, "conditional=True", "steps=6", "--workdir", "run")
    assert jaxgan.load("run", checkpoint=5).step == 5


@pytest.mark.parametrize("name", ["1", "2", "1_derived"])
def test_an_export_of_an_earlier_format_samples(name):
    opened, images = (
        jaxgan.load(FORMATS / f"export{name}"),
        expected(name if "_" in name else f"export{name}")["images"],
    )
    assert opened.classes == (() if "_" in name else ("0", "1"))
    np.testing.assert_allclose(opened.sample(4), images.astype(int), atol=1)


def test_an_export_of_the_present_format_translates_both_ways():
    opened, then = jaxgan.load(FORMATS / f"export{export.FORMAT}"), expected(f"export{export.FORMAT}")
    np.testing.assert_allclose(opened.translate(then["inputs"]), then["images"].astype(int), atol=1)
    np.testing.assert_allclose(opened.translate(then["images"], reverse=True), then["reversed"].astype(int), atol=1)


@pytest.mark.parametrize("name", ["2_vectors", "3_vectors"])
def test_a_run_on_vectors_keeps_its_units(cli, name):
    """Format 2 did not standardise them."""
    shutil.copytree(FORMATS / name, "run")
    shutil.copy(FORMATS / "vectors.npz", "points.npz")
    np.testing.assert_allclose(jaxgan.load("run", trust=True).sample(4), expected(name)["vectors"], rtol=1e-4)
    cli("train", "run", "data=points.npz", "steps=4")
    np.testing.assert_allclose(jaxgan.load("run").sample(4), expected(name)["resumed"], rtol=1e-3)


def test_an_export_that_takes_numbers_samples():
    then = expected("3_vectors")
    found = jaxgan.load(FORMATS / "export2_vectors").sample(4, label=then["labels"])
    np.testing.assert_allclose(found, then["vectors"], rtol=1e-4)
