"""Messages and progress: a bar on a terminal, and plain lines in a log file."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30


def say(message: str) -> None:
    # Ctrl-C also ends the `tee` that we print to, and the run must still be saved.
    with suppress(OSError):
        tqdm.write(message, file=sys.stdout)
        sys.stdout.flush()


def warn(message: str) -> None:
    with suppress(OSError):
        tqdm.write(f"warning: {message}", file=sys.stderr)


def progress[T](items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Yields the items, and shows on stderr how far it has got if that takes long."""
    start = said = time.perf_counter()
    with tqdm(items, title, total, disable=None, delay=2, leave=False) as bar:
        for done, item in enumerate(bar):
            if bar.disable and 0 < done < total and (now := time.perf_counter()) - said >= SECONDS_BETWEEN_LINES:
                left, said = tqdm.format_interval((now - start) * (total - done) / done), now
                print(f"{title}: {done / total:.0%}, {left} left", file=sys.stderr)
            yield item


class TrainingProgress:
    """Shows the step, the losses and the time left, on stdout."""

    def __init__(self, start: int, total: int) -> None:
        self._bar = tqdm(
            initial=start, total=total, unit="step", file=sys.stdout, disable=None, dynamic_ncols=True, smoothing=0.05
        )
        self._total, self._since = total, (start, time.perf_counter())

    def reach(self, step: int) -> None:
        self._bar.update(step - self._bar.n)

    def report(self, step: int, metrics: dict[str, float]) -> None:
        losses = "  ".join(f"{name[0].upper()} {metrics[name]:.4g}" for name in metrics if name.endswith("/loss"))
        if not self._bar.disable:
            self._bar.set_postfix_str(losses)
            return
        (last_step, then), self._since = self._since, (step, time.perf_counter())
        seconds = (self._since[1] - then) / (step - last_step)
        left = tqdm.format_interval(seconds * (self._total - step))
        say(f"step {step}/{self._total}  {losses}  {1000 * seconds:.1f} ms/step  {left} left")

    def close(self) -> None:
        self._bar.close()
