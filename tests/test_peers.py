import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxgan.experiments import tfgan_mnist

import jaxgan
from jaxgan.shell.overrides import apply

ROOT = Path(__file__).parent.parent
DIGITS = jaxgan.Batch(jnp.zeros((16, 28, 28, 1)))


def test_the_pytorch_peer_takes_the_same_gradients():
    """The benchmark's peer is also an independent implementation of the recipe."""
    torch = pytest.importorskip("torch")
    peer = runpy.run_path(str(ROOT / "benchmarks/tfgan_mnist_torch.py"))
    seen = {}

    def spy(record):
        jax.debug.callback(
            lambda *xs: seen.update(zip("zm", xs, strict=True)), record.z, jax.vmap(jax.random.uniform)(record.keys)
        )
        return tfgan_mnist.experiment.discriminator.terms["gradient_penalty"](record)

    overrides = ["updates=simultaneous", "discriminator.terms.gradient_penalty=spy"]
    game = apply(tfgan_mnist.experiment, overrides, {"spy": spy})
    real = np.random.RandomState(0).uniform(-1, 1, DIGITS.real.shape).astype("float32")
    state = jax.jit(lambda: jaxgan.init(game, DIGITS))()
    after, _ = jax.block_until_ready(
        jax.jit(lambda s: jaxgan.train_step(game, game.updates(0), s, [jaxgan.Batch(real)]))(state)
    )

    def tensor(array, axes=None):
        return torch.from_numpy(np.array(array).transpose(axes or range(array.ndim)).copy())

    def kernels(tree, names):
        return [
            tensor(tree[name]["kernel"], (3, 2, 0, 1) if tree[name]["kernel"].ndim == 4 else (1, 0)) for name in names
        ]

    generator, critic = peer["networks"]()
    sides = [
        (generator, "generator", ["Dense_0", "Dense_1", "ConvTranspose_0", "ConvTranspose_1", "output"]),
        (critic, "discriminator", ["Conv_0", "Conv_1", "Dense_0", "output"]),
    ]
    for network, player, names in sides:
        for layer, kernel in zip(peer["weighted"](network), kernels(getattr(state, player).params, names), strict=True):
            layer.weight.data.copy_(kernel)
    fake = generator(tensor(seen["z"]))
    mix = tensor(seen["m"]).view(-1, 1, 1, 1)
    losses = [-critic(fake).mean(), peer["critic_loss"](critic, tensor(real, (0, 3, 1, 2)), fake.detach(), mix)]
    for (network, player, names), loss in zip(sides, losses, strict=True):
        weights = [layer.weight for layer in peer["weighted"](network)]
        halves = kernels(getattr(after, player).optimizer[0].mu, names)  # Adam's first mean is half the gradient
        for name, weight, theirs, half in zip(names, weights, torch.autograd.grad(loss, weights), halves, strict=True):
            decay = 0 if (player, name) == ("generator", "output") else peer["L2"]
            assert (2 * half - theirs - decay * weight).norm() < 1e-3 * theirs.norm(), (player, name)
