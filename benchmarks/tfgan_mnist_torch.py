"""`tfgan_mnist` in eager PyTorch: fused Adam, channels last, the data in memory, and no wasted gradients.

    python benchmarks/tfgan_mnist_torch.py IMAGES.npy STEPS LOG_EVERY

It needs only torch and numpy, and prints `step N/STEPS` as `jaxgan train` does. It does less than jaxgan in a
step: it computes no gradient norms, and applies L2 inside Adam without computing its value.
"""

import sys

import numpy as np
import torch
from torch import Tensor, nn

BATCH, LATENT, L2 = 16, 64, 2.5e-5


def norm(kind: type[nn.Module], features: int) -> nn.Module:
    layer = kind(features, eps=1e-3, momentum=1e-3)
    layer.weight.requires_grad_(False)  # an offset, and no scale
    return layer


class ChannelsLast(nn.Module):
    """Between flat vectors and channels-last maps, without a copy."""

    def forward(self, x: Tensor) -> Tensor:
        return x.view(-1, 7, 7, 128).permute(0, 3, 1, 2) if x.ndim == 2 else x.permute(0, 2, 3, 1).flatten(1)


def networks() -> tuple[nn.Module, nn.Module]:
    generator = nn.Sequential(
        *(nn.Linear(LATENT, 1024, bias=False), norm(nn.BatchNorm1d, 1024), nn.ReLU(True)),
        *(nn.Linear(1024, 6272, bias=False), norm(nn.BatchNorm1d, 6272), nn.ReLU(True), ChannelsLast()),
        *(nn.ConvTranspose2d(128, 64, 4, 2, 1, bias=False), norm(nn.BatchNorm2d, 64), nn.ReLU(True)),
        *(nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False), norm(nn.BatchNorm2d, 32), nn.ReLU(True)),
        *(nn.ZeroPad2d((1, 2, 1, 2)), nn.Conv2d(32, 1, 4), nn.Tanh()),
    )
    critic = nn.Sequential(
        *(nn.Conv2d(1, 64, 4, 2, 1), nn.ReLU(True), nn.Conv2d(64, 128, 4, 2, 1), nn.ReLU(True), ChannelsLast()),
        *(nn.Linear(6272, 1024, bias=False), norm(nn.BatchNorm1d, 1024), nn.ReLU(True), nn.Linear(1024, 1)),
    )
    for network in (generator, critic):
        for layer in weighted(network):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
        network.to(memory_format=torch.channels_last)
    return generator, critic


def weighted(network: nn.Module) -> list[nn.Module]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d)]


def trained(network: nn.Module) -> list[Tensor]:
    return [p for p in network.parameters() if p.requires_grad]


def adam(network: nn.Module, decayed: list[Tensor]) -> torch.optim.Optimizer:
    rest = [p for p in trained(network) if all(p is not q for q in decayed)]
    groups = [{"params": decayed, "weight_decay": L2}, {"params": rest}]
    return torch.optim.Adam(groups, lr=1e-4, betas=(0.5, 0.999), fused=True)


def critic_loss(critic: nn.Module, real: Tensor, fake: Tensor, mix: Tensor) -> Tensor:
    between = torch.lerp(real, fake, mix).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
    return critic(fake).mean() - critic(real).mean() + penalty


def train(images: Tensor, steps: int, log_every: int) -> None:
    generator, critic = networks()
    generator_adam = adam(generator, [layer.weight for layer in weighted(generator)[:-1]])
    critic_adam = adam(critic, [p for layer in weighted(critic) for p in layer.parameters()])
    for step in range(1, steps + 1):
        generator_loss = -critic(generator(torch.randn(BATCH, LATENT))).mean()
        generator_adam.zero_grad()
        generator_loss.backward(inputs=trained(generator))
        generator_adam.step()

        real = images[torch.randint(len(images), (BATCH,))].permute(0, 3, 1, 2) / 127.5 - 1
        with torch.no_grad():
            fake = generator(torch.randn(BATCH, LATENT))
        loss = critic_loss(critic, real, fake, torch.rand(BATCH, 1, 1, 1))
        critic_adam.zero_grad()
        loss.backward(inputs=trained(critic))
        critic_adam.step()
        if step % log_every == 0:
            print(f"step {step}/{steps}  D {loss.item():.4g}  G {generator_loss.item():.4g}", flush=True)


if __name__ == "__main__":
    train(torch.from_numpy(np.load(sys.argv[1])), int(sys.argv[2]), int(sys.argv[3]))
