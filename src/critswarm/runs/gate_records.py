"""The shapes of what a run stores about its gate: the key `gate` of summary.json, and turns.jsonl.

Both cover the turns up to the report, which are those that training sees. The last call has no gate.
"""

from typing import Literal, NotRequired, TypedDict


class PooledMean(TypedDict):
    """A mean over `count` turns or edges. Its 95% interval is over episodes, if enough of them had any."""

    value: float
    low: float | None
    high: float | None
    count: int


class SituationResult(TypedDict):
    """The probability of speaking in one kind of turn. It is None for a policy that met no such turn."""

    name: str
    meaning: str
    trained: PooledMean | None
    untrained: PooledMean | None
    """In the turns of its own episodes."""
    untrained_same_turns: PooledMean | None
    """The untrained gate, shown the trained swarm's turns. No change in the mix of turns can move the gap."""
    logit_change: PooledMean | None
    """The trained ℓ less the untrained one, in those turns. A mere bias would be alike in every situation."""


class GateSummary(TypedDict):
    """How readily the gate opens in each situation, before and after training."""

    episodes: int
    """Of each policy."""
    situations: list[SituationResult]
    """A turn counts under the first that applies to it."""
    slept_share: PooledMean | None
    """Of the trained swarm's causal edges: those that rest only on "the agent would have slept"."""


class TurnRecord(TypedDict):
    """A line of turns.jsonl: one agent's gate in one step, whether it opened or not."""

    policy: Literal["trained", "untrained"]
    episode: int
    agent: int
    step: int
    situation: str
    logit: float | None
    """ℓ. It is None where it is infinite, as a script's can be."""
    probability: float
    """That the gate opens, given its threshold, temperature and bias."""
    spoke: bool
    untrained_logit: NotRequired[float | None]
    """In a turn of the trained swarm: what the untrained policy makes of the same context."""
    untrained_probability: NotRequired[float]
