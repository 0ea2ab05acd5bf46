"""Writes that survive a kill or a power cut: a file or a folder appears whole, or not at all."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from critswarm.errors import UserError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk, or any other refusal to write, with its cause."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from error


def write_file(path: Path, text: str) -> None:
    partial = path.with_name(f"{path.name}.partial")
    with writing(path):
        try:
            partial.write_text(text, encoding="utf-8", newline="\n")
            _publish(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def write_folder(path: Path, fill: Callable[[Path], None]) -> None:
    """`path` must not exist yet."""
    partial = path.with_name(f"{path.name}.partial")
    with writing(path):
        try:
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            fill(partial)
            for file in filter(Path.is_file, partial.rglob("*")):
                with suppress(OSError):  # safetensors ignores the umask, and hides its files from colleagues.
                    file.chmod(partial.stat().st_mode & 0o666)
                sync(file)
            _publish(partial, path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def remove_folder(path: Path) -> None:
    """It loses its name first, so that a kill cannot leave half of it under that name."""
    doomed = path.with_name(f"{path.name}.partial")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(path.replace(doomed))


def sync(path: Path) -> None:
    if not path.is_dir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network file systems cannot do this for a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _publish(partial: Path, path: Path) -> None:
    sync(partial)
    partial.replace(path)
    sync(path.parent)
