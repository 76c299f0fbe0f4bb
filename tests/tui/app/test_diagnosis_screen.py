"""The Diagnosis screen, and the regime in the header."""

import re

import pytest

from evolog.engine.runs import launch
from evolog.eventlog.events import HintGiven
from evolog.eventlog.locks import hold_run
from evolog.eventlog.writer import Writer
from evolog.tui.app.screens import loader
from support.regimes import plant
from support.runs import column, make_task
from support.simulation import finish
from support.tui import watching


@pytest.fixture
def stalled(db):
    world = plant("ceiling", 1)
    world.run(db, "run", models=[world.model], budget=24)
    world.run(db, "rival", models=[world.landscape.better], budget=24)
    return db


@pytest.fixture
def real(db, tmp_path):
    task = make_task(tmp_path / "task", checker="def check(answer):\n    return 1\n")
    finish(launch.start(str(task), {"budget": 12, "workers": 1, "seed": 1}, db=db, name="run"))
    return db


async def test_a_small_terminal_shows_each_view_in_turn_and_the_past_as_it_was(stalled):
    (first,) = column(stalled, "SELECT min(seq) FROM diagnoses")
    async with watching(stalled, "run", start="diagnosis") as tui:
        await tui.until("generator-limited (provisional)")
        assert "evolog diagnose run --probe" in tui.text and "Of 24 candidates" in tui.text
        assert "stalled ·" in tui.text and "the header's regime is older, from event" in tui.text
        chance = re.search(r"further gain in the next (\d+) candidates: (about \d+%)", tui.text)
        await tui.press("1")
        assert re.search(f"gain in next {chance[1]} +{chance[2]}", tui.text)
        await tui.press("9")
        for words in ("no change", "this configuration", "History"):
            assert words not in tui.text
            await tui.press("v")
            assert words in tui.text
        await tui.press("g", "enter")
        await tui.until(lambda: "generator-limited" not in tui.text)
        assert tui.moment.run.seq == first and "--probe" not in tui.text


async def test_going_back_on_a_live_run_is_marked_and_does_not_wait_for_the_next_reading(stalled, monkeypatch):
    monkeypatch.setattr(loader, "COOLDOWN", 10**6)
    with hold_run(stalled, "run"):
        async with watching(stalled, "run", start="diagnosis") as tui:
            await tui.until("Of 24 candidates")
            with Writer(stalled) as log, log.transaction():
                log.append("run", HintGiven("News."))
            tui.view.refill()
            await tui.settle()
            tui.frame.travel(3)
            assert "reading…" in tui.text
            await tui.until("Of 0 candidates", 25)
            assert "reading…" not in tui.text


async def test_the_probe_shows_its_budget_and_starts_only_when_told_to(real, monkeypatch):
    async def launch(*arguments):
        launched.append(arguments)

    launched = []
    async with watching(real, size=(160, 48), start="diagnosis") as tui:
        monkeypatch.setattr(tui.frame, "launch", launch)
        assert all(title in tui.text for title in ("Evidence", "Landscape", "Basins", "History"))
        await tui.press("p")
        assert re.search(r"uses at most \d+ candidates", tui.text)
        await tui.press("escape")
        assert not launched
        await tui.press("p")
        await tui.press("y")
        assert launched == [("diagnose", "--probe", "--", "run")] and "The probe has started" in tui.text
