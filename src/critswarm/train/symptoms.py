"""The test for each way in which training goes wrong. Each returns a warning with its remedy, or None."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.stats import binomtest

from critswarm.runs.records import Audit, StepMetrics

Steps = Sequence[StepMetrics]

_COLLAPSE_FALL = 0.3
"""The fall in success from its best that counts as a collapse."""
_SILENT_SUCCESS = 0.1
_CHATTER_GROWTH = 1.5
_CORRUPTION_RISE = 0.1
_LEAST_PRODUCTIVE_SHARE = 0.01
_LEAST_WEIGHT_SPREAD = 0.002
_LEAST_UPSTREAM_CREDIT = 0.05
_MOST_CLIPPED = 0.1


@dataclass(frozen=True)
class Level:
    """How the swarm does, as means over a window of steps."""

    success: float
    broadcasts: float
    per_agent: float
    """Broadcasts for each agent, which can be compared across swarm sizes."""
    corrupt: float

    @classmethod
    def of(cls, steps: Steps) -> "Level":
        return cls(
            success=fmean(step["success"] for step in steps),
            broadcasts=fmean(step["broadcasts"] for step in steps),
            per_agent=fmean(step["broadcasts"] / step["agents"] for step in steps),
            corrupt=fmean(step["corrupt_messages"] or 0.0 for step in steps),
        )

    def is_silent(self, best: "Level") -> bool:
        quiet = self.broadcasts < 1 or self.per_agent < best.per_agent / 4
        return quiet and self.success <= _SILENT_SUCCESS

    def has_fallen(self, best: "Level") -> bool:
        return self.success <= best.success - _COLLAPSE_FALL

    def success_against(self, best: "Level") -> str:
        return f"success is {self.success:.0%}, against {best.success:.0%} at its best"


def silence(now: Level, best: Level) -> str | None:
    if not now.is_silent(best):
        return None
    return (
        f"An episode has {now.broadcasts:.1f} broadcasts and {now.success_against(best)}. No gradient leads "
        "back from silence. Lower loss.sparsity or train.learning_rate."
    )


def chatter(now: Level, best: Level) -> str | None:
    if not (now.has_fallen(best) and now.per_agent >= _CHATTER_GROWTH * best.per_agent):
        return None
    return (
        f"An agent makes {now.per_agent:.2f} broadcasts an episode, up from {best.per_agent:.2f}, "
        f"and {now.success_against(best)}. Raise loss.sparsity, or lower the learning rate."
    )


def corruption(now: Level, best: Level) -> str | None:
    if not (now.has_fallen(best) and now.corrupt >= best.corrupt + _CORRUPTION_RISE):
        return None
    return (
        f"{now.corrupt:.0%} of messages carry a value that their sender never saw, and "
        f"{now.success_against(best)}. Raise loss.text_kl, or lower train.learning_rate."
    )


def unproductive(steps: Steps) -> str | None:
    productive = sum(sum(step["sizes"]["productive"].values()) for step in steps)
    cascades = sum(sum(step["sizes"]["all"].values()) for step in steps)
    if productive >= _LEAST_PRODUCTIVE_SHARE * cascades:
        return None
    return (
        f"{productive:,} of {cascades:,} cascades were productive in {len(steps)} steps, so the MI term has "
        "next to nothing to learn from. With loss.mi_cascades=fallback it uses all cascades meanwhile."
    )


def free_riding(steps: Steps) -> str | None:
    if any("weight_spread" not in step for step in steps):  # The oldest runs did not log it.
        return None
    spread = fmean(step["weight_spread"] for step in steps)
    if spread >= _LEAST_WEIGHT_SPREAD:
        return None
    return (
        f"The agents' weights have had a spread of {spread:.4f} for {len(steps)} steps, so helping earns "
        "nothing. credit.attribution=difference pays each agent what muting it would cost."
    )


def vanishing_credit(steps: Steps) -> str | None:
    profiles = [list(step.get("attribution_by_depth", {}).values()) for step in steps]
    shares = [profile[-1] / profile[0] for profile in profiles if profile and profile[0]]
    if not shares or fmean(shares) >= _LEAST_UPSTREAM_CREDIT:
        return None
    return (
        f"The broadcasts furthest from a leaf get {fmean(shares):.1%} of a leaf's credit. "
        "credit.attribution=sqrt dilutes it less."
    )


def mismatched(steps: Steps) -> str | None:
    """With one update a batch, a token is clipped only if the sampler and the learner disagree on it."""
    share = fmean(step.get("clip_share", 0.0) for step in steps)
    if share < _MOST_CLIPPED:
        return None
    return (
        f"{share:.0%} of tokens were clipped before any update, so the policy that is trained is not the one "
        "that played. On the local back end, try model.precision=fp32."
    )


def throttled(steps: Steps) -> str | None:
    def total(key: str) -> float:
        return sum(step.get("remote", {}).get(key, 0) for step in steps)

    if total("retries") < max(10, 0.1 * total("requests")):
        return None
    return (
        f"{total('retries'):,.0f} retries were needed for {total('requests'):,.0f} requests, "
        f"which waited {total('queue_seconds'):,.0f} s. Lower tinker.concurrency."
    )


def false_leaves(audits: Sequence[Audit]) -> str | None:
    """Whether significantly fewer than half of the cheap leaves pass the counterfactual test."""
    cheap = sum(audit["leaves"]["cheap"] for audit in audits)
    both = sum(audit["leaves"]["both"] for audit in audits)
    if not cheap or binomtest(both, cheap, alternative="less").pvalue >= 0.05:
        return None
    return (
        f"Only {both} of {cheap} cheap leaves were needed for the report, by the counterfactual test. "
        "credit.leaves=counterfactual trains on that test."
    )


def not_interchangeable(audits: Sequence[Audit]) -> str | None:
    """A sign test on the episodes whose success changed when two agents traded places."""
    lost = sum(audit["swap"]["lost"] for audit in audits)
    gained = sum(audit["swap"]["gained"] for audit in audits)
    episodes = sum(audit["swap"]["episodes"] for audit in audits)
    if lost + gained == 0 or binomtest(lost, lost + gained).pvalue >= 0.01:
        return None
    return (
        f"Swapping two shards lost {lost} and won {gained} of {episodes} episodes, so it "
        "matters who holds a shard. With model.adapters=shared all agents are alike."
    )
