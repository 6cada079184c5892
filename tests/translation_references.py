"""One narrow step of pix2pix and of CycleGAN. Run with PyTorch, this writes translation_references.npz."""

import sys
import zlib
from pathlib import Path

import numpy as np

STORED = Path(__file__).with_suffix(".npz")
WIDTH, BLOCKS, SIZE = 2, 1, 32
INPUT_CHANNELS = {"pix2pix": 1, "cyclegan": 3}


def drawn(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")


def sides(name):
    return drawn("a", (1, SIZE, SIZE, INPUT_CHANNELS[name])), drawn("b", (1, SIZE, SIZE, 3))


def parameter(name, shape):
    """The first value of a parameter, by its path in jaxgan."""
    return drawn(name, shape) / 8 + name.endswith("scale")


def sketch(name, array):
    """Eight random projections."""
    return drawn(name, (8, array.size)) @ np.ravel(array)


def in_pytorch(name):
    """Returns both losses, and a sketch of each parameter's gradient as Adam has stored it."""
    import torch
    from torch_translation import TRANSLATIONS

    a, b = (torch.from_numpy(side) for side in sides(name))
    peer = type(name, (TRANSLATIONS[name],), {"width": WIDTH, "blocks": BLOCKS})(b, inputs=a)
    peer.sides = lambda: (a.permute(0, 3, 1, 2), b.permute(0, 3, 1, 2))
    params = {}
    for player, network in {"generator": peer.g, "discriminator": peer.d}.items():
        for path, p in network.named_parameters():
            params[f"{player}.{path}".replace("weight", "kernel" if p.ndim == 4 else "scale")] = p

    def as_in_jaxgan(tensor):
        return (tensor.permute(2, 3, 1, 0) if tensor.ndim == 4 else tensor).detach().numpy()

    for path, p in params.items():
        as_in_jaxgan(p)[:] = parameter(path, as_in_jaxgan(p).shape)
    found = {"losses": np.array([float(loss) for loss in peer.step()])}
    states = {**peer.g_optimizer.state, **peer.d_optimizer.state}
    return found | {path: sketch(path, as_in_jaxgan(states[p]["exp_avg"])) for path, p in params.items()}


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
    np.savez(STORED, **{f"{name} {key}": x for name in INPUT_CHANNELS for key, x in in_pytorch(name).items()})
