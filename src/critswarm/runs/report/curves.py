"""A training curve for every number in metrics.jsonl."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from critswarm.runs.records import OpenEstimate, StepMetrics
from critswarm.runs.report.figure import MEASURES, Figure, PhaseSpan, Series, estimate_of, to_csv
from critswarm.runs.report.metric_names import NAMES, OPTIONAL, TOPICS, name_of
from critswarm.runs.report.wording import PHASES
from critswarm.runs.scalars import scalars

_ONLY_LINE = "training"
"""The label of a metric that is one number, and so has one line."""
_MOST_CHECKS = 40
"""With more held-out checks, their error bars would be a wall, so they are drawn in blocks as steps are."""


class Curves:
    """A run's metrics as a table, with a row for each step and a column for each number, and its figures.

    A metric with several numbers has a column for each, such as "seconds/learn". They share a figure.
    """

    def __init__(self, metrics: Sequence[StepMetrics]) -> None:
        self._metrics = metrics
        self._rows = [scalars(line) for line in metrics]
        names = dict.fromkeys(name for row in self._rows for name in row)
        self._columns = {name: np.array([row.get(name) for row in self._rows], np.float64) for name in names}
        """Each has shape (steps,), with NaN where a step had nothing to measure."""

        self._phases: list[PhaseSpan] = []
        self._phase_rows: list[slice] = []
        for phase, group in groupby(range(len(metrics)), key=lambda row: metrics[row]["phase"]):
            rows = list(group)
            self._phases.append(PhaseSpan(phase, metrics[rows[0]]["step"], metrics[rows[-1]]["step"]))
            self._phase_rows.append(slice(rows[0], rows[-1] + 1))

        self.block = math.ceil(math.sqrt(len(metrics)) / 3)
        """How many steps make one point. A longer run gets both smoother curves and more points."""

    def as_csv(self) -> str:
        names = list(self._columns)
        return to_csv([names, *(map(row.get, names) for row in self._rows)])

    def topics(self) -> dict[str, list[Figure]]:
        """The figures of each topic that has any."""
        lines = self._lines_by_metric()
        layout = {**TOPICS, "Other": [metric for metric in lines if metric not in NAMES]}
        topics = {}
        for topic, metrics in layout.items():
            figures = [self._figure(metric, lines[metric]) for metric in metrics if metric in lines]
            if figures:
                topics[topic] = figures
        return topics

    def unmeasured(self) -> list[str]:
        """The titles of the usual metrics that no step had anything to measure on."""
        measured = self._lines_by_metric()
        return [name.title for metric, name in NAMES.items() if metric not in (*measured, *OPTIONAL)]

    def _lines_by_metric(self) -> dict[str, dict[str, str]]:
        """For each metric, the column of each of its lines by the line's label."""
        lines: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for column in self._columns:
            if column in ("step", "phase") or column.startswith("held_out/"):
                continue
            metric, _, label = column.rpartition("/")
            if metric:
                lines[metric][label] = column
            else:
                lines[column][_ONLY_LINE] = column
        return lines

    def _figure(self, metric: str, lines: Mapping[str, str]) -> Figure:
        name = name_of(metric)
        title = name.title
        series = [
            replace(self._curve(label, column, tone), legend=name.line(label))
            for tone, (label, column) in enumerate(lines.items())
        ]
        checks = self._checks(metric)
        if len(checks) > _MOST_CHECKS:
            series.append(self._curve("held out", f"held_out/{metric}", len(series)))
        elif checks:
            series.append(Series.of_estimates("held out, with 95% interval", checks, "points", len(series)))
        elif len(series) == 1 and _ONLY_LINE not in lines:
            title = f"{title}: {series[0].legend}"  # A lone line gets no legend.

        # Every y axis takes in 0, and one with nothing but zeros goes up to 1.
        first_step = self._phases[0].first
        cover = [(first_step, 0)]
        values = np.concatenate([self._columns[column] for column in lines.values()])
        if not values[np.isfinite(values)].any():
            cover.append((first_step, 1))
        return Figure(
            "training-" + re.sub(r"[^a-z0-9]+", "-", metric.lower()),
            title,
            x_label="step",
            y_label=name.unit,
            series=series,
            phases=self._phases,
            cover=cover,
            subject=self._subject(),
        )

    def _subject(self) -> str:
        blocks = f"Means of {self.block} training steps, and their range. " if self.block > 1 else ""
        phases = "; ".join(f"{span.phase}, {PHASES[span.phase].lower()}" for span in self._phases)
        return f"{blocks}Phase {phases}."

    def _checks(self, metric: str) -> list[tuple[int, OpenEstimate]]:
        """The step and the estimate of each held-out check, if checks measure this metric."""
        if metric not in MEASURES:
            return []
        return [
            (line["step"], estimate_of(line["held_out"], metric))
            for line in self._metrics
            if f"{metric}_interval" in (line.get("held_out") or ())
        ]

    def _curve(self, label: str, column: str, tone: int) -> Series:
        """The mean and the range of each block of steps. No block, and no line, crosses a phase's end."""
        x: list[float] = []
        mean: list[float] = []
        low: list[float] = []
        high: list[float] = []
        for rows in self._phase_rows:
            measured = np.flatnonzero(np.isfinite(self._columns[column][rows]))
            if not len(measured):
                continue
            steps = self._columns["step"][rows][measured]
            values = self._columns[column][rows][measured]
            _, starts, counts = np.unique(measured // self.block, return_index=True, return_counts=True)
            x += [*(np.add.reduceat(steps, starts) / counts).tolist(), math.nan]
            mean += [*(np.add.reduceat(values, starts) / counts).tolist(), math.nan]
            low += [*np.minimum.reduceat(values, starts).tolist(), math.nan]
            high += [*np.maximum.reduceat(values, starts).tolist(), math.nan]
        return Series(label, x, mean, "curve", tone, low=low, high=high)
