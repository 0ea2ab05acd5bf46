"""The situations of turns that are written out by hand."""

import kit
import pytest

from critswarm.tasks.actions import Wait
from critswarm.tasks.situations import Situations
from critswarm.tasks.turns import Exchange, Observation, Reply, View


def view(question, new, earlier=(), said=None):
    past = (Exchange(tuple(earlier), Reply(Wait(), "wait", said)),)
    return View(question=question, agent=0, own_input="", step=2, past=past, new=tuple(new), key=(), noise=0)


def heard(text):
    return Observation(text, 1, broadcast=0)


@pytest.mark.parametrize(
    ("earlier", "said", "new", "situation"),
    [
        ("", "", "fragment", "own finding"),
        ("", "", "fragment name function", "own finding"),
        ("name", "", "fragment", "stale news"),
        ("", "", "name", "first news"),
        ("decoy", "", "name", "first news"),
        ("false", "", "decoy name", "first news"),
        ("fragment", "", "name function", "further news"),
        ("fragment", "", "name", "stale news"),
        ("", "name", "decoy name", "stale news"),
        ("", "", "decoy", "decoy"),
        ("", "", "lookalike", "decoy"),
        ("", "", "false", "decoy"),
        ("name", "", "prose babble", "nothing"),
    ],
)
def test_the_needles_situations(earlier, said, new, situation):
    setup = kit.setup("task.decoys=1", "task.lookalikes=1")
    task = kit.task(setup).content
    seen = {planted.kind: Observation(planted.text, 1) for planted in reversed(task.planted)}
    seen |= {slot: heard(f"{slot}: {value}") for slot, value in task.answer.items()}
    seen |= {"false": heard("name: No One"), "babble": heard("hello"), "prose": Observation("It rained.", 1)}
    turn = view(
        task.question, map(seen.get, new.split()), map(seen.get, earlier.split()), said and seen[said].text
    )
    assert setup.family.situations().of(task, turn) == situation


@pytest.mark.parametrize(
    ("earlier", "said", "new", "situation"),
    [
        ([], None, [Observation("read", 1), heard("a")], "own input"),
        ([Observation("a", 1)], None, [heard("a")], "first message"),
        ([heard("a")], None, [heard("a"), heard("b")], "further message"),
        ([heard("a")], "b", [heard("a"), heard("b")], "repeated message"),
        ([heard("a")], None, [], "nothing"),
    ],
)
def test_the_situations_of_any_task(earlier, said, new, situation):
    assert Situations().of(None, view(None, new, earlier, said)) == situation
