"""A small StyleGAN2 in PyTorch, and the inputs that it shares with ours. Run, this writes stylegan2_references.npz.

It follows the paper's equations, with a kernel for each image, where jaxgan scales the activations.
"""

import math
import zlib
from functools import cache
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jaxgan import Normal
from jaxgan.networks import StyleGAN2Discriminator, StyleGAN2Generator
from jaxgan.shard import fold_in

STORED = Path(__file__).with_suffix(".npz")
SHAPE, COUNT, TARGET = (7, 10, 3), 4, 0.3
GENERATOR, DISCRIMINATOR = StyleGAN2Generator(24, w_size=5, mixing=0.0), StyleGAN2Discriminator(24, group_size=2)
LATENT = Normal(4)


def drawn(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape).astype("float32")


Z, STYLES, REAL = drawn("z", (COUNT, 4)), drawn("styles", (COUNT, 4, 5)), drawn("real", (COUNT, *SHAPE))
REAL[0, 0, 0, 0] = 2000  # which reaches the clamp
LABELS = np.eye(3, dtype="float32")[[0, 2, 1, 2]]


def keys():
    return jax.random.split(jax.random.key(0), COUNT)


@cache
def parameters():
    """Both networks', by dotted path. None is 0, so that every bias and noise counts."""

    def initial(key):
        generator, discriminator = (
            GENERATOR.init(key, Z, LABELS, SHAPE, False),
            DISCRIMINATOR.init(key, REAL, LABELS, False),
        )
        return {"g": generator["params"], "d": discriminator["params"]}

    shapes = flatten_dict(jax.eval_shape(initial, jax.random.key(0)), sep=".")
    return {path: drawn(path, x.shape) * (100 if "mapping.dense" in path else 1) for path, x in shapes.items()}


def in_pytorch():
    import torch
    from torch.nn import functional

    def tensor(x):
        return torch.tensor(np.asarray(x), dtype=torch.float64)

    p = {path: tensor(x).requires_grad_() for path, x in parameters().items()}
    binomial = tensor(np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64)

    def act(x):
        return functional.leaky_relu(x, 0.2) * 2**0.5

    def dense(name, x, rate=1):
        weight = torch.cat([p[path] for path in (f"{name}.kernel", f"{name}.label_kernel") if path in p])
        return functional.linear(x, weight.T * rate / len(weight) ** 0.5, p[f"{name}.bias"] * rate)

    def mapping(name, layers, *z, labels):
        x = torch.cat(
            [functional.rms_norm(x, x.shape[1:], eps=1e-8) for x in (*z, dense(f"{name}.classes", labels))], 1
        )
        for layer in range(layers):
            x = act(dense(f"{name}.dense{layer}", x, 0.01))
        return x

    def kernel(name):
        weight = p[f"{name}.kernel"].permute(3, 2, 0, 1)
        return weight / weight[0].numel() ** 0.5

    def blur(x, before, after):
        return functional.conv2d(
            functional.pad(x, [before, after] * 2), binomial.expand(x.shape[1], 1, 4, 4), groups=x.shape[1]
        )

    def modulated(name, w):
        return kernel(name) * dense(f"{name}.style", w)[:, None, :, None, None]

    def styled(name, x, w, up=False):
        weights = modulated(name, w)
        weights = weights / (weights.square().sum((2, 3, 4), keepdim=True) + 1e-8).sqrt()
        if up:
            x = [functional.conv_transpose2d(a, b.transpose(0, 1), stride=2) for a, b in zip(x, weights, strict=True)]
            x = 4 * blur(torch.stack(x), 1, 1)[:, :, : SHAPE[0]]
        else:
            x = torch.stack([functional.conv2d(a, b, padding=1) for a, b in zip(x, weights, strict=True)])
        x = x + p[f"{name}.noise.strength"] * tensor(drawn(name[2:], (len(x), 1, *x.shape[2:])))
        return act(x + p[f"{name}.bias"][:, None, None]).clamp(-256, 256)

    def to_rgb(name, x, w):
        y = torch.einsum("noi,nihw->nohw", modulated(name, w)[..., 0, 0], x)
        return (y + p[f"{name}.bias"][:, None, None]).clamp(-256, 256)

    def synthesis(w):
        x = styled("g.conv4", p["g.constant"].permute(2, 0, 1).expand(len(w), -1, -1, -1), w[:, 0])
        image = 4 * blur(torch.kron(to_rgb("g.to_rgb4", x, w[:, 1]).contiguous(), tensor([[1, 0], [0, 0]])), 2, 1)
        x = styled("g.conv8", styled("g.up8", x, w[:, 1], up=True), w[:, 2])
        return (image[:, :, : SHAPE[0]] + to_rgb("g.to_rgb8", x, w[:, 3])).permute(0, 2, 3, 1)

    def styles(z, labels):
        return mapping("g.mapping", 2, z, labels=labels)[:, None].repeat(1, 4, 1)

    def conv(name, x, **options):
        return act(functional.conv2d(x, kernel(name), p[f"{name}.bias"], **options)).clamp(-256, 256)

    def discriminate(x, labels):
        x = conv("d.from_rgb", x.permute(0, 3, 1, 2))
        y = conv("d.conv8", x, padding=1)
        x, y = (functional.pad(a, [0, 0, 0, 1]) for a in (x, y))  # to an even height
        x = conv("d.down8", blur(y, 2, 2), stride=2) + functional.conv2d(blur(x, 1, 1), kernel("d.skip8"), stride=2)
        x = x / 2**0.5
        deviations = torch.stack([(x[i % 2 :: 2].var(0, correction=0) + 1e-8).sqrt().mean() for i in range(COUNT)])
        x = conv("d.conv4", torch.cat([x, deviations.view(-1, 1, 1, 1).expand_as(x[:, :1])], 1), padding=1)
        x = dense("d.projection", act(dense("d.dense", x.permute(0, 2, 3, 1).flatten(1))))
        return (x * mapping("d.mapping", 8, labels=labels)).sum(1) / x.shape[1] ** 0.5

    labels, real = tensor(LABELS), tensor(REAL).requires_grad_()
    found = {"mixed": synthesis(tensor(STYLES)), "logits": discriminate(real, labels)}
    found["adversarial"] = functional.softplus(-discriminate(synthesis(styles(tensor(Z), labels)), labels)).mean()
    slopes = torch.autograd.grad(found["logits"].sum(), real, create_graph=True)[0]
    found["r1"] = 10 / 2 * slopes.square().sum((1, 2, 3)).mean()

    w = styles(tensor([LATENT(key) for key in keys()[::2]]), labels[::2])
    y = tensor([jax.random.normal(fold_in(key, "y"), SHAPE) for key in keys()[::2]]) / math.sqrt(7 * 10)
    lengths = torch.autograd.grad(synthesis(w), w, y, create_graph=True)[0].square().sum(2).mean(1).sqrt()
    found["target"] = TARGET + 0.01 * (lengths.mean() - TARGET)
    found["path_length"] = 2 * (lengths - found["target"]).square().mean()

    for name, player in {"adversarial": "", "r1": "d.", "path_length": "g."}.items():
        own = [p[path] for path in sorted(p) if path.startswith(player)]
        gradients = torch.autograd.grad(found[name], own, materialize_grads=True)
        found[f"{name} gradient"] = torch.cat([x.flatten() for x in gradients])
    return {name: x.detach().float().numpy() for name, x in found.items()}


if __name__ == "__main__":
    np.savez_compressed(STORED, **in_pytorch())
