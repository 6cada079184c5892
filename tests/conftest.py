import os
import shutil
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from jaxgan.data import named
from jaxgan.shell import commands

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--platform", default="cpu", help="where JAX runs, such as cuda")


@pytest.fixture(autouse=True, scope="session")
def shared_cache(tmp_path_factory, pytestconfig):
    """Keeps shared fixtures out of the user's cache, and compiles each program once. Subprocesses compile their own."""
    os.environ["JAXGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    platforms = ",".join(dict.fromkeys([pytestconfig.getoption("platform"), "cpu"]))  # callbacks need the CPU
    # The tolerances are those of float32, and several processes share an accelerator.
    options = {"jax_platforms": platforms, "jax_default_matmul_precision": "highest"}
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    for name, value in options.items():
        os.environ[name.upper()] = value
        jax.config.update(name, value)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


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
