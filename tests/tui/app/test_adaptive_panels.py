"""The Policy screen's panels for AdaEvolve, EvoX and the adaptive mixture."""

import asyncio
import json
import re
from itertools import count

import pytest

from support.landscapes import answer, call_here, parent_of, value_of, wants_program
from support.runs import column
from support.simulation import Simulation
from support.tui import watching

STRATEGY = (
    "```python\ndef select(population, history, rng):\n    return {'parent': population[0]['id']}  # [/b] \x1b[2J\n```"
)


def after_a_run(**settings):
    return pytest.mark.parametrize("log", [settings], indirect=True)


@pytest.fixture
def log(db, request):
    numbers = count(2)

    def respond(model, prompt):
        if wants_program(prompt):
            gains = model == "good" or "tactic in full, even if much of the program must change: Vault" in prompt.user
            return answer((parent_of(prompt) + 1 if gains else 0) + 1 / next(numbers))
        return json.dumps([{"idea": "Sort x[i] [/b]"}, {"idea": "Vault"}]) if "JSON" in prompt.user else STRATEGY

    Simulation(lambda trial: value_of(trial.code), respond, call_here).run(db, **request.param)
    return db


@after_a_run(search="adaevolve", budget=14)
async def test_islands_and_tactics_as_of_any_event(log):
    async with watching(log, start="policy") as tui:
        assert re.search(r"1 +fitness +\d+ +[\d.]+ +[\d.]+ +\d+% ", tui.text)
        assert re.search(r"1 +failed +[\d.]+ +Sort x\[i\] \[/b\]", tui.text)
        assert re.search(r"2 +succeeded +[\d.]+ +Vault", tui.text)
        (issued, *_) = column(log, "SELECT seq FROM policy_changes WHERE change = 'tactics' ORDER BY seq")
        await tui.travel(issued)
        assert re.search(r"2 +use 0/2 +- +Vault", tui.text)
        await tui.travel(issued - 2)
        assert "The guide is being asked." in tui.text
        assert "Vault" not in tui.text


@after_a_run(search="evox", budget=12)
async def test_strategies_and_their_diff(log):
    async with watching(log, size=(160, 48), start="policy") as tui:
        assert re.search(r"1 +in use +11 +2 ", tui.text)
        assert re.search(r"0 +replaced +0 +10 ", tui.text)
        assert "-    parent, *context = rng.sample(" in tui.text
        assert "+    return {'parent': population[0]['id']}  # [/b] \\x1b[2J" in tui.text


@after_a_run(models=["good", "poor"], mixture="adaptive", budget=12)
async def test_routing(log):
    async with watching(log, size=(160, 48), start="policy") as tui:
        assert re.search(r"good +8\d% .* 50% +1\.25 +\d\.\d\d", tui.text)
        await tui.travel(10)
        assert "No shift yet" in tui.text


@pytest.mark.parametrize(("search", "words"), [("adaevolve", "Off: they need a model."), ("evox", "Rewriting is off")])
async def test_with_mutate_alone_and_no_score(db, search, words):
    await asyncio.to_thread(Simulation(lambda trial: None).run, db, search=search, budget=2)
    async with watching(db, start="policy") as tui:
        assert words in tui.text
