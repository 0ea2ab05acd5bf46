"""`critswarm measure`: bring a stored run's measurements up to what the settings ask for."""

from critswarm.cli.console import JsonFlag, Overrides, RunPath, print_json
from critswarm.cli.display import display
from critswarm.cli.summary import show_summary


def measure(run: RunPath, overrides: Overrides = None, as_json: JsonFlag = False) -> None:
    """Measure a run further, to totals such as eval.tasks=1000, and update its summary and report."""
    from critswarm.evaluate.further import measure_run

    with display() as progress:
        summary = measure_run(run, overrides or [], progress)
    if as_json:
        print_json({"run": str(run), "report": str(run / "report.html"), **summary})
    else:
        show_summary(summary, run)
