"""SIGTERM, Ctrl-C and a closed terminal as a request to stop, which the loop grants between two steps."""

import signal
import threading
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import Any

from jaxgan.errors import Stopped


def stop_signals() -> list[int]:
    """Lists the signals that stop a run. SIGHUP is not among them under `nohup`, which has it ignored."""
    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none
    return [
        signal.SIGTERM,
        signal.SIGINT,
        *([hang_up] if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN else []),
    ]


class StopRequest:
    def __init__(self) -> None:
        self.made = False

    def __call__(self, *_: Any) -> None:
        self.made = True

    def wait(self, future: futures.Future[Any]) -> Any:
        """Returns the future's result, unless a request to stop comes first."""
        while not self.made:
            if futures.wait([future], timeout=0.1).done:
                return future.result()
        raise Stopped

    def check(self) -> None:
        if self.made:
            raise Stopped("It was asked to stop. The same commands resume.")

    def between(self, items: Iterable[Any]) -> Iterator[Any]:
        """Yields the items, unless a request to stop comes before the last."""
        for item in items:
            self.check()
            yield item


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    outer = signal.getsignal(signal.SIGTERM)
    request = outer if isinstance(outer, StopRequest) else StopRequest()
    numbers = stop_signals() if threading.current_thread() is threading.main_thread() else []  # only it gets signals
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
