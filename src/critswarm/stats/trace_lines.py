"""The rules of the trace-line format: check each line, then resolve the parents."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from critswarm.errors import UserError

TRACE_VERSION = 1

_REQUIRED = ("episode", "agents", "id", "agent", "step", "parents")
_MAX_STEP = 2**53
_MAX_AGENTS = 10**9


@dataclass(slots=True)
class _Episode:
    index: int
    agents: int
    first_line: int
    degree: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    speakers: dict[str, int] = field(default_factory=dict)


def tabulate(lines: Iterable[tuple[int, object]], unit: str) -> dict[str, Any]:
    """The columns of a `Trace`. `unit` is what a refusal calls the numbered things."""
    table = _Table(unit)
    for number, record in lines:
        try:
            table.add(number, record)
        except UserError as error:
            raise UserError(f"{unit} {number}: {error}") from None
    return table.columns()


class _Table:
    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.episodes: dict[str, _Episode] = {}
        self.numbers: list[int] = []
        self.episode: list[int] = []
        self.agent: list[int] = []
        self.step: list[int] = []
        self.leaf: list[bool] = []
        self.censored: list[bool] = []
        self.parent_ids: list[str] = []
        self.child: list[int] = []

    def add(self, number: int, record: object) -> None:
        if not isinstance(record, dict | Mapping):
            raise UserError(f"expected one JSON object per broadcast, found {_shown(record)}")
        _check_version(record.get("version"))
        if missing := [key for key in _REQUIRED if key not in record]:
            raise UserError(f"missing {', '.join(missing)}; a broadcast needs {', '.join(_REQUIRED)}")
        episode = self._episode_of(record, number)
        row, name = len(self.numbers), _name(record["id"], "id")
        if (earlier := episode.rows.setdefault(name, row)) != row:
            where = f"{self.unit} {self.numbers[earlier]}"
            raise UserError(f"repeated id {_shown(name)}: {where} has it in the same episode")
        agent = episode.speakers.setdefault(_name(record["agent"], "agent"), len(episode.speakers))
        if agent >= episode.agents:
            raise UserError(
                f"agent {_shown(record['agent'])} makes {agent + 1} different speakers "
                f"in an episode whose agents is {episode.agents}"
            )
        if not isinstance(parents := record["parents"], list | tuple):
            raise UserError(f"parents must be a list of ids, [] for a root, not {_shown(parents)}")
        for parent in dict.fromkeys([_name(parent, "a parent") for parent in parents]):
            self.parent_ids.append(parent)
            self.child.append(row)
        self.numbers.append(number)
        self.episode.append(episode.index)
        self.agent.append(agent)
        self.step.append(_whole(record["step"], "step", 0, _MAX_STEP))
        self.leaf.append(_flag(record.get("leaf"), "leaf"))
        self.censored.append(_flag(record.get("censored"), "censored"))

    def _episode_of(self, record: Mapping[str, Any], number: int) -> _Episode:
        name = _name(record["episode"], "episode")
        agents = _whole(record["agents"], "agents", 1, _MAX_AGENTS)
        episode = self.episodes.get(name)
        if episode is None:
            episode = self.episodes[name] = _Episode(len(self.episodes), agents, number)
        elif episode.agents != agents:
            raise UserError(
                f"agents is {agents}, but {self.unit} {episode.first_line} gives episode {_shown(name)} "
                f"{episode.agents}; every episode needs a name of its own"
            )
        if (given := record.get("degree")) is not None:
            degree = _whole(given, "degree", 0, agents - 1)
            if episode.degree not in (0, degree):
                raise UserError(f"degree is {degree}, but episode {_shown(name)} has {episode.degree}")
            episode.degree = degree
        return episode

    def columns(self) -> dict[str, Any]:
        episodes = list(self.episodes.values())
        parents = []
        for name, child in zip(self.parent_ids, self.child, strict=True):
            parent = episodes[self.episode[child]].rows.get(name)
            if parent is None or self.step[parent] >= self.step[child]:
                raise self._bad_parent(name, parent, child)
            parents.append(parent)
        whole = {
            "agents": [episode.agents for episode in episodes],
            "degree": [episode.degree for episode in episodes],
            "episode": self.episode,
            "agent": self.agent,
            "step": self.step,
            "parent": parents,
            "child": self.child,
        }
        flags = {"leaf": np.array(self.leaf, dtype=bool), "censored": np.array(self.censored, dtype=bool)}
        return {key: np.array(values, dtype=np.int64) for key, values in whole.items()} | flags

    def _bad_parent(self, name: str, parent: int | None, child: int) -> UserError:
        where = f"{self.unit} {self.numbers[child]}"
        if parent is None:
            episode = _shown(list(self.episodes)[self.episode[child]])
            return UserError(f"{where}: unknown parent {_shown(name)}: episode {episode} has no such id")
        return UserError(
            f"{where}: parent {_shown(name)} ({self.unit} {self.numbers[parent]}, step {self.step[parent]}) "
            f"is no earlier than its child (step {self.step[child]})"
        )


def _check_version(version: object) -> None:
    if version is not None and (number := _whole(version, "version", 1, _MAX_STEP)) > TRACE_VERSION:
        raise UserError(
            f"trace format version {number} is newer than version {TRACE_VERSION}, "
            "which this critswarm reads; upgrade critswarm"
        )


def _as_int(value: object) -> int | None:
    if type(value) is int:
        return value
    # Data-frame exports write 3 as 3.0. Past 2^53 a float no longer says which integer it was.
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= _MAX_STEP else None
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None


def _whole(value: object, key: str, least: int, most: int) -> int:
    number = _as_int(value)
    if number is None or number < least:
        raise UserError(f"{key} must be a whole number, {least} or more, not {_shown(value)}")
    if number > most:
        raise UserError(f"{key} must be at most {most:,}, not {_shown(value)}")
    return number


def _name(value: object, key: str) -> str:
    if isinstance(value, str):
        return value
    if (number := _as_int(value)) is None:
        raise UserError(f"{key} must be a string or a whole number, not {_shown(value)}")
    return str(number)


def _flag(value: object, key: str) -> bool:
    if value is None or value in (False, True):
        return bool(value)
    raise UserError(f"{key} must be true or false, not {_shown(value)}")


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= 60 else text[:59] + "…"
