"""One step of each recipe, in jaxgan and in its PyTorch peer. Run with PyTorch, this writes peer_references.npz."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import optax

import jaxgan
from jaxgan.shell.overrides import apply

SHAPES = {"mlp_mnist": (28, 28, 1), "tfgan_mnist": (28, 28, 1), "quickdraw": (28, 28, 1), "dcgan": (64, 64, 3)}
BATCH, SEEDS = 8, 4
STORED = Path(__file__).with_suffix(".npz")
PLAYERS = ("generator", "discriminator")


def experiment(name):
    return importlib.import_module(f"jaxgan.experiments.{name}").experiment


def torch_peer(name):
    import torch

    return importlib.import_module("torch_recipes").RECIPES[name](torch.zeros((2, *SHAPES[name]), dtype=torch.uint8))


def first_steps(name):
    """For each seed, the states before and after a step, and the reals, latents and penalty's mixtures that it drew."""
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
    batches = [jaxgan.Batch(real) for phase in game.updates(0) if phase.fresh]
    init = jax.jit(lambda seed: jaxgan.init(game, jaxgan.Batch(real), seed))
    step = jax.jit(lambda state: jaxgan.train_step(game, game.updates(0), state, batches)[0])
    for seed in range(SEEDS):
        before = jax.block_until_ready(init(seed))
        drawn["noise"], drawn["mix"] = [], []
        after = jax.block_until_ready(step(before))
        yield before, after, real, np.reshape(drawn["noise"], (len(batches), BATCH, -1)), np.array(drawn["mix"])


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


def sketch(array):
    """256 sums of its numbers with random signs. Distances between sketches are those between arrays, within 10%."""
    signs = np.random.default_rng(0).integers(0, 2, array.size, np.int8) * 2 - 1
    return np.pad(array.ravel() * signs, (0, -array.size % 256)).reshape(-1, 256).sum(axis=0, dtype=float)


def summary(player, olds, news, moments):
    """For each kernel, how far it moved, and its optimiser's moment, which holds the gradients of all its updates."""
    moved = [np.linalg.norm(new - old) for old, new in zip(olds, news, strict=True)]
    return {f"{player} moved": np.array(moved), f"{player} moments": np.array([*map(sketch, moments)], "float32")}


def in_jaxgan(name, before, after):
    found = {}
    for player in PLAYERS:
        held = getattr(after, player)
        moment = optax.tree.get(held.optimizer, "nu" if name == "quickdraw" else "mu")
        trees = getattr(before, player).params, held.params, moment
        found |= summary(player, *(kernels(tree, name, player) for tree in trees))
    return found


def in_pytorch(name, before, real, noise, mix):
    import torch
    from torch_recipes import weighted

    peer = torch_peer(name)
    dropouts = [layer for layer in peer.d.modules() if isinstance(layer, torch.nn.Dropout)]
    counts = [sum(p.numel() for p in params) for params in (peer.g_params, peer.d_params)]
    found = {"counts": counts, "batch": peer.batch, "dropout": [layer.p for layer in dropouts]}
    for layer in dropouts:  # the two libraries draw different masks
        layer.p = 0
    real = real if name == "mlp_mnist" else real[:, ::-1, ::-1].copy()
    peer.batch, peer.noise = BATCH, iter(torch.from_numpy(noise)).__next__
    peer.real = lambda: torch.from_numpy(real).permute(0, 3, 1, 2)
    peer.mix = lambda: torch.from_numpy(mix).view(-1, 1, 1, 1)
    players = {"generator": (peer.g, peer.g_optimizer), "discriminator": (peer.d, peer.d_optimizer)}
    olds = {player: kernels(getattr(before, player).params, name, player) for player in players}
    for player, (network, _) in players.items():
        for layer, kernel in zip(weighted(network), olds[player], strict=True):
            layer.weight.data.copy_(torch.from_numpy(kernel))
    peer.step()
    for player, (network, optimizer) in players.items():
        weights, moment = (
            [layer.weight for layer in weighted(network)],
            "square_avg" if name == "quickdraw" else "exp_avg",
        )
        news, moments = [w.detach().numpy() for w in weights], [optimizer.state[w][moment].numpy() for w in weights]
        found |= summary(player, olds[player], news, moments)
    return found


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
    numbers = {}
    for name in SHAPES:
        for seed, (before, _, *drawn) in enumerate(first_steps(name)):
            numbers |= {f"{name} {seed} {key}": value for key, value in in_pytorch(name, before, *drawn).items()}
    np.savez_compressed(STORED, **numbers)
