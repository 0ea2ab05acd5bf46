"""The policies that put a reply into tokens: a language model, and a script that demonstrates to one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from critswarm.backends.protocols import Prompt, Sample, Sampler
from critswarm.seeds import seed_of
from critswarm.swarm.actions import Action, Report, Wait, parse_action
from critswarm.swarm.scripted import Scripted
from critswarm.swarm.transcript import Draft, Transcript
from critswarm.swarm.turns import BlockKind, Reply, View

_CUES = {"message_thought": "think", "message": "send", "action_thought": "think", "action_text": "do"}


def parts(speak: bool, thinking: bool) -> list[str]:
    """The fields of a reply that are written out, in order."""
    return [
        part
        for part in _CUES
        if (speak or not part.startswith("message")) and (thinking or not part.endswith("thought"))
    ]


def _kind(part: str, action: Action) -> BlockKind:
    if part != "action_text":
        return BlockKind.BROADCAST if part == "message" else BlockKind.THINK
    if isinstance(action, Wait):
        return BlockKind.WAIT
    return BlockKind.REPORT if isinstance(action, Report) else BlockKind.READ


@dataclass(frozen=True)
class ModelPolicy:
    sampler: Sampler
    transcript: Transcript
    temperature: float

    def fit(self, view: View) -> View:
        return self.transcript.fit(view)

    def gates(self, views: Sequence[View]) -> list[float]:
        return self.sampler.token_logits([self.transcript.prompt(v) for v in views], self.transcript.speak)

    def replies(self, views: Sequence[View], speak: Sequence[bool]) -> list[Reply]:
        transcript = self.transcript
        prompts = [transcript.prompt(view) for view in views]
        drafts = [Draft(transcript, s, view.last_call) for view, s in zip(views, speak, strict=True)]
        unwritten = [parts(s, transcript.thinking) for s in speak]
        replies = [Reply(Wait(), "")] * len(views)
        # Agents are at different blocks in a round, which takes fewer rounds than one for each kind.
        while rows := [(row, todo.pop(0)) for row, todo in enumerate(unwritten) if todo]:
            for row, part in rows:
                drafts[row].cue(_CUES[part])
            requests = [
                Prompt((*prompts[row], *drafts[row].tokens), seed_of(*views[row].key, part))
                for row, part in rows
            ]
            samples = self.sampler.generate(
                requests, transcript.block_tokens, transcript.tokenizer.line_ends, self.temperature
            )
            for (row, part), sample in zip(rows, samples, strict=True):
                replies[row] = self._extend(replies[row], drafts[row], views[row], part, sample)
        return replies

    def _extend(self, reply: Reply, draft: Draft, view: View, part: str, sample: Sample) -> Reply:
        text = self.transcript.tokenizer.decode(sample.tokens).partition("\n")[0].strip()
        question = view.question
        action = parse_action(text, question.slots, question.reads) if part == "action_text" else reply.action
        draft.add(_kind(part, action), sample.tokens, sample.logprobs)
        tokens, blocks = tuple(draft.tokens), tuple(draft.blocks)
        return replace(reply, action=action, tokens=tokens, blocks=blocks, **{part: text})


@dataclass(frozen=True)
class Demonstrator:
    """A script that has the model's context limit and writes the model's tokens."""

    script: Scripted
    transcript: Transcript

    def fit(self, view: View) -> View:
        return self.transcript.fit(view)

    def gates(self, views: Sequence[View]) -> list[float]:
        return self.script.gates(views)

    def replies(self, views: Sequence[View], speak: Sequence[bool]) -> list[Reply]:
        return list(map(self._written, views, self.script.replies(views, speak)))

    def _written(self, view: View, reply: Reply) -> Reply:
        speak = reply.message is not None
        draft = Draft(self.transcript, speak, view.last_call)
        for part in parts(speak, self.transcript.thinking):
            draft.cue(_CUES[part])
            draft.add(_kind(part, reply.action), self.transcript.encode(f" {getattr(reply, part)}\n"))
        return replace(reply, tokens=tuple(draft.tokens), blocks=tuple(draft.blocks))
