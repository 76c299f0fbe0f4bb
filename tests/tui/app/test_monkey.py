"""Random keys, clicks, resizes and time travel, on runs of every kind, while their log grows.

`MONKEYS=32 MONKEY_STEPS=400 pytest tests/tui/app/test_monkey.py` is the long form.
"""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing, nullcontext
from random import Random

import pytest
from textual import events

from evolog.engine.errors import SetupError
from evolog.engine.exchange.histories.importing import import_runs
from evolog.engine.experiments.studies.planning import Grid, plan
from evolog.engine.experiments.studies.runner import open_study
from evolog.engine.loop import snapshots
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.runs import continuation
from evolog.eventlog.events import ScoresWithdrawn
from evolog.eventlog.locks import hold_run
from evolog.tui.app.data import moment
from evolog.tui.app.shell import frame
from support import genes
from support.allocation import Bench, mostly_worse
from support.histories import line, write_history
from support.landscapes import rough, wanderer, world
from support.story import story
from support.tui import watching

MONKEYS, STEPS = int(os.environ.get("MONKEYS", "2")), int(os.environ.get("MONKEY_STEPS", "60"))
SCREENS = "0123456789[]A$"
TIME = [*",.<>{}(((())L+-", "space"]
OTHERS = [*"jjkkgGlhazbpocemfsrxyvnNJK?", "tab", "tab", "shift+tab", "enter", "enter", "escape", "pageup", "ctrl+r"]
DIALOGS = ["/", "/", ":", "t", "w", "B", "F", "R", "ctrl+p", "ctrl+s", "ctrl+f", "D"]
WORDS = ["", "3", "#7", "40", "crashed", "!e", ">2", "back", "study", "front", "[/b]", "e"]
SIZES = [(80, 24), (80, 24), (160, 48), (120, 36), (119, 35), (200, 12), (40, 50), (12, 5)]


def forked(db):
    story(hostile=True).run(db, "source", budget=8, workers=3, search="evolution")
    story(hostile=True).fork(db, "source", at=50, budget=14, search="mcts")


def rescored(db):
    world(rough, wanderer(Random(0))).run(db, budget=10, workers=2, search="auto")
    changed = world(lambda trial: (score := rough(trial)) and score % 2, wanderer(Random(1)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(continuation, "task_update", lambda *_: (changed.loaded, [ScoresWithdrawn()]))
        changed.resume(db, budget=16)


def searched(search):
    falling = world(rough, wanderer(Random(0)), task={"direction": "minimize"}, jitter=3)
    return lambda db: falling.run(db, search=search, budget=40, workers=3, models=["one", "two"], mixture="adaptive")


def imported(db):
    lines = [line(i, i // 2 if i else None, None if i % 4 == 0 else i % 7) for i in range(40)]
    import_runs(write_history(db.with_name("history.jsonl"), lines), db)


def studied(db):
    async def carry_out():
        async with open_study(plan(grid, {"seed": 0, "workers": 1, "budget": 6}, db), db, scripted.outside) as runner:
            await runner.run()

    scripted = world()
    grid = Grid([scripted.loaded], models=["m"], searches=["greedy", "mcts"], baseline=False, max_repeats=2)
    asyncio.run(carry_out())


async def refuse(*_):
    raise SetupError("No engine is started here.")


RUNS = [
    forked,
    rescored,
    imported,
    studied,
    lambda db: genes.world(unwarned=1).run(db, genes="evolve", budget=30),
    lambda db: Bench(mostly_worse(25)).run(db, allocator="adaptive"),
    lambda db: world(lambda trial: None, initial=None).run(db, budget=5),
    lambda db: story().run(db, budget=20, workers=2, objectives=["size:min"]),
    *map(searched, SEARCH_METHODS),
]


@pytest.fixture(params=range(MONKEYS))
def seed(request, db, monkeypatch, tmp_path):
    """Time travel is made slow, so that keys and redraws come in the middle of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 50)
    monkeypatch.setattr(snapshots, "BYTES_PER_EVENT", 10**6)
    monkeypatch.setattr(moment, "NEAR", 60)
    monkeypatch.setattr(moment, "_BATCH", 15)
    monkeypatch.setattr(moment, "_LONG_RUN", 100)
    monkeypatch.setattr(frame, "SLICE", 0)
    monkeypatch.setattr(frame.Frame, "launch", refuse)
    RUNS[request.param % len(RUNS)](db)
    shutil.copy(db, tmp_path / "whole.db")
    return request.param


async def test_nothing_that_a_user_does_breaks_a_screen(db, seed):
    rng, live = Random(seed), (seed + seed // len(RUNS)) % 2
    with closing(sqlite3.connect(db, isolation_level=None)) as log:
        run, first = log.execute("SELECT run, max(seq) FROM events WHERE type = 'run_started'").fetchone()
        log.execute("ATTACH 'whole.db' AS whole")
        if live:
            log.executescript(f"DROP TRIGGER events_no_delete; DELETE FROM events WHERE seq > {first}")
            log.execute("DELETE FROM snapshots")
        with hold_run(db, run) if live else nullcontext():
            async with watching(db, read_only=live) as tui:
                for _ in range(STEPS):
                    news = "SELECT * FROM whole.events WHERE seq > (SELECT max(seq) FROM events) LIMIT ?"
                    log.execute(f"INSERT INTO events {news}", (rng.randrange(1 + 600 // STEPS),))
                    await act(tui, rng)
                    assert not tui.ended, tui.app.log_error
                    assert "\x1b" not in tui.text
                await tui.until(lambda: tui.frame.focused is not None, 20)


async def act(tui, rng):
    draw, size = rng.random(), tui.app.size
    if tui.app.screen is not tui.frame:
        if hasattr(tui.app.focused, "value"):
            tui.app.focused.value = rng.choice(WORDS)
        await tui.press(rng.choice(["enter", "enter", "down", "escape"]), wait=False)
    elif draw < 0.05:
        await tui.pilot.resize_terminal(*rng.choice(SIZES))
    elif draw < 0.1:
        x, y = rng.randrange(size.width), rng.choice([1, size.height - 2, rng.randrange(size.height)])
        for kind in (events.MouseDown, events.MouseUp):
            tui.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False))
        await tui.press(wait=False)
    else:
        keys = DIALOGS if draw < 0.16 else SCREENS if draw < 0.32 else TIME if draw < 0.55 else OTHERS
        await tui.press(rng.choice(keys), wait=False)
