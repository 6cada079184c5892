import os
import shutil
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from jaxgan.data import named
from jaxgan.shell import commands

os.environ["HF_HUB_OFFLINE"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--platform", default="cpu", help="where JAX runs, such as cuda")


@pytest.fixture(autouse=True, scope="session")
def shared_cache(tmp_path_factory, pytestconfig):
    """Keeps shared fixtures out of the user's cache, and has all processes compile each program once, and quickly."""
    os.environ["JAXGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share an accelerator
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    platform = pytestconfig.getoption("platform")
    options = {
        "jax_platforms": ",".join(dict.fromkeys([platform, "cpu"])),  # callbacks need the CPU
        "jax_default_matmul_precision": "highest",  # the tolerances are those of float32
        "jax_disable_most_optimizations": platform == "cpu",
        "jax_compilation_cache_dir": str(shared / "compiled"),
        "jax_compilation_cache_max_size": 2**30,  # which makes JAX lock the folder
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    for name, value in options.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder and cache, and has no address to download from."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JAXGAN_DATA", raising=False)
    monkeypatch.setenv("JAXGAN_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(named, "ADDRESSES", dict.fromkeys(named.ADDRESSES, "nowhere://"))


@pytest.fixture
def tiny(tmp_path):
    """A copy of tiny.py in the test's folder."""
    return Path(shutil.copy(Path(__file__).with_name("tiny.py"), tmp_path))


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit code, and returns what it printed."""

    def run(*words, code=0):
        found = commands.run([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == code, out + err
        if code:
            assert 1 <= len([line for line in err.splitlines() if not line.startswith("warning")]) <= 2, err
        return out + err

    return run
