"""One group of scripted episodes, which every contender then works through turn for turn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from critswarm.backends.protocols import Batch
from critswarm.config.scenario import Scenario
from critswarm.credit.assign import Credited, assign_credit
from critswarm.swarm.driver import play
from critswarm.swarm.episode import Episode
from critswarm.swarm.model_policy import Demonstrator
from critswarm.swarm.rules import Rules
from critswarm.swarm.scripted import teacher
from critswarm.swarm.turns import Policy, Reply, View
from critswarm.train.batch import build_batch
from critswarm.world import World

Score = Callable[[Sequence[View]], object]
Write = Callable[[Sequence[View], Sequence[Reply]], object]


class Workload:
    """A script decides the turns, so they don't depend on how well a model has been trained."""

    def __init__(self, world: World, scenario: Scenario, relay_rate: float) -> None:
        self.world, self._task = world, world.task([scenario], "train", ("bench",))
        script = Demonstrator(teacher(relay_rate), world.transcript)
        self._rollout, self._credit = _Recorder(script), _Recorder(script)
        self.episodes = self._play(self._rollout)
        self.batch: Batch = build_batch([self._assign(self._credit)], world.transcript, world.config, True)
        self.turns = [turn for episode in self.episodes for own in episode.turns for turn in own]

    def rollout(self, score: Score, write: Write) -> None:
        """Play the episodes again, with a contender doing the model's work at each step."""
        self._play(self._rollout.rerun(score, write))

    def counterfactuals(self, score: Score) -> None:
        self._assign(self._credit.rerun(score, lambda views, replies: None))

    def _play(self, policy: Policy) -> list[Episode]:
        config = self.world.config
        rules = Rules.of(config)
        episodes = [Episode(self._task, rules, ("bench", g)) for g in range(config.train.group_size)]
        play(episodes, policy)
        return episodes

    def _assign(self, policy: Policy) -> list[Credited]:
        world = self.world
        size = len(self.episodes)
        whole = [number < world.config.credit.all_edges_share * size for number in range(size)]
        return assign_credit(self.episodes, policy, world.matcher, world.config, whole, counterfactual=False)


@dataclass
class _Recorder:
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
        return _Rerun(self.script.prepare, score, write, iter(self.logits), iter(self.written))


@dataclass(frozen=True)
class _Rerun:
    """Has the work done, and then answers as the script did."""

    prepared: Callable[[Sequence[View]], list[View]]
    score: Score
    write: Write
    logits: Iterator[list[float]]
    written: Iterator[list[Reply]]

    def prepare(self, views: Sequence[View]) -> list[View]:
        return self.prepared(views)

    def gates(self, views: Sequence[View]) -> list[float]:
        if views:
            self.score(views)
        return next(self.logits)

    def replies(self, views: Sequence[View], speak: Sequence[bool]) -> list[Reply]:
        self.write(views, replies := next(self.written))
        return replies
