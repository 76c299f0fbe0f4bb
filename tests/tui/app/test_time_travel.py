"""The view at event N is that of a replay to N, however the user got there."""

import asyncio
import random
import re
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from evolog.engine.loop import snapshots
from evolog.engine.loop.replay import advance, first_step
from evolog.eventlog.events import HintGiven, StopRequested
from evolog.eventlog.locks import hold_run
from evolog.eventlog.reader import Log
from evolog.eventlog.writer import Writer
from evolog.tui.app.data import moment as moments
from evolog.tui.app.data.moment import Moment
from evolog.tui.app.screens import sql
from evolog.tui.app.shell import bars, frame
from evolog.tui.app.widgets.rows import Rows
from support.runs import column
from support.story import story
from support.tui import watching


def from_scratch(log, run, seq):
    fold = first_step(log, run, seq, {})
    advance(fold, log.records(run, fold.run.seq, seq))
    return fold


def packed(fold):
    return msgspec.msgpack.encode((fold.run, fold.policies, fold.outdated), enc_hook=lambda texts: None)


@pytest.mark.parametrize("search", ["best-of-n", "mcts"])
def test_any_walk_through_time_ends_in_the_state_of_a_replay(db, monkeypatch, search):
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", 20)
    monkeypatch.setattr(snapshots, "BYTES_PER_EVENT", 10**6)
    monkeypatch.setattr(moments, "NEAR", 10)
    monkeypatch.setattr(moments, "_BATCH", 7)
    story().run(db, "walked", budget=15, workers=3, search=search)
    story().run(db, "between", budget=1)
    story().resume(db, "walked", budget=30)
    rng = random.Random(0)
    with Log(db) as log:
        moment = Moment(log, "walked")
        for _ in range(40):
            wanted = rng.choice([rng.randint(1, moment.last + 9), max(1, moment.goal + rng.randint(-6, 3))])
            moment.go(wanted)
            if rng.random() < 0.2:  # The user does not always wait.
                moment.work(1e-5)
                continue
            moment.work()
            if rng.random() < 0.5:
                moment.prefetch([max(1, wanted - 3), rng.randint(1, moment.last)])
            assert not moment.behind and packed(moment.fold) == packed(from_scratch(log, "walked", wanted))


async def screens_of(tui):
    """What each screen of the run shows between the tabs and the timeline, and the header."""
    seen = {"header": tui.text.split("\n")[0]}
    for kind in tui.frame.tabs():
        if not kind.whole_log:
            tui.frame.open(kind.title)
            await tui.settle()
            for table in tui.view.query(Rows):
                table.set_columns(table.columns)  # Columns never shrink while a screen is open.
                table.redraw()
            seen[kind.title] = tui.text.split("\n")[2:-2]
    return seen


async def test_every_screen_at_an_event_equals_that_of_a_log_which_ends_there(stories, tmp_path, monkeypatch):
    monkeypatch.setattr(Moment, "now", property(lambda moment: moment.run.time))
    monkeypatch.setattr(sql, "SLOW", 1000)  # A slow query would show how long it took.
    seqs = column(stories, "SELECT seq FROM events WHERE run = 'plain' ORDER BY seq")
    at = seqs[len(seqs) // 2]
    async with watching(stories, size=(130, 40), read_only=True) as tui:
        at_the_end = await screens_of(tui)
        await tui.travel(seqs[0])
        assert "No candidate yet" in "".join((await screens_of(tui))["Tree"])
        await tui.travel(at)
        rewound = await screens_of(tui)

    cut = shutil.copy(stories, tmp_path / "cut.db")
    with closing(sqlite3.connect(cut)) as connection:
        connection.executescript(f"DROP TRIGGER events_no_delete; DELETE FROM events WHERE seq > {at}")
    with hold_run(cut, "plain"):
        async with watching(cut, size=(130, 40), read_only=True) as tui:
            fresh = await screens_of(tui)
    assert {"Overview", "Tree", "Candidate", "Events", "SQL"} <= fresh.keys()
    for title, lines in fresh.items():
        assert rewound[title] == lines != at_the_end[title], title


async def test_keys_step_by_event_candidate_and_improvement_and_play(stories):
    def of(kind):
        return column(stories, "SELECT seq FROM events WHERE run = 'plain' AND type GLOB ? ORDER BY seq", kind)

    every, settled, bests = of("*"), of("candidate_settled"), of("best_changed")
    async with watching(stories, start="events") as tui:
        for keys, seq in [
            (",,", every[-3]),
            (".", every[-2]),
            ("<<", settled[-2]),
            (">", settled[-1]),
            ("L{{", bests[-2]),
            ("}", bests[-1]),
            ("}", every[-1]),
            ("(()", every[-1] - len(every) // 10),
        ]:
            await tui.press(*keys)
            assert tui.moment.run.seq == seq and f"{every.index(seq) + 1}/{len(every)} · seq {seq}" in tui.text
            assert ("◀ past" in tui.text) == (seq != every[-1])
        await tui.press("t")
        await tui.enter("1")
        assert f"Type a number from {every[0]}" in tui.text
        await tui.enter(str(every[0]))
        await tui.press(",")
        assert tui.moment.run.seq == every[0] and "no earlier event" in tui.text

        await tui.press("space", "-", "-", "-")
        assert "▶ 1/s" in tui.text
        await tui.press("space")
        assert "◀ past" in tui.text
        await tui.press("space", *"++++")
        await tui.until(lambda: not tui.moment.rewound)
        assert tui.moment.run.seq == every[-1] and not tui.frame.speed


async def test_a_long_way_into_the_past_shows_how_much_has_been_read(stories, monkeypatch):
    monkeypatch.setattr(bars, "_FAR", 50)
    monkeypatch.setattr(frame, "SLICE", 0)
    async with watching(stories) as tui:
        tui.frame.travel(tui.moment.first + 160)
        assert "reading 63%" in tui.text  # One batch of 100 events.
        await tui.until("◀ past")


@pytest.fixture
def changed(db):
    story().run(db, "run", budget=2)
    story().resume(db, "run", budget=4, search="greedy")
    with Writer(db) as log, log.transaction():
        log.append("run", HintGiven("Think big."))
        log.append("run", StopRequested())
    with hold_run(db, "run"):
        yield db


async def test_orders_start_from_the_present_and_a_fork_from_its_event(changed):
    async with watching(changed, start="runs") as tui:
        await tui.travel(5)
        assert "greedy" not in tui.text
        await tui.press("H")
        assert "Think big." in tui.text
        await tui.press("escape", "S")
        assert "stopping already" in tui.text and tui.moment.run.seq == 5
        await tui.press("escape", "L")
        await tui.travel(5)
        await tui.press("F")
        assert "at event 5" in tui.text and re.search("Search +. best-of-n", tui.text)


async def test_a_form_waits_for_the_run_to_be_read_and_the_screen_stays_alive(changed, monkeypatch):
    async with watching(changed) as tui:
        await tui.travel(5)
        with monkeypatch.context() as patch:
            patch.setattr(Moment, "work", lambda moment, seconds=None: None)
            await tui.press("B", wait=False)
            assert "Reading the run" in tui.text
            await tui.press("escape", "F", wait=False)
            assert "Reading the run" in tui.text
        await tui.until("Fork run at event")
        assert re.search("Search +. greedy", tui.text)
        await tui.press("escape")
        assert tui.app.screen is tui.frame


async def test_the_timeline_counts_only_the_events_of_its_own_run(db):
    def interleave():
        story().run(db, "mine", budget=3)
        story().run(db, "other", budget=30)
        story().resume(db, "mine", budget=6)

    await asyncio.to_thread(interleave)
    seqs = column(db, "SELECT seq FROM events WHERE run = 'mine' ORDER BY seq")
    async with watching(db, "mine") as tui:
        for leaps in range(1, 10):
            await tui.press("(")
            place = len(seqs) - leaps * (len(seqs) // 10)
            assert tui.moment.run.seq == seqs[place - 1] and f"{place}/{len(seqs)}" in tui.text
            track = re.search("[━┷]*●[─┴]*", tui.text.split("\n")[-2])
            assert track[0].index("●") == pytest.approx(len(track[0]) * place / len(seqs), abs=1.5)
        await tui.pilot.click(offset=(track.start() + len(track[0]) // 4, 22))
        await tui.settle()
        assert tui.moment.run.events == pytest.approx(len(seqs) / 4, abs=2)
