"""The demonstrations that the nano model is trained on: every kind of task that a config can ask for."""

from critswarm.backends.protocols import Trajectory
from critswarm.config.checks import NANO_RELAY_RATE
from critswarm.config.load import load_config
from critswarm.config.scenario import Scenario
from critswarm.seeds import Key, generator, pick
from critswarm.swarm.transcript import Transcript
from critswarm.task.corpus import Corpus
from critswarm.task.generate import make_task
from critswarm.tokens import Tokenizer
from critswarm.train.demonstrations import demonstrate

_WINDOW, _WIDE_WINDOW = 24, 30


class Curriculum:
    def __init__(self, tokenizer: Tokenizer, prose: str, vocabulary: int) -> None:
        self._config = load_config()
        self.transcript = Transcript(tokenizer, self._config)
        self._thinking = Transcript(tokenizer, load_config(["swarm.thinking=true", "model.context=512"]))
        # Random tokens stand in for the prose of corpora that the model has never seen.
        noise = tokenizer.decode(generator("noise").integers(vocabulary, size=60_000).tolist())
        self._corpora = {
            window: [Corpus(text, tokenizer, window) for text in (prose, " ".join(noise.split()))]
            for window in (_WINDOW, _WIDE_WINDOW)
        }

    def examples(self, key: Key, progress: float) -> list[Trajectory]:
        """Early on, short episodes with many lookalikes teach copying and key matching."""
        rng = generator(*key, "curriculum")
        early = progress < 0.2
        slots = pick(rng, (2, 3, 3, 3, 4))
        agents = pick(rng, (6, 8) if early else (1, 6, 8, 8, 12, 12, 16, 16))
        window = _WIDE_WINDOW if slots == 4 or rng.random() < 0.1 else _WINDOW
        chained = not early and rng.random() < 0.2
        task_config = self._config.task.model_copy(
            update={
                "linkage": "chain" if chained else "star",
                "lookalikes": pick(rng, (6, 12)),
                "reads": "span" if not early and rng.random() < 0.03 else "query",
            }
        )
        scenario = Scenario(
            agents=agents,
            degree=0 if agents == 1 else 3 if early else pick(rng, (3, 4, 4, 5)),
            slots=slots,
            decoys=pick(rng, (0, 1) if early else (0, 1, 2, 2)),
            corpus_tokens=agents * window * int(rng.integers(30, 60)),
            budget=window * (16 if agents == 1 else agents * (slots + 1 if chained else 2)),
            max_turns=agents * 16,
        )
        corpus = self._corpora[window][int(rng.random() < 0.15)]
        task = make_task(corpus, task_config, scenario, "train", key)
        transcript = self._thinking if not early and rng.random() < 0.1 else self.transcript
        return demonstrate(task, transcript, NANO_RELAY_RATE, key)
