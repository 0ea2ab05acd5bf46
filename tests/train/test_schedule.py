import pytest

from critswarm.config.load import load_config
from critswarm.train.schedule import Schedule


def first_phase(checks, *layers):
    config = load_config(
        ["train.phase_steps=[45,1,1,1]", "train.check_every=10", "train.hold=20", *layers]
    ).train
    schedule, results = Schedule(), iter(checks)
    while not schedule.ended:
        schedule.advance()
        if schedule.check_due(config):
            schedule.accept(next(results), "", config)
    return schedule.ended[0]["steps"], schedule.ended[0]["status"], schedule.finished


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ([True] * 3, (30, "met", False)),
        ([False, True, True, True], (40, "met", False)),
        ([True, False, True, True, True], (45, "not met", False)),
        ([True, None, True, True, False], (45, "not met", False)),
        ([None] * 5, (45, "not measured", False)),
    ],
)
def test_a_phase_ends_when_its_criterion_has_held_or_at_its_cap(checks, expected):
    assert first_phase(checks) == expected


def test_only_an_unmet_criterion_stops_a_run_that_asks_for_it():
    assert first_phase([False] * 5, "train.on_unmet=stop") == (45, "not met", True)
    assert first_phase([True] * 3, "train.on_unmet=stop") == (30, "met", False)
