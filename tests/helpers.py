import os
import subprocess
import sys

from jaxgan.data.spec import DataSpec
from jaxgan.run import checkpoints


def load(data, **settings):
    return DataSpec(data=data, **settings).load()


def saved_state(run):
    """The bytes of a run's newest checkpoint."""
    return {path: array.tobytes() for path, array in checkpoints.restore(run / "checkpoints")[1].items()}


def outcome(run):
    """All that must be identical between a resumed run and one that was never stopped."""
    last_grid = max((run / "samples").glob("*.png"))
    return saved_state(run), (run / "metrics.jsonl").read_bytes(), last_grid.read_bytes()


def start(*words, devices=1):
    """The command in a process of its own."""
    return python("-m", "jaxgan", *words, devices=devices)


def python(*words, devices=1):
    environment = os.environ | ({"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"} if devices > 1 else {})
    command = [sys.executable, *map(str, words)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process, code=0):
    try:
        output, _ = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def read_until(process, text):
    seen = ""
    for line in process.stdout:
        seen += line
        if text in line:
            return seen
    raise AssertionError(f"The process ended without printing {text}:\n{seen}")
