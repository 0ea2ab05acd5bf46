"""Build what a config describes: the corpus, the tasks, the matcher, the transcript and the back end."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

from critswarm.backends.protocols import Prompt, Sample, Sampler
from critswarm.config.paths import PLUGINS
from critswarm.config.scenario import Scenario, planned_scenarios, scenarios
from critswarm.config.schema import Config, TaskConfig
from critswarm.errors import UserError
from critswarm.plugins import Plugin
from critswarm.seeds import Key, generator, pick
from critswarm.swarm.model_policy import ModelPolicy
from critswarm.swarm.topology import CustomTopology
from critswarm.swarm.transcript import Transcript
from critswarm.swarm.turns import Policy
from critswarm.task.calibration import Calibration, calibrate
from critswarm.task.corpus import Corpus
from critswarm.task.custom import CustomTasks
from critswarm.task.generate import Task, Topology, check_window, make_task
from critswarm.task.lexicon import Split
from critswarm.task.matching import Matcher, Similarity, ngram_similarity
from critswarm.task.source import Source, load_source
from critswarm.tokens import Tokens

_LISTED_FILES = 1000
_MOST_AGENTS = 768

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Inputs:
    """The files that a config names, read but not yet tokenised or run."""

    source: Source
    plugins: dict[str, Plugin]

    @classmethod
    def read(cls, config: Config) -> "Inputs":
        named = {"task.generator": config.task.generator, "swarm.topology": config.swarm.topology}
        plugins = {key: Plugin(key, value) for key, value in named.items() if value != PLUGINS[key]}
        return cls(load_source(config.task.corpus), plugins)

    def fingerprints(self) -> dict[str, Any]:
        files = self.source.files
        return {
            "corpus_sha256": self.source.sha256,
            "corpus_files": dict(files) if len(files) <= _LISTED_FILES else {},
            "code_sha256": {key: plugin.sha256 for key, plugin in self.plugins.items()},
        }


@dataclass(frozen=True)
class World:
    config: Config
    corpus: Corpus
    transcript: Transcript
    matcher: Matcher
    calibration: Calibration
    make: Callable[[Corpus, TaskConfig, Scenario, Split, Key], Task] = make_task
    topology: Topology | None = None
    plugins: Mapping[str, Plugin] = field(default_factory=dict)

    def task(self, scenarios: Sequence[Scenario], split: Split, key: Key) -> Task:
        scenario = pick(generator(*key, "scenario"), scenarios)
        return replace(self.make(self.corpus, self.config.task, scenario, split, key), topology=self.topology)

    def policy(self, sampler: Sampler) -> ModelPolicy:
        return ModelPolicy(FiniteSampler(sampler), self.transcript, self.config.swarm.temperature)

    def spread(self, job: "Job[T, R]", policy: Policy, items: Sequence[T]) -> list[R]:
        """Play episodes, wherever the policy runs. The results are in the order of the items."""
        crew = self._crew(policy)
        return crew.spread(self, job, items) if crew else job(self, policy, items)

    def workers(self, policy: Policy) -> int:
        """How many processes share the items that are spread."""
        return crew.workers if (crew := self._crew(policy)) else 1

    def agents_at_once(self, policy: Policy) -> int:
        """A batch that overflows the cache is recomputed for every block. Most contexts stay short."""
        if not isinstance(policy, ModelPolicy):
            return _MOST_AGENTS
        return max(1, min(_MOST_AGENTS, 3 * policy.sampler.capacity // self.config.model.context))

    def _crew(self, policy: Policy) -> "Crew | None":
        """Workers play the world's own policy. Any other, such as a script, is played here."""
        if isinstance(policy, ModelPolicy) and isinstance(policy.sampler, FiniteSampler):
            sampler = policy.sampler.sampler
            if isinstance(sampler, Crew) and policy == self.policy(sampler):
                return sampler
        return None


Job = Callable[[World, Policy, Sequence[T]], list[R]]
"""Gives one result for each item, whatever other items it is given. It holds no world or policy itself."""


@runtime_checkable
class Crew(Protocol):
    """A sampler that has copies in other processes."""

    @property
    def workers(self) -> int: ...

    def spread(self, world: World, job: Job[T, R], items: Sequence[T]) -> list[R]: ...


@dataclass(frozen=True)
class FiniteSampler:
    """A gate that is NaN stays shut, so diverged weights would otherwise be measured as a quiet swarm."""

    sampler: Sampler

    @property
    def capacity(self) -> int:
        return self.sampler.capacity

    def token_logits(self, prompts: Sequence[Tokens], token: int, agents: Sequence[int] = ()) -> list[float]:
        logits = self.sampler.token_logits(prompts, token, agents)
        if not all(map(math.isfinite, logits)):
            raise UserError("the model's output is not finite: training diverged. Try a lower learning rate")
        return logits

    def generate(
        self, prompts: Sequence[Prompt], max_tokens: int, stop: Set[int], temperature: float
    ) -> list[Sample]:
        return self.sampler.generate(prompts, max_tokens, stop, temperature)


def load_world(config: Config, note: Callable[[str], None], inputs: Inputs | None = None) -> World:
    """Refuses what cannot work with this corpus and tokenizer. The cheap checks come first."""
    inputs, planned = inputs or Inputs.read(config), planned_scenarios(config)
    for text in inputs.source.notes:
        note(text)
    custom = CustomTasks(plugin) if (plugin := inputs.plugins.get("task.generator")) else None
    topology = CustomTopology(plugin) if (plugin := inputs.plugins.get("swarm.topology")) else None
    if topology:
        topology.try_out({(scenario.agents, scenario.degree) for scenario in planned})

    from critswarm.backends.hub import load_tokenizer

    tokenizer = load_tokenizer(config.model.name, config.model.trust_remote_code)
    if not custom:
        check_window(tokenizer, config.task)
    corpus = Corpus(inputs.source.text, tokenizer, config.task.window)
    if corpus.tokens < (longest := max(config.task.corpus_tokens)):
        note(
            f"The source has {corpus.tokens:,} tokens and a task has {longest:,}, "
            "so its passages are reused in shuffled order."
        )
    if unspent := _unspent_budget(config):
        note(unspent)
    matcher, calibration = calibrate(_similarity(config))
    if custom:
        matcher = replace(matcher, own=custom.matches)
        for text in custom.try_out(corpus, config.task, planned):
            note(text)
    transcript, make = Transcript(tokenizer, config), custom or make_task
    world = World(config, corpus, transcript, matcher, calibration, make, topology, inputs.plugins)
    largest = max(planned, key=lambda scenario: scenario.slots)
    transcript.check_room(world.task([largest], "train", ("check",)).question)
    return world


def _unspent_budget(config: Config) -> str | None:
    """Blind reads find records in proportion to what they cover, and a turn reads one window at most."""
    for scenario in scenarios(config) if config.task.reads == "span" else ():
        reach = min(scenario.max_turns, scenario.agents * config.swarm.max_steps) * config.task.window
        if reach < scenario.budget:
            return (
                f"The budget is {scenario.budget:,} tokens, but an episode's turns can read only {reach:,}, "
                f"which is {reach / scenario.corpus_tokens:.1%} of the corpus. Lower task.corpus_tokens, "
                "or raise swarm.turns_per_agent and swarm.max_steps."
            )
    return None


def _similarity(config: Config) -> Similarity:
    if config.task.matcher == "ngram":
        return ngram_similarity
    from critswarm.backends.local.loading import EmbeddingSimilarity

    return EmbeddingSimilarity(config.task.matcher, config.model.trust_remote_code)
