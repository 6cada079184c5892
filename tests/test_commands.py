import os
from pathlib import Path

import pytest
from helpers import finish, new_python, start

import jaxgan
from jaxgan.shell import commands


@pytest.mark.parametrize(
    "command",
    ["", "list", "train", "sweep", "compare", "sample", "translate", "project", "export", "data", "eval", "reproduce"],
)
def test_every_command_has_help_with_an_example(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        commands.run([*command.split(), "--help"])
    assert f"example:\n  jaxgan {command}".rstrip() in capsys.readouterr().out


def test_list_names_the_experiments_without_importing_jax():
    output = finish(new_python("-X", "importtime", "-m", "jaxgan", "list"))
    assert "quickstart" in output and "tfgan_mnist         The TF-GAN" in output and "goodfellow2014" in output
    assert "jaxlib" not in output


def test_compilations_are_cached_and_an_entry_that_was_cut_short_is_made_again(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    code = "from jaxgan.shell.process_setup import tune; tune(); import jax; jax.jit(lambda: 1 + jax.numpy.ones(2))()"
    finish(new_python("-c", code))
    (entry,) = Path(os.environ["JAXGAN_CACHE"]).glob("compiled/*/*-cache")
    entry.write_bytes(entry.read_bytes()[:50])
    next(entry.parent.glob("*-atime")).unlink()
    assert "Error reading" not in finish(new_python("-c", code)) and entry.stat().st_size > 50


def test_every_public_name_loads():
    assert all(getattr(jaxgan, name) for name in jaxgan.__all__)


def test_dry_run_prints_settings_shapes_and_counts_and_writes_nothing(cli):
    output = cli("train", "tfgan_mnist", "--dry-run", "data=mnist_5k", "loss=hinge")
    for expected in ("28x28x1", "loss = jaxgan.losses.hinge", "Dense_1.kernel  1024x6272", "6,659,809"):
        assert expected in output
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["quickstrat"], "Did you mean quickstart"),
        (["missing.py"], "no file missing.py"),
        (["empty.py"], "must define `experiment"),
        (["quickstart", "sed=1"], "Did you mean seed"),
        (["quickstart", "data=swiss_roll"], "data is vectors"),
        (["quickstart", "--workdir", "empty.py"], "Cannot write empty.py"),
        (["quickstart", "loss=non_saturating", "loss.real_target=2", "--dry-run"], "real_target must be"),
    ],
)
def test_bad_input_exits_with_2(cli, words, message):
    Path("empty.py").touch()
    assert message in cli("train", *words, code=2)


def test_an_unknown_option_exits_with_2_in_one_line():
    assert finish(start("train", "quickstart", "--steps", "5"), code=2).count("\n") == 1


def test_a_conditional_experiment_needs_labels(tiny, cli):
    tiny.write_text(tiny.read_text() + "experiment.data.data.labels = None")
    assert "has no labels" in cli("train", tiny, "conditional=True", code=2)


def test_the_users_exception_keeps_its_traceback_and_leaves_the_folder_free(least, cli):
    source = least.read_text()
    least.write_text(source.replace("-WEIGHT", "open('missing')"))
    output = finish(start("train", least, "--workdir", "run"), code=1)
    assert "Traceback" in output and "open('missing')" in output
    least.write_text(source)
    assert "step 5/5" in cli("train", least, "--workdir", "run", "seed=1", "steps=5")


def test_an_experiment_file_may_be_saved_as_windows_saves_it(least, cli):
    Path("MINE.PY").write_text(least.read_text().replace("\n", "\r\n"), encoding="utf-16")
    cli("train", "MINE.PY")
    assert "Wrote 100" in cli("sample", "runs/MINE")
