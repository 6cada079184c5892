"""The run folder, through the commands."""

import json
import resource
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny as tiny_module
from helpers import finish, outcome, saved_state, start
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.proto.event_pb2 import Event

import jaxgan
from jaxgan.run import checkpoints, feed, logs
from jaxgan.run.folder import FORMAT

RUN = Path("my run [é]")


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return jaxgan.train(Path(__file__).with_name("tiny.py"), tmp_path_factory.mktemp("straight")).path


@pytest.fixture
def train(straight, tiny, cli):
    """The train command, on a copy of a finished run of 20 steps."""
    shutil.copytree(straight, RUN)
    return lambda *words, code=0: cli("train", tiny, "--workdir", RUN, *words, code=code)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "report.html"}


def events(run):
    (content,), found = (path.read_bytes() for path in (run / "tensorboard").iterdir()), []
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        found.append(Event.FromString(content[12 : 12 + length]))
        content = content[16 + length :]
    return [{"step": event.step} | {v.tag: v.simple_value for v in event.summary.value} for event in found]


def test_the_folder_holds_what_the_run_is(straight):
    config = json.loads((straight / "config.json").read_text())
    assert config["jaxgan_format"] == 1
    assert config["settings"]["generator.optimizer.b2"] == 0.999
    assert config["settings"]["loss"] == "jaxgan.losses.non_saturating"
    assert (config["data"]["shape"], config["data"]["classes"]) == ([4, 4, 1], ["common", "rare"])
    assert config["environment"]["jax"] == jax.__version__
    assert (straight / config["source"]["folder"] / "tiny.py").is_file()
    assert checkpoints.steps(straight / "checkpoints") == [10, 15, 20]
    rows = logs.read(straight / "metrics.jsonl")
    assert [row["step"] for row in rows] == [5, 10, 15, 20]
    assert events(straight) == rows


def test_7_steps_and_13_in_a_new_process_are_20(tiny, cli, straight, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")  # so that it compiles for itself
    cli("train", tiny, "steps=7")
    assert "Resuming from step 7" in finish(start("train", tiny))
    assert outcome(Path("runs/tiny")) == outcome(straight)
    assert events(Path("runs/tiny")) == events(straight)


def test_logging_and_drawing_do_not_disturb_training_and_the_seed_does(tiny, cli, straight):
    cli("train", tiny, "log_every=1", "sample_every=3", "checkpoint_every=100")
    assert saved_state(Path("runs/tiny")) == saved_state(straight)
    cli("train", tiny, "seed=1")
    assert logs.read(Path("runs/tiny,seed=1/metrics.jsonl")) != logs.read(straight / "metrics.jsonl")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("generator.optimizer.learning_rate=0.5", "generator.optimizer.learning_rate was 0.01 and is 0.5"),
        ("discriminator.terms.anchor=None", "discriminator.terms was ['anchor'] and is []"),
        ("loss=hinge", "is jaxgan.losses.hinge"),
        ("split=train[:60]", "70 images"),
        ("steps=10", "at step 20 already"),
    ],
)
def test_another_run_is_refused_and_nothing_changes(train, override, message):
    before = snapshot(RUN)
    assert message in train(override, code=2)
    assert snapshot(RUN) == before


def test_new_pixels_are_refused(train, tiny):
    tiny.write_text(tiny.read_text().replace("RandomState(0)", "RandomState(1)"))
    assert "data was" in train(code=2)


def test_code_that_no_longer_fits_the_checkpoint_is_refused(train, tiny):
    tiny.write_text(tiny.read_text().replace("nn.Dense(4)", "nn.Dense(5)"))
    assert "is float32[4, 1] there and float32[5, 1] here" in train(code=2)


def test_edited_code_gets_a_notice_and_a_checkpoint_keeps_the_code_it_was_trained_with(train, tiny, straight):
    tiny.write_text(tiny.read_text().replace("(nn.tanh(x))", "(nn.relu(x))"))
    before = snapshot(RUN)
    output = train()
    assert "source has changed" in output and "Nothing is left" in output and snapshot(RUN) == before
    train("steps=21", "log_every=3")
    assert len(list(RUN.glob("source/*/tiny.py"))) == 2
    assert [row["step"] for row in logs.read(RUN / "metrics.jsonl")] == [5, 10, 15, 20, 21]
    shutil.rmtree(RUN / "checkpoints/21")
    np.testing.assert_array_equal(jaxgan.load(RUN).sample(4), jaxgan.load(straight).sample(4))


def test_a_file_is_the_same_run_by_path_and_by_import(train):
    assert jaxgan.load(RUN, tiny_module.experiment).step == 20


def test_an_error_in_a_late_phase_keeps_the_work_so_far():
    def updates(step):
        return (jaxgan.Phase(discriminator=True if step < 3 else ("ancor",)),)

    with pytest.raises(jaxgan.InputError, match="Did you mean anchor"):
        jaxgan.train(replace(tiny_module.experiment, updates=updates, log_every=1), RUN)
    assert checkpoints.steps(RUN / "checkpoints") == [3]


def test_a_term_that_no_phase_uses_is_refused():
    phases = (jaxgan.Phase(discriminator=("real", "fake")), jaxgan.Phase(generator=True))
    with pytest.raises(jaxgan.InputError, match="uses the discriminator's term anchor"):
        jaxgan.train(replace(tiny_module.experiment, updates=lambda step: phases), RUN)


def test_a_generator_that_cannot_sample_fails_before_training(train, tiny):
    tiny.write_text(tiny.read_text().replace(".reshape(-1, *shape)", ".reshape(8, *shape)"))
    with pytest.raises(TypeError, match="reshape"):
        jaxgan.train(tiny, "new")
    assert not Path("new/config.json").exists()


def test_streamed_data_gives_the_same_run_and_the_same_resume(tiny, cli, straight, monkeypatch):
    monkeypatch.setattr(feed, "_room", lambda: 0)
    monkeypatch.setattr(feed, "ThreadPoolExecutor", lambda count: readers)
    readers = Mock(wraps=ThreadPoolExecutor(2))
    cli("train", tiny, "steps=7")
    cli("train", tiny)
    assert outcome(Path("runs/tiny")) == outcome(straight)
    assert readers.submit.call_count > 2 * 20  # it read ahead


def test_a_setting_newer_than_the_run_may_keep_its_default(train):
    config = json.loads((RUN / "config.json").read_text())
    del config["settings"]["generator.clip"]
    (RUN / "config.json").write_text(json.dumps(config))
    assert "generator.clip was not set and is 1.0" in train("generator.clip=1", code=2)
    assert "Finished" in train()


def test_damaged_checkpoints_and_a_torn_log_are_recovered_from_loudly(train, straight):
    flipped, cut = (next(RUN.glob(f"checkpoints/{step}/state/*kernel/0.0")) for step in (20, 15))
    content = bytearray(flipped.read_bytes())
    content[-3] ^= 1
    flipped.write_bytes(content)
    cut.write_bytes(cut.read_bytes()[:10])
    log = RUN / "metrics.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    assert jaxgan.load(RUN).step == 10
    output = train()
    assert "20 is damaged" in output and "15 is damaged" in output and "Resuming from step 10" in output
    assert outcome(RUN) == outcome(straight)


def test_a_run_with_no_good_checkpoint_is_not_started_afresh(train):
    for contents in RUN.glob("checkpoints/*/contents.json"):
        contents.unlink()
    assert "Every checkpoint" in train(code=2)


def test_a_save_that_fails_loses_nothing(tmp_path):
    """A limit on the size of files stands in for a full disk."""
    checkpoints.save(tmp_path, 1, {("w",): np.ones(10_000)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(jaxgan.InputError, match=r"(?s)File too large.*resumes from step 1"):
            checkpoints.save(tmp_path, 2, {("w",): np.zeros(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    assert checkpoints.restore(tmp_path)[1]["w",].sum() == 10_000


def test_any_kind_of_array_survives_a_checkpoint(tmp_path):
    tree = {
        "a/b": jnp.ones(2, "bfloat16"),
        "key": jax.random.key(3),
        "none": jnp.zeros((0, 2)),
        "flag": jnp.array(True),
    }
    checkpoints.save(tmp_path, 1, checkpoints.flatten(tree))
    restored = checkpoints.unflatten(checkpoints.restore(tmp_path)[1], tree)
    for name, array in tree.items():
        assert restored[name].dtype == array.dtype and bool((restored[name] == array).all())


def test_nan_between_log_points_is_named_and_is_not_replayed(tiny, cli):
    train = ("train", tiny, "discriminator.terms.anchor.fail_at=8", "--workdir", RUN)
    output = cli(*train, code=3)
    assert "diverged at step 8: discriminator/anchor is nan" in output
    assert checkpoints.steps(RUN / "checkpoints") == [5]
    again = cli(*train, code=3)
    assert "diverged at step 8" in again and "Resuming" not in again
    tiny.write_text(tiny.read_text().replace("jnp.nan", "0.0"))
    assert "Finished" in cli(*train)


@pytest.mark.filterwarnings("ignore:overflow")
def test_weights_that_are_not_finite_are_never_saved(tiny, cli):
    output = cli(
        "train", tiny, "generator.optimizer.learning_rate=1e39", "checkpoint_every=1", "--workdir", RUN, code=3
    )
    assert "diverged at step 1: generator.params" in output
    assert checkpoints.steps(RUN / "checkpoints") == []


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl"])
def test_someone_elses_folder_is_left_alone(tiny, cli, name):
    RUN.mkdir()
    (RUN / name).write_text("{}")
    assert "config.json" in cli("train", tiny, "--workdir", RUN, code=2)
    assert (RUN / name).read_text() == "{}"


def test_a_later_format_is_refused(train):
    (RUN / "config.json").write_text('{"jaxgan_format": 2}')
    assert "Upgrade" in train(code=2)


@given(st.integers(0, 60))
def test_a_log_cut_anywhere_reads_as_its_whole_lines(tmp_path_factory, length):
    lines = b'{"step": 1, "a": 0.5}\n{"step": 2, "a": 0.25}\n'
    path = tmp_path_factory.getbasetemp() / "cut.jsonl"
    path.write_bytes(lines[:length])
    assert logs.read(path) == [{"step": 1, "a": 0.5}, {"step": 2, "a": 0.25}][: lines[:length].count(b"}")]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_of_every_released_format_samples_and_resumes(cli, version):
    stored = Path(__file__).with_name("formats") / str(version)
    shutil.copytree(stored, RUN)
    np.testing.assert_allclose(jaxgan.load(RUN).sample(4), np.load(stored.with_suffix(".npz"))["images"], atol=1)
    (file,) = RUN.glob("source/*/tiny.py")
    assert "Resuming from step 5" in cli("train", file, "conditional=True", "steps=6", "--workdir", RUN)
