"""The one to start with for two sets of images that have no pairs, such as horses and zebras.

Ours. It is `pix2pix_fast` with two terms that keep the input's scene, in the place of a target. With no cycle, it needs
one generator and not two, so train another run with direction=BtoA for the way back.

    jaxgan train cyclegan_fast data=~/horse2zebra image_size=64

It changes textures and colours, and not shapes. At 64x64 on two CPU cores, expect stripes within five minutes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxgan.experiments import pix2pix_fast

from jaxgan import Batch, Pass, Record
from jaxgan.metrics import KID
from jaxgan.networks import SkipUNet
from jaxgan.pretrained import EfficientNet


def unpaired(generator: nn.Module, batch: Batch, z: Array, train: bool) -> Pass:
    """The discriminator does not see the inputs, which have nothing to do with its reals."""
    fake = generator(z, batch.labels, batch.real.shape[1:], train)
    return Pass(batch.real, fake, outputs={"input": batch.labels})


@dataclass(frozen=True)
class PatchNCE:
    """Each patch of a fake must tell its own patch of the input from the others, in a frozen network's maps.

    After Park et al. 2020, https://arxiv.org/abs/2007.15651, who take the generator's own maps and learnt heads.
    """

    weight: float
    network: Callable[[Array], dict[str, Array]]
    maps: tuple[str, ...]
    temperature: float = 0.1

    def __call__(self, record: Record) -> Array:
        fakes, inputs = self.network(record.fake), self.network(record.outputs["input"])
        return self.weight * jnp.mean(jnp.array([self.of_map(fakes[name], inputs[name]) for name in self.maps]))

    def of_map(self, fake: Array, source: Array) -> Array:
        similarity = jnp.einsum("npc,nqc->npq", patches(fake), patches(source))
        return -nn.log_softmax(similarity / self.temperature).diagonal(axis1=1, axis2=2).mean()


def patches(x: Array) -> Array:
    """Returns up to 16x16 pixels of a map, as unit vectors about the image's mean."""
    x = x[:, :: -(-x.shape[1] // 16), :: -(-x.shape[2] // 16)].reshape(len(x), -1, x.shape[3])
    x = x - x.mean(axis=1, keepdims=True)
    return x / jnp.sqrt(jnp.sum(x**2, axis=-1, keepdims=True) + 1e-6)


def change(record: Record, weight: float = 3.0) -> Array:
    """Each image's L1 distance from its input. It is squared, or a few images would be painted over altogether."""
    return weight * jnp.mean(jnp.abs(record.fake - record.outputs["input"]).mean(axis=(1, 2, 3)) ** 2)


paired = pix2pix_fast.experiment
terms = {"patches": PatchNCE(0.4, EfficientNet(), ("stage2", "stage3")), "change": change}

experiment = replace(
    paired,
    data="horse2zebra",
    paired=False,
    generator=replace(paired.generator, network=SkipUNet(levels=3), terms=terms),  # a deeper one pastes whole zebras
    forward=unpaired,
    evaluation=replace(paired.evaluation, metrics={"kid": KID()}),
)
