"""How the mutual-information estimate Î falls with the graph distance between two senders."""

from typing import Literal, NotRequired

import numpy as np
from numpy.typing import ArrayLike

from critswarm.stats.information_laws import Law, slope_of
from critswarm.stats.information_points import MIN_GROUPS, Points, pool_by_distance
from critswarm.stats.results import Estimate, ExponentialDecay, InformationDecay, PowerLawDecay

_MIN_DISTANCES = 3
"""For a law of two parameters."""
_MIN_PAIRS = 20
_ROUNDING_ERROR = 1e-9
_HEADLINES = {
    "decay": "Î falls with distance",
    "no decay": "No decay of Î was found",
    "rise": "Î rises with distance",
}
_COMPARISONS: dict[tuple[bool, bool], tuple[Literal["power law", "exponential", "neither"], str]] = {
    (True, True): ("neither", "The intervals allow both laws."),
    (True, False): ("power law", "The intervals allow a power law, and no exponential."),
    (False, True): ("exponential", "The intervals allow an exponential, and no power law."),
    (False, False): ("neither", "The intervals allow neither law."),
}
"""By whether any power law, and any exponential, passes through every point's interval."""


class InformationResult(InformationDecay):
    """The fits, with what the points' intervals show. Each further key is there if it could be measured."""

    finding: NotRequired[Literal["no information", "no decay", "decay", "rise"]]
    """Both findings with "no" mean that the intervals show none, and not that there can be none."""
    slope: NotRequired[Estimate]
    """The change in Î for each hop, along a straight line."""
    exponent: NotRequired[Estimate]
    """The power law's."""
    rate: NotRequired[Estimate]
    """The exponential's."""
    until_report: NotRequired["InformationResult"]
    """The same for the pairs that were complete at the report. The critic is trained on no later talk."""


def fit_information_decay(
    distance: ArrayLike,
    information: ArrayLike,
    pairs: ArrayLike,
    group: ArrayLike | None = None,
    seed: int = 0,
) -> InformationResult:
    """Whether Î is above 0, whether it falls, and whether as a·d^(−exponent) or as a·exp(−rate·d).

    Each entry is the mean Î of some pairs, at one distance and from one `group` of episodes. Distance 0, an
    agent following itself, has no place in a power law and is only listed. So are those with few pairs.
    """
    points = pool_by_distance(distance, information, pairs, group, seed)
    result = InformationResult(
        points=points.as_list(), power_law=None, exponential=None, favours=None, sentence=""
    )
    usable = points.where((points.distance > 0) & (points.pairs >= _MIN_PAIRS))
    bounded = usable.where(np.array([estimate is not None for estimate in usable.estimates()], dtype=bool))
    if len(bounded):
        sentences = _add_findings(result, bounded)
    elif _add_fits(result, usable):
        sentences = [
            f"Over {len(usable)} distances, {_fits_in_words(result)}",
            f"With fewer than {MIN_GROUPS} groups of episodes there are no intervals to choose between them.",
        ]
    else:
        need = f"{_MIN_PAIRS} pairs at one distance, from {MIN_GROUPS} groups of episodes or more"
        sentences = [f"Not measured: Î needs {need}."]
    result["sentence"] = " ".join(sentences)
    return result


def with_part_until_report(whole: InformationResult, part: InformationResult) -> InformationResult:
    """The result for whole cascades, with that for their pairs up to the report beside it."""
    sentence = whole["sentence"]
    if "slope" in part:
        sentence += (
            f" Up to the report, where the critic is trained, Î changes by {_in_words(part['slope'])} a hop."
        )
    return {**whole, "until_report": part, "sentence": sentence}


def _add_findings(result: InformationResult, points: Points) -> list[str]:
    """Add what these points, which all have intervals, show. Return it in words."""
    estimates = _intervals(points)
    level = f"{_in_words(estimates[0])} nats at distance {points.distance[0]:g}"
    # Asking at every distance would find information in noise at one of them.
    if max(estimates[0]["low"], points.overall()["low"]) <= _ROUNDING_ERROR:
        result["finding"] = "no information"
        return [f"No information was found: Î is {level}, and {_in_words(points.overall())} over all."]
    if len(points) == 1:
        return [f"Î is {level}. No other distance has enough pairs to compare with."]

    slope = slope_of(points)
    result["slope"] = slope
    if slope["high"] < -_ROUNDING_ERROR:
        result["finding"] = "decay"
    elif slope["low"] > _ROUNDING_ERROR:
        result["finding"] = "rise"
    else:
        result["finding"] = "no decay"
    trend = f"it is {level}, and changes by {_in_words(slope)} a hop up to distance {points.distance[-1]:g}"
    return [f"{_HEADLINES[result['finding']]}: {trend}.", *_add_laws(result, points)]


def _add_laws(result: InformationResult, points: Points) -> list[str]:
    """Add the two fits with their intervals and, if Î falls, the law that the points' intervals allow."""
    sentences = []
    # Î is a lower bound. Clearly below 0 it measures the critic's error, which no law is meant to follow.
    below_chance = points.distance[[estimate["high"] < 0 for estimate in _intervals(points)]]
    if len(below_chance):
        points = points.where(points.distance < below_chance[0])
        sentences.append(
            f"At distance {below_chance[0]:g} the critic does worse than chance, so fits end before it."
        )
    falls = result["finding"] == "decay"
    if not _add_fits(result, points):
        return [*sentences, "The distances do not settle a law."] if falls else sentences

    power_law = Law.power_law(points)
    exponential = Law.exponential(points)
    result["exponent"] = power_law.decay_interval()
    result["rate"] = exponential.decay_interval()
    if falls:
        estimates = _intervals(points)
        allowed = (power_law.can_pass_through(estimates), exponential.can_pass_through(estimates))
        result["favours"], comparison = _COMPARISONS[allowed]
        sentences += [_fits_in_words(result), comparison]
    return sentences


def _intervals(points: Points) -> list[Estimate]:
    return [estimate for estimate in points.estimates() if estimate]


def _add_fits(result: InformationResult, points: Points) -> bool:
    """Add the best curve of each law, if there are enough points and both have one."""
    if len(points) < _MIN_DISTANCES:
        return False
    power_law = Law.power_law(points).fit()
    exponential = Law.exponential(points).fit()
    if power_law is None or exponential is None:
        return False
    result["power_law"] = PowerLawDecay(
        amplitude=power_law.amplitude, exponent=power_law.decay, residual=power_law.residual
    )
    result["exponential"] = ExponentialDecay(
        amplitude=exponential.amplitude, rate=exponential.decay, residual=exponential.residual
    )
    result["favours"] = "neither"
    return True


def _in_words(estimate: Estimate) -> str:
    return "{value:z.2f} [{low:z.2f}, {high:z.2f}]".format_map(estimate)


def _fits_in_words(result: InformationResult) -> str:
    assert result["power_law"] and result["exponential"]
    exponent = f"{result['power_law']['exponent']:z.2f}"
    rate = f"{result['exponential']['rate']:z.2f}"
    if "exponent" in result:
        exponent = _in_words(result["exponent"])
        rate = _in_words(result["rate"])
    return f"Î fits a power law with exponent {exponent} or an exponential with rate {rate}."
