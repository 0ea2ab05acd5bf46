"""The run folder. docs/runs.md describes what is in it."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from critswarm.config.load import read_stored, to_toml
from critswarm.config.schema import Config
from critswarm.errors import UserError
from critswarm.runs.checkpoints import Checkpoints
from critswarm.runs.files import sync, write_file, writing
from critswarm.textfile import parse_json, read_text

FORMAT = 1
LOGS = ("metrics.jsonl", "diagnostics.jsonl")
_LOCK, _INFO, _CONFIG = ".lock", "run.json", "config.toml"
_RESULTS = (
    "summary.json",
    "report.html",
    "replays.json",
    "sizes.json",
    "measured.json",
    "sweeps",
    "traces/eval.jsonl",
    "traces/probes.jsonl",
    "traces/probes-all-fragments.jsonl",
    "traces/probes-second-look.jsonl",
    "adapter",
)
"""What describes one policy, and so goes out of date when training goes on."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = Checkpoints(path / "checkpoints")

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        run = cls(path)
        if not os.path.isfile(path / _INFO):  # noqa: PTH113
            raise UserError(f"{path} is not a run folder: it has no {_INFO}")
        info = run.info
        if not isinstance(info.get("versions"), dict) or not {"format", "status"} <= info.keys():
            raise UserError(f"{path} is not a run folder: critswarm did not write its {_INFO}")
        return run

    @property
    def info(self) -> dict[str, Any]:
        return self.read(_INFO)

    @property
    def config(self) -> Config:
        return read_stored(self.path / _CONFIG)

    def trace(self, name: str) -> Path:
        return self.path / "traces" / f"{name}.jsonl"

    @property
    def probes(self) -> Path:
        """The trace that the verdict comes from. A study's second look supersedes the first."""
        second = self.trace("probes-second-look")
        return second if second.exists() else self.trace("probes")

    def checkpoints(self) -> list[Path]:
        return self.store.all()

    def holds_run(self) -> bool:
        """False for a folder that is free to start a run in. One that holds anything else is refused."""
        with writing(self.path):
            if not self.path.exists():
                return False
            names = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else {""}
        if not (names := names - {_LOCK, f"{_INFO}.partial"}):
            return False
        if _INFO not in names:
            raise UserError(f"{self.path} exists and is not a run folder. Choose another --out")
        RunFolder.open(self.path)
        return bool(names - {_INFO, f"{_CONFIG}.partial"})  # Or it was killed between its first two files.

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system holds the lock, so it ends with the process, however that ends."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self.path / _LOCK).acquire(timeout=0)
            except Timeout:
                raise UserError(f"another process is training in {self.path}") from None
        with lock:
            yield

    def create(self, config: Config, info: Mapping[str, Any]) -> None:
        self.write(_INFO, {**info, "status": "running"})
        self.set_config(config)

    def set_config(self, config: Config) -> None:
        write_file(self.path / _CONFIG, to_toml(config))

    def set_status(self, status: str) -> None:
        self.write(_INFO, {**self.info, "status": status})

    def add_note(self, text: str) -> None:
        info = self.info
        if text not in (notes := info.get("notes", [])):
            self.write(_INFO, {**info, "notes": [*notes, text]})

    def read(self, name: str) -> dict[str, Any]:
        path = self.path / name
        text = read_text(path)
        try:
            content = parse_json(text)
        except ValueError as error:
            raise UserError(f"{path} is damaged: {error}") from error
        if not isinstance(content, dict):
            raise UserError(f"{path} is damaged: it holds no JSON object")
        if (version := content.get("format", FORMAT)) != FORMAT:
            raise UserError(f"{path} has run format {version!r}, and this critswarm reads format {FORMAT}")
        return content

    def write(self, name: str, content: Mapping[str, Any]) -> None:
        write_file(
            self.path / name, json.dumps({"format": FORMAT, **content}, indent=2, allow_nan=False) + "\n"
        )

    def append(self, log: str, line: Mapping[str, Any]) -> None:
        path = self.path / log
        with writing(path):
            with path.open("a", encoding="utf-8", newline="\n") as file:
                file.write(json.dumps(line, allow_nan=False) + "\n")
            sync(path)  # No checkpoint may be on the disk before the steps that led to it.

    def lines(self, log: str) -> Iterator[dict[str, Any]]:
        """A log's lines, less any that a kill or a power cut left unfinished."""
        path = self.path / log
        try:
            with path.open("rb") as file:
                for text in file:
                    with suppress(ValueError):
                        line = parse_json(text.decode("utf-8-sig"))
                        if isinstance(line, dict) and isinstance(line.get("step"), int):
                            yield line
        except FileNotFoundError:
            return
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error

    def set_lines(self, log: str, lines: Iterable[Mapping[str, Any]]) -> None:
        write_file(self.path / log, "".join(json.dumps(line) + "\n" for line in lines))

    def rewind(self, step: int) -> None:
        """Cut the logs back to a step, so that none is logged twice."""
        for log in (name for name in LOGS if (self.path / name).exists()):
            self.set_lines(log, (line for line in self.lines(log) if line["step"] <= step))
        with writing(self.path):
            for leftover in (self.path / "traces").glob(".*.partial"):
                leftover.unlink()

    def shelve_results(self) -> Path | None:
        """Move the results out of the way of further training, and say where to if there were any."""
        if not (found := [name for name in _RESULTS if (self.path / name).exists()]):
            return None
        shelf = self.path / self._free("earlier/{:03d}")
        with writing(shelf):
            for name in found:
                (shelf / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).replace(shelf / name)
        return shelf

    def add_sweep(self, result: Mapping[str, Any]) -> Path:
        """Each sweep gets the next free number, so that none replaces another. It may raise `OSError`."""
        (self.path / "sweeps").mkdir(exist_ok=True)
        try:
            self.write(name := self._free("sweeps/{:03d}.json"), result)
        except UserError as error:  # The caller has a result to show, whether or not it can be saved.
            raise error.__cause__ or error from None
        return self.path / name

    def _free(self, template: str) -> str:
        return next(name for name in map(template.format, count(1)) if not (self.path / name).exists())
