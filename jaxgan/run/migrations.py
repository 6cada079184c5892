"""Opening runs of earlier formats, which recorded less and had other defaults."""

import json
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgan.config.settings import build
from jaxgan.run import tensorboard

BUNDLED = "jaxgan.experiments"


def migrated(config: dict[str, Any]) -> dict[str, Any]:
    """Returns a config as the present format has it. `kept_settings` hold a run to the defaults that it began with."""
    for migration in (_from_format_1, _from_format_2, _from_format_3)[config["jaxgan_format"] - 1 :]:
        config = migration(config)
    return config


def _from_format_3(config: dict[str, Any]) -> dict[str, Any]:
    """R3GAN resampled by three taps, had no stage in float32, and held its classes in 64 equalised numbers."""
    settings, r3gan = config["settings"], {"taps": [1, 2, 1], "float32_stages": 0, "embedding": 64}
    changed = {"R3GANGenerator": r3gan, "R3GANDiscriminator": r3gan | {"equalized": True}}
    new: dict[str, Any] = {"Ramp": {"images": None}, "Adaptive": {"images": None}}
    new |= {"SNGANGenerator": {"bilinear": False}, "SNGANDiscriminator": {"rectify_shortcuts": False}}

    def under(fields: dict[str, Any]) -> dict[str, Any]:
        """Lists these fields of each setting of those classes, with the value that is recorded if there is one."""
        return {
            f"{path}.{field}": settings.get(f"{path}.{field}", value)
            for path, kind in settings.items()
            if isinstance(kind, str) and kind.startswith("jaxgan.")
            for field, value in fields.get(kind.rpartition(".")[2], {}).items()
        }

    kept = {path: value for path, value in under(changed).items() if "<" not in path}  # a closure cannot be changed
    return config | {"settings": settings | under(new | changed), "kept_settings": config["kept_settings"] | kept}


def _from_format_2(config: dict[str, Any]) -> dict[str, Any]:
    """Vectors were not standardised, there was one forward pass, and lazy terms were the discriminator's."""
    settings, kept = config["settings"], {"standardize": False} if len(config["data"]["shape"]) == 1 else {}
    added = {f"{path}.player": "discriminator" for path, value in settings.items() if value == "jaxgan.Lazy"}
    added["forward"] = "jaxgan.from_latent"
    return config | {"settings": settings | added | kept, "kept_settings": config["kept_settings"] | kept}


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    """Lazy did not correct Adam, DiffAugment took any pixels for -1 to 1, and images were made 64 at a time."""
    settings = {path: value for path, value in config["settings"].items() if "<" not in path}
    kept: dict[str, Any] = {f"{path}.correct_adam": False for path, value in settings.items() if value == "jaxgan.Lazy"}
    is_usual = (settings.get("pixels.low"), settings.get("pixels.high")) == (-1, 1)
    if settings.get("augment") == "jaxgan.DiffAugment" and not is_usual:
        kept["augment.value_range"] = (-1.0, 1.0)
    return config | {"kept_settings": kept, "sampling_batch": 64, "code_changes": [], "data_path": None, "path": None}


def ema_weight(schedule: Any, steps: int) -> np.ndarray:
    """`State.ema_weight`, which checkpoints of format 1 lack."""
    decays = np.broadcast_to(build(schedule, jnp.arange(steps)), steps)
    return np.asarray(1 - np.prod(decays, dtype=float), np.float32)


def bundled_experiments() -> dict[str, bytes]:
    """Returns the bundled experiments as format 1 released them, since its runs hold no copy of them."""
    with zipfile.ZipFile(Path(__file__).with_name("format1_experiments.zip")) as archive:
        return {f"{BUNDLED}/{name}": archive.read(name) for name in archive.namelist()}


def modules(names: Iterable[str]) -> dict[str, str]:
    """In format 1, modules all lay beside the experiment file, so their paths give their names."""
    paths = [PurePosixPath(name) for name in names if name.endswith(".py")]
    packages = {".".join(folder.parts): str(folder) for path in paths for folder in path.parents[:-1]}
    return packages | {".".join(path.with_suffix("").parts).removesuffix(".__init__"): str(path) for path in paths}


def was_trained_in_place(run: Path) -> bool:
    """No account noted runs of format 1. But a copy cannot bring along the date of a file's last change.

    If the last logged event has the date of its own file, and no code is newer, then this folder was trained here.
    """
    try:
        if json.loads((run / "config.json").read_bytes())["jaxgan_format"] != 1:
            return False
        log, last = (run / tensorboard.NAME).stat(), tensorboard.last(run / tensorboard.NAME)
        code = [path.stat() for path in run.glob("source/**/*.py")]
    except (OSError, ValueError, KeyError):
        return False
    is_ours = log.st_uid == Path.home().stat().st_uid
    return (
        bool(last)
        and is_ours
        and abs(log.st_ctime - last.wall_time) < 0.1
        and all(x.st_ctime <= log.st_ctime for x in code)
    )
