"""pix2pix and CycleGAN in PyTorch, as their papers train them in the first half of a run, before the rate falls.

Everything, the crops and the pools too, stays on the device, so that a step can be one CUDA graph. The layers have the
names of jaxgan's, by which tests/translation_references.py gives both the same weights.
"""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, interpolate, l1_loss, leaky_relu, softplus
from torch_recipes import Losses, Recipe, weighted


def batch_norm(channels: int) -> nn.Module:
    norm = nn.BatchNorm2d(channels, track_running_stats=False)
    nn.init.normal_(norm.weight, 1, 0.02)
    return norm


def instance_norm(x: Tensor) -> Tensor:
    """For a batch of one, this is batch normalisation, whose kernels keep the channels last."""
    if len(x) == 1:
        return nn.functional.batch_norm(x, None, None, training=True)
    return nn.functional.instance_norm(x)


class InstanceNorm(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return instance_norm(x)


class UNet(nn.ModuleDict):
    def __init__(self, inputs: int, outputs: int, width: int, size: int) -> None:
        super().__init__()
        self.levels, self.dropout = min(size.bit_length() - 1, 8), 0.5
        widths = [width * min(2**level, 8) for level in range(self.levels)]
        for level, (outer, inner) in enumerate(zip([inputs, *widths], widths, strict=False)):
            self[f"down_{level}"] = nn.Conv2d(outer, inner, 4, 2, 1, bias=False)
            if 0 < level < self.levels - 1:
                self[f"down_norm_{level}"] = batch_norm(inner)
            if level:
                joined = inner if level == self.levels - 1 else 2 * inner
                self[f"up_{level - 1}"] = nn.ConvTranspose2d(joined, outer, 4, 2, 1, bias=False)
                self[f"up_norm_{level - 1}"] = batch_norm(outer)
        self["output"] = nn.ConvTranspose2d(2 * width, outputs, 4, 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self["output"](self.with_decoded(self["down_0"](image), 0).relu()).tanh()

    def with_decoded(self, x: Tensor, level: int) -> Tensor:
        """Joins a map of the encoder to what the levels under it make of it."""
        inner = self[f"down_{level + 1}"](leaky_relu(x, 0.2))
        if level + 2 < self.levels:
            inner = self.with_decoded(self[f"down_norm_{level + 1}"](inner), level + 1)
        decoded = self[f"up_norm_{level}"](self[f"up_{level}"](inner.relu()))
        return torch.cat([x, dropout(decoded, self.dropout) if 3 <= level < self.levels - 2 else decoded], 1)


class ResNet(nn.ModuleDict):
    def __init__(self, inputs: int, outputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.blocks = blocks
        self["input"] = nn.Conv2d(inputs, width, 7, 1, 3, padding_mode="reflect")
        self["output"] = nn.Conv2d(width, outputs, 7, 1, 3, padding_mode="reflect")
        for level in (0, 1):
            self[f"down_{level}"] = nn.Conv2d(width << level, 2 * width << level, 3, 2, 1)
            self[f"up_{level}"] = nn.ConvTranspose2d(2 * width << level, width << level, 3, 2, 1, 1)
        for index in range(2 * blocks):
            self[f"block_{index // 2}_{index % 2}"] = nn.Conv2d(4 * width, 4 * width, 3, 1, 1, padding_mode="reflect")

    def forward(self, x: Tensor) -> Tensor:
        for name in ("input", "down_0", "down_1"):
            x = instance_norm(self[name](x)).relu()
        for block in range(self.blocks):
            x = x + instance_norm(self[f"block_{block}_1"](instance_norm(self[f"block_{block}_0"](x)).relu()))
        for name in ("up_1", "up_0"):
            x = instance_norm(self[name](x)).relu()
        return self["output"](x).tanh()


def patch_gan(inputs: int, width: int, batch_normalised: bool) -> nn.Module:
    layers: dict[str, Any] = OrderedDict(conv_0=nn.Conv2d(inputs, width, 4, 2, 1), leaky_0=nn.LeakyReLU(0.2, True))
    for level, stride in ((1, 2), (2, 2), (3, 1)):
        channels = width << level
        layers[f"conv_{level}"] = nn.Conv2d(channels // 2, channels, 4, stride, 1, bias=not batch_normalised)
        layers[f"norm_{level}"] = batch_norm(channels) if batch_normalised else InstanceNorm()
        layers[f"leaky_{level}"] = nn.LeakyReLU(0.2, True)
    layers["output"] = nn.Conv2d(8 * width, 1, 4, 1, 1)
    return nn.Sequential(layers)


class Pool(nn.Module):
    """50 old fakes. A last place takes those that are not stored."""

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.register_buffer("fakes", like.new_zeros((51, *like.shape[1:])))
        self.register_buffer("seen", like.new_zeros(1, dtype=torch.long))

    def forward(self, fake: Tensor) -> Tensor:
        is_full = self.seen >= 50
        place = torch.where(is_full, torch.randint(100, (1,), device=fake.device).clamp(max=50), self.seen)
        used = torch.where(is_full & (place < 50), self.fakes[place], fake)
        self.fakes.index_copy_(0, place, fake)
        self.seen += 1
        return used.contiguous(memory_format=torch.channels_last)


class Translation(Recipe):
    """Learns from `inputs` to `images`, both uint8 NHWC. For timing, one array can stand for both."""

    batch, width, blocks = 1, 64, 9

    def __init__(self, images: Tensor, *arguments: Any, inputs: Tensor | None = None, **options: Any) -> None:
        inputs = images if inputs is None else inputs
        self.channels = inputs.shape[3], images.shape[3]
        super().__init__(images, *arguments, **options)
        self.register_buffer("inputs", inputs)
        for layer in weighted(self.g) + weighted(self.d):
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def optimizers(self) -> tuple[Any, Any]:
        settings = {"lr": 2e-4, "betas": (0.5, 0.999)}
        return self.adam(self.g_params, **settings), self.adam(self.d_params, **settings)

    def drawn(self, *sides: Tensor) -> tuple[Tensor, ...]:
        """Returns one random row of these, enlarged by 286 / 256, cut back and perhaps mirrored, all alike."""
        device, (count, height, width, _) = sides[0].device, sides[0].shape
        row = torch.randint(count, (1,), device=device)
        x = torch.cat([side[row] for side in sides], 3).permute(0, 3, 1, 2) / 127.5 - 1
        x = interpolate(x, (round(height * 286 / 256), round(width * 286 / 256)), mode="bicubic").clamp(-1, 1)
        rows, columns = (
            torch.arange(side, device=device) + torch.randint(x.shape[axis] - side + 1, (1,), device=device)
            for axis, side in ((2, height), (3, width))
        )
        x = x[:, :, rows[:, None], torch.where(torch.rand(1, device=device) < 0.5, columns, columns.flip(0))]
        parts = x.split([side.shape[3] for side in sides], 1)
        return tuple(part.contiguous(memory_format=torch.channels_last) for part in parts)

    def generate(self, a: Tensor) -> Tensor:
        return self.g(a)


class Pix2pix(Translation):
    passes = ("generate", "d_loss", "g_loss")

    def networks(self) -> tuple[nn.Module, nn.Module]:
        generator = UNet(*self.channels, self.width, min(self.images.shape[1:3]))
        return generator, patch_gan(sum(self.channels), self.width, True)

    def sides(self) -> tuple[Tensor, ...]:
        return self.drawn(self.inputs, self.images)

    def d_loss(self, a: Tensor, b: Tensor, fake: Tensor) -> Tensor:
        return (softplus(-self.d(torch.cat([b, a], 1))).mean() + softplus(self.d(torch.cat([fake, a], 1))).mean()) / 2

    def g_loss(self, a: Tensor, b: Tensor, fake: Tensor) -> Tensor:
        return softplus(-self.d(torch.cat([fake, a], 1))).mean() + 100 * l1_loss(fake, b)

    def step(self) -> Losses:
        a, b = self.sides()
        fake = self.run(self.generate, a)
        return self.update_d(self.d_loss, a, b, fake.detach()), self.update_g(self.g_loss, a, b, fake)


class Cyclegan(Translation):
    passes = ("fakes", "d_loss", "g_loss")

    def networks(self) -> tuple[nn.Module, nn.Module]:
        (a, b), sizes = self.channels, (self.width, self.blocks)
        self.pools = nn.ModuleList(Pool(self.images.new_zeros(1, c, *self.images.shape[1:3]).float()) for c in (a, b))
        return (
            nn.ModuleDict({"to_b": ResNet(a, b, *sizes), "to_a": ResNet(b, a, *sizes)}),
            nn.ModuleDict({"a": patch_gan(a, self.width, False), "b": patch_gan(b, self.width, False)}),
        )

    def sides(self) -> tuple[Tensor, ...]:
        return self.drawn(self.inputs) + self.drawn(self.images)

    def generate(self, a: Tensor) -> Tensor:
        return self.g.to_b(a)

    def fakes(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        return self.g.to_a(b), self.g.to_b(a)

    def g_loss(self, a: Tensor, b: Tensor, fake_a: Tensor, fake_b: Tensor) -> Tensor:
        total = (self.d.a(fake_a) - 1).square().mean() + (self.d.b(fake_b) - 1).square().mean()
        total = total + 10 * (l1_loss(self.g.to_a(fake_b), a) + l1_loss(self.g.to_b(fake_a), b))
        if a.shape == b.shape:
            total = total + 5 * (l1_loss(self.g.to_a(a), a) + l1_loss(self.g.to_b(b), b))
        return total

    def d_loss(self, a: Tensor, b: Tensor, fake_a: Tensor, fake_b: Tensor) -> Tensor:
        sides = (self.d.a, a, fake_a), (self.d.b, b, fake_b)
        return sum((d(real) - 1).square().mean() + d(fake).square().mean() for d, real, fake in sides) / 2

    def step(self) -> Losses:
        a, b = self.sides()
        fakes = self.run(self.fakes, a, b)
        old = [pool(fake.detach().float()) for pool, fake in zip(self.pools, fakes, strict=True)]
        g_loss = self.update_g(self.g_loss, a, b, *fakes)
        return self.update_d(self.d_loss, a, b, *old), g_loss


TRANSLATIONS = {"pix2pix": Pix2pix, "cyclegan": Cyclegan}
