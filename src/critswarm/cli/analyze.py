"""`critswarm analyze`: the fits, the four classic criteria and the calibrated verdict."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from critswarm.cli.console import JsonFlag, err, estimate, out, print_json, table

_Result = Mapping[str, Any]
_STATES = {True: "met", False: "not met", None: "not measured"}


def analyze(
    path: Annotated[Path, typer.Argument(metavar="RUN|TRACE", help="A run folder, or a trace file.")],
    bootstrap: Annotated[
        int, typer.Option(min=0, help="Samples for each fit's p-value; 0 skips them and the fits' intervals.")
    ] = 100,
    references: Annotated[bool, typer.Option(help="Simulate how often known regimes pass.")] = True,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Say whether the cascades of a run or a trace are subcritical, critical or supercritical."""
    from critswarm.runs.analysis import analyze_source

    with err.status("Analysing"):
        result = analyze_source(path, bootstrap=bootstrap, seed=seed, references=references)
    if as_json:
        print_json(result)
    else:
        show_analysis(result)


def show_analysis(result: _Result) -> None:
    """Print what `critswarm.stats.analysis.analyze` returns."""
    source = "probes" if result["verdict_from"] == "probes" else "all cascades"
    sections = [_verdict(f"Calibrated verdict, from {source}", result)]
    if result.get("all_fragments"):
        sections.append(_verdict("The same measure on probes with all fragments", result["all_fragments"]))
    if result["task_episodes"]:
        sections.append(_verdict("The same measure on task episodes", result["task_episodes"]))
    sections += [_criteria(result), _fits(result["scaling"])]
    out.print("\n\n".join("\n".join(section) for section in sections))


def _verdict(title: str, result: _Result) -> Iterator[str]:
    yield f"{title}: {result['verdict']}"
    yield f"  {result['reason']}"
    yield from (f"  {caution}" for caution in result["cautions"] if caution not in result["reason"])
    rows = [
        ["branching ratio m", estimate(result["branching_ratio"])],
        ["growth exponent D", estimate(result["growth_exponent"])],
    ]
    yield from table(rows)
    if result["by_size"]:
        rows = [["N", "episodes", "cascades", "censored", "⟨s²⟩/⟨s⟩"]]
        for size in result["by_size"]:
            counts = [f"{size[key]:,}" for key in ("agents", "episodes", "cascades")]
            rows.append([*counts, f"{size['censored_share']:.1%}", estimate(size["moment_ratio"])])
        yield from table(rows)


def _criteria(result: _Result) -> Iterator[str]:
    yield f"Classic criteria, on productive cascades: {result['outcome']}"
    for criterion in result["criteria"]:
        title = f"{criterion['number']}. {criterion['name'].replace('_', ' ')}"
        sentence = criterion["sentence"]
        state = "" if sentence.startswith("Not measured") else f"{_STATES[criterion['met']].capitalize()}. "
        yield f"  {title}: {state}{sentence}"
        if criterion["reference"]:
            rates = (
                f"{regime} (m = {rate['m']:g}) {rate['passed']}/{rate['measured']}"
                for regime, rate in criterion["reference"].items()
            )
            yield f"     Simulated swarms that pass: {', '.join(rates)}"
    yield f"  {result['reference_note']}"
    yield "  Criteria 2 to 4 do not detect criticality in small swarms: rely on the calibrated verdict."


def _fits(scaling: _Result) -> Iterator[str]:
    yield "Fits"
    productive, everything = _column(scaling["productive"]), _column(scaling["all"])
    rows = [[name, productive[name], everything[name]] for name in productive]
    yield from table([["", "productive cascades", "all cascades"], *rows])
    for kind, measured in scaling.items():
        notes = [f"not measured: {why}." for why in measured["missing"].values()]
        notes += [f"{name} fit: {note}" for name in ("size", "duration") for note in _notes(measured[name])]
        yield from (f"  {kind.capitalize()} cascades, {note}" for note in dict.fromkeys(notes))


def _notes(fit: _Result | None) -> list[str]:
    return list(fit["notes"]) if fit else []


def _column(scaling: _Result) -> dict[str, str]:
    def cell(part: str, template: str) -> str:
        return template.format(**scaling[part]) if scaling[part] else "–"

    column = {
        "cascades (censored)": f"{scaling['cascades']:,} ({scaling['censored']:,})",
        "fitted at N": str(scaling["fitted_agents"]) if scaling["size"] else "–",
    }
    for name, symbol in (("size", "τ_s"), ("duration", "α")):
        fit = scaling[name]
        column |= {
            f"{name} exponent {symbol}": estimate(fit, "exponent") if fit else "–",
            f"{name} range": cell(name, "{xmin} to {xmax}, {decades:.2f} decades"),
            f"{name} values in range": cell(name, "{n_tail:,}"),
            f"{name} p-value": _p_value(fit),
            f"{name} vs lognormal": cell(name, "favours {lognormal[favours]}"),
            f"{name} vs exponential": cell(name, "favours {exponential[favours]}"),
        }
    return column | {
        "τ_s fitted from size 1": cell("size_from_one", "{exponent:z.2f}"),
        "γ_s": cell("relation", "{slope:z.2f}"),
        "(α−1)/(τ_s−1)": cell("relation", "{predicted:z.2f}"),
        "collapse residual": cell("collapse", "{residual:.3f} at 1/σ = {cutoff_exponent:.2f}"),
    }


def _p_value(fit: _Result | None) -> str:
    if fit is None or fit["p_value"] is None:
        return "–"
    return f"{fit['p_value']:.2g}" if fit["p_value"] else f"below {1 / fit['bootstrap']:.2g}"
