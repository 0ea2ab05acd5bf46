"""Decode a user's text file, however it was saved."""

import codecs
from pathlib import Path

from critswarm.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """The file's text with `\\n` line endings, from UTF-8, marked UTF-16 or -32, Windows-1252 or Latin-1."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    marked = [encoding for mark, encoding in _MARKS if data.startswith(mark)][:1]
    for encoding in marked or ("utf-8", "cp1252", "latin-1"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" in text:
            raise UserError(f"{path} is not a text file: it contains NUL bytes")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    raise UserError(f"{path} starts with a {marked[0]} byte-order mark but is not valid {marked[0]}")
