"""Two processes on loopback, with two simulated devices each."""

import shutil
import signal
import socket
from pathlib import Path

import numpy as np
import pytest
from helpers import finish, outcome, python, read_until

from jaxgan.run import checkpoints, logs

MODERN = Path(__file__).with_name("modern.py")
COMMAND = """
from jaxgan.training import stepper
from jaxgan.training import feed
from jaxgan.shell import commands
{}
commands.main()
"""
STREAMING = "feed.MAX_RESIDENT_ON_CPU = 0"


@pytest.fixture
def pair():
    started = []

    def start_both(*words, second=(), setup=""):
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"127.0.0.1:{server.getsockname()[1]}"
        for index, own in enumerate(((), second)):
            started.append(
                python(
                    "-c",
                    COMMAND.format(setup),
                    "train",
                    *words,
                    *own,
                    "--distributed",
                    f"{address},2,{index}",
                    devices=2,
                )
            )
        return started[-2:]

    yield start_both
    for process in started:
        process.kill()


def assert_close(first, second):
    arrays = [checkpoints.restore(Path(run, "checkpoints")).arrays for run in (first, second)]
    assert arrays[0].keys() == arrays[1].keys()
    for path, array in arrays[0].items():
        np.testing.assert_allclose(arrays[1][path], array, rtol=1e-3, atol=5e-5, err_msg=str(path))


def test_with_every_modern_part_on_resuming_is_exact_and_two_processes_match_one_device(cli, pair):
    # The second process has no use for the folder, so it need not share one.
    leader, follower = pair(MODERN, "--workdir", "two", second=["--workdir", "unused"])
    cli("train", MODERN, "checkpoint_every=3", "--workdir", "one")
    shutil.copytree("one", "resumed", ignore=shutil.ignore_patterns("6", "*6.*"))
    assert "Resuming from step 3" in cli("train", MODERN, "--workdir", "resumed")
    assert outcome(Path("resumed")) == outcome(Path("one"))
    assert [row["augment/probability"] for row in logs.read(Path("one/metrics.jsonl"))] == pytest.approx(
        [0.25, 0.5, 0.75, 0.8, 0.8, 0.8]
    )
    assert "4 x cpu in 2 processes" in finish(leader) and "Devices" not in finish(follower)
    assert not Path("unused").exists()
    assert_close("one", "two")


def test_they_stop_together_and_end_as_one_process_does(least, cli, pair):
    train = (least, "checkpoint_every=20", "--workdir")
    leader, follower = pair(*train, "two", "steps=1e6", setup=STREAMING)
    read_until(leader, "step 10/")
    follower.send_signal(signal.SIGTERM)
    stopped = finish(leader, code=75) + finish(follower, code=75)
    (step,) = checkpoints.steps(Path("two/checkpoints"))[-1:]
    assert f"saved at step {step}" in stopped

    both = pair(*train, "two", f"steps={step + 9}")
    cli("train", *train, "one", f"steps={step + 9}")
    output = "".join(map(finish, both))
    assert f"Resuming from step {step}" in output and "Finished" in output
    assert_close("one", "two")


def test_all_end_when_nothing_is_left_to_train(least, finished, pair):
    assert "Nothing is left" in "".join(map(finish, pair(least, "--workdir", finished)))


def test_processes_that_differ_are_refused_by_all(tiny, pair):
    for process in pair(tiny, "--workdir", "run", second=["seed=1"]):
        assert "Process 1 has other settings or data" in finish(process, code=2)
    assert not Path("run").exists()


def test_a_place_that_cannot_be_is_refused(tiny, cli):
    assert "INDEX from 0" in cli("train", tiny, "--distributed", "127.0.0.1:1,2,2", code=2)
