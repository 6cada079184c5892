"""No output replaces data or someone's file, and no run's pictures are read as data."""

import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import load

from jaxgan.plots import pictures
from jaxgan.shell.sample import _save_arrays


@pytest.fixture
def photos():
    for number, image in enumerate(np.random.RandomState(0).randint(0, 256, (8, 4, 4, 1), "uint8")):
        pictures.save_png(image, Path("photos", "ab"[number % 2], f"{number}.png"))
    return Path("photos").absolute()


def test_runs_inside_the_data_are_no_part_of_it(photos, least, cli, monkeypatch):
    monkeypatch.chdir(photos)
    cli("train", least, "data=.")
    assert "Resuming from step 4" in cli("train", least, "data=.", "steps=6")
    run = Path("runs/least,data=.")
    for command in (["sample", run], ["sample", run, "--out", "new/"], ["compare", run, "--out", "a/curves.png"]):
        assert "would change the data itself" in cli(*command, code=2)
    cli("sample", run, "--count", 3, "--out", run / "new")
    archive = shutil.make_archive(photos.with_name("all"), "zip", photos)
    assert [(len(data), data.classes) for data in (load(photos), load(archive))] == [(8, ("a", "b"))] * 2
    assert len(load(run / "new")) == 3
    for source in (run / "samples", "runs"):
        assert "run's" in cli("eval", source, "--against", ".", code=2)
    assert "is the data itself" in cli("train", least, "data=a", "--workdir", "a", code=2)


def test_samples_never_replace_data(finished, least, cli):
    cli("sample", finished, "--out", "fakes.npz")
    cli("train", least, "data=fakes.npz", "layout=NHWC", "--workdir", "own")
    before = Path("fakes.npz").read_bytes()
    assert "would change the data itself" in cli("sample", "own", "--out", "fakes.npz", code=2)
    assert "Remove it" in cli("sample", finished, "--out", "fakes.npz", code=2)
    assert Path("fakes.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"), [("sample run", "a.png"), ("compare run", "a.tex"), ("data photos", "a.npz")]
)
def test_a_command_replaces_only_what_it_wrote_and_nobody_has_changed(finished, photos, cli, command, name):
    words = (*command.split(), "--out", name)
    cli(*words)
    cli(*words)
    Path(name).write_text("my paper")
    assert "Remove it, or name another" in cli(*words, code=2)
    assert Path(name).read_text() == "my paper"


@pytest.mark.parametrize(
    ("name", "command"),
    [("sweep.json", "sweep least.py --grid seed=0"), ("goodfellow2014.md", "reproduce goodfellow2014/1d")],
)
def test_a_sweep_and_a_reproduction_leave_someones_files_alone(least, cli, name, command):
    Path(name).write_text('{"my": "notes"}')
    assert name in cli(*command.split(), "--workdir", ".", code=2)
    assert Path(name).read_text() == '{"my": "notes"}'


@pytest.mark.parametrize(
    "command",
    [
        "train least.py --workdir",
        "train least.py --dry-run --workdir",
        "sweep least.py --grid seed=0 --workdir",
        "reproduce mlp --workdir",
        "sample run --out",
        "export run --out",
        "compare run --out",
        "sample",
    ],
)
def test_an_address_is_never_taken_for_a_local_folder(finished, least, cli, command):
    assert "is an address" in cli(*command.split(), "nowhere://bucket/a.png", code=2)
    assert sorted(os.listdir()) == ["least.py", "run"]  # noqa: PTH208


def test_an_array_of_samples_is_never_in_memory_whole():
    tracemalloc.start()
    images = (np.full((100, 100, 1), number % 256, "uint8") for number in range(2_000))
    _save_arrays({"images": images}, 2_000, (), Path("a.npz"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6 and np.load("a.npz")["images"][:, 0, 0, 0].tolist() == [number % 256 for number in range(2_000)]
