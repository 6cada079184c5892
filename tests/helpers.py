import gc
import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import feature_references
import jax
import numpy as np
from safetensors.numpy import save_file

from jaxgan import load_data as load
from jaxgan.run import checkpoints
from jaxgan.shell.experiment_file import ExperimentFile


def few_digits(count, step=1):
    """A file of bundled digits, with one pixel in `step`. Resizing the set itself would decode all 5,000."""
    digits = load("mnist_5k")
    np.savez("digits.npz", images=digits.examples[:count, ::step, ::step], labels=digits.labels[:count])
    return "digits.npz"


def tiny_efficientnet(path="efficientnet.safetensors", edit=dict):
    """A file of seeded weights for `EfficientNet`, with one narrow block in each stage. `edit` changes the tensors."""
    with np.load(feature_references.PATH) as kept:
        shapes = json.loads(str(kept["efficientnet_shapes"]))
    save_file(edit(feature_references.resnet_weights(shapes)), path)
    return path


def execute(path, overrides=()):
    return ExperimentFile(path).load(overrides)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def contents(folder):
    """Of every file but the page, which is written anew."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "report.html"}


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
    """`python WORDS`, forked from a server that has imported the libraries, which saves seconds each time."""
    return _Forked([str(word) for word in words], devices)


def new_python(*words, **environment):
    """For what depends on how a process starts. A variable of None is unset."""
    environment = {name: value for name, value in (os.environ | environment).items() if value is not None}
    command = [sys.executable, *map(str, words)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class _Forked:
    """As much of Popen as the tests use."""

    def __init__(self, words, devices):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["jaxgan.shell.api", "orbax.checkpoint", "tensorboardX", "jinja2", "pytest"])
        reader, writer = context.Pipe(duplex=False)
        self._process = context.Process(target=_as_python, args=(words, devices, Path.cwd(), dict(os.environ), writer))
        self._process.start()
        self.pid, self.stdout = self._process.pid, os.fdopen(os.dup(reader.fileno()))
        reader.close()
        writer.close()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        if self._process.is_alive():
            self.send_signal(signal.SIGKILL)

    def wait(self, timeout):
        self._process.join(timeout)
        return self._process.exitcode


def _as_python(words, devices, folder, environment, output):
    for stream in (sys.__stdout__, sys.__stderr__):
        os.dup2(output.fileno(), stream.fileno())
    output.close()
    gc.disable()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if "JAX_COMPILATION_CACHE_DIR" not in environment:
        jax.config.update("jax_compilation_cache_dir", None)
    if devices > 1:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", devices)
    try:
        if words[0] == "-c":
            sys.argv = ["-c", *words[2:]]
            exec(words[1], {"__name__": "__main__"})
        elif words[0] == "-m":
            sys.argv = words[1:]
            runpy.run_module(words[1], run_name="__main__")
        else:
            sys.argv = words
            sys.path.insert(0, str(Path(words[0]).parent))
            runpy.run_path(words[0], run_name="__main__")
    except Exception:
        traceback.print_exc()
        sys.exit(1)


def finish(process, code=0):
    limit = threading.Timer(200, process.kill)
    limit.start()
    try:
        output, found = process.stdout.read(), process.wait(200)
    finally:
        limit.cancel()
        process.kill()
        process.stdout.close()
    assert found == code, output
    return output


def read_until(process, text):
    seen = ""
    for line in process.stdout:
        seen += line
        if text in line:
            return seen
    raise AssertionError(f"The process ended without printing {text}:\n{seen}")
