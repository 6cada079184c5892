"""The benchmark's peers compute what our experiments do, and so are also independent implementations of them."""

import importlib
import sys
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import jaxgan
from jaxgan.shell.overrides import apply

SHAPES = {"mlp_mnist": (28, 28, 1), "tfgan_mnist": (28, 28, 1), "quickdraw": (28, 28, 1), "dcgan": (64, 64, 3)}
BATCH = 8


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")


def experiment(name):
    return importlib.import_module(f"jaxgan.experiments.{name}").experiment


def torch_peer(name):
    torch = pytest.importorskip("torch")
    return importlib.import_module("torch_recipes").RECIPES[name](torch.zeros((2, *SHAPES[name]), dtype=torch.uint8))


def parameter_counts(name):
    state = jax.eval_shape(lambda: jaxgan.init(experiment(name), jaxgan.Batch(np.zeros((2, *SHAPES[name]), "float32"))))
    return [sum(x.size for x in jax.tree.leaves(player.params)) for player in (state.generator, state.discriminator)]


def one_step(name):
    """The states before and after a step, and the reals, latents and penalty's mixtures that it drew."""
    game, drawn = experiment(name), {"noise": [], "mix": []}

    def seen(kind, value):
        jax.debug.callback(lambda x: drawn[kind].append(np.array(x)), value, ordered=True)
        return value

    def penalty(record):
        seen("mix", jax.vmap(jax.random.uniform)(record.keys))
        return experiment(name).discriminator.terms["gradient_penalty"](record)

    changes = {
        "tfgan_mnist": "discriminator.terms.gradient_penalty=spy",
        "quickdraw": "discriminator.network.dropout=0",
    }
    game = apply(game, [changes[name]] if name in changes else [], {"spy": penalty})
    game = replace(game, latent=lambda key: seen("noise", experiment(name).latent(key)))
    real = np.random.RandomState(0).uniform(-1, 1, (BATCH, *SHAPES[name])).astype("float32")
    before = jax.block_until_ready(jax.jit(lambda: jaxgan.init(game, jaxgan.Batch(real)))())
    drawn["noise"].clear()
    batches = [jaxgan.Batch(real) for phase in game.updates(0) if phase.fresh]
    after, _ = jax.block_until_ready(jax.jit(lambda s: jaxgan.train_step(game, game.updates(0), s, batches))(before))
    return before, after, real, np.reshape(drawn["noise"], (len(batches), BATCH, -1)), np.array(drawn["mix"])


def kernels(tree, name, player):
    """In the order of use and in PyTorch's layout, for pictures that are upside down."""
    dense_first = {"Dense": 0 if player == "generator" else 2, "output": 3}
    layers = [layer for layer in tree if "kernel" in tree[layer]]
    layers.sort(key=lambda layer: (dense_first.get(layer.split("_")[0], 1), not layer.startswith("Upsample"), layer))
    found = [np.array(tree[layer]["kernel"]) for layer in layers]
    if name == "mlp_mnist":
        return [kernel.T.copy() for kernel in found]
    for index, kernel in enumerate(found):
        if kernel.ndim == 4:
            found[index] = kernel[::-1, ::-1].transpose(3, 2, 0, 1)
        elif player == "generator" and found[index + 1].ndim == 4:  # it makes a map
            pixels = 16 if name == "dcgan" else 49
            found[index] = kernel.reshape(len(kernel), pixels, -1)[:, ::-1].reshape(kernel.shape).T
        elif player == "discriminator" and found[index - 1].ndim == 4:  # it reads one
            channels = len(found[index - 1])
            found[index] = kernel.reshape(-1, channels, kernel.shape[1])[::-1].reshape(kernel.shape).T
        else:
            found[index] = kernel.T
    return [kernel.copy() for kernel in found]


@pytest.mark.parametrize("name", SHAPES)
def test_a_pytorch_peer_takes_the_same_step(name):
    """An optimiser's moments hold the gradients of all of the step's updates, in their order."""
    peer = torch_peer(name)
    import torch
    from torch_recipes import weighted

    assert [sum(p.numel() for p in params) for params in (peer.g_params, peer.d_params)] == parameter_counts(name)
    assert peer.batch == experiment(name).batch_size
    for layer in peer.d.modules():
        if isinstance(layer, torch.nn.Dropout):  # the two libraries draw different masks
            assert layer.p == experiment(name).discriminator.network.dropout
            layer.p = 0

    before, after, real, noise, mix = one_step(name)
    real = real if name == "mlp_mnist" else real[:, ::-1, ::-1].copy()
    peer.batch, peer.noise = BATCH, iter(torch.from_numpy(noise)).__next__
    peer.real = lambda: torch.from_numpy(real).permute(0, 3, 1, 2)
    peer.mix = lambda: torch.from_numpy(mix).view(-1, 1, 1, 1)
    players = {"generator": (peer.g, peer.g_optimizer), "discriminator": (peer.d, peer.d_optimizer)}
    for player, (network, _) in players.items():
        for layer, kernel in zip(weighted(network), kernels(getattr(before, player).params, name, player), strict=True):
            layer.weight.data.copy_(torch.from_numpy(kernel))
    peer.step()

    ours, theirs = ("nu", "square_avg") if name == "quickdraw" else ("mu", "exp_avg")
    for player, (network, optimizer) in players.items():
        held = getattr(after, player)
        trees = getattr(before, player).params, held.params, optax.tree.get(held.optimizer, ours)
        for layer, old, new, moment in zip(weighted(network), *(kernels(t, name, player) for t in trees), strict=True):
            error = np.linalg.norm(optimizer.state[layer.weight][theirs].numpy() - moment) / np.linalg.norm(moment)
            # Adam's first update follows the sign of a gradient, however small, and dcgan updates again after it.
            assert error < (0.05 if name == "dcgan" else 0.005), (player, layer)
            moved = np.linalg.norm(layer.weight.detach().numpy() - old)
            assert moved == pytest.approx(np.linalg.norm(new - old), rel=0.01), (player, layer)


@pytest.mark.parametrize("name", SHAPES)
def test_the_count_of_operations_is_what_pytorch_does(name):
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
    assert [sum(np.prod(w.shape) for w in network.trainable_weights) for network in networks] == parameter_counts(name)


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
