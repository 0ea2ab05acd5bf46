"""The run folder. docs/runs.md describes what is in it."""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from critswarm.config.load import flatten, load_config, to_toml
from critswarm.config.schema import Config
from critswarm.errors import UserError

FORMAT = 1
_LOCK, _INFO = ".lock", "run.json"
LOGS = ("metrics.jsonl", "diagnostics.jsonl")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        run = cls(path)
        if not (path / _INFO).is_file():
            raise UserError(f"{path} is not a run folder: it has no {_INFO}")
        if (version := run.info.get("format")) != FORMAT:
            raise UserError(f"{path} has run format {version}, and this critswarm reads format {FORMAT}")
        return run

    @property
    def info(self) -> dict[str, Any]:
        return self.read(_INFO)

    @property
    def config(self) -> Config:
        return load_config([str(self.path / "config.toml")])

    def trace(self, name: str) -> Path:
        return self.path / "traces" / f"{name}.jsonl"

    def check_writable(self, config: Config) -> bool:
        """Refuse a folder that holds anything but this same run. True if the run is there already."""
        if not self.path.exists() or (self.path.is_dir() and not self._contents()):
            return False
        if not (self.path / _INFO).is_file():
            raise UserError(f"{self.path} exists and is not a run folder. Choose another --out")
        RunFolder.open(self.path)
        if not (self.path / "config.toml").exists():  # It was killed between its first two files.
            return False
        stored, given = flatten(self.config), flatten(config)
        if changes := [
            f"{key} was {stored[key]!r} and is {given[key]!r}" for key in given if stored[key] != given[key]
        ]:
            raise UserError(f"{self.path} holds a different run: {'; '.join(changes)}. Choose another --out")
        return True

    def check_corpus(self, sha256: str) -> None:
        if self.info["corpus_sha256"] != sha256:
            raise UserError(f"the text of task.corpus is not the one that {self.path} was trained on")

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise UserError(f"another process is training in {self.path}") from None
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}") from error
        with lock:
            yield

    def create(self, config: Config, info: Mapping[str, Any]) -> None:
        self.write(_INFO, {**info, "status": "running"})
        self._replace("config.toml", to_toml(config))

    def set_status(self, status: str) -> None:
        self.write(_INFO, {**self.info, "status": status})

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"cannot read {self.path / name}: {error}") from error

    def write(self, name: str, content: Mapping[str, Any]) -> None:
        self._replace(name, json.dumps({"format": FORMAT, **content}, indent=2, allow_nan=False) + "\n")

    def append(self, log: str, line: Mapping[str, Any]) -> None:
        with (self.path / log).open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")

    def add_sweep(self, result: Mapping[str, Any]) -> Path:
        """Each sweep gets the next free number, so that none replaces another."""
        (self.path / "sweeps").mkdir(exist_ok=True)
        name = next(free for n in count(1) if not (self.path / (free := f"sweeps/{n:03d}.json")).exists())
        self.write(name, result)
        return self.path / name

    def checkpoints(self) -> list[Path]:
        return sorted((self.path / "checkpoints").glob("step-*[0-9]"))

    def save_checkpoint(self, state: Mapping[str, Any], save: Callable[[Path], None], keep: int) -> None:
        """The checkpoint appears whole or not at all. It records how long the logs were."""
        final = self.path / "checkpoints" / f"step-{state['step']:08d}"
        partial = final.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        save(partial)
        logs = {log: (self.path / log).stat().st_size for log in LOGS if (self.path / log).exists()}
        RunFolder(partial).write("state.json", {"schedule": state, "log_bytes": logs})
        partial.replace(final)
        for old in self.checkpoints()[:-keep]:
            shutil.rmtree(old)

    def rewind(self, checkpoint: Path) -> dict[str, Any]:
        """Cut the logs back to a checkpoint, so that no step is logged twice, and return its state."""
        state = RunFolder(checkpoint).read("state.json")
        for log in (self.path / name for name in LOGS):
            if log.exists():
                os.truncate(log, min(log.stat().st_size, state["log_bytes"].get(log.name, 0)))
        return dict(state["schedule"])

    def _contents(self) -> set[str]:
        return {entry.name for entry in self.path.iterdir()} - {_LOCK, f"{_INFO}.partial"}

    def _replace(self, name: str, text: str) -> None:
        partial = self.path / f"{name}.partial"
        partial.write_text(text, encoding="utf-8")
        partial.replace(self.path / name)
