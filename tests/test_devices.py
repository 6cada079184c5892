import shutil
from pathlib import Path

import numpy as np
from helpers import finish, python, start

from jaxgan.run import checkpoints


def test_every_device_count_gives_the_gradients_of_plain_jit():
    """With batch norm, dropout, a gradient penalty, and both a term and a loss that couple the batch."""
    finish(python(Path(__file__).with_name("gradients_on_devices.py"), "found.npz", devices=4))
    found = dict(np.load("found.npz"))
    gradients = [name for name in found if name.startswith("4|") and "optimizer" in name]
    assert len(gradients) == 13
    assert sum(np.abs(found[name]).max() > 1e-3 for name in gradients) >= 12  # the loss ignores D's last bias
    for name, replicas in found.items():
        expected = found["0" + name[1:]][0]
        assert len(replicas) == max(int(name[0]), 1)
        assert (replicas == replicas[0]).all(), name
        np.testing.assert_allclose(replicas[0], expected, atol=1e-6 + 2e-5 * np.abs(expected).max(), err_msg=name)


def test_a_run_moves_from_four_devices_to_two_and_to_one(tiny, cli, tmp_path):
    many_calls = "updates.critic_steps=40"  # enough to deadlock simulated devices, were they all queued
    train = ("train", tiny, many_calls, "discriminator.optimizer=sgd", "--workdir")
    assert "Devices: 4 x cpu" in finish(start(*train, "first", "steps=2", devices=4))
    shutil.move("first", "moved")
    assert "4 x cpu -> 2 x cpu" in finish(start(*train, "moved", "steps=4", devices=2))
    assert "Resuming from step 4" in cli(*train, "moved", "steps=6")
    cli(*train, "one", "steps=6")
    moved, one = (checkpoints.restore(tmp_path / run / "checkpoints")[1] for run in ("moved", "one"))
    for path, array in one.items():
        np.testing.assert_allclose(moved[path], array, atol=2e-5, err_msg=str(path))


def test_a_batch_that_does_not_divide_gets_sizes_that_do(least):
    assert "Try 8 or 12" in finish(start("train", least, "batch_size=10", devices=4), code=2)
