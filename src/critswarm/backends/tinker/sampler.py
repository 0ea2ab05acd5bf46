"""Generation and gate scoring on one snapshot of the weights. Identical requests are sent once."""

import hashlib
import inspect
import math
from array import array
from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import Any, TypeVar

import tinker
import torch

from critswarm.backends.protocols import Prompt, Sample
from critswarm.backends.tinker.connection import Failed
from critswarm.backends.tinker.objectives import logit_of
from critswarm.backends.tinker.service import SEEDS, Service
from critswarm.errors import Paused
from critswarm.tokens import Tokens

_REMEMBERED = 200_000
T = TypeVar("T")
R = TypeVar("R")


class TinkerSampler:
    capacity = 2**40
    """The service has the cache, so nothing here limits a batch."""

    def __init__(self, client: Any, service: Service) -> None:
        self._client, self._service = client, service
        self._answers: dict[bytes, Any] = {}

    def token_logits(self, prompts: Sequence[Tokens], token: int, agents: Sequence[int] = ()) -> list[float]:
        sequences = [(*prompt, token) for prompt in prompts]
        return self._once([_key(sequence, "score") for sequence in sequences], sequences, self._score)

    def generate(
        self, prompts: Sequence[Prompt], max_tokens: int, stop: Set[int], temperature: float
    ) -> list[Sample]:
        stops = sorted(stop)
        settings = _key(stops, max_tokens, float(temperature))
        keys = [_key(p.tokens, settings, p.seed if temperature else None) for p in prompts]
        return self._once(keys, prompts, partial(self._write, max_tokens, stops, temperature))

    def _once(self, keys: Sequence[bytes], items: Sequence[T], ask: Callable[[list[T]], list[R]]) -> list[R]:
        if len(self._answers) > _REMEMBERED:
            self._answers.clear()
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in self._answers}:
            self._answers |= zip(new, ask(list(new.values())), strict=True)
        return [self._answers[key] for key in keys]

    def _score(self, sequences: list[Tokens]) -> list[float]:
        service = self._service
        if service.scores_last_token is None:
            service.scores_last_token = self._scores_last_token(sequences[0][-1])
        options = {"prompt_logprobs_last_n": 1} if service.scores_last_token else {}
        # The SDK samples one token to get a prompt scored.
        service.meter.charge(prefill_tokens=sum(map(len, sequences)), sampled_tokens=len(sequences))
        answers = service.connection.gather([partial(self._logprobs, s, **options) for s in sequences])
        # From the end, because servers differ over whether the first token has an entry. NaN comes as None.
        last = [math.nan if answer[-1] is None else answer[-1] for answer in answers]
        return list(logit_of(torch.tensor(last, dtype=torch.float64)).tolist())

    def _scores_last_token(self, token: int) -> bool:
        """Whether both the SDK and the server can, which lets the server take the rest from its cache."""
        if "prompt_logprobs_last_n" not in inspect.signature(self._client.compute_logprobs).parameters:
            return False
        self._service.meter.charge(prefill_tokens=3, sampled_tokens=1)
        try:
            self._service.connection.gather([partial(self._logprobs, (token,) * 3, prompt_logprobs_last_n=1)])
        except Failed as error:
            if "prompt_logprobs_last_n" not in error.detail:
                raise
            return False
        return True

    def _logprobs(self, tokens: Tokens, **options: int) -> Any:
        return self._client.compute_logprobs(tinker.ModelInput.from_ints(list(tokens)), **options)

    def _write(self, most: int, stop: list[int], temperature: float, prompts: list[Prompt]) -> list[Sample]:
        def request(prompt: Prompt) -> Any:
            settings = tinker.SamplingParams(
                max_tokens=most,
                seed=prompt.seed % SEEDS,
                stop=stop or None,
                temperature=temperature,
                top_k=-1,
                top_p=1,
            )
            return self._client.sample(tinker.ModelInput.from_ints(list(prompt.tokens)), 1, settings)

        meter, allowed = self._service.meter, most * len(prompts)
        meter.charge(prefill_tokens=sum(len(prompt.tokens) for prompt in prompts), sampled_tokens=allowed)
        answers = self._service.connection.gather([partial(request, prompt) for prompt in prompts])
        drawn, stops = [answer.sequences[0] for answer in answers], set(stop)
        meter.charge(sampled_tokens=sum(len(sequence.tokens) for sequence in drawn) - allowed)
        return [_sample(sequence.tokens, sequence.logprobs, stops) for sequence in drawn]


def _sample(tokens: Sequence[int], logprobs: Sequence[float] | None, stop: Set[int]) -> Sample:
    """Cut at the first stop, in case the service took fewer of them than it was given."""
    if not tokens or logprobs is None or len(logprobs) != len(tokens):
        raise Paused("Tinker returned a sample that is empty, or lacks a log-probability for each token")
    end = next((place for place, token in enumerate(tokens, 1) if token in stop), len(tokens))
    return Sample(tuple(tokens[:end]), tuple(logprobs[:end]))


def _key(tokens: Sequence[int], *settings: object) -> bytes:
    """A digest, because whole prompts would fill the memory in a long evaluation."""
    return hashlib.blake2b(repr(settings).encode() + array("i", tokens).tobytes(), digest_size=16).digest()
