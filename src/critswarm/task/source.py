"""The prose that hides the needle: the user's files, or the text that comes with Python."""

import glob
import hashlib
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from critswarm.errors import UserError
from critswarm.textfile import read_text

SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text")


@dataclass(frozen=True)
class Source:
    text: str
    notes: tuple[str, ...] = ()

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


def load_source(spec: str) -> Source:
    """Read a file, a folder or a glob. The empty string is the built-in corpus."""
    if not spec:
        from pydoc_data.topics import topics

        return Source(_normalise(" ".join(topics[name] for name in sorted(topics))))
    path = Path(spec).expanduser()
    if path.is_file():
        return Source(_read(path))
    texts, notes = [], []
    for file in _files(path):
        try:
            if path.is_dir() and file.suffix.lower() not in SUFFIXES:
                raise UserError(f"{file} does not end in {', '.join(SUFFIXES)}")
            texts.append(_read(file))
        except UserError as error:
            notes.append(f"Skipped: {error}.")
    if not texts:
        raise UserError(" ".join([f"task.corpus = {spec} holds no text.", *notes[:3]]))
    return Source(" ".join(texts), tuple(notes))


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        inside = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        return sorted(path / file for file in inside if not any(part[0] == "." for part in file.parts))
    matches = sorted(Path(name) for name in glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not matches:
        raise UserError(f"task.corpus = {path}: no such file or folder")
    return [file for file in matches if file.is_file()]


def _read(path: Path) -> str:
    text = _normalise(read_text(path))
    if not text:
        raise UserError(f"{path} is empty")
    return text


def _normalise(text: str) -> str:
    """One line with single spaces, so that wrapping and line endings make no difference."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\x1a", "").split())
