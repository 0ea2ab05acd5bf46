"""Build what a config describes: the corpus, the matcher, the transcript and the back end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from critswarm.backends.protocols import Learner, Sampler
from critswarm.config.scenario import Scenario, phase_scenarios
from critswarm.config.schema import Config
from critswarm.seeds import Key, generator, pick
from critswarm.swarm.model_policy import ModelPolicy
from critswarm.swarm.transcript import Transcript
from critswarm.task.calibration import Calibration, calibrate
from critswarm.task.corpus import Corpus
from critswarm.task.generate import Task, check_window, make_task
from critswarm.task.lexicon import Split
from critswarm.task.matching import Matcher, Similarity, ngram_similarity
from critswarm.task.source import load_source


@dataclass(frozen=True)
class World:
    config: Config
    corpus: Corpus
    corpus_sha256: str
    transcript: Transcript
    matcher: Matcher
    calibration: Calibration

    def task(self, scenarios: Sequence[Scenario], split: Split, key: Key) -> Task:
        scenario = pick(generator(*key, "scenario"), scenarios)
        return make_task(self.corpus, self.config.task, scenario, split, key)

    def policy(self, sampler: Sampler) -> ModelPolicy:
        return ModelPolicy(sampler, self.transcript, self.config.swarm.temperature)


def load_world(config: Config, note: Callable[[str], None]) -> World:
    """Refuses what cannot work with this corpus and tokenizer. The cheap checks come first."""
    source = load_source(config.task.corpus)
    for text in source.notes:
        note(text)

    from critswarm.backends.hub import load_tokenizer

    tokenizer = load_tokenizer(config.model.name)
    check_window(tokenizer, config.task)
    corpus = Corpus(source.text, tokenizer, config.task.window)
    if corpus.tokens < (longest := max(config.task.corpus_tokens)):
        note(
            f"The source has {corpus.tokens:,} tokens and a task has {longest:,}, "
            "so its passages are reused in shuffled order."
        )
    world = World(
        config, corpus, source.sha256, Transcript(tokenizer, config), *calibrate(_similarity(config))
    )
    largest = max(phase_scenarios(config, 1), key=lambda scenario: scenario.slots)
    world.transcript.check_room(world.task([largest], "train", ("check",)).question)
    return world


def _similarity(config: Config) -> Similarity:
    if config.task.matcher == "ngram":
        return ngram_similarity
    from critswarm.backends.local.loading import EmbeddingSimilarity

    return EmbeddingSimilarity(config.task.matcher)


def load_learner(config: Config, note: Callable[[str], None]) -> Learner:
    from critswarm.backends.local import loading

    return loading.load_learner(config, note)
