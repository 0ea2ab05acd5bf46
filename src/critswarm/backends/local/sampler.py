"""Generation and gate scoring over a cache that all agents share.

An agent's next turn, a counterfactual and a neighbour with the same instructions all find their common
prefix in the tree, so the sampler needs no notion of who is asking.
"""

from collections.abc import Iterator, Sequence, Set

import torch
from torch import Tensor

from critswarm.backends.local.attention import KVCache
from critswarm.backends.local.losses import token_logit
from critswarm.backends.local.network import Network
from critswarm.backends.local.tree import PrefixTree, Row
from critswarm.backends.protocols import Prompt, Sample
from critswarm.seeds import uniform
from critswarm.tokens import Tokens


class LocalSampler:
    def __init__(self, network: Network, capacity: int, batch_tokens: int) -> None:
        """`capacity` is the cache's size in tokens. When it is full it is emptied and refilled."""
        self.network, self._batch_tokens = network, batch_tokens
        self._cache = KVCache(capacity)
        self._hidden = torch.empty((capacity, network.width), dtype=network.dtype, device=network.device)
        self._tree = PrefixTree()
        self.computed = 0
        """Tokens that went through the model."""

    def forget(self) -> None:
        self._tree = PrefixTree()

    @torch.no_grad()
    def token_logits(self, prompts: Sequence[Tokens], token: int) -> list[float]:
        return [
            logit
            for wave in self._waves(prompts, 0)
            for logits in self._next_logits(list(wave.values()))
            for logit in token_logit(logits, token).tolist()
        ]

    @torch.no_grad()
    def generate(
        self, prompts: Sequence[Prompt], max_tokens: int, stop: Set[int], temperature: float
    ) -> list[Sample]:
        drawn: list[list[int]] = [[] for _ in prompts]
        logprobs: list[list[float]] = [[] for _ in prompts]
        for paths in self._waves([prompt.tokens for prompt in prompts], max_tokens):
            while paths:
                uniforms = [uniform(prompts[row].seed, len(drawn[row])) for row in paths]
                picks = self._pick(list(paths.values()), uniforms, temperature)
                for row, (token, logprob) in zip(list(paths), picks, strict=True):
                    drawn[row].append(token)
                    logprobs[row].append(logprob)
                    if token in stop or len(drawn[row]) == max_tokens:
                        del paths[row]
                    else:
                        paths[row] = self._tree.add((*prompts[row].tokens, *drawn[row]), paths[row])
        return [Sample(tuple(tokens), tuple(values)) for tokens, values in zip(drawn, logprobs, strict=True)]

    def _waves(self, prompts: Sequence[Tokens], growth: int) -> Iterator[dict[int, list[int]]]:
        """The prompts' paths by row, as many at a time as fit the cache with `growth` more tokens each."""
        wave: dict[int, list[int]] = {}
        for row, prompt in enumerate(prompts):
            if len(self._tree) + len(prompt) + growth * (len(wave) + 1) > self._cache.capacity:
                if wave:
                    yield wave
                wave = {}
                self.forget()
            wave[row] = self._tree.add(prompt)
        if wave:
            yield wave

    def _next_logits(self, paths: Sequence[list[int]]) -> Iterator[Tensor]:
        for rows in self._batches(self._tree.take_rows()):
            hidden, first = self.network.hidden(rows, self._cache), rows[0].path[rows[0].fresh]
            self._hidden[first : first + len(hidden)] = hidden
            self.computed += len(hidden)
        nodes = torch.tensor([path[-1] for path in paths], device=self.network.device)
        return (self.network.logits(self._hidden[part]) for part in nodes.split(self.network.logit_rows))

    def _batches(self, rows: list[Row]) -> Iterator[list[Row]]:
        start = size = 0
        for end, row in enumerate(rows, 1):
            size += len(row.path) - row.fresh * self.network.shares_prefixes
            if size >= self._batch_tokens or end == len(rows):
                yield rows[start:end]
                start, size = end, 0

    def _pick(
        self, paths: Sequence[list[int]], uniforms: list[float], temperature: float
    ) -> Iterator[tuple[int, float]]:
        """Invert each row's distribution at its own keyed draw, so the batch cannot change a sample."""
        draws = torch.tensor(uniforms, device=self.network.device).split(self.network.logit_rows)
        for logits_BV, draws_B in zip(self._next_logits(paths), draws, strict=True):
            logprobs_BV = (logits_BV / (temperature or 1)).log_softmax(-1)
            if temperature:
                cumulative_BV = logprobs_BV.exp().cumsum(-1)
                tokens_B1 = torch.searchsorted(cumulative_BV, draws_B[:, None] * cumulative_BV[:, -1:])
            else:
                tokens_B1 = logprobs_BV.argmax(-1, keepdim=True)
            yield from zip(
                tokens_B1[:, 0].tolist(), logprobs_BV.gather(1, tokens_B1)[:, 0].tolist(), strict=True
            )
