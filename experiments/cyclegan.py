"""CycleGAN: translates between two sets of images that have no pairs, such as horses and zebras. It wants a GPU.

Source: Zhu et al. 2017, https://arxiv.org/abs/1703.10593, as in the authors' PyTorch code. Each direction has a
generator and a discriminator, and a translation there and back must return the image that it began with.

    jaxgan train cyclegan data=~/horse2zebra --workdir runs/cyclegan
    jaxgan translate runs/cyclegan zebra.jpg --reverse --out horse.png

The steps are the paper's 200 epochs of 1,334 zebras. This has not been run at that length. The rates fall to 0 at those
steps in any run, so that it can be extended. docs/methods.md shows how to move that.

Departures:
- The two discriminators' pools replace their fakes at the same random places.
- Jitter enlarges the images from `image_size`, and not from their files.
- The rate falls at every step, and not at every epoch.
"""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Batch, Call, Evaluation, Experiment, InputError, Pass, Player, Ramp, Record, Simultaneous, losses
from jaxgan.networks import PatchDiscriminator, ResNetGenerator


class Generators(nn.Module):
    """One from the inputs' side, A, to the targets' side, B, and one back."""

    width: int = 64
    blocks: int = 9

    @nn.compact
    def __call__(self, z: Array, labels: Array, shape: tuple[int, ...], train: bool) -> Array:
        return ResNetGenerator(self.width, self.blocks, name="to_b")(z, labels, shape, train)

    @nn.compact
    def reverse(self, images: Array, channels: int, train: bool) -> Array:
        return ResNetGenerator(self.width, self.blocks, name="to_a")(None, images, (channels,), train)


class Discriminators(nn.Module):
    """One for each side, which sees nothing of the other."""

    width: int = 64
    halvings: int = 3

    @nn.compact
    def __call__(self, b: Array, a: Array, train: bool) -> Array:
        def logits(x: Array, name: str) -> Array:
            return PatchDiscriminator(self.width, self.halvings, affine=False, name=name)(x, None, train)

        return jnp.stack([logits(a, "a"), logits(b, "b")], axis=-1)


def both_ways(generators: Generators, batch: Batch, z: Array, train: bool) -> Pass:
    """Translates each side, and back. Side A goes to the discriminators in the place of the labels."""
    if batch.labels is None or batch.labels.shape[:-1] != batch.real.shape[:-1]:
        raise InputError("CycleGAN needs conditional=True, and two sides of images that have one size.")
    a, b = batch.labels, batch.real

    # Images are normalised apart, so several batches can share one pass over a generator's weights.
    def to_b(*batches: Array) -> list[Array]:
        return jnp.split(generators(z, jnp.concatenate(batches), b.shape[1:], train), len(batches))

    def to_a(*batches: Array) -> list[Array]:
        return jnp.split(generators.reverse(jnp.concatenate(batches), a.shape[-1], train), len(batches))

    if a.shape[-1] == b.shape[-1]:
        fake_b, same_b = to_b(a, b)
        fake_a, back_a, same_a = to_a(b, fake_b, a)
        same = [same_a - a, same_b - b]
    else:  # a generator cannot take an image of the side that it makes
        (fake_b,) = to_b(a)
        fake_a, back_a = to_a(b, fake_b)
        same = []
    (back_b,) = to_b(fake_a)
    return Pass(b, fake_b, a, fake_a, outputs={"cycle_errors": [back_a - a, back_b - b], "identity_errors": same})


def reconstruction(record: Record, cycle: float = 10.0, identity: float = 5.0) -> Array:
    """Equation 2, and section 5.2's identity loss, which keeps the colours: a zebra made a zebra stays as it is."""
    weighted = [(cycle, error) for error in record.outputs["cycle_errors"]]
    weighted += [(identity, error) for error in record.outputs["identity_errors"]]
    return jnp.asarray(sum(weight * jnp.abs(error).mean() for weight, error in weighted))


def loss(real: Array, fake: Array) -> tuple[Array, dict[str, Array]]:
    """Least squares, summed over the two sides. Only the discriminators' is halved."""
    generator, discriminator = losses.least_squares(real, fake)
    return 4 * generator, {part: 2 * value for part, value in discriminator.items()}


STEPS = 200 * 1_334
adam = Call(optax.adam, learning_rate=Ramp(2e-4, 0.0, STEPS // 2, delay=STEPS // 2), b1=0.5)

experiment = Experiment(
    data="horse2zebra",  # the folder that the authors' archive unpacks to
    conditional=True,
    direction="AtoB",
    paired=False,
    image_size=256,
    generator=Player(Generators(), adam, {"reconstruction": reconstruction}),
    discriminator=Player(Discriminators(), adam),
    forward=both_ways,
    loss=loss,
    updates=Simultaneous(),  # the discriminators learn from fakes that were made before the generators' update
    pool=50,
    jitter=286 / 256 - 1,
    flip=True,
    evaluation=Evaluation(split=("validation", "test", None)),
    batch_size=1,
    steps=STEPS,
    sample_every=2_000,
    checkpoint_every=5_000,
    evaluate_every=5_000,
)
