from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxgan
from jaxgan.plots import pictures
from jaxgan.run import checkpoints, snapshots


def test_every_command_opens_a_step_whose_checkpoint_is_gone(least, cli):
    cli("train", least, "ema=0.5", "steps=9", "sample_every=3", "--workdir", "run")
    assert snapshots.steps(Path("run/snapshots")) == [2, 3, 4, 6, 8, 9]
    assert checkpoints.steps(Path("run/checkpoints")) == [6, 8, 9]
    cli("sample", "run", "--checkpoint", 3, "--out", "3.npz")
    drawn = np.asarray(Image.open("run/samples/0000003.png"))
    np.testing.assert_array_equal(pictures.grid(np.load("3.npz")["images"])[..., 0], drawn)
    assert "step 3" in cli("eval", "run", "--checkpoint", 3, "--features", "raw", "--count", 64)
    assert "step 3" in cli("export", "run", "--checkpoint", 3, "--out", "export")
    assert "only the average" in cli("sample", "run", "--checkpoint", 3, "--raw", code=2)
    assert "It has 2, 3, 4, 6, 8, 9" in cli("sample", "run", "--checkpoint", 5, code=2)
    with pytest.raises(jaxgan.InputError, match="only the generator"):
        jaxgan.load("run", checkpoint=3).discriminate(np.zeros((1, 4, 4, 1), "uint8"))
    content = bytearray((path := Path("run/snapshots/0000002.npz")).read_bytes())
    content[200] ^= 1
    path.write_bytes(content)
    assert "is damaged" in cli("sample", "run", "--checkpoint", 2, code=2)


@pytest.mark.parametrize(("every", "expected"), [("3", [2, 4, 6, 9, 10]), ("None", [2, 4])])
def test_the_interval_can_be_chosen_and_changed(finished, least, cli, every, expected):
    cli("train", least, f"snapshot_every={every}", "steps=10", "--workdir", finished)
    assert snapshots.steps(finished / "snapshots") == expected


def test_they_stay_few_and_spread_over_the_run_but_for_the_lasting_ones(tmp_path):
    weights = {("ema", "w"): np.asarray(jnp.ones(2, "bfloat16"))}
    for step in range(1, 151):
        snapshots.save(tmp_path, step, weights, None, lasting=step == 7)
    steps = snapshots.steps(tmp_path)
    assert len(steps) == snapshots.MAX_SNAPSHOTS + 1 and {7, 150} < set(steps)
    assert np.diff([0, *steps]).max() <= 2 * 150 / snapshots.MAX_SNAPSHOTS
    assert snapshots.restore(tmp_path, 7).arrays["ema", "w"].tolist() == [1, 1]
