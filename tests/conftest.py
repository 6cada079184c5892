import gc
import os
import shutil
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # an idle thread spins on the core that another worker needs

import jax
import pytest
from hypothesis import settings

import jaxgan
from jaxgan.data import named
from jaxgan.shell import commands, process_setup

os.environ["HF_HUB_OFFLINE"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--platform", default="cpu", help="where JAX runs, such as cuda")


def pytest_configure(config):
    """Before any test is collected, since XLA reads its flags once. One test in test_runs.py does without them."""
    if config.getoption("platform") == "cpu":  # these halve the time in the compiler
        flags = ["opt_preset=fast_compile", "parallel_codegen_split_count=1", "multi_thread_eigen=false"]
        os.environ["XLA_FLAGS"] = " ".join(f"--xla_cpu_{flag}" for flag in flags)


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left with one at the end."""
    longest = ("test_processes", "test_devices", "test_signals", "test_peers", "test_docs")
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.fixture(autouse=True, scope="session")
def shared_cache(tmp_path_factory, pytestconfig):
    """Keeps shared fixtures out of the user's cache, and has all processes compile each program once, and quickly."""
    os.environ["JAXGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("account"))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share an accelerator
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    platform = pytestconfig.getoption("platform")
    options = {
        "jax_platforms": ",".join(dict.fromkeys([platform, "cpu"])),  # callbacks need the CPU
        "jax_default_matmul_precision": "highest",  # the tolerances are those of float32
        "jax_disable_most_optimizations": platform == "cpu",
        "jax_compilation_cache_dir": str(shared / "compiled"),
        "jax_traceback_in_locations_limit": 0,
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }
    for name, value in options.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)


@pytest.fixture(autouse=True, scope="session")
def thrifty():
    """The commands give memory and programs back as they go, which would cost every later test in this process."""
    process_setup._keep_freed_memory()
    gc.freeze()
    gc.set_threshold(100_000, 50, 50)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process_setup, "keep_the_heap_small", lambda: None)
        patch.setattr(jax, "clear_caches", lambda: None)
        yield
    gc.freeze()  # or pytest would spend seconds on collecting at the end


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
def least(tmp_path):
    """A copy of least.py in the test's folder."""
    return Path(shutil.copy(Path(__file__).with_name("least.py"), tmp_path))


@pytest.fixture(scope="session")
def least_run(tmp_path_factory):
    return jaxgan.train(Path(__file__).with_name("least.py"), tmp_path_factory.mktemp("least")).path


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    return jaxgan.train(Path(__file__).with_name("tiny.py"), tmp_path_factory.mktemp("tiny")).path


@pytest.fixture
def finished(least_run):
    """A copy of a run of least.py, at step 4."""
    return Path(shutil.copytree(least_run, "run"))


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
