"""The checks of phases 2 and 3 play until they can say something."""

import kit
import pytest
from kit import FLOOD, Scripted

from critswarm.train.criteria import check_phase


@pytest.mark.parametrize("phase", [2, 3])
def test_a_check_plays_on_until_a_flood_fails_it(phase):
    brief = check_phase(kit.setup(), FLOOD, phase, step=1)
    long = check_phase(kit.setup("train.check_cascades=50"), FLOOD, phase, step=1)
    assert (brief["met"], long["met"]) == (None, False)
    assert (long["episodes"], long["broadcasts"]) == (brief["episodes"], brief["broadcasts"])


def test_a_check_gives_up_on_a_silent_swarm():
    assert check_phase(kit.setup("train.check_cascades=5"), Scripted(0, 0, 0), 2, step=1)["met"] is None
