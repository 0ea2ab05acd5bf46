"""The numbers in the figures, against the trace and the logs by other routes than the report's own."""

import csv
import io
import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean
from types import UnionType
from typing import Union, get_args, get_origin, get_type_hints, is_typeddict
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from critswarm.runs.records import StepMetrics
from critswarm.runs.report.contents import arrange
from critswarm.runs.report.curves import Curves
from critswarm.runs.report.draw import plotting
from critswarm.runs.report.figure import Figure, Series, to_csv
from critswarm.runs.report.material import Material, Sample
from critswarm.runs.report.metric_names import NAMES
from critswarm.runs.report.scaling import growth, information
from critswarm.runs.report.tables import tables
from critswarm.stats.analysis import analyze
from critswarm.stats.cascades import find_cascades
from critswarm.stats.information import fit_information_decay
from critswarm.stats.reference import relay
from critswarm.stats.reference.process import RelayProcess


@pytest.fixture(scope="module")
def trace():
    return relay.simulate(RelayProcess(1.0, steps=14), [32, 64, 128], 500, np.random.default_rng(0))


@pytest.fixture(scope="module")
def material(trace):
    analysis = analyze(trace, bootstrap=0, references=False)
    sample = Sample("trace", "This trace", find_cascades(trace), analysis["scaling"])
    return Material(Path("trace.jsonl"), analysis, [sample])


@pytest.fixture(scope="module")
def figures(material):
    return {figure.name: figure for figure in arrange(material).figures()}


@pytest.fixture(scope="module")
def cascades(trace):
    """Those at N = 128, from the trace's lines."""
    lines = {(r["episode"], r["id"]): r for r in relay.as_records(trace) if r["agents"] == 128}
    graph = nx.Graph({key: [(key[0], parent) for parent in line["parents"]] for key, line in lines.items()})
    return [
        {
            "size": len(members),
            "duration": np.ptp([lines[key]["step"] for key in members]) + 1,
            "productive": any(lines[key].get("leaf") for key in members),
            "censored": any(lines[key].get("censored") for key in members),
            "all": True,
        }
        for members in nx.connected_components(graph)
    ]


def numbers(figure):
    """Each series as the CSV has it: rows of x, y, low and high."""
    found = defaultdict(list)
    for label, *values in list(csv.reader(io.StringIO(figure.as_csv())))[1:]:
        found[label].append([float(value or "nan") for value in values])
    return {label: np.array(rows).T for label, rows in found.items()}


@pytest.mark.parametrize("quantity", ["size", "duration"])
@pytest.mark.parametrize("kind", ["productive", "all"])
def test_distributions_and_their_fits(material, figures, cascades, kind, quantity):
    values, censored = (np.array([c[key] for c in cascades if c[kind]]) for key in (quantity, "censored"))
    drawn = numbers(figures[f"{quantity}-{kind}-trace"])
    x, y, *_ = drawn["observed, N = 128"]
    assert censored.any() and set(x) == set(values)
    assert y == pytest.approx([(values >= least).mean() for least in x])

    survival = stats.ecdf(stats.CensoredData(values[~censored], right=values[censored] - 0.5)).sf.evaluate
    x, y, *_ = drawn["allowing for censoring"]
    assert y == pytest.approx(survival(x - 0.5))

    fit = material.analysis["scaling"][kind][quantity]
    support = np.arange(fit["xmin"], fit["xmax"] + 1.0)
    first, beyond = survival([fit["xmin"] - 0.5, fit["xmax"] + 0.5])
    mass = (first - beyond) * support ** -fit["exponent"] / (support ** -fit["exponent"]).sum()
    assert ("fit" in drawn) == (fit["exponent"] > 0 and fit["xmax"] / fit["xmin"] >= 10**0.5)
    assert f"= {fit['exponent']:.2f} from {fit['xmin']} to" in figures[f"{quantity}-{kind}-trace"].subject
    if "fit" not in drawn:
        assert kind == "productive"
        return
    x, y, *_ = drawn["fit"]
    assert (x[0], x[-1]) == (fit["xmin"], fit["xmax"])
    assert y == pytest.approx([beyond + mass[support >= least].sum() for least in x])
    assert np.abs(y - survival(x - 0.5)).max() < 0.1


def test_size_against_duration(material, figures, cascades):
    drawn = numbers(figures["size-duration-all"])
    complete = [c for c in cascades if not c["censored"]]
    means = {t: fmean(c["size"] for c in complete if c["duration"] == t) for t in drawn["mean size"][0]}
    assert drawn["mean size"][1] == pytest.approx(list(means.values()))
    xmin = material.analysis["scaling"]["all"]["duration"]["xmin"]
    tail = [c["duration"] for c in complete if c["duration"] >= xmin]
    line = stats.linregress(np.log(tail), np.log([means[t] for t in tail]))
    assert drawn["fit"][1] == pytest.approx(np.exp(line.intercept) * drawn["fit"][0] ** line.slope)


def test_the_drawn_collapse_has_the_residual_that_was_judged(material, figures):
    gaps, curves = [], [np.log10(rows[:2]) for rows in numbers(figures["collapse-all"]).values()]
    for a, b in combinations(curves, 2):
        grid = np.linspace(max(a[0, 0], b[0, 0]), min(a[0, -1], b[0, -1]), 32)
        gaps.append(np.interp(grid, *a) - np.interp(grid, *b))
    assert len(curves) == 3
    assert np.mean(np.square(gaps)) == pytest.approx(
        material.analysis["scaling"]["all"]["collapse"]["residual"]
    )


def test_the_drawn_growth_has_the_slope_of_the_verdict(material, figures):
    slopes = {
        name: stats.linregress(*np.log(rows[:2])).slope for name, rows in numbers(figures["growth"]).items()
    }
    assert slopes["measured"] == pytest.approx(material.analysis["growth_exponent"]["value"])
    assert slopes["slope 2/3, critical"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("critical", "expected"), [(0.4, [0.4]), (None, [])])
def test_the_critical_slope_is_that_of_the_runs_own_graphs(material, critical, expected):
    figure = growth(material, material.analysis | {"topology": {"growth_exponent": critical}})
    guides = [rows[:2] for name, rows in numbers(figure).items() if "critical" in name]
    assert [stats.linregress(*np.log(rows)).slope for rows in guides] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "law"), [("power law", lambda d: 2 * d**-1.5), ("exponential", lambda d: 2 * np.exp(-0.5 * d))]
)
def test_information_against_distance(material, name, law):
    distances = np.arange(1.0, 6)
    found = fit_information_decay(distances, law(distances), [50] * 5)
    figure = information(replace(material, diagnostics=[{"step": 9, "phase": 2, "information": found}]))
    for x, y, *_ in (numbers(figure)["measured"], numbers(figure)[name]):
        assert y == pytest.approx(law(x), rel=1e-3)


def test_the_picture_puts_the_numbers_on_log_axes(figures):
    figure = figures["size-all-trace"]
    x, y, *_ = numbers(figure)["observed, N = 128"]
    with plotting() as plotter:
        groups = ElementTree.fromstring(plotter.draw(figure, "svg")).findall(".//{*}g")
    markers = max((group.findall("{*}use") for group in groups), key=len)
    for values, axis, direction in ((x, "x", 1), (y, "y", -1)):
        places = [float(marker.get(axis)) for marker in markers]
        assert stats.pearsonr(np.log(values), places).statistic == pytest.approx(direction, abs=1e-9)


def test_a_picture_keeps_nothing_of_the_one_before(figures):
    bars = Figure("bars", "Bars", "policy", "E", [Series("E", [0, 1], [0.2, 0.9])], rows=["few", "many"])
    (curve,) = Curves([{"step": 1, "phase": 1, "kl": -3.0}, {"step": 2, "phase": 2, "kl": 40.0}]).topics()[
        "Losses and health"
    ]
    sequence = [figures["growth"], bars, curve, figures["collapse-all"], bars]

    def parts(svg):
        """The picture's words and tags, and its coordinates. Ids are hashes of the coordinates."""
        text = re.sub(r"[pm][0-9a-f]{10}", "id", svg.decode())
        number = r"-?\d+(?:\.\d+)?"
        return re.sub(number, "", text), [float(found) for found in re.findall(number, text)]

    with plotting() as plotter:
        in_sequence = [parts(plotter.draw(figure, "svg")) for figure in sequence]
    for figure, (words, coordinates) in zip(sequence[1:], in_sequence[1:], strict=True):
        with plotting() as plotter:
            words_alone, coordinates_alone = parts(plotter.draw(figure, "svg"))
        assert words == words_alone
        assert coordinates == pytest.approx(coordinates_alone, abs=0.5)


def test_long_curves_keep_means_spikes_and_phase_ends():
    rng = np.random.default_rng(0)
    metrics = [
        {
            "step": step,
            "phase": int(step > 100),
            "kl": None if step % 7 == 0 else rng.random() + 50 * (step == 300),
        }
        for step in range(1, 901)
    ]
    curves = Curves(metrics)
    (figure,) = curves.topics()["Losses and health"]
    assert curves.block == 10 and figure.phases == [(0, 1, 100), (1, 101, 900)]
    blocks = [[m for m in metrics[start : start + 10] if m["kl"]] for start in range(0, 900, 10)]
    expected = [
        [fmean(m["step"] for m in block), *(f([m["kl"] for m in block]) for f in (fmean, min, max))]
        for block in blocks
    ]
    *drawn, phases = numbers(figure)["training"]
    assert pytest.approx(np.array(expected)) == np.transpose(drawn)
    assert list(phases) == [block[0]["phase"] for block in blocks]
    assert np.isnan(figure.series[0].y[10]), "the line must break where the phase ends"
    assert [row["kl"] for row in csv.DictReader(io.StringIO(curves.as_csv()))] == [
        str(m["kl"] or "") for m in metrics
    ]


def test_a_metric_that_the_report_has_not_heard_of_is_drawn():
    topics = Curves([{"step": 1, "phase": 0, "retries": {"sample": 2, "learn": 5}, "kl": None}]).topics()
    assert list(topics) == ["Other"]
    assert {name: rows[1, 0] for name, rows in numbers(topics["Other"][0]).items()} == {
        "sample": 2,
        "learn": 5,
    }


def test_formulas_stay_text_and_negative_numbers_stay_numbers():
    cells = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", "a=b", 'say "hi",\nthen go', -0.5]
    assert next(csv.reader(io.StringIO(to_csv([cells])))) == [
        *(f"'{c}" for c in cells[:5]),
        *cells[5:7],
        "-0.5",
    ]


def words(figure):
    """The text of the saved picture."""
    with plotting() as plotter:
        texts = ElementTree.fromstring(plotter.draw(figure, "svg")).findall(".//{*}text")
    # The heading is written from its last line up.
    return " ".join(text.text.strip() for text in reversed(texts))


def test_saved_pictures_say_what_they_show(material, figures):
    scaling = material.analysis["scaling"]["all"]
    exponent = f"τₛ = {scaling['size']['exponent']:.2f}"
    distribution = words(figures["size-all-trace"])
    assert "This trace: all cascades 500 cascades at N = 128" in distribution
    assert f"power law, {exponent}" in distribution
    collapse = scaling["collapse"]
    found = (
        f"residual of {collapse['residual']:.3f}, at {exponent} and 1/σ = {collapse['cutoff_exponent']:.2f}"
    )
    assert found in words(figures["collapse-all"])

    (curve,) = Curves([{"step": 1, "phase": 1, "kl": 3.0}, {"step": 2, "phase": 3, "kl": 4.0}]).topics()[
        "Losses and health"
    ]
    assert "Phase 1, the swarm learns the task; 3, swarm sizes are mixed." in words(curve)


def test_no_power_law_is_drawn_through_one_peak():
    trace = relay.simulate(RelayProcess(2.0), [32, 64], 80, np.random.default_rng(0))
    analysis = analyze(trace, bootstrap=0, references=False)
    sample = Sample("trace", "This trace", find_cascades(trace), analysis["scaling"])
    material = Material(Path("trace.jsonl"), analysis, [sample])
    drawn = {figure.name: figure for figure in arrange(material).figures()}
    assert analysis["scaling"]["all"]["size"] and analysis["scaling"]["all"]["duration"]
    assert not [name for name, figure in drawn.items() if "fit" in numbers(figure)]
    assert "one peak" in drawn["size-all-trace"].subject
    assert all("one peak" in row["notes"] for row in tables(material)["fits"].rows)

    sizes = sample.cascades.size[sample.cascades.agents == 64]
    shares, at_or_above, *_ = numbers(drawn["collapse-all"])["N = 64"]
    assert at_or_above == pytest.approx([(sizes >= 64 * share).mean() for share in shares])


def test_the_tables_of_a_trace_keep_every_digit(material):
    found = {
        name: list(csv.DictReader(io.StringIO(table.files()[f"{name}.csv"].decode("utf-8-sig"))))
        for name, table in tables(material).items()
    }
    analysis = material.analysis
    assert list(found) == ["criteria", "fits", "scaling"] and len(found["fits"]) == 4
    for row in found["fits"]:
        fit = analysis["scaling"][row["cascades"]][row["quantity"]]
        assert (float(row["exponent"]), int(row["xmin"])) == (fit["exponent"], fit["xmin"])
        assert float(row["lognormal_p_value"]) == fit["lognormal"]["p_value"]
    for row in found["scaling"]:
        scaling = analysis["scaling"][row["cascades"]]
        assert float(row["relation_gap"]) == scaling["relation"]["gap"]
        assert float(row["collapse_residual"]) == scaling["collapse"]["residual"]
    for row, key in zip(found["criteria"][1:3], ("branching_ratio", "growth_exponent"), strict=True):
        assert {part: float(row[part]) for part in ("value", "low", "high")} == analysis[key]


def test_information_has_its_intervals(material):
    found = fit_information_decay(np.array([1.0, 2.0]), np.array([0.9, 0.5]), [50, 50])
    found["points"][0] |= {"low": 0.75, "high": 1.25}
    figure = information(replace(material, diagnostics=[{"step": 9, "phase": 2, "information": found}]))
    np.testing.assert_equal(numbers(figure)["measured"].T, [[1, 0.9, 0.75, 1.25], [2, 0.5, np.nan, np.nan]])
    assert "Error bars are 95% intervals" in figure.explanation()


@pytest.mark.parametrize(("levels", "drawn_to"), [([1, 1, 1, 1], None), ([2, 1, 0.5, -1], 3)])
def test_laws_of_decay_are_drawn_only_where_they_were_found(material, levels, drawn_to):
    distances = np.repeat([1.0, 2, 3, 4], 6)
    noisy = np.repeat(levels, 6) + np.tile([-0.1, 0.1], 12)
    found = fit_information_decay(distances, noisy, [20] * 24, group=np.tile(np.arange(6), 4))
    drawn = numbers(
        information(replace(material, diagnostics=[{"step": 9, "phase": 2, "information": found}]))
    )
    assert found["power_law"]
    assert (drawn["power law"][0, -1] if "power law" in drawn else None) == drawn_to


def example_of(shape):
    """A value of this type in which every number is there."""
    if is_typeddict(shape):
        return {key: example_of(part) for key, part in get_type_hints(shape).items()}
    if get_origin(shape) is dict:
        return {"1": example_of(get_args(shape)[1])}
    if get_origin(shape) in (UnionType, Union):
        return example_of(get_args(shape)[0])
    return 1 if shape in (int, float) else None


def test_every_metric_has_a_plain_name():
    topics = Curves([example_of(StepMetrics)]).topics()
    assert [figure.name for figure in topics.get("Other", [])] == []
    figures = [figure for topic in topics.values() for figure in topic]
    assert len(figures) == len(NAMES)
    for figure in figures:
        shown = [figure.title, figure.y_label, *(series.legend for series in figure.series)]
        assert not re.search("[_/]", " ".join(shown)), figure.name
