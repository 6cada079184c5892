"""The benchmark's peers compute what our experiments do, and so are also independent implementations of them."""

import importlib.util
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from peer_references import PLAYERS, SHAPES, STORED, experiment, first_steps, in_jaxgan, in_pytorch, torch_peer

import jaxgan


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")


def parameter_counts(state):
    return [sum(x.size for x in jax.tree.leaves(player.params)) for player in (state.generator, state.discriminator)]


def errors(ours, theirs):
    """The largest among the kernels, relative: of the optimisers' moments, and of the distances moved."""
    moments = [np.concatenate([side[f"{player} moments"] for player in PLAYERS]) for side in (ours, theirs)]
    moved = [np.concatenate([side[f"{player} moved"] for player in PLAYERS]) for side in (ours, theirs)]
    error = np.linalg.norm(moments[1] - moments[0], axis=1) / np.linalg.norm(moments[0], axis=1)
    return error.max(), abs(moved[1] / moved[0] - 1).max()


@pytest.mark.parametrize("name", SHAPES)
def test_a_pytorch_peer_takes_the_same_step(name):
    """By its stored numbers, and where PyTorch is installed by the peer itself too.

    Rounding can carry a unit across the kink of its ReLU, which moves a gradient by some percent. That spoils a seed
    now and then, where a fault would spoil them all.
    """
    stored, found = np.load(STORED), []
    for seed, (before, after, *drawn) in enumerate(first_steps(name)):
        prefix = f"{name} {seed} "
        peers = [{key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}]
        peers += [in_pytorch(name, before, *drawn)] if importlib.util.find_spec("torch") else []
        for peer in peers:
            assert (list(peer["counts"]), peer["batch"]) == (parameter_counts(before), experiment(name).batch_size)
            assert all(rate == experiment(name).discriminator.network.dropout for rate in peer["dropout"])
        ours = in_jaxgan(name, before, after)
        found.append(np.max([errors(ours, peer) for peer in peers], axis=0))
        # Adam's first update follows the sign of a gradient, however small, and dcgan updates again after it.
        if (found[-1] < (0.05 if name == "dcgan" else 0.005, 0.01)).all():
            return
    pytest.fail(f"The errors of each seed are {found}.")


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
