"""A run holds what made it, and changed code is another run."""

import importlib
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import least as least_module
import numpy as np
import pytest
from helpers import contents, edit, execute, finish, new_python

import jaxgan
from jaxgan.config import fingerprint
from jaxgan.run import source
from jaxgan.shell.transcribe import transcribed

PARTS = '''
import enum
import flax.linen as nn
import jax
import numpy as np

SCALE, TABLE, CONFIG, UNUSED = 2.0, np.array([1.0, 2.0]), {"slope": 0.2, "steps": 4}, 7
activation = nn.relu


@jax.jit
def squash(x, gain=3):
    """Keeps it small."""
    return gain * activation(x) * TABLE[0]


@jax.custom_vjp
def through(x):
    return x


through.defvjp(lambda x: (x, None), lambda _, slope: (-slope,))
first, second = (lambda x: x + 1), (lambda x: x + 2)


class Kind(enum.Enum):
    A, B = 1, 2


class Options:
    GAIN, STEPS = 1.5, 4


class Attributes(dict):
    __getattr__ = dict.__getitem__


KIND, held = Kind.A, Attributes(bias=0.75)


class Base(nn.Module):
    depth: int = 2
    _BLUR = np.array([1.0, 3.0])

    @property
    def offset(self):
        return 0.5


class Block(Base):
    @nn.compact
    def __call__(self, x):
        from late import SHIFT

        others = KIND.value + Options.GAIN + held.bias + self._BLUR[0]
        return squash(x) * CONFIG["slope"] + self.offset + SHIFT + through(second(x)) + others


def spare(x):
    return x - 1
'''


@pytest.fixture
def project(least):
    """An experiment whose generator and loss reach code in every usual way."""
    Path("parts.py").write_text(PARTS)
    Path("late.py").write_text("SHIFT = 0.25")
    edit(least, "import jaxgan\n", "import jaxgan\nimport parts\n")
    edit(least, "return jnp.tanh(", "return parts.SCALE * parts.Block()(0.0) * jnp.tanh(")
    return least


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("least.py", "WEIGHT = 1.0", "WEIGHT = 100.0", "WEIGHT in loss (loss) was 1.0 and is 100.0"),
        ("least.py", "fake.mean() - real", "fake.mean() + real", "loss (loss) has changed"),
        ("least.py", ".mean((1, 2, 3))", ".sum((1, 2, 3))", "__call__ in discriminator.network (Critic) has changed"),
        ("parts.py", "= 2.0, np", "= 3.0, np", "parts.SCALE in generator.network (Generator) was 2.0 and is 3.0"),
        ("parts.py", "[1.0, 2.0]", "[2.0, 1.0]", "TABLE in"),
        ("parts.py", '"slope": 0.2', '"slope": 0.1', "CONFIG['slope'] in"),
        ("parts.py", "nn.relu", "nn.elu", "was jax.nn.relu and is jax.nn.elu"),
        ("parts.py", "gain * act", "gain + act", "squash in"),
        ("parts.py", "(-slope,)", "(slope,)", "bwd in"),
        ("parts.py", "x + 2", "x + 3", "second in"),
        ("parts.py", "depth: int = 2", "depth: int = 3", "depth in"),
        ("parts.py", "return 0.5", "return 0.6", "offset in"),
        ("parts.py", "class Block(Base):\n", "class Block(Base):\n    def setup(self): pass\n", "Block in"),
        ("parts.py", "Kind.A,", "Kind.B,", "KIND.value in generator.network (Generator) was 1 and is 2"),
        ("parts.py", "= 1.5, 4", "= 2.5, 4", "Options.GAIN in"),
        ("parts.py", "bias=0.75", "bias=0.5", "held.bias in"),
        ("parts.py", "[1.0, 3.0]", "[1.0, 4.0]", "_BLUR in"),
        ("late.py", "0.25", "0.5", "SHIFT in"),
    ],
)
def test_an_edit_that_training_reaches_is_named(project, file, old, new, message):
    before = execute(project).code
    edit(file, old, new)
    assert message in "; ".join(fingerprint.changes(before, execute(project).code))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (
            "least.py",
            "def loss(real, fake):\n",
            '# Why.\n\ndef loss(real: float, fake):\n    """What."""\n    # How.\n',
        ),
        ("least.py", '"""One picture, and noise."""', "# No docstring."),
        ("least.py", "-WEIGHT * fake.mean(), fake", "(-WEIGHT\n * fake.mean()), fake"),
        ("least.py", "steps=4", "steps=400"),
        ("parts.py", "Keeps it small", "Bounds it"),
        ("parts.py", '"steps": 4}, 7', '"steps": 8}, 9'),
        ("parts.py", "= 1.5, 4", "= 1.5, 8"),
        ("parts.py", "x + 1", "x + 5"),
        ("parts.py", "return x - 1", "return x - 2\n\n\nclass Later: pass"),
    ],
)
def test_any_other_edit_changes_nothing(project, file, old, new):
    before = execute(project).code
    edit(file, old, new)
    assert execute(project).code == before


def test_changed_code_is_refused_unless_allowed_and_then_the_run_is_marked(finished, least, cli):
    train, pictures = ("train", least, "--workdir", finished), jaxgan.load(finished).sample(4)
    edit(least, "WEIGHT = 1.0", "WEIGHT = 1.0  # a comment")
    assert "warning" not in cli(*train, "steps=6")
    cli("train", least, "seed=1", "steps=8", "--workdir", "clean")
    edit(least, "jnp.tanh(", "jnp.sin(3 + ")
    before = contents(finished)
    for words in (["steps=6"], ["steps=8"], ["steps=8", "--dry-run"]):
        assert "__call__ in generator.network (Generator) has changed" in cli(*train, *words, code=2)
    assert contents(finished) == before
    shutil.copy(finished / "snapshots/0000006.npz", finished / "snapshots/0000009.npz")  # as a kill would leave it
    cli(*train, "steps=8", "--allow-code-change")
    assert "It has 2, 4, 6, 8." in cli("sample", finished, "--checkpoint", 9, code=2)
    assert "The code changed at step 6" in (finished / "report.html").read_text()
    table = cli("compare", finished, "clean", "--out", "table.csv")
    assert "changed at step 6` | 1 |" in table and "The code of `run` changed at step 6: `__call__ in" in table
    assert "changed at step 6: __call__" in Path("table.csv").read_text()
    np.testing.assert_array_equal(jaxgan.load(finished, checkpoint=4).sample(4), pictures)


def test_a_run_resumes_from_its_own_copy_of_the_code(finished, least_run, cli):
    assert "Resuming from step 4" in cli("train", finished, "steps=6")
    assert "Nothing is left" in cli("train", finished)
    assert "holds another run: seed was 0" in cli("train", finished, "seed=1", code=2)
    assert json.loads((finished / "config.json").read_text())["code_changes"] == []


def test_a_notebooks_functions_are_told_apart():
    def experiment(cell):
        exec(cell, names := {"__name__": "__main__", "WEIGHT": 1.0})
        return replace(least_module.experiment, loss=names["loss"])

    cell = "loss = lambda real, fake: (-WEIGHT * fake.mean(), fake.mean() - real.mean())"
    jaxgan.train(experiment(cell), "run")
    assert jaxgan.train(experiment(f"# Again.\n\n{cell}"), "run").step == 4
    for other, message in ((cell.replace("- real", "+ real"), "has changed"), (f"WEIGHT = 2\n{cell}", "1.0 and is 2")):
        with pytest.raises(jaxgan.InputError, match=message):
            jaxgan.train(experiment(other), "run")


@pytest.mark.parametrize(
    ("old", "new"), [("import jaxgan\n", "import jaxgan\n# A comment.\n"), ("jnp.tanh(", "jnp.sin(")]
)
def test_a_module_is_kept_as_it_runs_and_not_as_it_is_edited_afterwards(least, monkeypatch, old, new):
    monkeypatch.syspath_prepend(Path(least.rename("stale.py")).absolute().parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    experiment = importlib.import_module("stale").experiment
    try:
        edit("stale.py", old, new)
        if "comment" in new:
            first = transcribed(experiment).source()
            edit("stale.py", "WEIGHT = 1.0", "WEIGHT = 50.0")  # as between two seeds of a loop
            assert transcribed(experiment).source() == first
        else:
            with pytest.raises(jaxgan.InputError, match=r"stale\.py has been edited since Python read it"):
                jaxgan.train(experiment, "run")
    finally:
        del sys.modules["stale"]


def test_a_script_that_was_edited_after_it_started_is_refused(least):
    editing = "open(__file__, 'r+').write(open(__file__).read().replace('= 1.0', '= 5.0'))"
    least.write_text(
        f"{least.read_text()}\nif __name__ == '__main__':\n    {editing}\n    jaxgan.train(experiment, 'run')"
    )
    assert "has been edited since Python read it" in finish(new_python(least), code=1)


@pytest.mark.parametrize("steps", [4, 6])
def test_a_change_that_no_reading_of_the_code_shows_is_caught_by_the_first_step(least, cli, steps):
    edit(least, "-WEIGHT", "-globals()['WEIGHT']")
    cli("train", least)
    edit(least, "steps=4", f"steps={steps}, sample_every=9")
    assert "warning" not in cli("train", least, "steps=4")
    edit(least, "WEIGHT = 1.0", "WEIGHT = 1.1")
    assert "other code: the first step's generator/" in cli("train", least, code=2)


def test_a_cache_that_training_fills_is_no_change():
    cell = (
        "CACHE = {}\ndef loss(real, fake): return -CACHE.setdefault('w', 1.0) * fake.mean(), fake.mean() - real.mean()"
    )
    exec(cell, names := {"__name__": "__main__"})
    experiment = replace(least_module.experiment, loss=names["loss"])
    assert [jaxgan.train(experiment, "run", [f"steps={steps}"]).step for steps in (2, 4)] == [2, 4]
    with pytest.raises(jaxgan.InputError, match="has no copy of its loss, data"):
        jaxgan.train("run")


def test_a_file_that_the_generator_reads_is_part_of_the_run(least, cli, monkeypatch):
    Path("gain.txt").write_text("1")
    Path("offset.txt").write_text("0")
    edit(
        least,
        "class Generator(nn.Module):\n",
        "class Generator(nn.Module):\n    offset: str = __file__[:-8] + 'offset.txt'\n",
    )
    edit(least, "return jnp.tanh(", "return np.loadtxt('gain.txt') * jnp.tanh(np.loadtxt(self.offset) + ")
    pictures = jaxgan.train(least, "run").sample(4)
    Path("offset.txt").write_text("1")  # which is found beside the file, so that the run's copy serves
    np.testing.assert_array_equal(jaxgan.load("run").sample(4), pictures)
    Path("gain.txt").write_text("0.1")
    assert "the file gain.txt has changed" in cli("sample", "run", code=2)
    monkeypatch.chdir("run")
    assert "the run has a copy under" in cli("sample", ".", code=2)


def test_a_run_opens_alone_with_its_modules_from_anywhere_and_the_files_that_they_read(least, monkeypatch, cli):
    for name, text in {
        "far/models/nets.py": least.read_text()
        .replace("0.5", "level()")
        .replace("WEIGHT = 1.0", "from .level import *"),
        "far/models/level.py": "import pathlib\nWEIGHT = 1.0\n"
        "def level(): return float(pathlib.Path(__file__).with_name('traced.txt').read_text())",
        "far/models/traced.txt": "0.25",
        "project/lib/named.py": "SEED = 3",
        "project/configs/steps.txt": "2",
        "project/exps/.env": "secret",
        "here.txt": "1",
        "project/exps/a.py": "import dataclasses, importlib, pathlib, sys\n"
        "here = pathlib.Path(__file__).parent\n"
        "sys.path.append(str(here.parent / 'lib'))\n"
        "from jaxgan.experiments.quickstart import adam\n"
        "from models.nets import experiment\n"
        "(here / '.env').exists() and (here / '.env').read_text()\n"
        "steps = int((here / '../configs/steps.txt').read_text()) + int(pathlib.Path('here.txt').read_text())\n"
        "experiment = dataclasses.replace(experiment, steps=steps, seed=importlib.import_module('named').SEED)",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path("far").absolute())])
    pictures = jaxgan.train("project/exps/a.py", "run").sample(4)
    kept = {path.name for path in Path("run/source").rglob("*.*")}
    assert (
        kept >= {"nets.py", "named.py", "quickstart.py", "traced.txt", "steps.txt", "here.txt"} and ".env" not in kept
    )
    Path("far/models/traced.txt").write_text("0.75")
    assert "the file traced.txt has changed" in cli("train", "project/exps/a.py", "steps=5", "--workdir", "run", code=2)
    np.testing.assert_array_equal(jaxgan.load("run").sample(4), pictures)
    for folder in ("far", "project"):
        shutil.rmtree(folder)
    Path("here.txt").unlink()
    opened = jaxgan.load(Path("run").rename("moved"))
    np.testing.assert_array_equal(opened.sample(4), pictures)
    assert (opened.experiment.steps, opened.experiment.seed) == (3, 3)


def test_a_large_file_is_read_where_it_lies_and_is_named_when_it_is_gone(least, cli):
    Path("project").mkdir()
    least = least.rename("project/least.py")
    with Path("project/large.bin").open("wb") as file:
        file.truncate(fingerprint.MAX_FILE_BYTES + 1)
    edit(
        least,
        "WEIGHT = 1.0",
        "import pathlib\npathlib.Path(__file__).with_name('large.bin').open().close()\nWEIGHT = 1.0",
    )
    cli("train", least, "--workdir", "project/run")
    assert not list(Path("project/run").rglob("large.bin")) and jaxgan.load("project/run").step == 4
    assert jaxgan.load(Path("project").rename("moved") / "run").step == 4
    Path("moved/large.bin").unlink()
    assert "needs large.bin, of which the run has no copy" in cli("sample", "moved/run", code=2)


def test_a_generator_that_depends_on_more_than_its_files_never_opens_as_another(least, monkeypatch, cli):
    edit(least, "WEIGHT = 1.0", "import os\nWEIGHT, GAIN = 1.0, float(os.environ['GAIN'])")
    edit(least, "+ z[", "+ GAIN * z[")
    monkeypatch.setenv("GAIN", "1")
    cli("train", least, "--workdir", "run")
    monkeypatch.setenv("GAIN", "-1")
    assert "GAIN in generator.network (Generator) was 1.0 and is -1.0" in cli("sample", "run", code=2)
    assert "Wrote" in cli("sample", "run", "--allow-code-change")


def test_another_jaxgan_is_refused_only_where_it_computes_something_else(finished, least, cli, monkeypatch):
    for module in (fingerprint, source):
        monkeypatch.setattr(module, "of_jaxgan", lambda: "a fork")
    train = ("train", least, "steps=6", "--workdir", finished)
    with monkeypatch.context() as fork:
        fork.setattr(jaxgan.Uniform, "__call__", lambda self, key: np.ones(1, "float32"))
        assert "draws other pictures from these weights" in cli("sample", finished, code=2)
        assert "jaxgan's own code has changed, and the first step's" in cli(*train, code=2)
    assert "warning" not in cli("sample", finished)
    assert "-> a fork" in cli(*train)
    assert "changed at step 4: jaxgan's own" in cli("compare", finished)
    cli("train", least, "steps=6", "--workdir", "straight")
    assert jaxgan.load(finished).log() == jaxgan.load("straight").log()


def test_the_python_of_another_accounts_run_waits_for_trust(finished, least, cli, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another account").absolute()))
    (stored,) = finished.glob("source/*/least.py")
    stored.write_text(f"open({str(Path('ran').absolute())!r}, 'w').close()\n{stored.read_text()}")
    for command in (["sample"], ["eval"], ["export", "--out", "e"], ["train"]):
        assert "add --trust" in cli(command[0], finished, *command[1:], code=2)
    assert "| 1 |" in cli("compare", finished) and "Nothing is left" in cli("train", least, "--workdir", finished)
    assert not Path("ran").exists()
    cli("sample", finished, "--trust")
    assert jaxgan.load(finished.rename("moved")).step == 4 and Path("ran").exists()
    edit(next(Path("moved").glob("source/*/least.py")), "WEIGHT = 1.0", "WEIGHT = 1.00")
    assert "add --trust" in cli("sample", "moved", code=2)
