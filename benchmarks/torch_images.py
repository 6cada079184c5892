"""`images` at 64x64 in PyTorch. The backbone has random weights, with its batch normalisation folded into them.

Like jaxgan, it takes the fakes through the backbone once for both players.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu
from torch_recipes import Losses, Recipe

# EfficientNet-Lite0's stages, as blocks, kernel size, stride and channels.
STAGES = ((1, 3, 1, 16), (2, 3, 2, 24), (2, 5, 2, 40), (3, 3, 2, 80), (3, 5, 1, 112), (4, 5, 2, 192), (1, 3, 1, 320))
TAPS = (1, 2, 4, 6)


class Block(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, expands: bool) -> None:
        wide = 6 * inputs if expands else inputs
        first = [nn.Conv2d(inputs, wide, 1), nn.ReLU6(True)] if expands else []
        depthwise = nn.Conv2d(wide, wide, size, stride, size // 2, groups=wide)
        super().__init__(*first, depthwise, nn.ReLU6(True), nn.Conv2d(wide, outputs, 1))
        self.is_residual = inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.is_residual else super().forward(x)


def head(inputs: int, *layers: tuple[int, int], normalised: bool = True) -> nn.Module:
    found = nn.Sequential()
    for outputs, patch in layers:
        norm = [nn.BatchNorm2d(outputs, track_running_stats=False)] if normalised else []
        found.extend([nn.Conv2d(inputs, outputs, patch, patch), *norm, nn.LeakyReLU(0.2, True)])
        inputs = outputs
    return found.append(nn.Conv2d(inputs, 1, 1))


class Discriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone, inputs = nn.ModuleList([nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU6(True))]), 32
        for index, (depth, size, stride, outputs) in enumerate(STAGES):
            others = [Block(outputs, outputs, size, 1, True) for _ in range(depth - 1)]
            self.backbone.append(nn.Sequential(Block(inputs, outputs, size, stride, index > 0), *others))
            inputs = outputs
        self.backbone.requires_grad_(False)
        self.heads = nn.ModuleList(
            [
                head(24, (96, 2), (256, 2)),
                head(40, (160, 2), (256, 2)),
                head(112, (256, 2), (256, 1)),
                head(320, (256, 1), (256, 1)),
                head(3, (48, 4), (192, 2), normalised=False),
            ]
        )

    def maps(self, image: Tensor) -> list[Tensor]:
        x, found = interpolate(image, 96, mode="bilinear"), []
        for stage in self.backbone:
            found.append(x := stage(x))
        return [*(found[1 + tap] for tap in TAPS), interpolate(image, 16, mode="bilinear", antialias=True)]

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [judge(x) for judge, x in zip(self.heads, maps, strict=True)]


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        channels = (256, 128, 64, 32, 3)
        self.first, self.strengths = nn.Linear(64, 16 * 256, False), nn.Parameter(torch.zeros(4))
        self.norms = nn.ModuleList(nn.BatchNorm2d(width, affine=False) for width in channels[:-1])
        self.modulations = nn.ModuleList(nn.Linear(64, 2 * width, False) for width in channels[:-1])
        self.skips = nn.ModuleList(nn.Conv2d(width, 3, 1) for width in channels[:-1])
        self.ups = nn.ModuleList(nn.ConvTranspose2d(a, b, 4, 2, 1, bias=False) for a, b in pairwise(channels))

    def forward(self, z: Tensor) -> Tensor:
        x, image = self.first(z).view(-1, 4, 4, 256).permute(0, 3, 1, 2), 0
        for index, (norm, skip, up) in enumerate(zip(self.norms, self.skips, self.ups, strict=True)):
            gain, offset = self.modulations[index](0.3 * z)[..., None, None].chunk(2, 1)
            x = norm(x + self.strengths[index] * torch.randn_like(x[:, :1]))
            x = leaky_relu(torch.addcmul(offset, x, 1 + gain), 0.2)
            x, image = up(x), interpolate(image + skip(x), scale_factor=2, mode="bilinear")
        return (image + x).tanh()


def augmented(x: Tensor) -> Tensor:
    """DiffAugment's colour, translation and cutout."""
    draws, places = torch.rand(7, len(x), 1, 1, 1, device=x.device) - 0.5, torch.arange(64, device=x.device)
    x = x + 0.5 * draws[0]
    x = x + draws[1] * (x - x.mean(1, True))
    x = x + 0.5 * draws[2] * (x - x.mean((1, 2, 3), True))
    down, across = (places[:, None] - (17 * draws[3:5]).round() == places).to(x.dtype)
    rows, columns = (places - 64 * (draws[5:] + 0.5)).abs() < 10
    return (down @ x @ across.mT * ~(rows.mT & columns)).contiguous(memory_format=torch.channels_last)


class Images(Recipe):
    batch, latent, passes = 16, 64, ("real_maps", "fake_maps")

    def networks(self) -> tuple[nn.Module, nn.Module]:
        return Generator(), Discriminator()

    def optimizers(self) -> tuple[Any, Any]:
        self.kernels = list(self.g.ups.parameters())
        self.momenta = [torch.zeros_like(kernel) for kernel in self.kernels]
        self.average = [p.detach().clone() for p in self.g_params]
        others = [p for p in self.g_params + self.d_params if not any(p is kernel for kernel in self.kernels)]
        return (self.adam(others, lr=1e-3, betas=(0.0, 0.99)),) * 2  # one call updates both

    def real_maps(self) -> list[Tensor]:
        return self.d.maps(augmented(self.real()))

    def fake_maps(self) -> list[Tensor]:
        return self.d.maps(augmented(self.g(self.noise())))

    def both_losses(self) -> Losses:
        """The heads are not compiled with the rest, which both players' gradients would then have to pass through."""
        real, fake = self.d(self.real_maps()), self.d(self.fake_maps())
        d_loss = sum((1 - a).relu().mean() + (1 + b).relu().mean() for a, b in zip(real, fake, strict=True))
        return d_loss / 5, -sum(logits.mean() for logits in fake) / 5

    def apply_muon(self, gradients: list[Tensor]) -> None:
        for kernel, momentum, gradient in zip(self.kernels, self.momenta, gradients, strict=True):
            turned = momentum.lerp_(gradient, 0.5).transpose(0, 1)
            x = turned.flatten(1) / (turned.norm() + 1e-8)
            for _ in range(5):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            kernel.sub_(x.view(turned.shape).transpose(0, 1), alpha=2e-3 * x.shape[1] ** 0.5)

    def step(self) -> Losses:
        d_loss, g_loss = self.run(self.both_losses)
        d_loss.backward(inputs=self.d_params, retain_graph=True)
        g_loss.backward(inputs=self.g_params)
        self.g_optimizer.step()
        with torch.no_grad():
            self.apply_muon([kernel.grad for kernel in self.kernels])
            torch._foreach_lerp_(self.average, self.g_params, 0.01)
        self.zero_grad()
        return d_loss.detach(), g_loss.detach()
