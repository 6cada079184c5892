"""The run folder, through the commands."""

import io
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
from helpers import contents, edit, finish, new_python, outcome, saved_state, start
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c

import jaxgan
from jaxgan.run import checkpoints, logs
from jaxgan.sampling import inference
from jaxgan.training import feed, memory

RUN = Path("my run [é]")


@pytest.fixture
def straight(tiny_run):
    return tiny_run


@pytest.fixture
def train(straight, tiny, cli):
    """The train command, on a copy of a finished run of 20 steps."""
    shutil.copytree(straight, RUN)
    return lambda *words, code=0: cli("train", tiny, "--workdir", RUN, *words, code=code)


def all_events(run):
    (content,), found = (path.read_bytes() for path in (run / "tensorboard").iterdir()), []
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        found.append(Event.FromString(event := content[12 : 12 + length]))
        assert content[12 + length : 16 + length] == struct.pack("<I", masked_crc32c(event))
        content = content[16 + length :]
    return found


def events(run):
    """Those of numbers, as rows."""
    rows = [{"step": e.step} | {v.tag: v.simple_value for v in e.summary.value} for e in all_events(run)]
    return [row for row in rows if "samples" not in row]


def test_the_folder_holds_what_the_run_is(straight):
    config = json.loads((straight / "config.json").read_text())
    assert config["jaxgan_format"] == 4
    assert config["settings"]["generator.optimizer.b2"] == 0.999
    assert config["settings"]["loss"] == "jaxgan.losses.non_saturating"
    assert (config["data"]["shape"], config["data"]["classes"]) == ([4, 4, 1], ["common", "rare"])
    assert config["environment"]["jax"] == jax.__version__
    assert (straight / config["source"]["folder"] / "tiny.py").is_file()
    assert checkpoints.steps(straight / "checkpoints") == [10, 15, 20]
    rows = logs.read(straight / "metrics.jsonl")
    assert [row["step"] for row in rows] == [5, 10, 15, 20]
    assert events(straight) == rows
    (grid,) = all_events(straight)[-1].summary.value
    shown, drawn = (
        Image.open(x) for x in (io.BytesIO(grid.image.encoded_image_string), straight / "samples/0000020.png")
    )
    assert grid.tag == "samples" and np.abs(np.subtract(shown, drawn, dtype=int)).mean() < 4


def test_as_it_is_shipped_a_run_is_the_same_within_rounding(tiny, straight):
    """The other tests have the compiler work less."""
    unset = dict.fromkeys(["XLA_FLAGS", "JAX_DISABLE_MAX_OPTIMIZATIONS", "JAX_COMPILATION_CACHE_DIR"])
    finish(new_python("-m", "jaxgan", "train", tiny, "steps=5", **unset))
    first_rows = (logs.read(run / "metrics.jsonl")[0] for run in (Path("runs/tiny"), straight))
    assert next(first_rows) == pytest.approx(next(first_rows), rel=1e-3)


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
    before = contents(RUN)
    assert message in train(override, code=2)
    assert contents(RUN) == before


def test_new_pixels_are_refused(train, tiny):
    tiny.write_text(tiny.read_text().replace("RandomState(0)", "RandomState(1)"))
    assert "data was" in train(code=2)


def test_code_that_no_longer_fits_the_checkpoint_is_refused(train, tiny):
    tiny.write_text(tiny.read_text().replace("nn.Dense(4)", "nn.Dense(5)"))
    assert "is float32[4, 1] there and float32[5, 1] here" in train("steps=21", "--allow-code-change", code=2)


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
    monkeypatch.setattr(feed, "_max_resident_bytes", lambda: 0)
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
    for path in RUN.glob("checkpoints/*/contents.json"):
        path.unlink()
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


def test_nan_between_log_points_is_named_and_is_not_replayed(least, cli):
    edit(
        least, "(Critic(), sgd)", '(Critic(), sgd, {"anchor": lambda record: jnp.where(record.step == 7, jnp.nan, 0)})'
    )
    train = ("train", least, "steps=10", "log_every=5", "checkpoint_every=5", "--workdir", RUN)
    output = cli(*train, code=3)
    assert "diverged at step 8: discriminator/anchor is nan" in output
    assert checkpoints.steps(RUN / "checkpoints") == [5]
    again = cli(*train, code=3)
    assert "diverged at step 8" in again and "Resuming" not in again
    edit(least, "jnp.nan", "0.0")
    assert "other code" in cli(*train, code=2)
    assert "Finished" in cli(*train, "--allow-code-change")


@pytest.mark.filterwarnings("ignore:overflow")
def test_weights_that_are_not_finite_are_never_saved(least, cli):
    edit(least, "WEIGHT = 1.0", "WEIGHT = 1e6")
    output = cli(
        "train", least, "generator.optimizer.learning_rate=1e38", "checkpoint_every=1", "--workdir", RUN, code=3
    )
    assert "diverged at step 1: generator.params" in output
    assert checkpoints.steps(RUN / "checkpoints") == [] and not (RUN / "snapshots").exists()


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "report.html", "training.gif", "protocols.json"])
def test_someone_elses_folder_is_left_alone(tiny, cli, name):
    RUN.mkdir()
    (RUN / name).write_text("{}")
    assert "config.json" in cli("train", tiny, "--workdir", RUN, code=2)
    assert (RUN / name).read_text() == "{}"


def test_a_later_format_is_refused(train):
    (RUN / "config.json").write_text('{"jaxgan_format": 99}')
    assert "Upgrade" in train(code=2)


@given(st.integers(0, 60))
def test_a_log_cut_anywhere_reads_as_its_whole_lines(tmp_path_factory, length):
    lines = b'{"step": 1, "a": 0.5}\n{"step": 2, "a": 0.25}\n'
    path = tmp_path_factory.getbasetemp() / "cut.jsonl"
    path.write_bytes(lines[:length])
    assert logs.read(path) == [{"step": 1, "a": 0.5}, {"step": 2, "a": 0.25}][: lines[:length].count(b"}")]


def test_a_row_holds_the_means_of_its_interval_the_rates_and_the_images_seen(least):
    edit(
        least,
        "Player(Critic(), sgd)",
        'Player(Critic(), sgd, diagnostics={"ratio": lambda record: 1 / (record.step - 4)})',
    )
    words = ["updates=Alternating(2)", "generator.optimizer.learning_rate=Ramp(1,0,10)", "steps=7", "log_every=3"]
    rows = jaxgan.train(least, "run", words).log()
    # A diagnostic that is not finite is left out of its mean, and stops nothing.
    assert [row["discriminator/ratio"] for row in rows] == pytest.approx([-(1 / 4 + 1 / 3 + 1 / 2) / 3, 0, 1 / 2])
    assert [row["generator/learning_rate"] for row in rows] == pytest.approx([0.8, 0.5, 0.4])
    assert [row["images"] for row in rows] == [24, 48, 56]
    seconds = [row["seconds"] for row in logs.read(Path("run/times.jsonl"))]
    assert len(seconds) == 3 and 0 < seconds[0] <= seconds[1] <= seconds[2]
    assert "56 images seen" in Path("run/report.html").read_text()


def test_a_run_that_is_ended_at_its_last_checkpoint_is_finished(least, cli):
    train = ("train", least, "log_every=3")
    cli(*train, "--workdir", "straight")
    cli(*train, "steps=6", "--workdir", "killed")
    shutil.rmtree("killed/checkpoints/6")
    assert "Finished 4 steps" in cli(*train, "--workdir", "killed")
    assert Path("killed/metrics.jsonl").read_text() == Path("straight/metrics.jsonl").read_text()
    assert "unfinished" not in cli("compare", "killed")


def test_a_run_without_its_checkpoints_keeps_its_log_and_its_generator(finished, least, cli):
    for name in ("checkpoints", "samples"):
        shutil.rmtree(finished / name)
    before = contents(finished)
    assert "Nothing is left" in cli("train", least, "--workdir", finished)
    assert "its checkpoints are gone" in cli("train", least, "steps=6", "--workdir", finished, code=2)
    assert contents(finished) == before
    assert "from step 4" in cli("sample", finished)


def test_a_log_that_is_far_ahead_of_the_checkpoints_is_kept_whole(finished, least, cli):
    train = ("train", least, "steps=6", "--workdir", finished)
    cli(*train)
    log = (finished / "metrics.jsonl").read_text()
    for step in (4, 6):
        shutil.rmtree(finished / "checkpoints" / str(step))
    shutil.rmtree(finished / "tensorboard")
    assert "All of it is in run/metrics.to_step_6.jsonl" in cli(*train)
    assert (finished / "metrics.to_step_6.jsonl").read_text() == (finished / "metrics.jsonl").read_text() == log
    assert events(finished) == logs.read(finished / "metrics.jsonl")


def test_a_long_log_is_parsed_once_however_often_the_run_saves_and_scores(finished, least, cli, monkeypatch):
    log = finished / "metrics.jsonl"
    log.write_bytes(b'{"step": 1, "generator/loss": 0.5}\n' * 5_000 + log.read_bytes())
    monkeypatch.setattr(logs, "_parsed", parsed := Mock(wraps=logs._parsed))
    scored = ("evaluation=Evaluation(features=RawPixels(), count=64)", "evaluate_every=2")
    assert cli("train", least, "steps=10", *scored, "--workdir", finished).count("Scores at") == 4
    assert 5_000 < parsed.call_count < 5_100


def test_a_folder_that_is_renamed_is_followed_even_in_a_save(least, least_run, cli, monkeypatch):
    orbax, moves = checkpoints._checkpointer, iter([("a", "b")])

    def renaming():
        for old, new in moves:
            Path(old).rename(new)
        return orbax()

    monkeypatch.setattr(checkpoints, "_checkpointer", renaming)
    assert "Training goes on there" in cli("train", least, "--workdir", "a")
    assert not Path("a").exists() and outcome(Path("b")) == outcome(least_run)


def test_the_default_folder_does_not_depend_on_how_the_data_is_named(least, cli):
    Path("d").mkdir()
    np.save("d/images.npy", np.random.RandomState(0).randint(0, 256, (40, 8, 8), "uint8"))
    cli("train", least, "data=d")
    for spelling in ("d/", Path("d").absolute(), shutil.copytree("d", "moved")):
        assert "Nothing is left" in cli("train", least, f"data={spelling}")
    assert [path.name for path in Path("runs").iterdir()] == ["least,data=d"]
    np.save("moved/images.npy", np.zeros((40, 8, 8), "uint8"))
    assert "runs/least,data=moved" in cli("train", least, "data=moved", "--dry-run")


def test_a_damaged_config_is_named_with_its_remedy_and_a_damaged_grid_costs_only_itself(finished, least, cli):
    (finished / "config.json").write_text("")
    for command in (("compare", "."), ("sample", finished)):
        assert "run/source/config.json over it" in cli(*command, code=2)
    shutil.copy(finished / "source/config.json", finished)
    (finished / "samples/0000002.png").touch()
    assert "warning" not in cli("train", least, "--workdir", finished)
    assert (finished / "report.html").read_text().count("<img") == 1


@pytest.mark.parametrize("words", [["batch_size=2e9"], ["latent.size=2e9"]])
def test_too_little_memory_is_explained(least, cli, monkeypatch, words):
    monkeypatch.setattr(memory, "_limit", lambda: 10**9)
    edit(least, "z[..., None, None]", "jnp.sort(z)[:, :1, None, None]")
    assert "Raise microbatches" in cli("train", least, *words, "--workdir", "run", code=2)
    assert "Finished" in cli("train", least, "--workdir", "run")


def test_large_pictures_are_drawn_a_few_at_a_time_and_a_run_keeps_to_that(tiny, monkeypatch):
    monkeypatch.setattr(inference, "SMALL_PIXELS", 0)
    edit(tiny, "        x = z if", "        assert len(z) <= 16 or self.is_initializing()\n        x = z if")
    run = jaxgan.train(tiny, "run", ["steps=1"])
    monkeypatch.setattr(inference, "SMALL_PIXELS", 10**9)
    np.testing.assert_array_equal(jaxgan.load(run.path).sample(70), run.sample(70))
    assert len(np.unique(run.sample(70), axis=0)) == 70
