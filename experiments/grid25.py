"""All 25 Gaussians of a grid, each near its true width, and a start for any data that is vectors.

Ours, on R3GAN's loss (Huang et al. 2024): relativistic, with penalties on the slopes at the reals and the fakes.
The modes are a fortieth as wide as the gaps between them, so the discriminator also sees waves of its input
(Tancik et al. 2020). For modes of another width, set their frequency.

    jaxgan train grid25

Expect every mode, with a few points strung between them, in under two minutes on a CPU.
"""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import R1, R2, Alternating, Call, Evaluation, Experiment, Normal, Player, Ramp, losses
from jaxgan.metrics import ModeKL, Modes, NearModes
from jaxgan.networks import DenseDiscriminator, DenseGenerator


class WaveDiscriminator(DenseDiscriminator):
    waves: int = 64
    frequency: float = 15.0

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        angles = nn.Dense(self.waves, use_bias=False, kernel_init=nn.initializers.normal(1))(self.frequency * x)
        return self._layers(jnp.hstack([x, jnp.sin(angles), jnp.cos(angles)]), labels, 1)[:, 0]


STEPS = 50_000
adam = Call(optax.adam, learning_rate=Ramp(2e-3, 2e-5, STEPS, cosine=True), b1=0.0, b2=0.99)
gamma = Ramp(0.02, 0.01, 10_000, cosine=True)

experiment = Experiment(
    data="gaussians25",
    generator=Player(DenseGenerator((128,) * 4), adam),
    discriminator=Player(WaveDiscriminator((64,) * 2), adam, terms={"r1": R1(gamma), "r2": R2(gamma)}),
    loss=losses.relativistic,
    latent=Normal(8),
    updates=Alternating(fresh=False),
    ema=0.998,
    batch_size=256,
    steps=STEPS,
    log_every=500,
    sample_every=5_000,
    checkpoint_every=5_000,
    evaluation=Evaluation(metrics={"near_modes": NearModes(), "modes": Modes(), "mode_kl": ModeKL()}, count=2_500),
    evaluate_every=5_000,
)
