"""`critswarm eval`."""

from collections.abc import Mapping
from typing import Any

from critswarm.cli.console import JsonFlag, Overrides, RunPath, out, print_json, table
from critswarm.cli.display import display

_NAMES = {"untrained": "warm start", "no_comm": "no communication", "flood": "flooding (scripted)"}
RESULT_COLUMNS = {"success": ".1%", "efficiency": ".3f", "broadcasts": ".1f"}


def evaluate(run: RunPath, overrides: Overrides = None, as_json: JsonFlag = False) -> None:
    """Play held-out tasks with the trained swarm, its warm start, no communication and flooding."""
    from critswarm.study.controls import compare
    from critswarm.study.stored import load_run

    with display() as progress:
        policies = compare(*load_run(run, overrides or [], progress), progress)
    if as_json:
        print_json({"policies": policies})
    else:
        show_policies(policies)


def show_policies(policies: Mapping[str, Any]) -> None:
    out.print(f"Held-out results on {policies['trained']['episodes']} tasks, with 95% intervals")
    rows = [[_NAMES.get(name, name), *result_cells(result)] for name, result in policies.items()]
    out.print("\n".join(table([["", *RESULT_COLUMNS], *rows])))


def result_cells(result: Mapping[str, Any]) -> list[str]:
    cells = []
    for key, style in RESULT_COLUMNS.items():
        bounds = ", ".join(format(bound, style) for bound in result[f"{key}_interval"] or ())
        cells.append(format(result[key], style) + (f" [{bounds}]" if bounds else ""))
    return cells
