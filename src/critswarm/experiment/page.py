"""Write a study's table and its page, from its results alone."""

from collections.abc import Mapping
from pathlib import Path

from critswarm.experiment.figures import figures
from critswarm.experiment.results import Results
from critswarm.experiment.summary import Row
from critswarm.experiment.tables import as_csv, tables
from critswarm.report.page import fill
from critswarm.runs.files import write_file


def write_page(results: Results, summary: Mapping[str, list[Row]], out: Path) -> None:
    write_file(out / "table.csv", "\ufeff" + as_csv(summary["variants"]))
    page = fill(
        "study.html",
        ("page.js",),
        results=results,
        ended=sum(len(entry.runs) for entry in results.variants.values()),
        planned=sum(len(entry.seeds) for entry in results.variants.values()),
        tables=tables(results, summary),
        figures=figures(results, summary),
    )
    write_file(out / "study.html", page)
