"""Progress through long work, on stderr: a bar on a terminal, and a plain line now and then in a log file."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 30
T = TypeVar("T")


def progress(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    start = said = time.perf_counter()
    with tqdm(items, title, total, disable=None, delay=2, leave=False) as bar:
        for done, item in enumerate(bar):
            if bar.disable and 0 < done < total and (now := time.perf_counter()) - said >= SECONDS_BETWEEN_LINES:
                left, said = tqdm.format_interval((now - start) * (total - done) / done), now
                print(f"{title}: {done / total:.0%}, {left} left", file=sys.stderr)
            yield item
