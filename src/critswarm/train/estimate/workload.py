"""One group of scripted episodes, whose turns are counted by an estimate or redone in a benchmark."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from critswarm.config.scenario import Scenario
from critswarm.rollout.setup import Setup
from critswarm.swarm.credit.advantages import group_advantages
from critswarm.swarm.credit.assign import Credited, assign_credit, for_measuring, let_talk_run_on
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode
from critswarm.swarm.policies.scripted import teacher
from critswarm.swarm.policies.tokens import Demonstrator
from critswarm.swarm.rules import Rules
from critswarm.tasks.turns import Policy, Reply, View
from critswarm.train.batch import build_batch

Score = Callable[[Sequence[View]], object]
"""Does the work of finding these views' gate logits."""
Write = Callable[[Sequence[View], Sequence[Reply]], object]
"""Does the work of sampling these replies."""


class Workload:
    """The work of one training step. A script decides the turns, so they don't depend on any model."""

    def __init__(self, setup: Setup, scenario: Scenario, relay_rate: float, run_on: bool = False) -> None:
        """With `run_on` the episodes are measured: their talk runs on after the report, as part of credit."""
        self.setup = setup
        self._run_on = run_on
        self._task = setup.task([scenario], ("bench",), held_out=False)
        script = Demonstrator(setup.script(teacher(relay_rate)), setup.transcript)
        self._rollout = _Recorder(script)
        self._credit = _Recorder(script)
        self.episodes = self._play(self._rollout)
        group = self._assign_credit(self._credit)
        self.turns = [turn for credited in group for turn in credited.whole.episode.all_turns()]
        advantages = group_advantages(group, setup.config.credit)
        self.batch = build_batch([group], [advantages], setup.transcript, setup.config, total_loss=True)

    def rollout(self, score: Score, write: Write) -> None:
        """Play the episodes again, with `score` and `write` doing the model's work at each step."""
        self._play(self._rollout.rerun(score, write))

    def counterfactuals(self, score: Score) -> None:
        """Find the causal edges again, with `score` doing the work of each counterfactual gate."""
        self._assign_credit(self._credit.rerun(score, lambda views, replies: None))

    def _play(self, policy: Policy) -> list[Episode]:
        config = self.setup.config
        rules = Rules.of(config)
        episodes = [
            Episode(self._task, rules, ("bench", member)) for member in range(config.train.group_size)
        ]
        play(episodes, policy)
        return episodes

    def _assign_credit(self, policy: Policy) -> list[Credited]:
        settings = for_measuring(self.setup.config.credit, counterfactual=False)
        size = len(self.episodes)
        all_edges = [self._run_on or member < settings.all_edges_share * size for member in range(size)]
        credited = assign_credit(self.episodes, policy, settings, self.setup.similarity, all_edges)
        return let_talk_run_on(credited, policy, settings) if self._run_on else credited


@dataclass
class _Recorder:
    """A script that keeps its answers to each call."""

    script: Policy
    logits: list[list[float]] = field(default_factory=list)
    written: list[list[Reply]] = field(default_factory=list)

    def prepare(self, views: Sequence[View]) -> list[View]:
        return self.script.prepare(views)

    def gates(self, views: Sequence[View]) -> list[float]:
        self.logits.append(self.script.gates(views))
        return self.logits[-1]

    def replies(self, views: Sequence[View], speak: Sequence[bool]) -> list[Reply]:
        self.written.append(self.script.replies(views, speak))
        return self.written[-1]

    def rerun(self, score: Score, write: Write) -> Policy:
        return _Rerun(self.script, score, write, iter(self.logits), iter(self.written))


@dataclass(frozen=True)
class _Rerun:
    """A policy that has `score` and `write` do the work, and then answers as the script did."""

    script: Policy
    score: Score
    write: Write
    logits: Iterator[list[float]]
    written: Iterator[list[Reply]]

    def prepare(self, views: Sequence[View]) -> list[View]:
        return self.script.prepare(views)

    def gates(self, views: Sequence[View]) -> list[float]:
        if views:
            self.score(views)
        return next(self.logits)

    def replies(self, views: Sequence[View], speak: Sequence[bool]) -> list[Reply]:
        replies = next(self.written)
        self.write(views, replies)
        return replies
