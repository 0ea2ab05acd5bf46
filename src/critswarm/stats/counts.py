"""Read counts from a file: one per line, or one column of a table. What is ambiguous is refused."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

from critswarm.errors import UserError
from critswarm.textfile import MB, read_text

DecimalMark = Literal["point", "comma"]

_MOST_BYTES = 50 * MB
_LONGEST_LINE = 100_000
_LARGEST = 10**15
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_SPELLINGS = {
    mark: (
        re.compile(
            rf"[+-]?(?:(?:\d+|[1-9]\d?\d?(?:[{group} '’]\d{{3}})+)(?:[{point}]\d*)?|[{point}]\d+)"
            r"(?:[eE][+-]?\d{1,4})?"
        ),
        str.maketrans({point: ".", group: None, " ": None, "'": None, "’": None}),
    )
    for mark, (point, group) in _MARKS.items()
}
_PLAIN = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2212": "-", "\ufeff": None})
_COMMENT = re.compile(r"^ *(?:#(?: .*)?|```\w*)$", re.MULTILINE)
_NAN = re.compile(r"[+-]?nan|#?n/?a|null|none|#[a-z/0]+[!?]", re.IGNORECASE)
_INFINITE = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)


@dataclass(frozen=True)
class Counts:
    values: list[int]
    notes: tuple[str, ...]
    """What was read and what was passed over, so that a misreading shows."""


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def read_counts(path: Path, *, column: str | None = None, decimal: DecimalMark | None = None) -> Counts:
    """`column` is a header's name, or a position from 1. `decimal` is the file's decimal mark."""
    if decimal not in (None, *_MARKS):
        raise UserError(f"decimal must be point or comma, not {decimal!r}")
    text = read_text(path, _MOST_BYTES).translate(_PLAIN)
    try:
        return _read(text, column, decimal)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _read(text: str, column: str | None, decimal: DecimalMark | None) -> Counts:
    text, comments = _COMMENT.subn("", text)
    rows = _split(text, one_column=decimal is not None and column is None)
    if not any(_is_value(cell) for row in rows for cell in row.cells):
        raise UserError("no counts found: give one whole number per line, or a table with a column of them")
    widths = Counter(len(row.cells) for row in reversed(rows))
    width = widths.most_common(1)[0][0]
    index, start = _locate(rows, width, column)
    above, body = rows[:start], rows[start:]
    if not body:
        raise UserError(f"column {index + 1} holds no counts")
    for row in body:
        if any(row.cells[width:]) or (len(row.cells) < width and index < len(row.cells)):
            raise UserError(f"line {row.line} has {len(row.cells)} columns, but most lines have {width}")
    values = _numbers([(row.line, row.cell(index)) for row in body], decimal)

    notes = [f"Read column {index + 1} of {width}."] if width > 1 else []
    if comments:
        notes.append(f"Comment lines passed over: {comments}.")
    if above:
        shown = ", ".join(f"line {row.line} ({_quote(' '.join(row.cells).strip())})" for row in above[-3:])
        notes.append(f"Taken as a title or header: {shown}{' and those above' * (len(above) > 3)}.")
    labelled = any(re.match(r"(grand )?(total|sum)", cell, re.IGNORECASE) for cell in body[-1].cells)
    if labelled and values[-1] == sum(values[:-1]):
        values.pop()
        notes.append(f"Line {body[-1].line} is the total of the others, and was left out.")
    return Counts(values, tuple(notes))


def _split(text: str, one_column: bool) -> list[_Row]:
    """The rows that hold something, cut at the separator that most of them have."""
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > _LONGEST_LINE:
            raise UserError(f"line {number} is over {_LONGEST_LINE:,} characters: give one count per line")
    filled = [line.strip() for line in lines if line.strip()]
    data = [line for line in filled if not any(map(str.isalpha, line)) or _is_value(line)]
    # "1,234" and "1 234" are single numbers if lines without a separator stand among them.
    numbers = len(data) > len(filled) / 2 and all(_readings(line) or _is_missing(line) for line in data)
    for separator in "\t;|, ":
        marks = [separator in line for line in (lines if separator == "\t" else filled) if line.strip()]
        if numbers and separator in ", " and (one_column or not all(separator in line for line in data)):
            continue
        if sum(marks) > len(marks) / 2:
            break
    else:
        separator = "\0"
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True)
    rows, number = [], 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                rows.append(_Row(number, cells))
            # A stray quote swallows the rows up to the next one, and their counts with them.
            spanning = separator.join(cell for cell in cells if "\n" in cell)
            if spanning and any(map(_is_value, spanning.replace("\n", separator).split(separator))):
                raise UserError(f"line {number} opens a quote that runs over lines with numbers on them")
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"line {number} is not valid CSV: {error}") from error
    return rows


def _locate(rows: list[_Row], width: int, column: str | None) -> tuple[int, int]:
    """The column that holds the counts, and the row at which they begin."""
    top = rows[:200]
    if column is None:
        index = _only_numeric_column(top, width)
    elif re.fullmatch(r"[0-9]{1,6}", column):
        index = int(column) - 1
        if not 0 <= index < width:
            raise UserError(f"there is no column {column}: the columns are numbered from 1 to {width}")
    else:
        for position, row in enumerate(top):
            found = [i for i, cell in enumerate(row.cells) if cell.casefold() == column.strip().casefold()]
            if len(found) > 1:
                raise UserError(f"{len(found)} columns are named {column!r}: give --column a number instead")
            # R writes no header over its row names, which would shift every name by one.
            if found and len(row.cells) >= width:
                return found[0], position + 1
        raise UserError(f"no full header row names a column {column!r}; --column also takes a number from 1")
    start = _first_value(rows, index)
    # Under a header, an empty cell or "about 3" is a faulty count, not a second header.
    header = next((i for i, row in enumerate(rows) if row.cell(index)), start)
    while start - 1 > header and re.search(r"^$|\b\d", rows[start - 1].cell(index)):
        start -= 1
    return index, start


def _only_numeric_column(rows: list[_Row], width: int) -> int:
    names = {}
    for index in range(width):
        cells = [row.cell(index) for row in rows if row.cell(index)]
        # Loose on purpose: a column of malformed counts must not lose silently to a column of ids.
        numeric = sum(_is_value(cell) or cell[0].isdigit() for cell in cells)
        if numeric and numeric >= len(cells) / 2:
            start = _first_value(rows, index)
            names[index] = rows[start - 1].cell(index) if 0 < start < len(rows) else ""
    if width == 1 or len(names) == 1:
        return next(iter(names), 0)
    if not names:
        raise UserError("no column is mostly numbers: choose one with --column")
    shown = ", ".join(f"{i + 1}" + f" ({_quote(name)})" * bool(name) for i, name in list(names.items())[:12])
    raise UserError(
        f"columns {shown} all hold numbers: choose one with --column, and each row gives one count"
        + ". If each line is a single number with a comma or space in it, pass --decimal point or comma"
        * (width == 2 and not any(names.values()))
    )


def _first_value(rows: list[_Row], index: int) -> int:
    return next((i for i, row in enumerate(rows) if _is_value(row.cell(index))), len(rows))


def _is_missing(cell: str) -> bool:
    return bool(_NAN.fullmatch(cell) or _INFINITE.fullmatch(cell))


def _is_value(cell: str) -> bool:
    """Meant as a number, even if it is a faulty one, and so not a title."""
    return _is_missing(cell) or bool(re.match(r"\W*\d(?!.*[^\W\d_]{3})", cell))


def _readings(cell: str) -> dict[DecimalMark, Decimal]:
    return {
        mark: Decimal(cell.translate(table))
        for mark, (pattern, table) in _SPELLINGS.items()
        if pattern.fullmatch(cell)
    }


def _numbers(cells: list[tuple[int, str]], decimal: DecimalMark | None) -> list[int]:
    readings = {cell: _readings(cell) for cell in dict.fromkeys(cell for _, cell in cells)}
    # One value such as 3.0 or 1,234,567 shows which mark the whole file uses.
    shown = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
    mark = decimal or (shown.pop() if len(shown) == 1 else None)
    counts: dict[str, int] = {}
    for line, cell in cells:
        if cell not in counts:
            try:
                counts[cell] = _count(cell, readings[cell], mark)
            except UserError as error:
                raise UserError(f"line {line}: {error}") from None
    return [counts[cell] for _, cell in cells]


def _count(cell: str, readings: dict[DecimalMark, Decimal], mark: DecimalMark | None) -> int:
    meanings = {value for spelling, value in readings.items() if mark in (None, spelling)}
    if not cell:
        raise UserError("the count is missing")
    if len(meanings) > 1:
        raise UserError(
            f"{_quote(cell)} may have decimals or grouped thousands: "
            f"--decimal point reads it as {readings['point'].normalize():f}, "
            f"--decimal comma as {readings['comma'].normalize():f}"
        )
    if meanings:
        value = meanings.pop()
        if 0 <= value <= _LARGEST and value == value.to_integral_value():
            return int(value)
        fault = "negative" if value < 0 else "above the limit of 10^15" if value > _LARGEST else "fractional"
    elif _is_missing(cell):
        fault = "NaN or missing" if _NAN.fullmatch(cell) else "infinite"
    elif readings:
        fault = f"not a number with a decimal {mark}"
    else:
        fault = "not a number" + " (if it heads the column, pass it to --column)" * cell[0].isalpha()
    raise UserError(f"{_quote(cell)} is {fault}: counts are whole numbers, 0 or more")


def _quote(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:39] + "…")
