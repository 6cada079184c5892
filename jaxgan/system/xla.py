"""The devices, and XLA's compiler options for each kind."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

DETERMINISTIC = {"xla_gpu_deterministic_ops": True}
# On jax 0.10 this pass drops optimisation barriers before they have any effect: a fifth of a step of dcgan.
_DROPS_BARRIERS = "cse_barrier_expander"
FOR_STEPS: dict[str, dict[str, Any]] = {
    "cpu": {
        # Spares copies of donated parameters: 5% of a step of tfgan_mnist on jax 0.10.
        "xla_cpu_copy_insertion_use_region_analysis": True,
        # The first two make copies of one computation differ, and all are then computed: a tenth of a step each.
        "xla_disable_hlo_passes": f"reshape-mover,while-loop-invariant-code-motion,{_DROPS_BARRIERS}",
    },
    "gpu": {
        # A whole call as one CUDA graph, in which independent kernels overlap: a quarter of a step on digits.
        "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONVOLUTION,WHILE",  # noqa: E501
        "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
        "xla_gpu_graph_min_graph_size": 1,
    },
}


def describe_devices() -> str:
    processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{processes}"


def step_options(deterministic: bool) -> dict[str, Any]:
    # Level 3 takes longer to compile, and its code takes 9% longer on mnist_fast.
    return FOR_STEPS.get(jax.default_backend(), {}) | _level(2) | (DETERMINISTIC if deterministic else {})


def exact_jit(function: Callable[..., Any], runs_once: bool = False) -> Any:
    """`jax.jit`, with the same results in every run on a GPU too."""
    options = {"xla_disable_hlo_passes": _DROPS_BARRIERS} if jax.default_backend() == "cpu" else DETERMINISTIC
    return jax.jit(function, compiler_options=options | _level(1 if runs_once else 2))


def _level(level: int) -> dict[str, Any]:
    """Sets LLVM's optimisation level for a CPU, unless JAX was told to optimise less."""
    is_ours = jax.default_backend() == "cpu" and not jax.config.values.get("jax_disable_most_optimizations")
    return {"xla_backend_optimization_level": level} if is_ours else {}


def is_slow_in_a_loop(lowered: Any) -> bool:
    """On CPU, a convolution in any but one layout takes ten times as long there. nn.Conv's gradients are such."""
    other_layout = r"dim_numbers = (?!\[b, 0, 1, f\]x\[0, 1, i, o\]->\[b, 0, 1, f\])"
    if jax.default_backend() != "cpu":
        return False
    # Without its large constants, which in an export are all the weights.
    return bool(re.search(other_layout, lowered.compiler_ir().operation.get_asm(large_elements_limit=16)))


def scan_first(count: Array, body: Callable[[Any, Any], tuple[Any, Any]], carry: Any, xs: Any) -> tuple[Any, Any]:
    """`lax.scan` over the first `count` rows of `xs`. The outputs' other rows are 0.

    The count is traced, so one program serves every length: one compiled for another could differ in its last bits.
    """
    length = len(jax.tree.leaves(xs)[0])
    # Under jit, so that it is traced once.
    at = jax.jit(lambda carry, index: body(carry, jax.tree.map(lambda x: x[index], xs)))
    if length == 1:
        carry, y = at(carry, jnp.int32(0))
        return carry, jax.tree.map(lambda row: row[None], y)

    def fill(index: Array, both: tuple[Any, Any]) -> tuple[Any, Any]:
        carry, y = at(both[0], index)
        return carry, jax.tree.map(lambda rows, row: rows.at[index].set(row), both[1], y)

    ys = jax.tree.map(lambda y: jnp.zeros((length, *y.shape), y.dtype), at.eval_shape(carry, count)[1])
    return lax.fori_loop(jnp.int32(0), count, fill, (carry, ys))
