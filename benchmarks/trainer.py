"""A training process, timed from outside by when its lines `step N/TOTAL` arrive.

It is frozen except while it starts and while it is measured, so many can take turns and each compiles once.
"""

import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

SETTLE_S = 0.1  # after a thaw, for work that was queued before the freeze, and for clocks to rise


class Line(NamedTuple):
    time: float
    step: int


class Trainer:
    def __init__(self, command: list[str], environment: dict[str, str], limit_s: float) -> None:
        self.step_s: list[float] = []  # one for each measurement
        self.failure: str | None = None
        self.output: list[str] = []  # all but the log lines
        self.warm_s = self.interval_s = self.peak_mb = 0.0
        self._limit_s, self._started = limit_s, time.perf_counter()
        self._lines: queue.Queue[Line | None] = queue.Queue()
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        # In a process group of its own, so that signals also reach its compiler's workers.
        self._process = subprocess.Popen(command, env=os.environ | environment, process_group=0, **pipes)  # type: ignore[call-overload]
        threading.Thread(target=self._read, daemon=True).start()

    def wait_until_warm(self) -> None:
        if first := self._next(self._started + self._limit_s):
            self.warm_s, self._warm_steps = first.time - self._started, first.step

    def first_step_s(self, step_s: float) -> float:
        """The time to the first log line, less the later steps before it."""
        return self.warm_s - (self._warm_steps - 1) * step_s

    def measure(self, seconds: float) -> None:
        """Lets the process run, and times whole intervals between log lines until they fill `seconds`."""
        thawed, lines = time.perf_counter(), []
        self._signal(signal.SIGCONT)
        while not self.failure and (line := self._next(thawed + seconds + self._limit_s)):
            lines += [line] if line.time > thawed + SETTLE_S else []
            if len(lines) > 1 and (elapsed := line.time - lines[0].time) >= seconds:
                self._signal(signal.SIGSTOP)
                self.step_s.append(elapsed / (line.step - lines[0].step))
                self.interval_s = elapsed / (len(lines) - 1)
                return

    def end(self) -> None:
        if self._process.returncode is None:
            self._signal(signal.SIGKILL)
            _, status, usage = os.wait4(self._process.pid, 0)
            self._process.returncode = os.waitstatus_to_exitcode(status)
            self.peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    def _next(self, deadline: float) -> Line | None:
        try:
            line = self._lines.get(timeout=max(0, deadline - time.perf_counter()))
        except queue.Empty:
            line, self.failure = None, f"over the limit of {self._limit_s:g} s"
        if line is None:
            self.end()
            self.failure = self.failure or "failed"
        return line

    def _read(self) -> None:
        warm = False
        with self._process.stdout as stream:
            for text in (raw.decode(errors="replace").rstrip() for raw in stream):
                found = re.match(r"step (\d+)/", text)
                if not found or re.search(r"\b(nan|inf)\b", text):
                    self.output.append(text)
                    if found:  # a time on numbers that are not finite means nothing
                        break
                    continue
                if not warm:  # at once, since others may still be timing kernels to choose among them
                    self._signal(signal.SIGSTOP)
                    warm = True
                self._lines.put(Line(time.perf_counter(), int(found[1])))
        self._lines.put(None)

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
