import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny

import jaxgan
from jaxgan.run import checkpoints

STILL = [
    "steps=1",
    "updates=simultaneous",
    "generator.optimizer.learning_rate=0",
    "discriminator.optimizer.learning_rate=0",
]


def arrays(run, step=None):
    folder = Path(run, "checkpoints")
    found = checkpoints.restore(folder) if step is None else checkpoints.restore_at(folder, step)
    return {".".join(path): array for path, array in found.arrays.items()}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return jaxgan.train(tiny.__file__, tmp_path_factory.mktemp("source"), ["conditional=True", "steps=10"]).path


@pytest.mark.parametrize("classes", [("rare", "novel", "common"), ("rare", "novel")])
def test_weights_are_copied_and_classes_keep_their_rows_by_name(source, capsys, classes):
    data = jaxgan.Dataset(tiny.images[::-1], np.arange(70) % len(classes), classes)
    experiment = replace(tiny.experiment, data=data, conditional=True, start_from=source / "checkpoints" / "5")
    jaxgan.train(experiment, "run", STILL)
    old, new = arrays(source, 5), arrays("run")
    for name in ("Dense_1.kernel", "BatchNorm_0.scale"):
        np.testing.assert_array_equal(new[f"generator.params.{name}"], old[f"ema.{name}"])
    np.testing.assert_array_equal(*(state["discriminator.params.Dense_0.kernel"] for state in (old, new)))
    first = new["generator.params.Dense_0.kernel"]  # three latents, and then the classes
    np.testing.assert_array_equal(first[:4], old["ema.Dense_0.kernel"][[0, 1, 2, 4]])
    assert (first[5:] == old["ema.Dense_0.kernel"][3]).all() and (first[4] != old["ema.Dense_0.kernel"]).all()
    assert new["generator.optimizer.0.count"] == 1
    first_layers = ["generator.params.Dense_0.kernel", "discriminator.params.Dense_1.kernel"]
    record = json.loads(Path("run/started_from.json").read_text())
    assert (record["step"], record["copied_in_part"], record["new"]) == (5, first_layers, [])
    assert "but for new classes: generator.Dense_0, discriminator.Dense_1.kernel\n" in capsys.readouterr().out


def test_what_does_not_fit_is_new_and_resuming_needs_the_source_no_more(source, cli):
    shutil.copytree(source, "source")
    train = ("train", tiny.__file__, "start_from=source", "channels=3", "updates=simultaneous", "--workdir", "run")
    assert "New: generator.Dense_1, discriminator.Dense_1.kernel\n" in cli(*train, "--dry-run")
    cli(*train, "steps=1")
    shutil.rmtree("source")
    assert "Resuming from step 1" in cli(*train, "steps=2")


def test_a_source_that_gives_nothing_is_refused(source, cli):
    assert "start_from: typo is not a run folder" in cli("train", tiny.__file__, "start_from=typo", code=2)
    others = ["generator.network=ImageGenerator", "discriminator.network=ImageDiscriminator"]
    assert "No layer of" in cli("train", tiny.__file__, f"start_from={source}", *others, "--dry-run", code=2)
    assert not list(Path().glob("runs/*/config.json"))
