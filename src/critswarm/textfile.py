"""Decode a user's text file, however it was saved, and refuse what is not text or is past a limit."""

import codecs
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from critswarm.errors import UserError

MB = 10**6
DEEPEST = 100
"""Levels of nesting, in JSON and in TOML."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"{\\rtf": "an RTF document",
    b"PK\x03\x04": "a ZIP archive, or an Office or EPUB file",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1\x15": "a Parquet file",
}
_CONTROLS = re.compile("[\x01-\x07\x0e-\x19]")
_FOREIGN = re.compile(rb"[\x80-\xff]{4,}")
_HIGH = bytes(range(0x80, 0x100))
_ISO_2022 = re.compile(r"\x1b(?:\$[@AB]|\$[()*+][@-Z]|\(I)")
"""A shift into an East Asian character set. The file is all ASCII bytes, and so passes for UTF-8."""
_STRAY = re.compile("([\udc80-\udcff]+)")
_BY_CHANCE = re.compile("(?:[Ä-áã-ô]|(?<=[A-Z])Ã(?=[’”…—]))[‘’“”«»‹›…–—†®™°¹²³¼½¾ŠšŽž\xa0\xad]+")
"""Windows-1252 that can be valid UTF-8 too, such as the end of “ÉTÉ”."""
_WINDOWS = "".join(bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(256))
"""Windows-1252, which agrees with Latin-1 on every character that is not a control."""
_LENIENT = "critswarm.windows"


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(_WINDOWS[code] for code in error.object[error.start : error.end]), error.end


codecs.register_error(_LENIENT, _as_windows)


def read_text(path: Path, limit: int = 1000 * MB) -> str:
    """The text of a file of at most `limit` bytes, with `\\n` line endings."""
    with _opened(path) as (file, encoding):
        # A pipe has no size until it has been read.
        if os.fstat(file.fileno()).st_size > limit or len(data := file.read(limit + 1)) > limit:
            raise UserError(f"{path} is over the limit of {limit / MB:g} MB")
        text = data.decode(encoding) if encoding.startswith(("utf-16", "utf-32")) else _narrow(path, data)
    _check_text(path, text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path, longest: int) -> Iterator[tuple[int, str]]:
    """Each line with its number, one at a time, for files that are too large to hold."""
    with _opened(path) as (file, encoding):
        errors = _LENIENT if encoding.startswith("utf-8") else "strict"
        with io.TextIOWrapper(file, encoding, errors) as text:
            for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
                if len(line) > longest and not line.endswith("\n"):
                    raise UserError(f"{path}, line {number}: it is over the limit of {longest:,} characters")
                yield number, line


def parse_json(text: str) -> Any:
    """Broken JSON raises `json.JSONDecodeError`, so that the caller can say where it is."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise UserError("a number is too long") from None
    except RecursionError:
        raise too_deep() from None
    if len(text) > 2 * DEEPEST and text.count("[") + text.count("{") > DEEPEST:
        check_nesting(value)
    return value


def check_nesting(value: object) -> None:
    level = [value]
    for _ in range(DEEPEST + 1):
        groups = [v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)]
        if not groups:
            return
        level = [member for group in groups for member in group]
    raise too_deep()


def too_deep() -> UserError:
    return UserError(f"the nesting is deeper than the limit of {DEEPEST} levels")


@contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedReader, str]]:
    try:
        with path.open("rb") as file:
            yield file, _sniff(path, file.peek(4096)[:4096])
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} starts as {error.encoding} text, but is damaged: {error.reason}") from error


def _sniff(path: Path, head: bytes) -> str:
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            raise UserError(f"{path} is not a text file: it is {kind}")
    encoding = next((name for mark, name in _MARKS if head.startswith(mark)), "utf-8")
    if encoding == "utf-8":
        # Without a mark, UTF-16 shows in the zero that each space, digit and Latin letter has on one side.
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > max(len(head) / 20, 10 * min(even, odd), 1):
            encoding = "utf-16-be" if even > odd else "utf-16-le"
    _check_text(path, head.decode(encoding, "ignore"))
    return encoding


def _check_text(path: Path, text: str) -> None:
    if "\0" in text:
        raise UserError(f"{path} is not a text file: it contains NUL bytes")
    if _ISO_2022.search(text):
        raise _other_encoding(path)
    if len(_CONTROLS.findall(sample := text[:4096])) > len(sample) / 50:
        raise UserError(f"{path} is not a text file: it is full of control characters")


def _narrow(path: Path, data: bytes) -> str:
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        valid = data.decode("utf-8", "ignore")
    # UTF-8 that was cut off, or joined to an older file, must not turn into mojibake as a whole.
    accented = len(valid) - len(valid.encode("ascii", "ignore"))
    if accented >= len(data) - len(valid.encode()):
        return data.decode("utf-8", _LENIENT)
    sample = data[:MB]
    # In Shift JIS and Big5 a character's second byte is often ASCII, which breaks up the runs.
    high = len(sample) - len(sample.translate(None, _HIGH))
    if sum(map(len, _FOREIGN.findall(sample))) > len(sample) / 4 or high > max(len(sample) / 3, 12):
        raise _other_encoding(path)
    if not accented:
        return _windows(data)
    return "".join(map(_stretch, _STRAY.split(data.decode("utf-8", "surrogateescape"))))


def _stretch(text: str) -> str:
    """Bytes that are not UTF-8, or all that lies between such bytes, which is UTF-8 unless by chance."""
    if text.isascii():
        return text
    windows = _windows(text.encode("utf-8", "surrogateescape"))
    return windows if _STRAY.match(text) or _BY_CHANCE.sub("", windows).isascii() else text


def _windows(data: bytes) -> str:
    return codecs.charmap_decode(data, "strict", _WINDOWS)[0]


def _other_encoding(path: Path) -> UserError:
    return UserError(f"{path} is not UTF-8, UTF-16, Latin-1 or Windows-1252 text. Save it as UTF-8")
