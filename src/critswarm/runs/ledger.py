"""The episodes that a run's measurements have played, so that none is played twice."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from critswarm.runs.files import write_file
from critswarm.textfile import read_text

E = TypeVar("E")


class Ledger:
    """Numbered results in named series, such as the probes at one swarm size.

    A result is anything that JSON holds, and it always comes back as JSON gives it: a tuple as a list.
    A name must say all that sets its episodes apart from the run's own, such as a bias on the gate.
    With no folder, the results are kept in memory only.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._series: dict[str, list[Any]] = {}

    def series(self, name: str, count: int, play: Callable[[range], Sequence[E]], at_once: int) -> list[E]:
        """The first `count` results. Those that are missing are played, and stored `at_once` at a time.

        `play` gives a result for each number. It should ask for its policy anew, whose cache is then empty,
        so that not even rounding depends on where a measurement was interrupted.
        """
        results = self._load(name)
        while len(results) < count:
            first = len(results)
            text = json.dumps(list(play(range(first, min(count, first + at_once)))), allow_nan=False)
            if self._folder:
                write_file(self._file(name, first), text)
            results += json.loads(text)
        return results[:count]

    def once(self, name: str, compute: Callable[[], E]) -> E:
        """A single result, which is computed unless it is stored."""
        return self.series(name, 1, lambda _: [compute()], at_once=1)[0]

    def stored(self, name: str) -> int:
        """How many results of the series need no playing."""
        return len(self._load(name))

    def _load(self, name: str) -> list[Any]:
        """The series as far as it is whole. What follows a lost or damaged file is played again."""
        if name not in self._series:
            results: list[Any] = []
            while part := self._read(name, first=len(results)):
                results += part
            self._series[name] = results
        return self._series[name]

    def _read(self, name: str, first: int) -> list[Any]:
        if self._folder is None or not self._file(name, first).exists():
            return []
        try:
            return list(json.loads(read_text(self._file(name, first))))
        except ValueError:
            return []

    def _file(self, name: str, first: int) -> Path:
        assert self._folder
        return self._folder / name / f"{first:07d}.json"
