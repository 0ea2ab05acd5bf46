"""`critswarm study`: variants × seeds, compared."""

from pathlib import Path
from typing import Annotated

import typer

from critswarm.cli.console import JsonFlag, out, print_json, print_prose, print_table
from critswarm.cli.display import display
from critswarm.errors import UserError


def study(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A study's TOML file, or its results.json.")],
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="The study's folder.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[key=value]...", help="Applied over its common settings.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="How many runs to train at once.")] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Train variants × seeds and compare them. The same command on the same folder goes on with the study."""
    from critswarm.study.left_out import missing_runs
    from critswarm.study.outcome import outcome_of
    from critswarm.study.study import study as run_study
    from critswarm.study.tables import ranking, tables

    with display() as progress:
        finished = run_study(file, overrides or [], folder, jobs, progress)
    outcome = outcome_of(finished, folder)
    if as_json:
        print_json(outcome)
    else:
        results = finished.results
        for paragraph in [*finished.summary["answer"], *missing_runs(results, finished.failed)]:
            print_prose(paragraph)
            out.print()
        for table in [ranking(results, finished.summary), *tables(results, finished.summary)]:
            if len(table.rows) > 1:
                print_prose(f"{table.title}. {table.text}")
                print_table(table.rows)
                for sentence in table.left_out:
                    print_prose(f"- {sentence}", hanging="  ")
                out.print()
        out.print("Brackets are 95% intervals over seeds, not corrected for the number of comparisons.")
        out.print(f"The page is {outcome['page']}")

    failed = outcome["failed"]
    if failed:
        name, cause = next(iter(failed.items()))
        raise UserError(f"{len(failed)} of the runs failed and are left out. The first is {name}: {cause}")
