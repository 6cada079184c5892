"""Trains a recipe in PyTorch. It needs only torch and numpy.

    python benchmarks/torch_train.py tfgan_mnist IMAGES.npy --mode eager --steps 5000

eager          as written
compile        torch.compile of each forward and backward pass; on a GPU with mode="reduce-overhead"
graph          GPU only: the whole eager step, optimisers included, as one CUDA graph
compile-graph  GPU only: the whole step as one CUDA graph, with torch.compile's kernels in it
"""

from collections.abc import Callable

import numpy as np
import peer
import torch
from torch_recipes import RECIPES, Losses, Recipe
from torch_translation import TRANSLATIONS
from torch_variants import VARIANTS

Step = Callable[[], Losses]
PEERS = RECIPES | VARIANTS | TRANSLATIONS
MODES = ["eager", "compile", "graph", "compile-graph"]


def compiled(recipe: Recipe, mode: str | None = None) -> Step:
    for name in recipe.passes:
        setattr(recipe, name, torch.compile(getattr(recipe, name), mode=mode, fullgraph=True, dynamic=False))
    return recipe.step


def with_less_overhead(recipe: Recipe) -> Step:
    compiled(recipe, "reduce-overhead")

    def step() -> Losses:
        # Or each compiled call might count as a new iteration, and write over the outputs of the one before.
        torch.compiler.cudagraph_mark_step_begin()
        return recipe.step()

    return step


def captured(step: Step) -> Step:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    # Compiling, choosing kernels and making the optimisers' state must all be over before the capture.
    with torch.cuda.stream(stream):
        for _ in range(peer.WARM_UP):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        losses = step()

    def replay() -> Losses:
        graph.replay()
        return losses

    return replay


def stepping(recipe: Recipe, mode: str) -> Step:
    gpu = recipe.images.is_cuda
    # TF32 on a GPU, as XLA has by default.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = gpu
    if mode == "compile" and gpu:
        return with_less_overhead(recipe)
    step = compiled(recipe) if mode.startswith("compile") else recipe.step
    return captured(step) if mode.endswith("graph") else step


def main() -> None:
    options = peer.arguments(__doc__, PEERS, MODES)
    torch.set_flush_denormal(True)  # as XLA does
    images = torch.from_numpy(np.load(options.images)).to("cuda" if options.device == "gpu" else "cpu")
    recipe = PEERS[options.recipe](images, options.precision == "bfloat16", capturable=options.mode.endswith("graph"))
    peer.train(stepping(recipe, options.mode), options.steps, options.log_every)


if __name__ == "__main__":
    main()
