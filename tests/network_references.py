"""Tiny networks of `images`, `projected` and BigGAN in PyTorch. Run with PyTorch, this writes network_references.npz.

They take jaxgan's variables by path, and are written as their sources are: channels first, and nothing fused.
"""

import re
import zlib
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict, path_aware_map

from jaxgan import networks

PATH = Path(__file__).with_suffix(".npz")
LABELS = np.eye(3, dtype="float32")[[2, 0, 2]]


def seeded(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype("float32")


def noise(_, shape):
    """Stands in for `layers.normal`."""
    return seeded("noise", shape)


def backbone(x):
    return {f"map{stride}": x[:, ::stride, ::stride] ** 2 for stride in (2, 4)}


# A network, the shape of its input, and its other arguments but `train`.
CASES = {
    "fastgan_lite": (networks.FastGANGenerator(1), (3, 4), (None, (128, 128, 1))),
    "fastgan_heavy": (networks.FastGANGenerator(1, True, 2), (3, 4), (LABELS, (8, 8, 3))),
    "projected": (networks.ProjectedDiscriminator(backbone, ("map2", "map4"), 2, 20), (3, 10, 12, 3), (LABELS,)),
    "skip": (networks.SkipGenerator(2), (3, 4), (LABELS, (16, 12, 3))),
    "features": (networks.FeatureDiscriminator(backbone, ("map2", "map4"), 4, 16), (3, 8, 8, 3), (LABELS,)),
    "biggan_generator": (networks.BigGANGenerator((4, 8), 1, 2), (3, 4), (LABELS, (4, 8, 3))),
    "biggan_discriminator": (networks.BigGANDiscriminator((8, 8), 1), (3, 8, 4, 3), (LABELS,)),
}


def inputs(name):
    """The case's variables, none of which is 0 as gains and noise strengths are at first, and its input."""
    network, shape, arguments = CASES[name]
    x = seeded("input", shape)
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), x, *arguments, True))
    return path_aware_map(lambda path, leaf: seeded("/".join(path), leaf.shape), shapes), x


def summary(output, by_params, by_input):
    """Some of the output, the input's gradient, and each parameter's gradient along a random direction."""
    along = [np.sum(np.asarray(x) * seeded(path, x.shape)) for path, x in sorted(by_params.items())]
    return {"output": np.ravel(output)[:: 1 + output.size // 300], "params": np.array(along), "input": by_input}


class Peer:
    def __init__(self, variables):
        flat = flatten_dict(variables, sep="/")
        self.all = {path: torch.tensor(x, dtype=torch.float64, requires_grad=True) for path, x in flat.items()}

    def param(self, path):
        return self.all.get(f"params/{path}")

    def weight(self, layer, spectral=True):
        """With the outputs first, after one step of the power iteration."""
        kernel = self.param(f"{layer}/kernel")
        weight = kernel.T if kernel.ndim == 2 else kernel.permute(3, 2, 0, 1)
        if not spectral:
            return weight
        scope, _, name = layer.rpartition("/")
        pattern = re.escape(f"batch_stats/{scope}/".replace("//", "/")) + rf"SpectralNorm_\d+/{name}/kernel/u"
        (u,) = [x[0] for path, x in self.all.items() if re.fullmatch(pattern, path)]
        matrix = weight.flatten(1)
        with torch.no_grad():
            v = F.normalize(matrix.T @ u, dim=0)
            u = F.normalize(matrix @ v, dim=0)
        return weight / (u @ matrix @ v)

    def linear(self, x, layer, spectral=True):
        return F.linear(x, self.weight(layer, spectral), self.param(f"{layer}/bias"))

    def conv(self, x, layer, stride=1, padding="same", spectral=True):
        weight = self.weight(layer, spectral)
        weight = weight if weight.ndim == 4 else weight[..., None, None]
        return F.conv2d(x, weight, self.param(f"{layer}/bias"), stride, padding)

    def norm(self, x, layer, eps=1e-5):
        return F.batch_norm(x, None, None, self.param(f"{layer}/scale"), self.param(f"{layer}/bias"), True, eps=eps)

    def conditional_norm(self, x, condition, layer, eps=1e-5, spectral=True):
        x = self.norm(x, f"{layer}/BatchNorm_0", eps)
        if condition is None:
            return x
        gain, offset = (
            self.linear(condition, f"{layer}/{name}", spectral)[..., None, None] for name in ("gain", "offset")
        )
        return x * (1 + gain) + offset

    def embed(self, layer):
        return self.param(f"{layer}/kernel")[LABELS.argmax(1)]

    def attention(self, x, layer="SelfAttention_0"):
        queries = self.conv(x, f"{layer}/query").flatten(2)
        keys, values = (F.max_pool2d(self.conv(x, f"{layer}/{name}"), 2).flatten(2) for name in ("key", "value"))
        attended = values @ (queries.mT @ keys).softmax(-1).mT
        return x + self.param(f"{layer}/gain") * self.conv(attended.unflatten(2, x.shape[2:]), f"{layer}/output")

    def fastgan(self, z, blocks, condition, convolutions):
        x = F.conv_transpose2d(z[..., None, None], self.weight("input").transpose(0, 1))
        maps = {4: (x := F.glu(self.norm(x, "BatchNorm_0"), 1))}
        for level in range(1, blocks + 1):
            x = F.interpolate(x, scale_factor=2)
            for index, name in enumerate(convolutions):
                x = self.conv(x, f"block{level}/{name}")
                if len(convolutions) == 2:
                    drawn = torch.tensor(noise(None, (len(x), 1, *x.shape[2:])))
                    x = x + self.param(f"block{level}/Noise_{index}/strength") * drawn
                x = F.glu(self.conditional_norm(x, condition, f"block{level}/ConditionalBatchNorm_{index}"), 1)
            if x.shape[2] >= 64:
                small = F.adaptive_avg_pool2d(maps[x.shape[2] // 16], 4).permute(0, 2, 3, 1).flatten(1)
                hidden = F.silu(self.linear(small, f"excitation{level}/Dense_0"))
                x = x * self.linear(hidden, f"excitation{level}/Dense_1").sigmoid()[..., None, None]
            maps[x.shape[2]] = x
        return self.conv(x, "output").permute(0, 2, 3, 1)

    def fastgan_lite(self, z):
        return self.fastgan(z, 5, None, ["UpsampleConv_0"])

    def fastgan_heavy(self, z):
        return self.fastgan(z, 1, self.embed("classes"), ["UpsampleConv_0", "Conv_0"])

    def projected(self, x):
        def mix(x, name):
            return F.conv2d(x, self.all[f"mixing/{name}_kernel"].T[..., None, None], self.all[f"mixing/{name}_bias"])

        def head(x, name, depth):
            for index in range(depth):
                x = F.leaky_relu(
                    self.norm(self.conv(x, f"{name}/Conv_{index}", 2, 1), f"{name}/BatchNorm_{index}"), 0.2
                )
            classes = F.leaky_relu(self.linear(self.embed(f"{name}/classes"), f"{name}/Dense_0", False), 0.2)
            return (self.conv(x, f"{name}/output", padding=0) * classes[..., None, None]).sum(1).flatten(1) / 8

        x = F.interpolate(x.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear")
        large, small = (output.permute(0, 3, 1, 2) for output in backbone(x.permute(0, 2, 3, 1)).values())
        up = torch.nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
        small = mix(up(mix(small, "ccm1")), "csm1")
        large = mix(up(mix(large, "ccm0") + small), "csm0")
        return torch.cat([head(large, "head0", 2), head(small, "head1", 1)], 1)

    def skip(self, z):
        z = torch.cat([z, torch.tensor(LABELS)], 1)
        x, image = self.linear(z, "Dense_0", False).reshape(3, 4, 3, -1).permute(0, 3, 1, 2), 0
        for index in range(2):
            x = x + self.param(f"Noise_{index}/strength") * torch.tensor(noise(None, (3, 1, *x.shape[2:])))
            x = self.conditional_norm(x, 0.3 * z, f"ConditionalBatchNorm_{index}", spectral=False)
            x = F.leaky_relu(x, 0.2)
            image = image + self.conv(x, f"Dense_{index + 1}", spectral=False)
            image = F.interpolate(image, scale_factor=2, mode="bilinear")
            x = F.conv_transpose2d(x, self.weight(f"ConvTranspose_{index}", False), None, 2, 1)
        return (image + x).tanh().permute(0, 2, 3, 1)

    def features(self, x):
        def head(x, name, patches):
            for index, patch in enumerate(patches):
                x = self.conv(x, f"{name}/Conv_{index}", patch, 0, False)
                x = F.leaky_relu(x if name == "colours" else self.norm(x, f"{name}/BatchNorm_{index}"), 0.2)
            projected = (x * self.embed(f"{name}/classes")[..., None, None]).sum(1, True)
            return (self.conv(x, f"{name}/output", spectral=False) + projected).flatten(1)

        x = F.interpolate(x.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear")
        large, small = (output.permute(0, 3, 1, 2) for output in backbone(x.permute(0, 2, 3, 1)).values())
        return torch.cat([head(large, "map2", (2, 2)), head(small, "map4", (2, 1)), head(x, "colours", (4, 2))], 1)

    def biggan_generator(self, z):
        x = self.linear(z[:, :2], "Dense_0").reshape(3, 2, 4, -1).permute(0, 3, 1, 2)
        condition = torch.cat([z[:, 2:], self.embed("classes")], 1)
        h = self.conditional_norm(x, condition, "ConditionalBatchNorm_0", 1e-4).relu()
        h = self.conv(F.interpolate(h, scale_factor=2), "UpsampleConv_0")
        h = self.conv(self.conditional_norm(h, condition, "ConditionalBatchNorm_1", 1e-4).relu(), "Conv_0")
        x = self.attention(h + self.conv(F.interpolate(x, scale_factor=2), "Conv_1"))
        return self.conv(self.norm(x, "BatchNorm_0", 1e-4).relu(), "output").tanh().permute(0, 2, 3, 1)

    def biggan_discriminator(self, x):
        x = x.permute(0, 3, 1, 2)
        h = F.avg_pool2d(self.conv(self.conv(x, "Conv_0").relu(), "Conv_1"), 2)
        x = self.attention(h + self.conv(F.avg_pool2d(x, 2), "Conv_2"))
        h = self.conv(self.conv(x.relu_(), "Conv_3").relu(), "Conv_4")  # in place, so that the shortcut gets it too
        features = (x + h).relu().sum((2, 3))
        classes = self.weight("Projection_0/classes").T[LABELS.argmax(1)]
        return self.linear(features, "Projection_0/output")[:, 0] + (features * classes).sum(1)


def references(name):
    variables, x = inputs(name)
    peer, x = Peer(variables), torch.tensor(x, dtype=torch.float64, requires_grad=True)
    output = getattr(peer, name)(x)
    (output * torch.tensor(seeded("cotangent", output.shape))).sum().backward()
    by_params = {path: peer.param(path).grad.numpy() for path in flatten_dict(variables["params"], sep="/")}
    return summary(output.detach().numpy(), by_params, x.grad.numpy())


if __name__ == "__main__":
    import torch
    import torch.nn.functional as F

    found = {f"{name}_{part}": x.astype("float32") for name in CASES for part, x in references(name).items()}
    np.savez_compressed(PATH, **found)
