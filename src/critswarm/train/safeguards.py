"""Watch a run's metrics for the ways in which training goes wrong, and say what to do about each.

A watch is a function of the logged steps alone, so a resumed run warns exactly as an unbroken one does.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from scipy.stats import binomtest

from critswarm.config.scenario import talks
from critswarm.config.schema import Config

Line = Mapping[str, Any]

COLLAPSES = ("Collapse to silence", "Runaway chatter", "Corrupt messages")
_WATCHED = (
    "success",
    "broadcasts",
    "agents",
    "corrupt_messages",
    "sizes",
    "weight_spread",
    "attribution_by_depth",
    "remote",
    "clip_share",
)
_FALL, _HEALTHY_FALL = 0.3, 0.15
"""Falls in success from its best: one that is a collapse, and one that is still within the noise."""


@dataclass(frozen=True)
class _Level:
    """Means over a window of steps."""

    success: float
    broadcasts: float
    per_agent: float
    corrupt: float

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "_Level":
        return cls(
            fmean(line["success"] for line in lines),
            fmean(line["broadcasts"] for line in lines),
            fmean(line["broadcasts"] / line["agents"] for line in lines),
            fmean(line["corrupt_messages"] or 0.0 for line in lines),
        )

    def is_silent(self, best: "_Level") -> bool:
        return self.success <= 0.1 and (self.broadcasts < 1 or self.per_agent < best.per_agent / 4)


class Watch:
    def __init__(self, config: Config, logged: Iterable[Line] = ()) -> None:
        self._settings, self._talks = config.safeguards, talks(config)
        self._lines: deque[Line] = deque(maxlen=max(self._settings.window, self._settings.patience))
        self._cheap = config.credit.leaves == "cheap"
        self._one_update = config.train.updates == 1
        self._best: _Level | None = None
        self._audited: Counter[str] = Counter()
        self._warned: set[tuple[str, int]] = set()
        for line in logged:
            self.take(line)

    def take(self, line: Line) -> dict[str, str]:
        """The warnings that a step brings, by name. Each is given once in a phase at most."""
        if line["phase"] == 0 or not self._talks:
            return self._new({"Throttling": _throttled([line])}, line["phase"])
        self._lines.append({key: line.get(key) for key in _WATCHED})
        if audit := line.get("audit"):
            self._audited.update({**audit["leaves"], **audit["swap"]})
        window, long = self._last(self._settings.window), self._last(self._settings.patience)
        found = {
            "No productive cascades": _unproductive(long) if long else None,
            "Free riding": _free_riding(long) if long else None,
            "Vanishing credit": _vanishing(window) if window else None,
            "Throttling": _throttled(window) if window else None,
            "Sampler and learner disagree": _mismatched(window) if window and self._one_update else None,
            **(dict(self._collapses(_Level.of(window))) if window else {}),
        }
        if audit:
            found["False cheap leaves"] = _false_leaves(self._audited) if self._cheap else None
            found["One kind of block dominates"] = _dominant(audit["gradient_norms"])
            found["Agents are not interchangeable"] = _not_interchangeable(self._audited)
        return self._new(found, line["phase"])

    @property
    def healthy(self) -> bool:
        """Whether the latest steps do about as well as the best. It looks at few, since a fall is quick."""
        latest = self._last((self._settings.window + 1) // 2)
        if not (self._best and latest):
            return True
        now = _Level.of(latest)
        return now.success >= self._best.success - _HEALTHY_FALL and not now.is_silent(self._best)

    def _last(self, steps: int) -> list[Line]:
        """Empty until there are that many."""
        return list(islice(reversed(self._lines), steps)) if len(self._lines) >= steps else []

    def _new(self, found: Mapping[str, str | None], phase: int) -> dict[str, str]:
        new = {name: text for name, text in found.items() if text and (name, phase) not in self._warned}
        self._warned |= {(name, phase) for name in new}
        return new

    def _collapses(self, now: _Level) -> Iterator[tuple[str, str]]:
        if self._best is None or now.success > self._best.success:
            self._best = now
        best, (silence, chatter, corruption) = self._best, COLLAPSES
        success = f"success is {now.success:.0%}, against {best.success:.0%} at its best"
        if now.is_silent(best):
            yield (
                silence,
                (
                    f"An episode has {now.broadcasts:.1f} broadcasts and {success}. No gradient leads "
                    "back from silence. Lower loss.sparsity or train.learning_rate."
                ),
            )
        if now.success <= best.success - _FALL and now.per_agent >= 1.5 * best.per_agent:
            yield (
                chatter,
                (
                    f"An agent makes {now.per_agent:.2f} broadcasts an episode, up from "
                    f"{best.per_agent:.2f}, and {success}. Raise loss.sparsity, or lower the learning rate."
                ),
            )
        if now.success <= best.success - _FALL and now.corrupt >= best.corrupt + 0.1:
            yield (
                corruption,
                (
                    f"{now.corrupt:.0%} of messages carry a value that their sender never saw, and "
                    f"{success}. Raise loss.text_kl, or lower train.learning_rate."
                ),
            )


def _unproductive(lines: Sequence[Line]) -> str | None:
    productive, cascades = (
        sum(count for line in lines for count in line["sizes"][kind].values())
        for kind in ("productive", "all")
    )
    if productive >= 0.01 * cascades:
        return None
    return (
        f"{productive:,} of {cascades:,} cascades were productive in {len(lines)} steps, so the MI term has "
        "next to nothing to learn from. With loss.mi_cascades=fallback it uses all cascades meanwhile."
    )


def _free_riding(lines: Sequence[Line]) -> str | None:
    if any(line["weight_spread"] is None for line in lines):
        return None
    if (spread := fmean(line["weight_spread"] for line in lines)) >= 0.002:
        return None
    return (
        f"The agents' weights have had a spread of {spread:.4f} for {len(lines)} steps, so helping earns "
        "nothing. credit.attribution=difference pays each agent what muting it would cost."
    )


def _vanishing(lines: Sequence[Line]) -> str | None:
    profiles = [list((line["attribution_by_depth"] or {}).values()) for line in lines]
    shares = [profile[-1] / profile[0] for profile in profiles if profile and profile[0]]
    if not shares or (share := fmean(shares)) >= 0.05:
        return None
    return (
        f"The broadcasts furthest from a leaf get {share:.1%} of a leaf's credit. "
        "credit.attribution=sqrt dilutes it less."
    )


def _false_leaves(audited: Counter[str]) -> str | None:
    cheap, both = audited["cheap"], audited["both"]
    if not cheap or binomtest(both, cheap, alternative="less").pvalue >= 0.05:
        return None
    return (
        f"Only {both} of {cheap} cheap leaves were needed for the report, by the counterfactual test. "
        "credit.leaves=counterfactual trains on that test."
    )


def _dominant(norms: Mapping[str, float | None]) -> str | None:
    ranked = sorted(((norm, kind) for kind, norm in norms.items() if norm), reverse=True)
    if len(ranked) < 2 or ranked[0][0] < 10 * ranked[1][0]:
        return None
    (most, kind), (second, _) = ranked[:2]
    return (
        f"The gradient of {kind} blocks is {most / second:,.0f} times that of any other kind. "
        "That is harmless if the other blocks have nothing left to learn."
    )


def _not_interchangeable(audited: Counter[str]) -> str | None:
    lost, gained = audited["lost"], audited["gained"]
    if not lost + gained or binomtest(lost, lost + gained).pvalue >= 0.01:
        return None
    return (
        f"Swapping two shards lost {lost} and won {gained} of {audited['episodes']} episodes, so it "
        "matters who holds a shard. With model.adapters=shared all agents are alike."
    )


def _mismatched(lines: Sequence[Line]) -> str | None:
    """With one update a batch, a token is clipped only if the two give it different probabilities."""
    if (share := fmean(line["clip_share"] or 0.0 for line in lines)) < 0.1:
        return None
    return (
        f"{share:.0%} of tokens were clipped before any update, so the policy that is trained is not the one "
        "that played. On the local back end, try model.precision=fp32."
    )


def _throttled(lines: Sequence[Line]) -> str | None:
    requests, retries, waited = (
        sum((line.get("remote") or {}).get(key, 0) for line in lines)
        for key in ("requests", "retries", "queue_seconds")
    )
    if retries < max(10, 0.1 * requests):
        return None
    return (
        f"{retries:,.0f} retries were needed for {requests:,.0f} requests, which waited {waited:,.0f} s. "
        "Lower tinker.concurrency."
    )
