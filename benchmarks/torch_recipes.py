"""The four recipes in PyTorch, written for speed. `torch_train.py` runs them.

They do less than jaxgan in a step: no gradient norms or accuracies, L2 inside Adam without its value, and no
running statistics in a discriminator, which never reads them.

Where SAME padding is uneven, PyTorch's is uneven the other way, and matching it would cost a copy. So these
networks compute exactly what jaxgan's do on pictures turned upside down.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

Losses = tuple[Tensor, Tensor]  # the discriminator's and the generator's


class Recipe(nn.Module):
    """Two networks, their optimisers, and the data. `step` does all of one step's updates."""

    batch: int
    latent: int
    passes: tuple[str, ...]  # the methods that `torch.compile` is given
    images: Tensor

    def __init__(self, images: Tensor, bfloat16: bool = False, capturable: bool = False) -> None:
        super().__init__()
        self.bfloat16, self.capturable = bfloat16, capturable
        # As a buffer the data has a fixed address, so that a CUDA graph reads it in place.
        self.register_buffer("images", images)
        self.g, self.d = (net.to(images.device, memory_format=torch.channels_last) for net in self.networks())
        self.g_params, self.d_params = ([p for p in net.parameters() if p.requires_grad] for net in (self.g, self.d))
        self.g_optimizer, self.d_optimizer = self.optimizers()

    def networks(self) -> tuple[nn.Module, nn.Module]:
        raise NotImplementedError

    def optimizers(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def step(self) -> Losses:
        raise NotImplementedError

    def real(self) -> Tensor:
        rows = torch.randint(len(self.images), (self.batch,), device=self.images.device)
        return self.images[rows].permute(0, 3, 1, 2) / 127.5 - 1

    def noise(self) -> Tensor:
        return torch.randn(self.batch, self.latent, device=self.images.device)

    def run(self, method: Callable[..., Any], *inputs: Tensor) -> Any:
        with torch.autocast(self.images.device.type, torch.bfloat16, enabled=self.bfloat16):
            return method(*inputs)

    def update_d(self, method: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        return _descend(self.run(method, *inputs), self.d_params, self.d_optimizer)

    def update_g(self, method: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        for p in self.d_params:  # a compiled backward pass would compute their gradients, wanted or not
            p.requires_grad = False
        loss = _descend(self.run(method, *inputs), self.g_params, self.g_optimizer)
        for p in self.d_params:
            p.requires_grad = True
        return loss

    def adam(self, params: Iterable[Any], **settings: Any) -> torch.optim.Optimizer:
        return torch.optim.Adam(params, fused=True, capturable=self.capturable, **settings)


def _descend(loss: Tensor, params: list[Tensor], *optimizers: torch.optim.Optimizer) -> Tensor:
    loss.backward(inputs=params)
    for optimizer in optimizers:
        optimizer.step()
    for p in params:
        p.grad = None
    return loss.detach()


class MlpMnist(Recipe):
    batch, latent, passes = 256, 100, ("both_losses",)

    def networks(self) -> tuple[nn.Module, nn.Module]:
        def hidden(*sizes: int, **norm: Any) -> Iterable[nn.Module]:
            for a, b in pairwise(sizes):
                yield from (nn.Linear(a, b, False), nn.BatchNorm1d(b, 1e-3, 0.01, **norm), nn.LeakyReLU(0.3, True))

        output = nn.Linear(512, 784, False), nn.Tanh(), nn.BatchNorm1d(784, 1e-3, 0.01)
        g = nn.Sequential(*hidden(100, 256, 512), *output)
        d = nn.Sequential(*hidden(784, 512, 256, track_running_stats=False), nn.Linear(256, 1))
        return _initialized(nn.init.xavier_uniform_, g, d)

    def optimizers(self) -> tuple[Any, Any]:
        return (self.adam(self.g_params + self.d_params, lr=1e-4, eps=1e-7),) * 2  # one call updates both

    def both_losses(self) -> tuple[Tensor, Tensor, Tensor]:
        """First a sum whose gradient is each player's own, so that one pass over the fakes serves both."""
        fake = self.g(self.noise())
        logits, pull_back = torch.func.vjp(self.d, fake.detach())
        with torch.no_grad():
            (slope,) = pull_back(-torch.sigmoid(-logits) / self.batch)
            g_loss = softplus(-logits).mean()
        d_loss = softplus(-self.d(self.real().flatten(1))).mean() + softplus(logits).mean()
        return d_loss + (slope * fake).sum(), d_loss.detach(), g_loss

    def step(self) -> Losses:
        total, d_loss, g_loss = self.run(self.both_losses)
        _descend(total, self.g_params + self.d_params, self.g_optimizer)
        return d_loss.detach(), g_loss.detach()


class TfganMnist(Recipe):
    batch, latent, passes = 16, 64, ("g_loss", "d_loss")

    def networks(self) -> tuple[nn.Module, nn.Module]:
        def norm(kind: type[nn.Module], features: int, **settings: Any) -> tuple[nn.Module, nn.Module]:
            layer = kind(features, 1e-3, 1e-3, **settings)
            layer.weight.requires_grad_(False)  # an offset, and no scale
            return layer, nn.ReLU(True)

        g = nn.Sequential(
            *(nn.Linear(64, 1024, False), *norm(nn.BatchNorm1d, 1024)),
            *(nn.Linear(1024, 6272, False), *norm(nn.BatchNorm1d, 6272), ToMaps(7)),
            *(nn.ConvTranspose2d(128, 64, 4, 2, 1, bias=False), *norm(nn.BatchNorm2d, 64)),
            *(nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False), *norm(nn.BatchNorm2d, 32)),
            *(nn.Conv2d(32, 1, 4, 1, 2), nn.ZeroPad2d((0, -1, 0, -1)), nn.Tanh()),
        )
        convolutions = nn.Conv2d(1, 64, 4, 2, 1), nn.ReLU(True), nn.Conv2d(64, 128, 4, 2, 1), nn.ReLU(True)
        d = nn.Sequential(
            nn.Sequential(*convolutions, ToVectors(), nn.Linear(6272, 1024, False)),
            nn.Sequential(*norm(nn.BatchNorm1d, 1024, track_running_stats=False), nn.Linear(1024, 1)),
        )
        return _initialized(nn.init.xavier_uniform_, g, d)

    def optimizers(self) -> tuple[Any, Any]:
        def adam(params: list[Tensor], layers: list[nn.Module]) -> torch.optim.Optimizer:
            decayed = [p for layer in layers for p in layer.parameters()]
            rest = [p for p in params if all(p is not q for q in decayed)]
            groups = [{"params": decayed, "weight_decay": 2.5e-5}, {"params": rest}]
            return self.adam(groups, lr=1e-4, betas=(0.5, 0.999))

        return adam(self.g_params, weighted(self.g)[:-1]), adam(self.d_params, weighted(self.d))

    def mix(self) -> Tensor:
        return torch.rand(self.batch, 1, 1, 1, device=self.images.device)

    def g_loss(self) -> Tensor:
        return -self.d(self.g(self.noise())).mean()

    def d_loss(self) -> Tensor:
        with torch.no_grad():
            real, fake = self.real(), self.g(self.noise()).float()
        # torch.compile cannot differentiate a backward pass, but it can differentiate torch.func.grad.
        slope = torch.func.grad(lambda x: self.d(x).sum())(torch.lerp(real, fake, self.mix()))
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        body, head = self.d  # one product reads the large kernel for reals and fakes, which are normalised apart
        of_real, of_fake = body(torch.cat([real, fake])).chunk(2)
        return head(of_fake).mean() - head(of_real).mean() + penalty

    def step(self) -> Losses:
        g_loss = self.update_g(self.g_loss)
        return self.update_d(self.d_loss), g_loss


class Quickdraw(Recipe):
    batch, latent, passes = 64, 100, ("real_loss", "fake_loss", "g_loss")

    def networks(self) -> tuple[nn.Module, nn.Module]:
        def block(a: int, b: int) -> tuple[nn.Module, ...]:
            return nn.Conv2d(a, b, 5, 1, 2, bias=False), nn.BatchNorm2d(b, 1e-3), nn.ReLU(True)

        g = nn.Sequential(
            *(nn.Linear(100, 3136, False), nn.BatchNorm1d(3136, 1e-3), nn.ReLU(True), ToMaps(7)),
            *(nn.Upsample(scale_factor=2), *block(64, 128), nn.Upsample(scale_factor=2), *block(128, 64)),
            *(*block(64, 64), nn.Conv2d(64, 1, 5, 1, 2), nn.Tanh()),
        )
        d = nn.Sequential()
        for a, b, stride in ((1, 64, 2), (64, 64, 2), (64, 128, 2), (128, 128, 1)):
            d.extend([nn.Conv2d(a, b, 5, stride, 2), nn.ReLU(True), nn.Dropout(0.4)])
        return _initialized(_normal, g, d.extend([ToVectors(), nn.Linear(2048, 1)]))

    def optimizers(self) -> tuple[Any, Any]:
        settings: dict[str, Any] = {"alpha": 0.9, "eps": 1e-7, "foreach": True, "capturable": self.capturable}
        rmsprop = torch.optim.RMSprop
        return rmsprop(self.g_params, 4e-4, **settings), rmsprop(self.d_params, 8e-4, **settings)

    def real_loss(self) -> Tensor:
        return softplus(-self.d(self.real())).mean()

    def fake_loss(self) -> Tensor:
        with torch.no_grad():
            fake = self.g(self.noise())
        return softplus(self.d(fake)).mean()

    def g_loss(self) -> Tensor:
        return softplus(-self.d(self.g(self.noise()))).mean()

    def step(self) -> Losses:
        self.update_d(self.real_loss)
        self.g.eval()
        d_loss = self.update_d(self.fake_loss)
        self.g.train()
        return d_loss, self.update_g(self.g_loss)


class Dcgan(Recipe):
    batch, latent, passes = 64, 100, ("generate", "d_loss", "g_loss")

    def networks(self) -> tuple[nn.Module, nn.Module]:
        g = nn.Sequential(nn.Linear(100, 8192), ToMaps(4))
        for a, b in pairwise((512, 256, 128, 64, 3)):
            g.extend([nn.BatchNorm2d(a), nn.ReLU(True), nn.ConvTranspose2d(a, b, 5, 2, 2, 1, bias=b == 3)])
        d = nn.Sequential(nn.Conv2d(3, 64, 5, 2, 2), nn.LeakyReLU(0.2, True))
        for a, b in pairwise((64, 128, 256, 512)):
            norm = nn.BatchNorm2d(b, track_running_stats=False)
            d.extend([nn.Conv2d(a, b, 5, 2, 2, bias=False), norm, nn.LeakyReLU(0.2, True)])
        return _initialized(_normal, g.append(nn.Tanh()), d.extend([ToVectors(), nn.Linear(8192, 1)]))

    def optimizers(self) -> tuple[Any, Any]:
        settings = {"lr": 2e-4, "betas": (0.5, 0.999)}
        return self.adam(self.g_params, **settings), self.adam(self.d_params, **settings)

    def noise(self) -> Tensor:
        return torch.empty(self.batch, self.latent, device=self.images.device).uniform_(-1, 1)

    def generate(self, z: Tensor) -> Tensor:
        return self.g(z)

    def d_loss(self, fake: Tensor) -> Tensor:
        return softplus(-self.d(self.real())).mean() + softplus(self.d(fake)).mean()

    def g_loss(self, fake: Tensor) -> Tensor:
        return softplus(-self.d(fake)).mean()

    def step(self) -> Losses:
        z = self.noise()
        fake = self.run(self.generate, z)  # serves D's update and G's first
        d_loss = self.update_d(self.d_loss, fake.detach())
        self.update_g(self.g_loss, fake)
        return d_loss, self.update_g(self.g_loss, self.run(self.generate, z))


class ToMaps(nn.Module):
    """From vectors to channels-last maps, without a copy."""

    def __init__(self, height: int, width: int | None = None) -> None:
        super().__init__()
        self.size = (height, width or height)

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.size, -1).permute(0, 3, 1, 2)


class ToVectors(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def weighted(network: nn.Module) -> list[Any]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d)]


def _normal(weight: Tensor) -> Tensor:
    return nn.init.normal_(weight, std=0.02)


def _initialized(init: Callable[[Tensor], Tensor], g: nn.Module, d: nn.Module) -> tuple[nn.Module, nn.Module]:
    for layer in weighted(g) + weighted(d):
        init(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return g, d


RECIPES = {"mlp_mnist": MlpMnist, "tfgan_mnist": TfganMnist, "quickdraw": Quickdraw, "dcgan": Dcgan}
