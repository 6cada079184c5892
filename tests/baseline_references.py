"""R3GAN, mimicry's SNGAN and ADA's transforms in PyTorch. Run with PyTorch, this writes baseline_references.npz."""

import zlib
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxgan import networks
from jaxgan.convolution.warping import SYM6

STORED = Path(__file__).with_suffix(".npz")
PAIRS = {
    "r3gan": (networks.R3GANGenerator((4, 2), 1, 2), networks.R3GANDiscriminator((4, 2), 1, 2)),
    "sngan": (
        networks.SNGANGenerator((3, 2), bilinear=True),
        networks.SNGANDiscriminator((2, 2), 1, rectify_shortcuts=True),
    ),
}
SHAPE, LABELS = (4, 6, 3), {"r3gan": np.eye(3, dtype="float32"), "sngan": None}
# As `ADA.draw` gives them. Each is one case, and the last case has them all.
AMOUNTS = {
    **{"xflip": 1, "rotate90": np.pi / 2, "xint": (0.07, -0.09), "scale": 0.3, "rotate": 0.7, "aniso": -0.2},
    **{"rotate_again": 4, "xfrac": (-0.02, 0.04), "brightness": 0.2, "contrast": -0.4, "lumaflip": 1, "hue": 2},
    **{"saturation": 0.8, "cutout": 1},
}
CASES = np.vstack([np.eye(len(AMOUNTS)), np.ones(len(AMOUNTS))])
DRAWN = {name: np.multiply.outer(CASES[:, i], x).astype("float32") for i, (name, x) in enumerate(AMOUNTS.items())}
DRAWN["centre"] = np.full((len(CASES), 2), (0.3, 0.21), "float32")
MIDDLE = np.s_[..., 6:10, 8:12, :]  # whose pixels all come from near the frame, where ADA departs from nothing


def noise(name, *shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype("float32")


Z, IMAGE = noise("z", 3, 5), noise("image", 16, 20, 3)


def variables(name):
    """Both networks' variables, all random, so that no layer is hidden behind one that starts at 0."""
    (generator, discriminator), key, labels = PAIRS[name], jax.random.key(0), LABELS[name]
    shapes = {
        "G": jax.eval_shape(lambda: generator.init(key, Z, labels, SHAPE, True)),
        "D": jax.eval_shape(lambda: discriminator.init(key, np.zeros((len(Z), *SHAPE), "float32"), labels, True)),
    }
    return unflatten_dict({path: noise(".".join(path), *x.shape) / 2 for path, x in flatten_dict(shapes).items()})


def convolve(x, layer, groups=1):
    kernel = layer["kernel"] if layer["kernel"].ndim == 4 else layer["kernel"][None, None]
    return F.conv2d(x, kernel.permute(3, 2, 0, 1), layer.get("bias"), padding=len(kernel) // 2, groups=groups)


def torch_r3gan(held, z, labels):
    g, d = held["G"]["params"], held["D"]["params"]
    taps = torch.tensor([1.0, 3, 3, 1]).outer(torch.tensor([1.0, 3, 3, 1])).expand(2, 1, 4, 4) / 64

    def block(x, p, dense, conv):
        h = F.leaky_relu(convolve(x, p[f"Dense_{dense}"]), 0.2)
        h = F.leaky_relu(convolve(h, p[f"Conv_{conv}"], groups=h.shape[1] // 2), 0.2)
        return x + convolve(h, p[f"Dense_{dense + 1}"])

    scales = torch.cat([z, labels @ g["classes"]["kernel"]], 1) @ g["Dense_0"]["kernel"]
    x = block(g["basis"].permute(2, 0, 1) * scales[..., None, None], g, 1, 0)
    x = F.conv_transpose2d(convolve(x, g["Dense_3"]), 4 * taps, stride=2, padding=1, groups=2)
    fake = convolve(block(x, g, 4, 1), g["output"])

    x = F.conv2d(block(convolve(fake, d["Dense_0"]), d, 1, 0), taps, stride=2, padding=1, groups=2)
    x = F.conv2d(block(convolve(x, d["Dense_3"]), d, 4, 1), d["basis"].permute(2, 0, 1)[:, None], groups=4)
    return fake, (x.flatten(1) @ d["output"]["kernel"] * (labels @ d["classes"]["kernel"])).sum(1)


def torch_sngan(held, z, labels):
    g, d = held["G"]["params"], held["D"]["params"]
    stats = flatten_dict(held["D"]["batch_stats"])

    def rectified(x, p):
        return F.batch_norm(x, None, None, p["scale"], p["bias"], training=True).relu()

    def doubled(x):
        return F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=False)

    def normalised(p, name):
        (u,) = (x for path, x in stats.items() if path[-1] == f"{name}/kernel/u")
        matrix = p[name]["kernel"].flatten(0, -2)
        v = F.normalize(u @ matrix.T).detach()
        return p[name] | {"kernel": p[name]["kernel"] / (v @ matrix @ F.normalize(v @ matrix).detach().T).squeeze()}

    x = (z @ g["Dense_0"]["kernel"] + g["Dense_0"]["bias"]).view(-1, 2, 3, 3).permute(0, 3, 1, 2)
    h = convolve(doubled(rectified(x, g["ConditionalBatchNorm_0"]["BatchNorm_0"])), g["Conv_0"])
    h = convolve(rectified(h, g["ConditionalBatchNorm_1"]["BatchNorm_0"]), g["Conv_2"])
    fake = convolve(rectified(h + convolve(doubled(x), g["Conv_1"]), g["BatchNorm_0"]), g["output"]).tanh()

    c = [normalised(d, f"Conv_{index}") for index in range(5)]
    x = F.avg_pool2d(convolve(convolve(fake, c[0]).relu(), c[1]), 2) + convolve(F.avg_pool2d(fake, 2), c[2])
    x = convolve(convolve(x.relu_(), c[3]).relu(), c[4]) + x  # in place, so the shortcut is rectified too
    output = normalised(d["Projection_0"], "output")
    return fake, (x.relu().sum((2, 3)) @ output["kernel"] + output["bias"])[:, 0]


def torch_ada(image, a):
    """It builds the forward map on (x, y, 1) and inverts it, and reflects before it filters."""
    height, width, _ = image.shape

    def affine(xx=1, xy=0, yx=0, yy=1, x=0, y=0):
        return torch.tensor([[xx, xy, x], [yx, yy, y], [0, 0, 1]], dtype=torch.float32)

    def turn(angle):
        return affine(np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle))

    forward = affine(xx=1 - 2 * a["xflip"])
    forward = affine(x=round(a["xint"][1] * width), y=round(a["xint"][0] * height)) @ turn(a["rotate90"]) @ forward
    forward = turn(a["rotate"]) @ affine(xx=2 ** a["scale"], yy=2 ** a["scale"]) @ forward
    forward = turn(a["rotate_again"]) @ affine(xx=2 ** a["aniso"], yy=2 ** -a["aniso"]) @ forward
    forward = affine(x=a["xfrac"][1] * width, y=a["xfrac"][0] * height) @ forward

    taps = torch.tensor(SYM6).outer(torch.tensor(SYM6))[None, None] / 2
    x = F.pad(image.permute(2, 0, 1)[:, None], (width - 1, width - 1, height - 1, height - 1), "reflect")
    x = F.conv_transpose2d(x, 4 * taps, stride=2, padding=5)
    size = (3, 1, 2 * height + 12, 2 * width + 12)
    to_pixels = affine(size[3] / 4, 0, 0, size[2] / 4, 0.25, 0.25)
    from_pixels = affine(2 / x.shape[3], 0, 0, 2 / x.shape[2]) @ affine(2, 0, 0, 2, -0.5, -0.5)
    grid = F.affine_grid((from_pixels @ forward.inverse() @ to_pixels)[:2].expand(3, 2, 3), size, align_corners=False)
    x = F.conv2d(F.grid_sample(x, grid, align_corners=False)[..., 1:-1, 1:-1], taps, stride=2)[:, 0].permute(1, 2, 0)

    v = torch.ones(3) / 3**0.5
    x = (x + a["brightness"]) * 2 ** a["contrast"]
    x = x - 2 * a["lumaflip"] * (x @ v)[..., None] * v
    x = x @ torch.matrix_exp(a["hue"] * torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / 3**0.5).T
    x = torch.lerp((x @ v)[..., None] * v, x, 2 ** a["saturation"])
    rows, columns = (((torch.arange(n) + 0.5) / n - c).abs() for n, c in zip((height, width), a["centre"], strict=True))
    return x * (torch.maximum(rows[:, None], columns) >= a["cutout"] / 4)[..., None]


def references():
    for name, both in (("r3gan", torch_r3gan), ("sngan", torch_sngan)):
        held = jax.tree.map(lambda x: torch.tensor(x, requires_grad=True), variables(name))
        fake, logits = both(held, torch.tensor(Z), torch.eye(3))
        logits.sum().backward()
        yield from {f"{name}.fake": fake.permute(0, 2, 3, 1), f"{name}.logits": logits}.items()
        yield f"{name}.gradient", torch.cat([x.grad.ravel() for p in "DG" for x in jax.tree.leaves(held[p]["params"])])
    image = torch.tensor(IMAGE, requires_grad=True)
    changed = torch.stack([torch_ada(image, {k: x[i].tolist() for k, x in DRAWN.items()}) for i in range(len(CASES))])
    yield "ada.middle", changed[MIDDLE]
    yield "ada.gradient", torch.autograd.grad(changed[MIDDLE].sin().sum(), image)[0]


if __name__ == "__main__":
    import torch
    import torch.nn.functional as F

    np.savez(STORED, **{name: x.detach().numpy() for name, x in references()})
