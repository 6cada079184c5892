"""Variants of `dcgan` in PyTorch, for the shapes and updates that jaxgan was not tuned to."""

import torch
from torch import Tensor, nn
from torch_images import Images
from torch_recipes import Dcgan, Losses, ToMaps, ToVectors


class AnySize(Dcgan):
    """At the images' size, whose sides must divide by 16."""

    def networks(self) -> tuple[nn.Module, nn.Module]:
        height, width = (side // 16 for side in self.images.shape[1:3])
        g, d = (nn.Sequential(*network.children()) for network in super().networks())
        g[0], g[1] = nn.Linear(100, height * width * 512), ToMaps(height, width)
        d[-1] = nn.Linear(height * width * 512, 1)
        return g, d


class FiveCritics(AnySize):
    def step(self) -> Losses:
        for _ in range(5):
            with torch.no_grad():
                fake = self.run(self.generate, self.noise())
            d_loss = self.update_d(self.d_loss, fake)
        return d_loss, self.update_g(self.g_loss, self.run(self.generate, self.noise()))


class Penalty(AnySize):
    def d_loss(self, fake: Tensor) -> Tensor:
        mix = torch.rand(self.batch, 1, 1, 1, device=fake.device)
        slope = torch.func.grad(lambda x: self.d(x).sum())(torch.lerp(self.real(), fake.float(), mix))
        return super().d_loss(fake) + 10 * (slope.flatten(1).norm(dim=1) - 1).square().mean()


class Block(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(nn.ReLU(), nn.Conv2d(128, 128, 3, 1, 1), nn.ReLU(True), nn.Conv2d(128, 128, 3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Residual(Dcgan):
    """The networks of residual.py."""

    def networks(self) -> tuple[nn.Module, nn.Module]:
        g, d = nn.Sequential(nn.Linear(100, 2048), ToMaps(4)), nn.Sequential(nn.Conv2d(3, 128, 3, 1, 1))
        for _ in range(3):
            g.extend([nn.Upsample(scale_factor=2), Block()])
            d.extend([Block(), nn.AvgPool2d(2)])
        return g.extend([nn.Conv2d(128, 3, 3, 1, 1), nn.Tanh()]), d.extend([ToVectors(), nn.Linear(2048, 1)])


def at(batch: int, recipe: type[Dcgan] = AnySize) -> type[Dcgan]:
    return type(recipe.__name__, (recipe,), {"batch": batch})


VARIANTS = {
    "batch8": at(8),
    "32x32": at(100),
    "48x80": at(24),
    "128x128": at(16),
    "five_critics": at(32, FiveCritics),
    "penalty": at(32, Penalty),
    "residual": at(16, Residual),
    "images": Images,
}
