"""The benchmark's peers compute what our experiments do, and so are also independent implementations of them."""

import importlib.util
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from peer_references import PLAYERS, SHAPES, STORED, experiment, in_jaxgan, in_pytorch, one_step, torch_peer

import jaxgan


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")


def parameter_counts(state):
    return [sum(x.size for x in jax.tree.leaves(player.params)) for player in (state.generator, state.discriminator)]


@pytest.mark.parametrize("name", SHAPES)
def test_a_pytorch_peer_takes_the_same_step(name):
    """By its stored numbers, and where PyTorch is installed by the peer itself too."""
    before, after, *drawn = one_step(name)
    ours = in_jaxgan(name, before, after)
    stored = {key.removeprefix(f"{name} "): value for key, value in np.load(STORED).items() if key.startswith(name)}
    for theirs in [stored, *([in_pytorch(name, before, *drawn)] if importlib.util.find_spec("torch") else [])]:
        assert (list(theirs["counts"]), theirs["batch"]) == (parameter_counts(before), experiment(name).batch_size)
        assert all(rate == experiment(name).discriminator.network.dropout for rate in theirs["dropout"])
        for player in PLAYERS:
            moments = ours[f"{player} moments"]
            errors = np.linalg.norm(theirs[f"{player} moments"] - moments, axis=1) / np.linalg.norm(moments, axis=1)
            # Adam's first update follows the sign of a gradient, however small, and dcgan updates again after it.
            assert errors.max() < (0.05 if name == "dcgan" else 0.005), (player, errors)
            assert theirs[f"{player} moved"] == pytest.approx(ours[f"{player} moved"], rel=0.01), player


@pytest.mark.parametrize("name", SHAPES)
def test_the_count_of_operations_is_what_pytorch_does(name):
    pytest.importorskip("torch")
    peer = torch_peer(name)
    from ceiling import operations
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils.flop_counter import flop_registry

    class Counter(TorchDispatchMode):  # FlopCounterMode's hooks refuse torch.func
        total = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            output = function(*args, **(kwargs or {}))
            if formula := flop_registry.get(function.overloadpacket):
                self.total += formula(*args, **(kwargs or {}), out_val=output)
            return output

    scale, peer.batch = peer.batch // 2, 2
    with Counter() as counter:
        peer.step()
    assert scale * counter.total == pytest.approx(operations(name), rel=0.01)


@pytest.mark.parametrize("name", SHAPES)
def test_a_keras_peer_has_the_same_parameter_counts(name):
    pytest.importorskip("tensorflow")
    *networks, _ = importlib.import_module("keras_train").RECIPES[name](None)
    state = jax.eval_shape(lambda: jaxgan.init(experiment(name), jaxgan.Batch(np.zeros((2, *SHAPES[name]), "float32"))))
    assert [sum(np.prod(w.shape) for w in network.trainable_weights) for network in networks] == parameter_counts(state)


def trainer(code, limit_s=20):
    started = importlib.import_module("trainer").Trainer([sys.executable, "-Suc", code], {}, limit_s)
    started.wait_until_warm()
    return started


def test_a_side_is_timed_by_its_lines_and_frozen_between_turns():
    clock = "import time\nwhile True:\n time.sleep(0.01); open('beats', 'a').write('.')\n"
    side = trainer(clock + " print(f'step {int(time.monotonic() * 1000)}/9')")  # a step is a millisecond
    try:
        side.measure(0.4)
        time.sleep(0.1)
        beats = Path("beats").read_text()
        time.sleep(0.1)
        assert Path("beats").read_text() == beats
    finally:
        side.end()
    assert side.step_s == pytest.approx([0.001], rel=0.3) and side.peak_mb > 1


@pytest.mark.parametrize(
    ("code", "limit_s", "failure", "output"),
    [
        ("raise SystemExit('No memory')", 20, "failed", ["No memory"]),
        ("print('step 5/9  D nan')", 20, "failed", ["step 5/9  D nan"]),
        ("import time; time.sleep(20)", 0.1, "over the limit of 0.1 s", []),
    ],
)
def test_a_side_that_fails_says_why(code, limit_s, failure, output):
    side = trainer(code, limit_s)
    assert (side.failure, side.output) == (failure, output)
