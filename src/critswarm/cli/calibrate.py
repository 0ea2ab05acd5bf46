"""`critswarm calibrate`: the verdict's record on processes of known regime."""

from typing import Annotated

import typer

from critswarm.cli.console import MISSING, JsonFlag, out, print_json
from critswarm.errors import UserError
from critswarm.stats.results import CalibrationRow, Spread


def calibrate(
    repeats: Annotated[int, typer.Option(min=1, help="Simulated samples per row.")] = 100,
    only: Annotated[str, typer.Option(help="Run only the conditions whose name contains this text.")] = "",
    seed: Annotated[int, typer.Option(min=0, help="Seed of the simulations.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Count the verdicts on simulated processes of known regime, as a Markdown table. Takes minutes."""
    from critswarm.stats.reference.calibration import calibrate_cell, calibration_cells
    from critswarm.stats.verdict import VERDICTS

    cells = [cell for cell in calibration_cells() if only.casefold() in cell.condition.casefold()]
    if not cells:
        conditions = dict.fromkeys(cell.condition for cell in calibration_cells())
        raise UserError(f"no condition contains {only!r}. The conditions are: {'; '.join(conditions)}")

    # A generator, so that each row of the table is printed as soon as it is known.
    rows = (calibrate_cell(cell, repeats, seed) for cell in cells)
    if as_json:
        print_json({"repeats": repeats, "seed": seed, "cells": list(rows)})
        return
    numeric_columns = ["True m", "Measured m", "D", *VERDICTS, "Mean turns"]
    out.print(_markdown_row(["Condition", *numeric_columns]))
    out.print("|---|" + "--:|" * len(numeric_columns))
    for row in rows:
        out.print(_markdown_row(_cells(row)))


def _markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cells(row: CalibrationRow) -> list[str]:
    return [
        row["condition"],
        f"{row['m']:g}",
        _spread_cell(row["branching_ratio"]),
        _spread_cell(row["growth_exponent"]),
        *map(str, row["verdicts"].values()),
        f"{row['turns']['mean']:,.0f}" if row["turns"] else MISSING,
    ]


def _spread_cell(spread: Spread | None) -> str:
    if spread is None:
        return MISSING
    if spread["sd"] is None:
        return f"{spread['mean']:z.2f}"
    return f"{spread['mean']:z.2f} ± {spread['sd']:.2f}"
