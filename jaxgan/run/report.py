"""`report.html`, one page that needs no other file, and `training.gif`, the fixed latents over training."""

import base64
import time
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxgan.data.dataset import Summary
from jaxgan.errors import InputError
from jaxgan.plots import pictures
from jaxgan.run import logs
from jaxgan.run.folder import RunFolder
from jaxgan.run.scores import Scoreboard
from jaxgan.system import files
from jaxgan.system.console import warn

MAX_FRAMES, MAX_POINTS = 40, 300  # which keep the page to some megabytes
SECONDS = 10  # between two writes during training, unless that would take over a fiftieth of the time


class Report:
    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._due = folder, 0.0
        self._curves = logs.Curves(lambda name: name != "images")
        self._encoded = lru_cache(2 * MAX_FRAMES)(_encoded)

    def keep_current(self, step: int) -> None:
        if time.monotonic() >= self._due:
            self._curves.read(self._folder.path / logs.NAME)  # not timed: only the first reading of a long log is slow
            start = time.monotonic()
            self.write("Training", step)
            self._due = start + max(SECONDS, 50 * (time.monotonic() - start))

    def write(self, status: str, step: int, animate: bool = False) -> None:
        """Both files can be made again, so a failure here ends no training."""
        try:
            self._write_page(status, step)
            thumbnails = map(pictures.thumbnail, self._grids(step) if animate else ())
            if frames := [np.atleast_3d(np.asarray(image)) for image in thumbnails if image]:
                pictures.save_gif(frames, self._folder.path / "training.gif", milliseconds=250)
        except (OSError, InputError) as error:
            warn(f"The report is not up to date: {error}")

    def _write_page(self, status: str, step: int) -> None:
        folder = self._folder
        config, curves = folder.read_config(), self._curves.read(folder.path / logs.NAME)
        names = sorted(curves.names.keys() - {"images"}, key=lambda name: (not logs.is_score(name), name))
        seconds = logs.last_row(folder.path / logs.TIMES).get("seconds")
        page = _template().render(
            name=folder.path.resolve().name,
            status=status,
            step=step,
            config=config,
            data=Summary.from_json(config["data"]),
            images=curves.last.get("images"),
            time=None if seconds is None else tqdm.format_interval(seconds),
            frames=[(int(path.stem), jpeg) for path in self._grids(step) if (jpeg := self._encoded(path))],
            charts=[_chart(name, curves[name], curves.last["step"]) for name in names],
            periods=_periods(Scoreboard(folder), curves),
            transfer=files.read_json(folder.transfer) if folder.transfer.exists() else None,
        )
        files.write(folder.path / "report.html", page.encode(errors="replace"))

    def _grids(self, step: int) -> list[Path]:
        """Lists the grids to show. Thinning them by halves lets most of the choice last from one write to the next."""
        paths = [
            path for path in self._folder.samples.glob("*.png") if path.stem.isdecimal() and int(path.stem) <= step
        ]
        paths.sort(key=lambda path: int(path.stem))
        every = 1
        while len(paths) >= every * MAX_FRAMES:
            every *= 2
        return paths[:-1:every] + paths[-1:]


@cache
def _template() -> Any:
    import jinja2

    text = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)


def _encoded(path: Path) -> str | None:
    image = pictures.thumbnail(path)
    return None if image is None else base64.b64encode(pictures.jpeg(image)).decode()


def _chart(name: str, points: np.ndarray, last_step: int) -> dict[str, Any]:
    """Lays a curve out in a unit square. A long one is cut into spans, each with its median and its extremes."""
    spans = np.array_split(points, min(len(points), MAX_POINTS))
    steps = np.array([span[-1, 0] for span in spans])
    lows, middles, highs = np.array([np.sort(span[:, 1])[[0, len(span) // 2, -1]] for span in spans]).T
    low, high = lows.min(), highs.max()
    is_log = low > 0 and high > 50 * low
    scale = np.log if is_log else np.asarray

    def line(x: np.ndarray, y: np.ndarray) -> str:
        heights = (scale(y) - scale(low)) / (scale(high) - scale(low)) if high > low else np.full(len(y), 0.5)
        return " ".join(f"{a:.4f},{1 - b:.4f}" for a, b in zip(x / last_step, heights, strict=True))

    return {
        "name": name,
        "last": points[-1, 1],
        "ends": (low, high, last_step),
        "is_log": is_log,
        "line": line(steps.repeat(2), middles.repeat(2)) if len(steps) == 1 else line(steps, middles),
        "band": line(np.r_[steps, steps[::-1]], np.r_[lows, highs[::-1]]),
    }


def _periods(scoreboard: Scoreboard, curves: logs.Curves) -> list[dict[str, Any]]:
    """Lists each set of protocols, with the rows that were scored under it."""
    by_step: dict[int, logs.Row] = {}
    for name in filter(logs.is_score, curves.names):
        for step, value in curves[name].tolist():
            by_step.setdefault(int(step), {"step": int(step)})[name] = value
    scored = [by_step[step] for step in sorted(by_step)]
    best = {ranking[0] for ranking in scoreboard.rankings()}
    return [
        period
        | {"best": best, "rows": [row for row in scored if scoreboard.protocols_at(row["step"]) is period["protocols"]]}
        for period in scoreboard.periods
    ]
