"""The trained swarm beside its controls."""

from collections.abc import Mapping

from critswarm.runs.records import PolicyResult, RunSummary
from critswarm.runs.report.figure import Figure, Measure, Series, estimate_of
from critswarm.runs.report.wording import RESULTS, policy, result

_LEAD_STYLES: dict[Measure, str] = {"success": "+z.1%", "efficiency": "+z.3f", "broadcasts": "+z.1f"}


def lead(other: PolicyResult, measure: Measure) -> str:
    """The trained swarm's result less another's, as in "+3.0 [+0.5, +5.5]". Success is in points."""
    if "difference" not in other:
        return "–"
    difference = other["difference"][measure]
    style = _LEAD_STYLES[measure]
    text = f"{difference['value']:{style}}"
    if difference["low"] is not None and difference["high"] is not None:
        text += f" [{difference['low']:{style}}, {difference['high']:{style}}]"
    return text.replace("%", "")


def paired(policies: Mapping[str, PolicyResult]) -> bool:
    """Whether the controls were compared task by task, which an earlier release did not do."""
    return any("difference" in results for results in policies.values())


def label(name: str, steps: int) -> str:
    """What a policy is called in a run of that many training steps."""
    return "this swarm" if name == "trained" and not steps else policy(name)


def brief_table(summary: RunSummary) -> list[list[str]]:
    """The table that follows the answer, with its header. It fits 80 columns, or a phone."""
    policies = summary["policies"]
    with_leads = paired(policies)
    rows = [["", "success", *(["swarm's lead"] if with_leads else []), "E", "broadcasts"]]
    for name, results in policies.items():
        success = [result(results, "success")]
        if with_leads:
            success = [f"{results['success']:.1%}", lead(results, "success")]
        unmatched = "" if results.get("matched", True) else " *"
        broadcasts = f"{results['broadcasts']:.1f}{unmatched}"
        rows.append([label(name, summary["steps"]), *success, f"{results['efficiency']:.3f}", broadcasts])
    return rows


def brief_note(policies: Mapping[str, PolicyResult]) -> str:
    """How to read `brief_table`."""
    sentences = ["Brackets hold 95% intervals."]
    if paired(policies):
        sentences = ["The lead is in points of success, paired by task, with its 95% interval."]
    sentences.append("E is efficiency-weighted success.")
    if not all(results.get("matched", True) for results in policies.values()):
        sentences.append("* Not matched to the swarm's broadcasts.")
    return " ".join(sentences)


def bar_charts(policies: Mapping[str, PolicyResult]) -> list[Figure]:
    """A chart for each held-out measure, with a bar for each policy."""
    rows = [policy(name) for name in policies]
    charts = []
    for measure, wording in RESULTS.items():
        estimates = [estimate_of(result, measure) for result in policies.values()]
        series = Series.of_estimates(measure, enumerate(estimates), "points")
        charts.append(
            Figure(
                f"controls-{measure}",
                wording.title,
                x_label="policy",
                y_label=wording.unit,
                series=[series],
                rows=rows,
            )
        )
    return charts
