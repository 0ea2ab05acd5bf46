"""A run's checkpoints. Each is a folder of the learner's files, `state.json` and their checksums."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from critswarm.errors import UserError
from critswarm.runs.files import remove_folder, write_folder, writing

FORMAT = 1
_STATE, _SUMS = "state.json", "SHA256SUMS"
_NAME = re.compile(r"(warm|step)-(\d+)(-unlogged)?")


class Checkpoints:
    def __init__(self, path: Path) -> None:
        self.path = path

    def all(self) -> list[Path]:
        """From the oldest to the newest."""
        named = [(_NAME.fullmatch(path.name), path) for path in self.path.glob("*")]
        return [path for _, path in sorted(((m[1] == "step", int(m[2]), not m[3]), p) for m, p in named if m)]

    def newest_intact(self) -> tuple[Path | None, dict[Path, str]]:
        """That checkpoint, and what is wrong with each newer one."""
        damaged: dict[Path, str] = {}
        for path in reversed(self.all()):
            if (cause := fault(path)) is None:
                return path, damaged
            damaged[path] = f"The checkpoint {path.name} is damaged: {cause}."
        return None, damaged

    def save(self, name: str, schedule: Mapping[str, Any], learner: Callable[[Path], None]) -> None:
        def fill(folder: Path) -> None:
            learner(folder)
            state = json.dumps({"format": FORMAT, "schedule": schedule}, indent=2, allow_nan=False)
            files = sorted(
                file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()
            )
            (folder / _STATE).write_text(state + "\n", encoding="utf-8", newline="\n")
            sums = "".join(f"{_sha256(folder / file)}  {file}\n" for file in (*files, _STATE))
            (folder / _SUMS).write_text(sums, encoding="utf-8", newline="\n")

        write_folder(self.path / name, fill)

    def prune(self, keep: int, spare: str | None, discard: Callable[[Path], None]) -> None:
        """`discard` frees what a checkpoint holds elsewhere."""
        with writing(self.path):
            for old in self.all()[:-keep]:
                if old.name != spare:
                    discard(old)
                    remove_folder(old)
            for leftover in self.path.glob("*.partial"):
                shutil.rmtree(leftover, ignore_errors=True)

    def set_aside(self, checkpoint: Path) -> None:
        """Free a damaged checkpoint's name, but leave its files for the user to look at."""
        aside = checkpoint.with_name(f"{checkpoint.name}.damaged")
        with writing(aside):
            shutil.rmtree(aside, ignore_errors=True)
            checkpoint.replace(aside)


def stored_schedule(checkpoint: Path) -> dict[str, Any]:
    state = json.loads((checkpoint / _STATE).read_text(encoding="utf-8"))
    if state["format"] != FORMAT:
        raise UserError(
            f"{checkpoint} has checkpoint format {state['format']}, and this critswarm reads format {FORMAT}"
        )
    return dict(state["schedule"])


def fault(checkpoint: Path) -> str | None:
    try:
        lines = (checkpoint / _SUMS).read_text(encoding="utf-8", errors="replace").splitlines()
        sums = {line[66:]: line[:64] for line in lines}
        # state.json is listed after the learner's files, so a list that was cut short shows here.
        if _STATE not in sums or len(sums) < 2 or not all(map(str.isprintable, sums)):
            return f"{_SUMS} is incomplete"
        for name, expected in sums.items():
            if not (checkpoint / name).is_file():
                return f"{name} is missing"
            if _sha256(checkpoint / name) != expected:
                return f"{name} does not match its checksum"
    except (FileNotFoundError, NotADirectoryError):
        return f"{_SUMS} is missing"
    except OSError as error:  # A lack of permission, say, is no reason to fall back and train again.
        raise UserError(f"cannot read {checkpoint}: {error.strerror}") from error
    return None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
