"""Roll out on an engine that takes requests one by one, batches them itself and caches their prefixes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from critswarm.bench.script import CuedText, ScriptedTurn
from critswarm.rng import Key
from critswarm.tokens import Tokens


class Engine(Protocol):
    """A model behind a queue of requests. Each agent has a slot, with at most one request under way."""

    def submit(self, slot: int, prompt: Tokens, length: int, is_gate: bool = False) -> None:
        """Ask for `length` tokens after the prompt. A gate also needs their probabilities."""

    def next_finished(self) -> tuple[int, Tokens]:
        """Wait for a request to finish, and give its slot and its tokens."""

    def share(self, source: int, targets: Sequence[int]) -> None:
        """Let other slots reuse what one has computed."""


@dataclass(frozen=True)
class _Context:
    """An agent's context, as the script has it and as the engine has it.

    They differ in the blocks that the engine drew. It is sent its own, or its cache would be of no use.
    """

    scripted: Tokens = ()
    sent: Tokens = ()

    def moved_to(self, prompt: Tokens) -> "_Context":
        """The context of a later prompt of the script."""
        pairs = zip(self.scripted, prompt, strict=False)
        differences = (position for position, (old, new) in enumerate(pairs) if old != new)
        kept = next(differences, min(len(self.scripted), len(prompt)))
        return _Context(prompt, self.sent[:kept] + prompt[kept:])

    def followed_by(self, block: CuedText, drawn: Tokens) -> "_Context":
        return _Context(self.scripted + block.cue + block.text, self.sent + block.cue + drawn)


class ServedRollout:
    """One rollout on an engine. Identical prompts are computed once, and every turn draws its own blocks."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._slots: dict[Key, int] = {}
        self._contexts: dict[int, _Context] = {}

    def write(self, turns: Sequence[ScriptedTurn]) -> None:
        """Play one step of the swarm."""
        by_slot = {self._slots.setdefault(turn.speaker, len(self._slots)): turn for turn in turns}
        self._score_gates(by_slot)
        self._draw_blocks(by_slot)

    def _score_gates(self, turns: dict[int, ScriptedTurn]) -> None:
        """The first slot with each prompt computes it, and hands it to the others."""
        slots_by_prompt: dict[Tokens, list[int]] = {}
        for slot, turn in turns.items():
            slots_by_prompt.setdefault(turn.prompt, []).append(slot)

        for prompt, (first, *others) in slots_by_prompt.items():
            context = self._contexts.get(first, _Context()).moved_to(prompt)
            self._contexts.update(dict.fromkeys([first, *others], context))
            self._engine.submit(first, context.sent, length=1, is_gate=True)
        for _ in slots_by_prompt:
            self._engine.next_finished()

        for first, *others in slots_by_prompt.values():
            if others:
                self._engine.share(first, others)

    def _draw_blocks(self, turns: dict[int, ScriptedTurn]) -> None:
        """A turn asks for its next block as soon as it has the last, and waits for no other turn."""
        unwritten = {slot: list(turn.blocks) for slot, turn in turns.items()}
        for slot, blocks in unwritten.items():
            self._ask_for(slot, blocks[0])
        while any(unwritten.values()):
            slot, drawn = self._engine.next_finished()
            block = unwritten[slot].pop(0)
            if len(drawn) != len(block.text):
                raise RuntimeError(f"it drew {len(drawn)} tokens where {len(block.text)} were asked for")
            self._contexts[slot] = self._contexts[slot].followed_by(block, drawn)
            if unwritten[slot]:
                self._ask_for(slot, unwritten[slot][0])

    def _ask_for(self, slot: int, block: CuedText) -> None:
        self._engine.submit(slot, self._contexts[slot].sent + block.cue, len(block.text))
