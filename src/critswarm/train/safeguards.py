"""Watch a run's metrics for the ways in which training goes wrong.

A watch is a function of the logged steps alone, so a resumed run warns exactly as an unbroken one does.
symptoms.py has each test, and its remedy.
"""

from collections import deque
from collections.abc import Iterable, Mapping

from critswarm.config.scenario import talks
from critswarm.config.schema import Config
from critswarm.runs.records import Audit, StepMetrics
from critswarm.train import symptoms
from critswarm.train.symptoms import Level

_SILENCE = "Collapse to silence"
_CHATTER = "Runaway chatter"
_CORRUPTION = "Corrupt messages"
COLLAPSES = (_SILENCE, _CHATTER, _CORRUPTION)
"""The warnings after which an earlier checkpoint is better than the latest."""

_HEALTHY_FALL = 0.15
"""A fall in success from its best that is still within the noise."""

Findings = dict[str, str | None]
"""By a safeguard's name, its warning, or None if it has nothing to say."""


class Watch:
    """The safeguards of one run. Give it each step's metrics, and it returns the step's warnings."""

    def __init__(self, config: Config, logged: Iterable[StepMetrics] = ()) -> None:
        self._config = config
        self._window = config.safeguards.window
        self._patience = config.safeguards.patience
        self._steps: deque[StepMetrics] = deque(maxlen=max(self._window, self._patience))
        self._audits: list[Audit] = []
        self._best: Level | None = None
        self._warned: set[tuple[str, int]] = set()
        for metrics in logged:
            self.take(metrics)

    def take(self, metrics: StepMetrics) -> dict[str, str]:
        """The warnings that a step brings, by name. Each is given once in a phase at most."""
        phase = metrics["phase"]
        if phase == 0 or not talks(self._config):  # Without talk, only the back end can go wrong.
            return self._not_yet_given({"Throttling": symptoms.throttled([metrics])}, phase)
        self._steps.append(metrics)
        findings = self._slow_symptoms() | self._quick_symptoms() | self._collapses()
        if "audit" in metrics:
            findings |= self._audit_symptoms(metrics["audit"])
        return self._not_yet_given(findings, phase)

    @property
    def healthy(self) -> bool:
        """Whether the latest steps do about as well as the best. It looks at few, since a fall is quick."""
        latest = self._last((self._window + 1) // 2)
        if self._best is None or not latest:
            return True
        now = Level.of(latest)
        return now.success >= self._best.success - _HEALTHY_FALL and not now.is_silent(self._best)

    def _slow_symptoms(self) -> Findings:
        """Those that count only once they have lasted `safeguards.patience` steps."""
        steps = self._last(self._patience)
        if not steps:
            return {}
        return {
            "No productive cascades": symptoms.unproductive(steps),
            "Free riding": symptoms.free_riding(steps),
        }

    def _quick_symptoms(self) -> Findings:
        steps = self._last(self._window)
        if not steps:
            return {}
        findings = {
            "Vanishing credit": symptoms.vanishing_credit(steps),
            "Throttling": symptoms.throttled(steps),
        }
        if self._config.train.updates == 1:
            findings["Sampler and learner disagree"] = symptoms.mismatched(steps)
        return findings

    def _collapses(self) -> Findings:
        steps = self._last(self._window)
        if not steps:
            return {}
        now = Level.of(steps)
        if self._best is None or now.success > self._best.success:
            self._best = now
        return {
            _SILENCE: symptoms.silence(now, self._best),
            _CHATTER: symptoms.chatter(now, self._best),
            _CORRUPTION: symptoms.corruption(now, self._best),
        }

    def _audit_symptoms(self, audit: Audit) -> Findings:
        """One audit has few episodes, so their counts are added up over the run."""
        self._audits.append(audit)
        cheap = self._config.credit.leaves == "cheap"
        return {
            "False cheap leaves": symptoms.false_leaves(self._audits) if cheap else None,
            "Agents are not interchangeable": symptoms.not_interchangeable(self._audits),
        }

    def _last(self, count: int) -> list[StepMetrics]:
        """The latest steps, or none until there are that many."""
        return list(self._steps)[-count:] if len(self._steps) >= count else []

    def _not_yet_given(self, findings: Mapping[str, str | None], phase: int) -> dict[str, str]:
        new = {name: text for name, text in findings.items() if text and (name, phase) not in self._warned}
        self._warned |= {(name, phase) for name in new}
        return new
