"""`critswarm fit`: a power-law fit of any file of counts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from critswarm.cli.console import JsonFlag, err, out, print_json

if TYPE_CHECKING:
    from critswarm.stats.powerlaw import LikelihoodRatio, PowerLawFit


def fit(
    file: Annotated[Path, typer.Argument(help="Counts: one per line, or a column of a table.")],
    xmin: Annotated[int | None, typer.Option(help="Smallest value fitted. Estimated if not given.")] = None,
    xmax: Annotated[int | None, typer.Option(help="Upper cut-off. Larger values are left out.")] = None,
    bootstrap: Annotated[int, typer.Option(help="Simulated samples for the p-value; 0 skips it.")] = 1000,
    seed: Annotated[int, typer.Option(help="Seed of the bootstrap and the interval.")] = 0,
    column: Annotated[str | None, typer.Option(help="The column's name, or its number from 1.")] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, where 1,000 is ambiguous.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a discrete power law to a file of counts."""
    from critswarm.stats.counts import read_counts
    from critswarm.stats.powerlaw import fit_power_law

    counts = read_counts(file, column=column, decimal=decimal)
    with err.status("Fitting"):
        result = fit_power_law(counts.values, xmin=xmin, xmax=xmax, bootstrap=bootstrap, seed=seed)
    for note in counts.notes:
        err.print(note)
    if as_json:
        print_json(result.as_dict())
    else:
        out.print(_describe(result, estimated=xmin is None))


def _describe(result: "PowerLawFit", estimated: bool) -> str:
    rows = {
        "exponent": f"{result.exponent:.3f} (95% interval {result.low:.3f} to {result.high:.3f})",
        "xmin": f"{result.xmin} ({'estimated' if estimated else 'given'})",
        "xmax": "none" if result.xmax is None else str(result.xmax),
        "tail": f"{result.n_tail:,} of {result.n:,} values, over {result.decades:.2f} decades",
        "KS distance": f"{result.ks_distance:.4f}",
        "p-value": _goodness(result),
        "vs lognormal": _contest(result.lognormal),
        "vs exponential": _contest(result.exponential),
    }
    return "\n".join([*(f"{name:<16}{text}" for name, text in rows.items()), *result.notes])


def _goodness(result: "PowerLawFit") -> str:
    if result.p_value is None:
        return "skipped, so nothing here shows that a power law fits"
    value = f"{result.p_value:.3g}" if result.p_value else f"below {1 / result.bootstrap:.2g}"
    outcome = "rejected" if result.p_value < 0.1 else "not rejected"
    return f"{value} from {result.bootstrap:,} samples: a power law is {outcome} at the 0.1 level"


def _contest(test: "LikelihoodRatio") -> str:
    return f"favours {test.favours} (log-likelihood ratio {test.log_ratio:+.2f}, p = {test.p_value:.2g})"
