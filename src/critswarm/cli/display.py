"""Live progress with the time left: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars

from critswarm.cli.console import err
from critswarm.progress import Progress

_LOG_SECONDS = 15


class _Display(Progress):
    def __init__(self, bar: bars.Progress) -> None:
        self._bar, self._task = bar, bar.add_task("Loading", total=None, left="", detail="")
        self._name, self._detail = "", ""
        self._total = self._done = self._started = self._logged = 0.0

    def note(self, text: str) -> None:
        err.print(text)

    def stage(self, name: str, total: float) -> None:
        self._name, self._total, self._done, self._detail = name, total, 0, ""
        self._started = self._logged = time.monotonic()
        self._bar.update(self._task, description=name, total=total, completed=0, left="", detail="")

    def advance(self, units: float, detail: str = "", skipped: bool = False) -> None:
        if skipped:
            self._total -= units
            return
        now = time.monotonic()
        self._done, self._detail = self._done + units, detail or self._detail
        seconds = (now - self._started) * max(0, self._total - self._done) / self._done
        left = f"about {timedelta(seconds=round(seconds))} left"
        self._bar.update(self._task, total=self._total, completed=self._done, left=left, detail=self._detail)
        if not err.is_terminal and now - self._logged >= _LOG_SECONDS:
            self._logged = now
            err.print(f"{self._name}: {self._done / self._total:.0%}, {left}. {self._detail}".rstrip())


@contextmanager
def display() -> Iterator[Progress]:
    columns = ("{task.description}", bars.BarColumn(12), "{task.fields[left]}", "{task.fields[detail]}")
    with bars.Progress(
        *columns, console=err, transient=True, disable=not err.is_terminal, refresh_per_second=2
    ) as bar:
        yield _Display(bar)
