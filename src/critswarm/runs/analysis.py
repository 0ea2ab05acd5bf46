"""Both verdicts for a run, from the traces in its folder."""

from collections.abc import Mapping
from typing import Any

from critswarm.runs.folder import RunFolder
from critswarm.runs.traces import read_trace
from critswarm.stats.analysis import analyze
from critswarm.stats.verdict import calibrated_verdict


def analyze_run(
    run: RunFolder, policies: Mapping[str, Any], *, bootstrap: int, seed: int, references: bool = True
) -> dict[str, Any]:
    """`policies` is the run's final evaluation, which the first classic criterion needs."""
    probes, merged = (
        read_trace(path) if path.exists() else None
        for path in map(run.trace, ("probes", "probes-all-fragments"))
    )
    result = analyze(
        read_trace(run.trace("eval")),
        probes=probes,
        efficiency=(policies["trained"]["efficiency"], policies["no_comm"]["efficiency"]),
        bootstrap=bootstrap,
        seed=seed,
        references=references,
    )
    return {**result, "all_fragments": None if merged is None else calibrated_verdict(merged, seed=seed)}
