"""Tasks in which agents are given nothing at the start, and must find their news by reading.

Such a family can do more than the protocol asks, and probes, demonstrations and controls make use of it.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from critswarm.tasks.actions import Read
from critswarm.tasks.protocols import Env, TaskFamily
from critswarm.tasks.situations import Situations

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Holding:
    """A text that one agent has, or can find."""

    agent: int
    kind: str
    """The family's word for it."""
    text: str
    parts: tuple[str, ...] = ()
    """The parts of the answer that it speaks of."""
    window: int | None = None
    """Where in the agent's text it lies."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    """A task as it is shown to people, by `critswarm task` and in a replay. No agent sees this."""

    holdings: Sequence[Holding]
    answer: Mapping[str, str] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    caption: str = ""
    """The sizes, in words."""


class SearchEnv(Env):
    """An episode in which each agent has a text of its own to search."""

    @abstractmethod
    def outline(self) -> Outline: ...

    @abstractmethod
    def finders(self) -> set[int]:
        """The agents whose text holds a part of the answer."""

    @abstractmethod
    def hits(self, agent: int, read: Read, news_only: bool = False) -> list[Read]:
        """The reads that would find something, in place of a blind one. A search by content gets none.

        With `news_only`, they are those that find what the question asks for.
        """

    @abstractmethod
    def swap(self, a: int, b: int) -> None:
        """Let two agents trade their texts."""


class SearchFamily(TaskFamily[T]):
    """A family whose envs are `SearchEnv`s."""

    @abstractmethod
    def merged_probe_seed(self, task: T) -> tuple[T, Sequence[int]]:
        """As `probe_seed`, with every finder speaking, since a policy may treat merged news differently."""

    @abstractmethod
    def situations(self) -> Situations[T]:
        """The kinds of turn that the task knows, such as a finding or a decoy."""


def situations_in(family: TaskFamily[T]) -> Situations[T]:
    """The family's own situations, or else those that any task has."""
    return family.situations() if isinstance(family, SearchFamily) else Situations()
