"""Sweeps, their tables, and each run's page."""

import csv
import json
import os
import shutil
import statistics
import subprocess
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path

import jax
import least as least_module
import numpy as np
import pytest
import tiny as tiny_module
from helpers import edit, finish, read_until, start
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jaxgan
from jaxgan.data.dataset import Summary
from jaxgan.plots import tables
from jaxgan.run import logs
from jaxgan.shell.override_values import split_commas

NASTY = ["<script>alert(1)", "=1+1", "a_b&c%"]
SCORED = [
    "steps=10",
    "log_every=5",
    "checkpoint_every=5",
    "ema=0.9",
    "evaluation=Evaluation(features=RawPixels(), count=64)",
    "evaluate_every=5",
]
GRID = ["--grid", "loss=hinge,minimax", "--grid", "seed=0,1,2"]


def sweep(workdir, *words, file=least_module.__file__):
    return ["sweep", file, *SCORED, *words, "--workdir", workdir]


def made_up(name, scores, seed=0, steps=None, count=64, diverged=None, **settings):
    """A run's folder with only what `compare` reads, and one score for each step."""
    folder, protocol = Path(name), {"higher_is_better": False, "count": count, "features": "raw"}
    (folder / "source").mkdir(parents=True)
    config = {
        "jaxgan_format": 1,
        "source": {"folder": settings.pop("code", "a")},
        "data": asdict(Summary("set", 1, (4, 4, 1), (), (), settings.pop("sha", "f"), {})),
    }
    contents = {
        "config.json": config | {"settings": {"seed": seed, "steps": steps or len(scores), **settings}},
        "protocols.json": [{"first_step": 0, "protocols": {"frechet": protocol}}],
        **({"diverged.json": {"step": diverged}} if diverged else {}),
    }
    for file, content in contents.items():
        (folder / file).write_text(json.dumps(content))
    rows = [{"step": step, "scores/frechet": score} for step, score in enumerate(scores, 1)]
    (folder / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_killed_sweep_goes_on_to_the_table_of_an_unbroken_one(cli):
    process = start(*sweep("broken", *GRID))
    read_until(process, "Run 2 of 6")
    read_until(process, "step 5/10")
    process.kill()
    finish(process, code=-9)
    assert "not started" in cli("compare", "broken")
    cli(*sweep("broken", *GRID))
    assert "Run 5 of 6" in cli(*sweep("whole", *GRID, "--index", 4))
    cli(*sweep("whole", *GRID))
    assert cli("compare", "broken", "--out", "a.csv") == cli("compare", "whole", "--out", "b.csv", "curves.png")
    assert read_csv("a.csv") == read_csv("b.csv")
    scores = [logs.read(path)[-1]["scores/frechet"] for path in Path("whole").glob("loss=hinge*/metrics.jsonl")]
    row = read_csv("a.csv")[0]
    assert (row["loss"], row["frechet count"], len(set(scores))) == ("hinge", "3", 3)
    assert float(row["frechet mean"]) == pytest.approx(statistics.mean(scores))
    assert float(row["frechet deviation"]) == pytest.approx(statistics.stdev(scores))
    assert "batch_size was 4 and is 8" in cli(*sweep("whole", "batch_size=8", *GRID), code=2)
    wider = cli(*sweep("whole", *GRID, "batch_size=4,8", "sample_every=2", "--dry-run")).splitlines()
    assert wider[:2] == ["0  whole/loss=hinge,seed=0", "1  whole/batch_size=8,loss=hinge,seed=0"]
    assert "a run's or a sweep's own folder" in cli("eval", "whole", "--against", "mnist_5k", code=2)


def test_a_sweep_trains_every_run_from_the_source_as_it_was_planned(least, cli, monkeypatch):
    original = least.read_text()
    monkeypatch.setattr(jax, "clear_caches", lambda: least.write_text(original.replace("WEIGHT = 1.0", "WEIGHT = 9.0")))
    cli("sweep", least, "--grid", "steps=2,4", "--workdir", "s")
    first, second = (logs.read(Path(f"s/steps={steps}/metrics.jsonl"))[0] for steps in (2, 4))
    assert first == second and all(path.read_text() == original for path in Path("s").glob("*/source/*/least.py"))
    for grid in ("steps=2,4", "steps=6,8"):  # also where only new runs would get the new code
        refusal = cli("sweep", least, "--grid", grid, "--workdir", "s", code=2)
        assert "WEIGHT in loss (loss) was 1.0 and is 9.0" in refusal


def test_a_grid_that_is_mended_leaves_no_row_of_the_old_one(least, cli):
    cli("sweep", least, "--grid", "batch_size=4,7", "--index", 0, "--workdir", "s")
    assert "not started" in cli("compare", "s")
    cli("sweep", least, "--grid", "batch_size=4", "--workdir", "s")
    assert "not started" not in cli("compare", "s")


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_diverged_run_stops_no_other_and_stays_in_the_table(least, cli):
    edit(least, "(real, fake):\n    return -WEIGHT", "(real, fake, weight=1.0):\n    return -weight")
    assert "1 of 2 runs diverged" in cli(*sweep("s", "--grid", "loss.weight=1e39,1", file=least), code=3)
    table = cli("compare", "s")
    assert "| 0 of 1 | none |" in table and "weight=1e39`, diverged at step 1" in table and "| `1.0` | 1 | " in table
    assert "diverged at step 1" in next(Path("s").glob("*=1e39/report.html")).read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--grid", "generator.clip=0.5,-7"], "clip must be"),
        (["--grid", "generator.clip=0.5,.50"], "are the same run"),
        (["--grid", "data=mnist_5k,typo.npy"], "data=typo.npy: typo.npy: There is no such file"),
        (["--grid", "generator.optimizer.learning_rate=0.1,-0.1"], "rate is negative"),
        (["--grid", "seed=1,"], "empty value"),
        (["--grid", "steps=1,2"], "also set for every run"),
        (["--grid", "seed=0,1", "--index", "2"], "from 0 to 1"),
        (["--grid", *(f"{key}={','.join(map(str, range(1, 23)))}" for key in ("a", "b", "c"))], "up to 10,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(cli, words, message):
    assert message in cli(*sweep("s", *words), code=2)
    assert not Path("s").exists()


@given(st.lists(st.sampled_from(["1e-3", "(64,32)", "Ramp(1, 0, steps=9)", "train[:50]", "a b"]), min_size=1))
def test_a_grids_values_split_outside_brackets(values):
    assert split_commas(",".join(values)) == values


def test_only_differing_settings_show_and_nothing_is_dropped(cli):
    wide, other = {"net": "A", "net.width": 1, "rate": 3}, {"net": "B", "net.depth": 2, "rate": 3}
    made_up("r/a0", [9, 1, 2], **wide, log_every=7)
    made_up("r/a1", [9, 5, 4], seed=1, **wide, microbatches=1)
    made_up("r/a2", [9, 0], seed=2, steps=3, **wide)
    made_up("r/b0", [0], steps=3, diverged=2, **other)
    last = cli("compare", "r", "r/a0")
    assert last.splitlines()[:4:2] == ["| `net` | seeds | `frechet` |", "| `A` | 2 of 3 | 3 ± 1.4 |"]
    for text in ("last checkpoint", "| `B` | 0 of 1 | none |", "`a2`, unfinished, at step 2", "`b0`, diverged"):
        assert text in last
    best = cli("compare", "r", "--checkpoint", "best", "--out", "curves.png")
    assert "2.5 ± 2.1" in best and "best checkpoint by `frechet`" in best and Image.open("curves.png").width > 500


def test_other_protocols_copies_and_other_data_are_never_averaged(cli):
    made_up("a", [1])
    made_up("b", [2], seed=1, count=65)
    made_up("c", [3], seed=1, sha="e")
    shutil.copytree("a", "copy")
    made_up("edited", [3], seed=1, code="b")
    assert "source code differs among these seeds: `a`, `edited`" in cli("compare", "a", "edited")
    assert "count is 64 and 65" in cli("compare", "a", "b", code=2)
    assert "would count twice" in cli("compare", "a", "copy", code=2)
    assert "| `c` | `e` | 1 | 3 |" in cli("compare", "a", "c")
    assert "Did you mean scores/frechet?" in cli("compare", "a", "--metrics", "frechett", code=2)
    assert "no run in" in cli("compare", "a/source", code=2)


def test_names_stay_text_in_every_table(cli):
    for number, name in enumerate([*NASTY, "[$x^2$]\\ --~"]):
        made_up(f"r/{name}", [1, 2], data=name, low=-number)
    assert "`<script>alert(1)`" in cli("compare", "r", "--out", "t.csv", "t.tex", "t.png")
    row = read_csv("t.csv")[1]
    assert (row["data"], row["folders"], row["low"]) == ("'=1+1", "'=1+1", "-1")
    for text in (r"a\_b\&c\% & ", r"\textless{}script\textgreater{}", r"{[}\$x\textasciicircum{}2\$]\textbackslash{}"):
        assert text in Path("t.tex").read_text()
    assert tables.latex_text("猫 e\u0301") == r"\ifdefined\Umathchar 猫\else{[}U+732B]\fi{} é"
    assert tables.code("data=a|b`<i>\n") == r"`` data=a\|b`<i>\n ``"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    data = jaxgan.Dataset(tiny_module.images, np.arange(70) % 3, NASTY)
    folder = tmp_path_factory.mktemp("runs") / "<script>a_b&c%"
    return jaxgan.train(
        jaxgan.Experiment(**vars(least_module.experiment) | {"data": data}), folder, [*SCORED, "sample_every=2"]
    )


def test_the_page_holds_the_whole_run_and_names_stay_text(reported):
    page = Page((reported.path / "report.html").read_text())
    assert {*NASTY, reported.path.name, "Finished", "generator/loss", "Protocol of frechet", "batch_size"} <= {
        *page.text
    }
    assert f"{reported.log()[-1]['scores/frechet']:.4g}" in page.text
    assert [tag for tag, _ in page.tags].count("script") == 1
    sources = [attributes[name] for _, attributes in page.tags for name in ("src", "href") if name in attributes]
    assert len(sources) == 5 and all(source.startswith("data:") for source in sources)
    with Image.open(reported.path / "training.gif") as animation:
        animation.seek(4)
        np.testing.assert_array_equal(animation.convert("L"), Image.open(reported.path / "samples/0000010.png"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_the_slider_shows_each_grid(reported, tmp_path):
    move = "<script>slider.value = 1; slider.dispatchEvent(new Event('input'))</script>"
    (tmp_path / "page.html").write_text((reported.path / "report.html").read_text() + move)
    flags = [
        "headless",
        "disable-gpu",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "dump-dom",
    ]
    flags += [f"user-data-dir={tmp_path}/profile", "host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["no-sandbox"] * (os.geteuid() == 0)  # it does not start as root otherwise
    command = ["chromium", *(f"--{flag}" for flag in flags), (tmp_path / "page.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, check=True, timeout=100).stdout)
    assert [found["alt"] for tag, found in page.tags if tag == "img" and "hidden" not in found] == ["step 4"]
