"""Results go to standard output, everything else to standard error."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

# Markup is off because paths, corpus text and model output may contain square brackets.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Layers = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PRESET|FILE|key=value]...", help="Applied from left to right over the nano preset."
    ),
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[key=value]...", help="Applied over the run's own settings.")
]


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "   ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def estimate(found: Mapping[str, Any] | None, key: str = "value") -> str:
    if found is None:
        return "not measured"
    interval = "" if found["low"] is None else f" [{found['low']:z.2f}, {found['high']:z.2f}]"
    return f"{found[key]:z.2f}{interval}"
