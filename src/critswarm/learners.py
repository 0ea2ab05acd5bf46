"""Choose and load the back end that a config asks for."""

from collections.abc import Callable
from typing import Any

from critswarm.backends.protocols import Learner
from critswarm.config.schema import Config
from critswarm.task.matching import ngram_vectors


def load_learner(config: Config, note: Callable[[str], None]) -> Learner:
    from critswarm.backends.local import loading

    learner = loading.load_learner(config, note)
    return _with_reward_form(learner, config) if config.mi_form == "reward" else learner


def _with_reward_form(learner: Learner, config: Config) -> Learner:
    from critswarm.backends.local.loading import EmbeddingSimilarity
    from critswarm.backends.reward_form import RewardForm

    if config.task.matcher == "ngram":
        return RewardForm(learner, ngram_vectors, config)
    encoder = EmbeddingSimilarity(config.task.matcher, config.model.trust_remote_code)
    return RewardForm(learner, encoder.vectors, config)


def model_fingerprint(config: Config) -> dict[str, Any]:
    """Empty for a hub model that has not been downloaded."""
    from critswarm.backends.hub import model_sha256

    return {"model_sha256": sha256} if (sha256 := model_sha256(config.model.name)) else {}
