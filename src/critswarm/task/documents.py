"""The prose in one file of a corpus: all of a text file, or the text fields of JSON and JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from critswarm.errors import UserError
from critswarm.task.prose import one_line
from critswarm.textfile import parse_json, read_text

_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst", *_JSON)
_FIELDS = ("text", "input")
"""RULER's essays have `text`. Its samples and BABILong's have `input`, beside answers that must stay out."""


def read_document(path: Path, limit: int) -> str:
    text = read_text(path, limit)
    if path.suffix.lower() in _JSON:
        try:
            text = " ".join(_json_texts(text))
        except UserError as error:
            raise UserError(f"{path}, {error}") from None
    if not (text := one_line(text)):
        raise UserError(f"{path} is empty")
    return text


def _json_texts(text: str) -> Iterator[str]:
    for number, value in _values(text):
        if not (found := list(_texts(value))) and value:
            record = value[0] if isinstance(value, list) else value
            keys = f" It has {', '.join(map(repr, list(record)[:8]))}" if isinstance(record, dict) else ""
            raise UserError(f'line {number}: no "text" or "input" field holds a string.{keys}'.rstrip("."))
        yield from found


def _values(text: str) -> Iterator[tuple[int, object]]:
    """One JSON value, or one on each line. Either turns up under either suffix."""
    # Joining files that each start with a byte-order mark leaves marks inside.
    text = text.replace("\ufeff", "")
    number, shift = 1, 0
    try:
        try:
            if text and not text.isspace():
                yield number, parse_json(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            for shift, line in enumerate(text.split("\n")):
                number = shift + 1
                if line and not line.isspace():
                    yield number, parse_json(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise UserError(f"line {shift + error.lineno}: broken JSON ({cause})") from None
    except UserError as error:
        raise UserError(f"line {number}: {error}") from None


def _texts(value: object, is_prose: bool = True) -> Iterator[str]:
    """Strings count at the top and under a text field. Elsewhere they are ids, titles or answers."""
    if isinstance(value, str) and is_prose:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, is_prose)
    elif isinstance(value, dict):
        fields = {key.strip().casefold(): item for key, item in value.items()}
        if present := [fields[name] for name in _FIELDS if name in fields]:
            field: Any = next(filter(None, present), "")
            # A data frame's export holds each column as a table by row number.
            by_row = isinstance(field, dict) and all(map(str.isdecimal, field))
            yield from _texts(list(field.values()) if by_row else field)
        else:
            for item in value.values():
                yield from _texts(item, is_prose=False)
