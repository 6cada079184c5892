"""Every example in the docs. A page's blocks run in order, in one folder, with two steps for each training."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import execute

import jaxgan
from jaxgan.shell import api, bundled, commands, sweep

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# On other pages, commands need a download, your own files or hours. They are parsed, and their overrides applied.
WALKED_THROUGH = ("tutorial", "conditions", "python", "experiments", "exports", "data")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("docs")


@pytest.fixture(autouse=True)
def quick(folder, monkeypatch, isolated):
    fit, short = api.fit, ["steps=2", "evaluation=None"]
    monkeypatch.chdir(folder)
    monkeypatch.setattr(
        api, "fit", lambda given, where, words=(), **named: fit(given, where, [*words, *short], **named)
    )
    monkeypatch.setattr(
        sweep, "sweep", lambda *given, run=sweep.sweep, **named: run(*given[:3], short, *given[4:], **named)
    )
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(folder))
    digits = jaxgan.load_data("mnist_5k")
    (folder / "data/mnist").mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", slice(0, None, 20)), ("test", slice(1, None, 50))):
        np.save(f"data/mnist/x_{split}.npy", digits.examples[rows])
        np.save(f"data/mnist/y_{split}.npy", digits.labels[rows])
    monkeypatch.setenv("JAXGAN_DATA", str(folder / "data"))


def run_page(page, cli):
    names = {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            if file := re.match(r"# (\w+\.py)\n", code):
                Path(file[1]).write_text(code)
                execute(Path(file[1]).absolute())
            if not file or page.stem == "experiments":  # whose later blocks go on from its file
                exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^(?:srun )?jaxgan (.*)", code, re.MULTILINE) if language == "sh" else ():
            words = shlex.split(line.replace('"$SLURM_ARRAY_TASK_ID"', "0"), comments=True)
            if page.stem in WALKED_THROUGH and "~/" not in code:
                cli(*words)
                continue
            given = commands._parser().parse_args(words)
            if getattr(given, "experiment", None) in bundled.bundled():
                execute(bundled.find(given.experiment), given.overrides)
    return names


def test_the_tutorial_and_the_pages_that_use_its_run(cli):
    """One test, so that the quickstart is compiled once."""
    pages = {name: run_page(ROOT / f"docs/{name}.md", cli) for name in ("tutorial", "commands", "exports", "python")}
    assert pages["tutorial"]["again"].shape == pages["tutorial"]["digits"].shape
    np.testing.assert_array_equal(pages["python"]["again"], pages["python"]["found"].images)
    assert pages["python"]["tuned"].step == 2 + 15

    wandb = sys.modules["wandb"]
    summary, files = dict(wandb.run.summary), Path(wandb.run.dir)
    wandb.finish()
    wandb.teardown()
    assert summary["generator/loss"] == pytest.approx(jaxgan.load("runs/logged").log()[-1]["generator/loss"])
    assert len(list(files.glob("media/images/samples*.png"))) == 1


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem not in ("tutorial", "commands", "exports", "python")],
    ids=lambda p: p.stem,
)
def test_the_examples_of_a_page_run(page, cli):
    names = run_page(page, cli)
    if page.stem == "experiments":
        assert [len(names["warm_up"](step)) for step in (0, 25, 500)] == [101, 6, 101]
    if page.stem == "conditions":
        assert names["points"].shape == (3, 2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings], anchor
