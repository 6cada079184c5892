"""Real processes and real signals."""

import signal
import time
from pathlib import Path

import pytest
from helpers import finish, outcome, python, read_until, start

from jaxgan.run import checkpoints

LONG = ("steps=600", "ema=0.9", "generator.optimizer=adam", "log_every=7", "checkpoint_every=40", "sample_every=150")

# Runs the command, and sends it a signal from inside the given function's n-th call.
SIGNAL_INSIDE = """
import importlib, os, pkgutil, sys, time
from jaxgan.shell.commands import main
owner, name, number, nth, linger = sys.argv[1:6]
del sys.argv[1:6]
owner, calls = pkgutil.resolve_name(owner), []
original = getattr(owner, name)
def signalling(*args, **kwargs):
    calls.append(1)
    if len(calls) == int(nth):
        os.kill(os.getpid(), int(number))
        time.sleep(int(linger))
    return original(*args, **kwargs)
setattr(owner, name, signalling)
main()
"""


def test_stopped_and_killed_runs_end_as_one_that_never_was(least, cli):
    train = ("train", least, *LONG, "--workdir", "run")

    def signalled(owner, name, number, nth=1, linger=0):
        process = python("-c", SIGNAL_INSIDE, owner, name, int(number), nth, linger, *train)
        return finish(process, code=-number if number == signal.SIGKILL else 75)

    # The compilation is made to outlast `finish`, so this passes only if the stop does not wait for it.
    assert "saved at step 0" in signalled("jax.stages:Lowered", "compile", signal.SIGTERM, nth=2, linger=1000)
    assert "saved at step 80" in signalled("jaxgan.run.checkpoints", "_checksum", signal.SIGINT, nth=2)
    signalled("jaxgan.run.checkpoints", "_checksum", signal.SIGKILL, nth=2)
    assert Path("run/checkpoints/partial").exists()
    assert "saved at step 150" in signalled("jaxgan.sampling.inference:Inference", "calibrated", signal.SIGHUP)

    for number, code in ((signal.SIGTERM, 75), (signal.SIGKILL, -9)):
        process = start(*train)
        read_until(process, "ms/step")
        process.send_signal(signal.SIGSTOP)
        assert "Another process is training" in cli(*train, code=2)
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        finish(process, code)

    assert "damaged" not in cli(*train)
    cli("train", least, *LONG, "--workdir", "straight")
    assert outcome(Path("run")) == outcome(Path("straight"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_before_training_starts_exits_with_75(number):
    Path("slow.py").write_text("import time\nprint('loading', flush=True)\ntime.sleep(1000)")
    process = start("train", "slow.py")
    read_until(process, "loading")
    process.send_signal(number)
    assert finish(process, code=75) == ""


def test_under_nohup_a_hang_up_is_ignored_and_a_stop_saves_though_the_output_has_closed(least):
    nohup = (
        "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN); from jaxgan.shell.commands import main; main()"
    )
    process = python(
        "-c", nohup, "train", least, "steps=1e9", "checkpoint_every=1e9", "log_every=50", "--workdir", "run"
    )
    read_until(process, "ms/step")
    process.send_signal(signal.SIGHUP)
    read_until(process, "step 5000/")
    process.stdout.close()
    time.sleep(0.1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=200) == 75
    assert checkpoints.steps(Path("run/checkpoints"))[-1] >= 5000
