"""Count the tokens that a paid service is asked for, and stop before a cap."""

from collections import Counter
from collections.abc import Callable, Mapping

from critswarm.errors import Paused

KINDS = ("prefill_tokens", "sampled_tokens", "trained_tokens")


class Meter:
    """Tokens are charged before they are sent, so that a kill cannot hide any."""

    def __init__(self, cap: int, spent: Mapping[str, int] | None = None) -> None:
        """A `cap` of 0 is none. `spent` is what earlier processes used on the same run."""
        self._cap = cap
        self.totals = {kind: (spent or {}).get(kind, 0) for kind in KINDS}
        self.record: Callable[[Mapping[str, int]], None] = lambda totals: None
        self._recent = Counter[str]()

    def require(self, tokens: int) -> None:
        if self._cap and (spent := sum(self.totals.values())) + tokens > self._cap:
            raise Paused(
                f"tinker.max_tokens = {self._cap:,} is reached: {spent:,} tokens are spent, and the next "
                f"requests may need {tokens:,}. To go on, raise it in the same command. A check or a "
                "measurement that was under way starts again, so leave room for all of it"
            )

    def charge(self, **tokens: int) -> None:
        """A negative count gives back what was charged and not used."""
        self.require(sum(tokens.values()))
        self._recent.update(tokens)
        for kind, count in tokens.items():
            self.totals[kind] += count
        self.record(self.totals)

    def take(self) -> dict[str, int]:
        """The counts since the last call, and the run's total."""
        recent, self._recent = self._recent, Counter()
        return {kind: recent[kind] for kind in KINDS} | {"total_tokens": sum(self.totals.values())}
