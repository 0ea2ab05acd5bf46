"""A run's traces, diagnostics and sweeps as flat rows, for data frames.

No cell holds a dict. What was not measured is None, so that its column is there all the same.
An estimate X has the columns X, X_low and X_high.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from critswarm.errors import UserError
from critswarm.runs.folder import RunFolder
from critswarm.runs.records import Diagnostics, OpenEstimate, SweepPoint
from critswarm.runs.traces import read_records, read_trace
from critswarm.stats.results import Estimate, InformationDecay, ScalingResult
from critswarm.stats.trace import TraceRecord

Row = dict[str, Any]
"""A cell for each column."""


def trace_names(folder: Path) -> list[str]:
    run = RunFolder.open(folder)
    return sorted(file.stem for file in run.path.glob("traces/*.jsonl"))


def trace_rows(folder: Path, name: str) -> list[TraceRecord]:
    """A row for each broadcast. The rows are the trace's own lines, so they can be analysed again."""
    names = trace_names(folder)
    if name not in names:
        raise UserError(f"{folder} has no trace called {name!r}. It has {', '.join(names) or 'none yet'}")
    file = RunFolder(folder).trace(name)
    read_trace(file)  # It refuses a damaged trace, and names the line at fault.
    return [cast(TraceRecord, record) for _, record in read_records(file)]


def diagnostics_rows(folder: Path) -> list[Row]:
    """A row for each diagnosis: its numbers, without the sentences and the curves."""
    return [_diagnosis_row(diagnosis) for diagnosis in RunFolder.open(folder).diagnostics()]


def sweep_rows(folder: Path) -> list[Row]:
    """A row for each point of each stored sweep, from the oldest sweep to the newest."""
    rows = []
    for name, sweep in RunFolder.open(folder).sweeps().items():
        for point in sweep["points"]:
            rows.append(
                {
                    "sweep": name,
                    "policy": sweep["policy"],
                    "steps": sweep.get("steps"),
                    "overrides": " ".join(sweep["overrides"]),
                    **_point_columns(point),
                    "agents": sweep["agents"],
                    **estimate_columns("critical_bias", sweep["critical_bias"]),
                }
            )
    return rows


def _diagnosis_row(diagnosis: Diagnostics) -> Row:
    row: Row = {"step": diagnosis["step"], "phase": diagnosis["phase"]}
    for kind, scaling in diagnosis["scaling"].items():
        row |= prefixed(kind, _scaling_columns(scaling))
    return row | prefixed("information", _information_columns(diagnosis["information"]))


def _scaling_columns(scaling: ScalingResult) -> Row:
    row = cells(scaling, "cascades", "censored", "fitted_agents")
    for name, fit in (("size", scaling["size"]), ("duration", scaling["duration"])):
        row |= prefixed(name, cells(fit, "exponent"))
        row |= prefixed(f"{name}_exponent", cells(fit, "low", "high"))
        row |= prefixed(name, cells(fit, "xmin", "xmax", "decades", "p_value"))
    row |= prefixed("size_from_one", cells(scaling["size_from_one"], "exponent"))
    row |= prefixed("relation", cells(scaling["relation"], "slope", "predicted"))
    row |= prefixed("collapse", cells(scaling["collapse"], "residual", "cutoff_exponent"))
    return row


def _information_columns(decay: InformationDecay) -> Row:
    row = cells(decay["power_law"], "exponent")
    row |= cells(decay["exponential"], "rate")
    row |= cells(decay, "favours")
    for point in decay["points"]:
        column = f"at_{point['distance']:g}"
        row |= {
            column: point["information"],
            f"{column}_low": point.get("low"),
            f"{column}_high": point.get("high"),
        }
    return row


def _point_columns(point: SweepPoint) -> Row:
    return {
        "bias": point["bias"],
        "episodes": point["episodes"],
        **_mean_columns("success", point["success"], point["success_interval"]),
        **_mean_columns("efficiency", point["efficiency"], point["efficiency_interval"]),
        **_mean_columns("broadcasts", point["broadcasts"], point["broadcasts_interval"]),
        **estimate_columns("branching_ratio", point["branching_ratio"]),
        **estimate_columns("moment_ratio", point["moment_ratio"]),
        "probes": point["probes"],
        "censored_share": point["censored_share"],
    }


def _mean_columns(name: str, mean: float, interval: list[float] | None) -> Row:
    low, high = interval or (None, None)
    return {name: mean, f"{name}_low": low, f"{name}_high": high}


def estimate_columns(name: str, estimate: Estimate | OpenEstimate | None) -> Row:
    value = estimate["value"] if estimate else None
    return {name: value, **prefixed(name, cells(estimate, "low", "high"))}


def cells(measurement: Mapping[str, object] | None, *keys: str) -> Row:
    """Some of a measurement's values, each of which is None if the measurement was not made."""
    return {key: measurement[key] if measurement else None for key in keys}


def prefixed(prefix: str, row: Row) -> Row:
    return {f"{prefix}_{column}": cell for column, cell in row.items()}
