"""`critswarm calibrate`: the verdict's record on processes of known regime."""

from typing import Annotated, Any

import typer

from critswarm.cli.console import JsonFlag, out, print_json
from critswarm.errors import UserError


def calibrate(
    repeats: Annotated[int, typer.Option(min=1, help="Simulated samples per row.")] = 100,
    only: Annotated[str, typer.Option(help="Run only the conditions whose name contains this text.")] = "",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Count the verdicts on simulated processes of known regime, as a Markdown table. Takes minutes."""
    from critswarm.stats.reference.calibration import calibrate_cell, calibration_cells
    from critswarm.stats.verdict import VERDICTS

    cells = [cell for cell in calibration_cells() if only.casefold() in cell.condition.casefold()]
    if not cells:
        names = "; ".join(dict.fromkeys(cell.condition for cell in calibration_cells()))
        raise UserError(f"no condition contains {only!r}. The conditions are: {names}")
    rows = (calibrate_cell(cell, repeats, seed) for cell in cells)
    if as_json:
        print_json({"repeats": repeats, "seed": seed, "cells": list(rows)})
        return
    out.print(_line("Condition", "True m", "Measured m", "D", *VERDICTS))
    out.print("|---|" + "--:|" * 7)
    for row in rows:
        estimates = (_mean(row["branching_ratio"]), _mean(row["growth_exponent"]))
        out.print(_line(row["condition"], f"{row['m']:g}", *estimates, *row["verdicts"].values()))


def _line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _mean(spread: dict[str, Any] | None) -> str:
    if not spread:
        return "–"
    return f"{spread['mean']:z.2f}" + ("" if spread["sd"] is None else f" ± {spread['sd']:.2f}")
