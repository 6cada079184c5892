"""The Wasserstein GAN with weight clipping, and plain dense networks, on MNIST.

Source: Algorithm 1 of Arjovsky et al. 2017, with the networks and the critic's extra updates of their code.

    jaxgan train wgan_mlp

Expect blurred digits within 2,000 steps. Minus `discriminator/loss` is the estimate of the Wasserstein distance, up
to a factor. The paper has it fall as samples improve, though here it rises at first. It is noisy, so it is logged
densely, for a running median.

Departures. The paper trains on bedrooms at 64x64, for far longer. Biases start at 0, not at random. With its pixels
of -1 to 1 and equal rates, the generator outruns this critic, whose units die, and then nothing learns. So pixels
are 0 to 1, and the generator's rate is a fifth of the critic's. `jaxgan reproduce wgan/mlp_unchanged` shows why.
"""

import flax.linen as nn
import optax

from jaxgan import Alternating, Call, Evaluation, Experiment, Normal, Phase, Pixels, Player, losses
from jaxgan.networks import DenseDiscriminator, DenseGenerator


def critic_first(step: int, critic_steps: int = 5, long_critic_steps: int = 100) -> tuple[Phase, ...]:
    """The estimate needs a critic near its best, so the critic gets many more updates at first and now and then."""
    return Alternating(long_critic_steps if step < 25 or step % 500 == 0 else critic_steps)(step)


def optimizer(learning_rate: float = 5e-5) -> Call:
    return Call(optax.rmsprop, learning_rate=learning_rate, decay=0.99, eps_in_sqrt=False)


pytorch_init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")

experiment = Experiment(
    data="mnist",
    pixels=Pixels(0, 1),
    generator=Player(DenseGenerator(kernel_init=pytorch_init), optimizer=optimizer(1e-5)),
    discriminator=Player(DenseDiscriminator(kernel_init=pytorch_init), optimizer=optimizer(), clip=0.01),
    loss=losses.wasserstein,
    latent=Normal(100),
    updates=critic_first,
    batch_size=64,
    steps=20_000,
    log_every=10,
    sample_every=1_000,
    checkpoint_every=2_000,
    evaluation=Evaluation(),
    evaluate_every=1_000,
)
