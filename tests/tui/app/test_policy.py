"""The Policy screen."""

from random import Random

import pytest
from rich.console import Console

from evolog.engine.loop.replay import first_step
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.events import PolicyChanged
from evolog.eventlog.reader import END, Log
from evolog.eventlog.writer import Writer
from evolog.tui.app.data.yields import yields
from evolog.tui.policy import panels
from support.landscapes import answer, recital, rough, unless_negative, value_of, wanderer, world
from support.runs import column
from support.tui import watching

HOSTILE = "[/b] \x1b[31m"


@pytest.mark.parametrize("search", SEARCH_METHODS)
def test_every_panel_can_be_drawn_all_through_a_run_whose_winners_all_fall(db, search):
    seen = set()

    def only_once(trial):
        score = None if trial.code in seen else rough(trial)
        seen.add(trial.code)
        return score

    rng = Random(0)
    hostile = world(only_once, lambda model, request: answer(rng.random(), HOSTILE), task={"direction": "minimize"})
    run = hostile.run(db, search=search, budget=7, workers=2, noise_repeats=0)
    assert run.best is run.initial
    console = Console(width=76, color_system=None)
    with Log(db) as log, console.capture() as captured:
        fold = first_step(log, run.name, END, {})
        for record in log.records(run.name, fold.run.seq):
            fold.apply(record)
            if record.event.type in ("engine_started", "candidate_settled"):
                console.print(panels(fold, 76))
    assert captured.get().strip()
    assert "\x1b" not in captured.get()


def test_yields_are_counted(db):
    run = world(unless_negative, recital(5, -1, 2, 7, 3)).run(db, search="greedy", budget=5, **{"greedy.drafts": 1})
    assert [(row.name, row.made, row.scored, row.gains, row.bests) for row in yields(run)] == [
        ("scripted", 5, 4, 1, 2),
        ("improve", 3, 2, 1, 1),
        ("debug", 1, 1, 0, 0),
        ("draft", 1, 1, 0, 1),
    ]


@pytest.fixture
def islands(db):
    def score(trial):
        return Outcome("scored", value_of(trial.code), {HOSTILE: len(trial.code)})

    options = {"map-elites.islands": 3, "map-elites.migration_interval": 4, "map-elites.features": [HOSTILE, "score"]}
    return world(score, wanderer(Random(0))).run(
        db, search="map-elites", budget=24, models=["[b]ig", "mutate"], **options
    )


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_the_grid_the_yields_and_the_changes_as_of_the_viewed_event(db, islands, size):
    first, second = column(db, "SELECT seq FROM policy_changes")
    async with watching(db, size=size) as tui:
        await tui.press("6")
        assert all(words in tui.text for words in ("★", "→ [/b] \\x1b[31m", "[b]ig", "improve", "100%"))
        assert list(tui.view.changes.rows) == [first, second]
        assert "copies travel" in tui.text
        await tui.press("tab", "tab", "enter")
        assert f"Event {second}" in tui.text
        assert "from 0, to 1, candidates [" in tui.text
        await tui.press("escape")
        await tui.travel(first - 1)
        assert "migration" not in tui.text
        assert tui.view.yields.rows[-1].made == 10


@pytest.fixture
def rewritten(db):
    run = world(unless_negative, recital(10, 9, 8, 7)).run(db, search="mcts", budget=4, **{"mcts.children": 2})
    with Writer(db) as log, log.transaction():
        for text in ("keep\nold rule\n", "keep\nnew rule\n"):
            log.append(run.name, PolicyChanged("other", "strategy", HOSTILE, {"at": [1]}, log.texts.put(text)))


async def test_visits_and_values_and_a_text_against_the_one_before(db, rewritten):
    async with watching(db, size=(160, 48), start="policy") as tui:
        rows = [" ".join(row.split()) for row in tui.text.splitlines()]
        assert any("#1 10 8.333333 3 0.81" in row for row in rows)  # 10, 8 and 7, on a scale from 1 to 10.
        assert "ends at #2" in tui.text
        assert "- old rule" in tui.text
        assert "+ new rule" in tui.text
        await tui.press("tab", "tab", "k")
        assert "Against the one before" not in tui.text
