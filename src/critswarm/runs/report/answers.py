"""The report's opening: four questions, each answered no more strongly than the numbers allow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from critswarm.runs.records import PolicyResult, RunSummary, Sweep, SweepPoint
from critswarm.runs.report import commands
from critswarm.runs.report.figure import Measure, estimate_of
from critswarm.runs.report.material import Material
from critswarm.runs.report.sweeps import crossing_sentence, sizes_sentence, unaltered
from critswarm.runs.report.wording import interval, result

_Comparison = Literal["higher", "lower", "unclear"]

_VERDICTS = {
    "critical": (
        "Yes, within the test's tolerance",
        "A broadcast causes about one more, and cascades grow with the swarm as critical ones do.",
    ),
    "subcritical": ("No: it is subcritical", "A broadcast causes less than one more, so news dies out."),
    "supercritical": (
        "No: it is supercritical",
        "A broadcast causes more than one more, so news floods the swarm.",
    ),
    "inconclusive": ("The data cannot say", "The calibrated verdict is inconclusive."),
}
"""Each verdict's headline and meaning."""
_TRAINING = {
    "higher": "Training raised it",
    "lower": "Training lowered it",
    "unclear": "The two intervals overlap",
}
_TALKING = {
    "higher": "Talking helped",
    "lower": "Talking did harm",
    "unclear": "Talking was not shown to help",
}
_LEAST_EFFICIENCY_GAP = 0.01
"""When every task is solved, E's interval has no width, and a trifle would part two of them."""
_FINER_STEP = 0.3
"""How far from the critical point a second sweep is told to look."""


@dataclass(frozen=True)
class Answer:
    """A few words, the reasons for them, and the command that would settle an open question."""

    headline: str
    text: str
    """Each line is a paragraph."""
    command: str = ""


def with_sweep(summary: RunSummary, sweeps: Sequence[Sweep]) -> RunSummary:
    """The summary with its own sweep, or else with the newest of the same swarm under the same faults."""
    if summary.get("sweep") or summary.get("measured_with"):
        return summary
    return {**summary, "sweep": next(filter(unaltered, sweeps), None)}


def answers(material: Material) -> dict[str, Answer]:
    return {
        "Did the swarm solve the task?": solved(material),
        "Is it critical?": critical(material),
        "Did criticality help?": helped(material),
        "How sure are we?": certainty(material),
    }


def solved(material: Material) -> Answer:
    """Held-out success, beside the warm start's."""
    if material.config is None:
        text = "It records who caused whom to speak, and not what the swarm answered."
        return Answer("A trace does not say", text)
    if material.summary is None:
        text = "The final evaluation comes at the end of the run."
        return Answer("Not known yet", text + _latest_check(material))

    policies = material.summary["policies"]
    trained = policies["trained"]
    success = result(trained, "success")
    if material.all_or_nothing:
        text = f"It got the whole answer right in {success} of held-out tasks"
    else:
        text = f"Its mean success on held-out tasks was {success}"
    untrained = policies.get("untrained")
    if untrained:
        text += f", against {result(untrained, 'success')} before training. "
        text += _TRAINING[_compare(trained, untrained, "success")]
    return Answer(_success_headline(trained, material.all_or_nothing), f"{text}.")


def _success_headline(trained: PolicyResult, all_or_nothing: bool) -> str:
    tasks = trained["episodes"]
    if trained["success"] == 0:
        return f"No: in 0 of {tasks:,} tasks"
    if trained["success"] == 1:
        return f"Yes: in {tasks:,} of {tasks:,} tasks"
    if all_or_nothing:
        return f"In {round(trained['success'] * tasks):,} of {tasks:,} tasks"
    return f"In part: {trained['success']:.1%} over {tasks:,} tasks"


def _latest_check(material: Material) -> str:
    checked = [line for line in material.metrics if line.get("held_out")]
    if not checked:
        return ""
    line = checked[-1]
    check = line["held_out"]
    player = "the swarm" if line["phase"] else "one agent alone"
    return (
        f" At the latest check, at step {line['step']:,} in phase {line['phase']}, {player} had a success of "
        f"{result(check, 'success')} on {check['episodes']:,} held-out tasks."
    )


def critical(material: Material) -> Answer:
    """The calibrated verdict, in words."""
    if material.analysis is None:
        text = "The verdict comes from probes at the end of the run. If it was interrupted, this resumes it."
        return Answer("Not known yet", text, commands.train(material))
    headline, meaning = _VERDICTS[material.analysis["verdict"]]
    reason = f"{material.analysis['reason']} Here m is the branching ratio, and D the growth exponent."
    return Answer(headline, f"{meaning}\n{reason}")


def helped(material: Material) -> Answer:
    """Whether a sweep shows E to peak where m crosses 1."""
    if material.config is None:
        text = "That takes task results at several levels of talk, from a run's sweep."
        return Answer("A trace does not say", text)
    needs_sweep = "That takes a sweep of the gate from silence to chatter"
    if material.summary is None:
        return Answer("Not known yet", f"{needs_sweep}, once the run has ended.")
    sweep = next(filter(unaltered, material.sweeps), None)
    if sweep:
        answer = _peak_of_efficiency(material, sweep)
    else:
        answer = Answer("Not measured", f"{needs_sweep}.", commands.sweep(material))
    return replace(answer, text=answer.text + _against_silence(material.summary["policies"]))


def _against_silence(policies: Mapping[str, PolicyResult]) -> str:
    """A further paragraph, if the swarm was also played with its gate shut."""
    if "no_comm" not in policies:
        return ""
    trained = policies["trained"]
    silent = policies["no_comm"]
    text = (
        f"{_TALKING[_compare(trained, silent, 'efficiency')]}: efficiency-weighted success is "
        f"{trained['efficiency']:.3f}, against {silent['efficiency']:.3f} in silence"
    )
    if "flood" in policies:
        text += f" and {policies['flood']['efficiency']:.3f} for a script that relays all news"
    return f"\n{text}."


def _peak_of_efficiency(material: Material, sweep: Sweep) -> Answer:
    """Compare the biases next to the critical point with those further off, by their intervals of E."""
    points = sweep["points"]
    biases = [point["bias"] for point in points]
    text = f"In the sweep, {crossing_sentence(sweep)} {sizes_sentence(sweep)}"
    if not sweep["critical_bias"]:
        wider = [biases[0] - 4, biases[0] - 2, *biases, biases[-1] + 2, biases[-1] + 4]
        return Answer("The sweep cannot say", text, commands.sweep(material, wider))

    critical_bias = sweep["critical_bias"]["value"]
    below = [point for point in points if point["bias"] < critical_bias]
    exactly = [point for point in points if point["bias"] == critical_bias]
    above = [point for point in points if point["bias"] > critical_bias]
    near = below[-1:] + exactly + above[:1]
    further = below[:-1] + above[1:]

    best = max(near, key=lambda point: point["efficiency"])
    text += f" Next to that point the best efficiency-weighted success E is {_describe(best)}."
    if further:
        rival = max(further, key=lambda point: point["efficiency"])
        text += f" Further off the best is {_describe(rival)}."
        if all(_beats(rival, point) for point in near):
            return Answer("Not in this sweep: E is higher elsewhere", text)

    further_on_both_sides = len(below) > 1 and len(above) > 1
    if not (further_on_both_sides and all(_beats(best, point) for point in further)):
        return Answer("No benefit was shown", text)
    # In a coarse sweep, a bias next to the critical point can itself be far from m = 1.
    summit = [point for point in near if not _beats(best, point)]
    if all(map(_may_be_critical, summit)):
        return Answer("E peaks near the critical point", text)
    finer = {round(critical_bias + step, 2) for step in (-_FINER_STEP, 0, _FINER_STEP)}
    text += " So E has a peak, but perhaps not at m = 1."
    return Answer("The sweep is too coarse to say", text, commands.sweep(material, sorted({*biases, *finer})))


def _may_be_critical(point: SweepPoint) -> bool:
    m = point["branching_ratio"]
    return m is not None and m["low"] <= 1 <= m["high"]


def _describe(point: SweepPoint) -> str:
    m = f"m = {point['branching_ratio']['value']:.2f}" if point["branching_ratio"] else "m not measured"
    return f"{result(point, 'efficiency')}, at a bias of {point['bias']:g} ({m})"


def _beats(first: SweepPoint, second: SweepPoint) -> bool:
    return _compare(first, second, "efficiency") == "higher"


def _compare(first: PolicyResult, second: PolicyResult, measure: Measure) -> _Comparison:
    """Whether the first result's interval lies clearly above or below the second's."""
    gap = _LEAST_EFFICIENCY_GAP if measure == "efficiency" else 0

    def clearly_above(upper: PolicyResult, lower: PolicyResult) -> bool:
        floor = estimate_of(upper, measure)["low"]
        ceiling = estimate_of(lower, measure)["high"]
        return floor is not None and ceiling is not None and floor > ceiling + gap

    if clearly_above(first, second):
        return "higher"
    return "lower" if clearly_above(second, first) else "unclear"


def certainty(material: Material) -> Answer:
    """How much data the verdict rests on, and its cautions."""
    analysis = material.analysis
    if analysis is None:
        return Answer("The run has not finished", "The curves and cascades below are from training so far.")
    unit = "probes" if analysis["verdict_from"] == "probes" else "episodes"
    basis = f"The verdict rests on {sum(size['episodes'] for size in analysis['by_size']):,} {unit}"
    counts = ", ".join(f"{size['episodes']:,} at N = {size['agents']:,}" for size in analysis["by_size"])
    sentences = [f"{basis}: {counts}." if counts else f"{basis}."]
    sentences += [caution for caution in analysis["cautions"] if caution not in analysis["reason"]]

    if material.config is None:
        sentences.append("It takes the trace's causal edges as true, and assumes that the graph is random.")
        sentences.append("Brackets hold 95% intervals.")
        m = analysis["branching_ratio"]
        return Answer(f"m = {interval(m)}" if m else "Too little data", " ".join(sentences))
    if material.info and material.info["status"] == "stopped":
        sentences.append("Training stopped early, since a phase reached its cap before its criterion held.")
    sentences.append("Brackets hold 95% intervals over tasks or probes.")
    sentences.append("Another training seed may end elsewhere.")
    return Answer(f"One run, with seed {material.config.seed}", " ".join(sentences))
