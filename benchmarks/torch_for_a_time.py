"""The PyTorch side of translation.py. At each of the times, it saves its translations as FOLDER/SECONDS.npz."""

import argparse
import time
from pathlib import Path

import numpy as np
import peer
import torch
from torch_train import MODES, stepping
from torch_translation import TRANSLATIONS, Translation


@torch.no_grad()
def translated(recipe: Translation, inputs: torch.Tensor) -> np.ndarray:
    """One at a time and in training mode, as the papers test. The class's method is never a compiled one."""
    x = torch.cat([type(recipe).generate(recipe, one.permute(0, 3, 1, 2) / 127.5 - 1) for one in inputs.split(1)])
    return (127.5 * (x + 1)).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=TRANSLATIONS)
    parser.add_argument("data", help="an .npz file of uint8 NHWC inputs, targets and held_out inputs")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mode", choices=MODES, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--since", type=float, required=True, help="when the clock started, as time.time() gives it")
    parser.add_argument("--seconds", nargs="+", type=float, required=True)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)  # as XLA does
    device, is_whole = "cuda" if torch.cuda.is_available() else "cpu", options.mode.endswith("graph")
    data = {name: torch.from_numpy(array).to(device) for name, array in np.load(options.data).items()}
    recipe = TRANSLATIONS[options.recipe](data["targets"], capturable=is_whole, inputs=data["inputs"])
    step, steps, since = stepping(recipe, options.mode), peer.WARM_UP if is_whole else 0, options.since
    for seconds in options.seconds:
        while time.time() < since + seconds:
            losses, steps = step(), steps + 1
            if steps % 20 == 0:
                losses[0].item()  # waits for the device, so that no long queue runs on past the time
            del losses
        paused = time.time()
        np.savez(options.folder / f"{seconds:g}.npz", steps=steps, images=translated(recipe, data["held_out"]))
        since += time.time() - paused


if __name__ == "__main__":
    main()
