from unittest.mock import Mock

import kit
import pytest
from kit import FLOOD

from critswarm.swarm.policies.tokens import Demonstrator
from critswarm.train.audit import audit
from critswarm.train.symptoms import not_interchangeable


@pytest.mark.parametrize(("adapters", "played"), [("shared", 0), ("per_agent", 2)])
def test_places_are_traded_only_where_that_can_fail(adapters, played):
    setup = kit.setup(f"model.adapters={adapters}")
    policy = Demonstrator(FLOOD, setup.transcript)
    group = kit.credited(setup, kit.played(setup, policy, range(2), same_task=True), policy)
    audited = audit(setup, policy, Mock(), group, kit.batch(setup, [group]))
    assert audited["swap"]["episodes"] == played
    assert not_interchangeable([audited]) is None
