"""Prompt-lookup decoding: draft how a text goes on, so that one forward pass can check several tokens.

Agents mostly copy, from their instructions or from a message. A draft changes what is computed together
and never what is drawn, because each position is still sampled with its own keyed draw.
"""

from collections.abc import Sequence, Set
from itertools import takewhile

from critswarm.tokens import Tokens

_ENDINGS_OF_SAMPLES = (12, 6, 2)
_ENDINGS_OF_CONTEXT = (6, 3, 2, 1)
"""The lengths of the endings that are looked up in each."""
_ENDINGS = sorted({*_ENDINGS_OF_SAMPLES, *_ENDINGS_OF_CONTEXT}, reverse=True)
_DRAFTED_PER_MATCHED = 4
"""The longer the ending that was found, the further its continuation is likely to hold."""


class PromptLookup:
    """Drafts tokens from what followed the same ending before, in this context or in a finished sample."""

    def __init__(self) -> None:
        self._continuations: dict[Tokens, Tokens] = {}
        """From an ending to the rest of the latest sample in which it occurred."""

    def remember(self, prompt: Tokens, drawn: Tokens) -> None:
        """Keep a finished sample. Other agents share the protocol, and often the news."""
        tokens = prompt[-max(_ENDINGS_OF_SAMPLES) :] + drawn
        for position in range(len(tokens) - len(drawn), len(tokens)):
            rest = tokens[position:]
            for length in _ENDINGS_OF_SAMPLES:
                self._continuations[tokens[max(0, position - length) : position]] = rest

    def draft(self, context: Tokens, searchable: str, limit: int, stop: Set[int]) -> Tokens:
        """At most `limit` tokens. `searchable` is `as_string(context)`, or "" to use other samples alone."""
        for length in _ENDINGS:
            found = self._after(context, searchable, length)
            if found:
                is_a_guess = not searchable and length == min(_ENDINGS_OF_SAMPLES)
                trusted = found[: min(limit, 1 if is_a_guess else _DRAFTED_PER_MATCHED * length)]
                # Nothing follows a stop, so it need not be computed.
                return tuple(takewhile(lambda token: token not in stop, trusted))
        return ()

    def _after(self, context: Tokens, searchable: str, length: int) -> Tokens:
        """What last followed the context's ending of that length: in the context, or else in a sample."""
        if searchable and length in _ENDINGS_OF_CONTEXT:
            start = searchable.rfind(searchable[-length:], 0, -1)
            if start >= 0:
                return context[start + length :]
        return self._continuations.get(context[-length:], ())


def as_string(tokens: Sequence[int]) -> str:
    """A character for each token. Searching a string is far quicker than searching a tuple."""
    return "".join(map(chr, tokens))
