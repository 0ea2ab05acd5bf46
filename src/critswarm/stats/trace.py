"""A causal graph of broadcasts, held in arrays so that a million of them are cheap to measure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from critswarm.stats.trace_lines import tabulate

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Trace:
    """Episodes, broadcasts and edges, each numbered from 0."""

    # One entry per episode. A degree of 0 means that the trace doesn't give it.
    agents: Ints
    degree: Ints
    # One entry per broadcast. `agent` is below its episode's `agents`.
    episode: Ints
    agent: Ints
    step: Ints
    leaf: Flags
    censored: Flags
    # One entry per edge.
    parent: Ints
    child: Ints

    def __len__(self) -> int:
        return len(self.step)

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, Any]]) -> Self:
        """Check and index dicts in the trace-line format. A refusal counts them from 1."""
        return cls(**tabulate(enumerate(records, 1), "record"))

    @classmethod
    def from_lines(cls, lines: Iterable[tuple[int, object]]) -> Self:
        """The same for the (line number, parsed JSON) pairs of a file."""
        return cls(**tabulate(lines, "line"))

    @classmethod
    def join(cls, traces: Sequence[Self]) -> Self:
        """One trace with the episodes of all, kept apart."""
        if not traces:
            return cls.from_records([])
        episodes = np.cumsum([0] + [len(trace.agents) for trace in traces])
        broadcasts = np.cumsum([0] + [len(trace) for trace in traces])
        offsets = {"episode": episodes, "parent": broadcasts, "child": broadcasts}
        columns: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            parts = [getattr(trace, name) for trace in traces]
            if name in offsets:
                parts = [part + offset for part, offset in zip(parts, offsets[name], strict=False)]
            columns[name] = np.concatenate(parts)
        return cls(**columns)
