"""The Allocator screen."""

import json

import pytest

from support.allocation import Bench, mostly_worse, scripted_agent
from support.runs import column
from support.tui import watching

HOSTILE = "[/b]\x1b[31m"


@pytest.fixture
def raced(db):
    return Bench(mostly_worse(25)).run(db, allocator="adaptive", **{"adaptive.counterfactual": 0.2})


@pytest.fixture
def advised(db):
    strategies = {"Discard": lambda quality, best: f"DISCARD\n{HOSTILE}", "lavish": lambda quality, best: "FULL_EVAL"}
    edits = [
        json.dumps([{"op": "ADD", "id": "e1", "statement": "[b]Loops help.", "support": [1]}, {"op": "?", "id": "x"}])
    ]
    bench = Bench([1, 0.5, 2], cases=0, agent=scripted_agent(strategies, ["Be lavish."], edits))
    settings = {"agent.reflect_every": 3, "agent.experiences_every": 3, "agent.counterfactual": 0}
    return bench.run(db, allocator="agent", **settings)


async def test_it_shows_decisions_and_savings_as_of_any_event(db, raced):
    async with watching(db, start="allocator") as tui:
        assert f"{raced.statuses['discarded']} of 26 full evaluations" in tui.text
        assert "of new bests (0% to" in tui.text and "standard errors behind" in tui.text
        assert "a first look" not in tui.text
        await tui.press("a")
        assert "a first look" in tui.text
        await tui.travel(column(db, "SELECT seq FROM allocations WHERE decision = 'stop' ORDER BY seq")[0])
        assert "saved   1 of" in tui.text
        await tui.press("enter")
        assert tui.view.title == "Candidate"


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_it_shows_the_agents_experiences_and_its_trial(db, advised, size):
    async with watching(db, size=size, start="allocator") as tui:
        for words in ("[b]Loops help.", "refused: ? x", "★ 2 missed", "1 missed, 0 full", "0 missed, 1 full"):
            assert words in tui.text
        assert "\x1b" not in tui.text
        assert size == (80, 24) or "Be lavish." in tui.text
