"""Steering a real engine from the TUI."""

import itertools
import os
import signal
import threading

import pytest

from evolog.eventlog.reader import Log
from support.model_server import ModelServer
from support.runs import assert_sound, column, evolog_json, make_task, reply, rows
from support.tui import watching


@pytest.fixture
def live(tmp_path, db):
    """A detached run, whose model answers once for each release of `gate`."""
    gate, numbers = threading.Semaphore(0), itertools.count(2)

    def respond(request):
        gate.acquire()
        return reply(next(numbers))

    with ModelServer(respond) as server:
        model = "--model", "scripted", "--base-url", server.url
        started = evolog_json(
            "run",
            make_task(tmp_path / "task"),
            *model,
            "--name",
            "live",
            "--budget",
            2,
            "--workers",
            1,
            "--detach",
            db=db,
        )
        assert (started["run"], started["status"]) == ("live", "running")
        server.gate = gate
        yield server
        gate.release(1000)
        with Log(db) as log:
            for run in filter(log.is_live, log.run_names()):
                os.kill(engine_of(db, run), signal.SIGKILL)


def engine_of(db, run):
    started = "SELECT json_extract(data, '$.pid') FROM events WHERE run = ? AND type = 'engine_started' ORDER BY seq"
    return column(db, started, run)[-1]


async def test_each_order_is_an_event_that_the_engine_obeys(live, db):
    async with watching(db) as tui:
        await tui.until("#1 improve")
        await tui.press("H")
        await tui.enter("Try [b]primes[/b].")
        await tui.press("B")
        await tui.enter("lots")
        assert "budget cannot be" in tui.text
        await tui.enter("50")
        await tui.press("P")
        assert "‖ paused" in tui.text and "1/50" in tui.text and "Try [b]primes[/b]." in tui.text
        live.gate.release()
        await tui.until(lambda: not tui.moment.run.flight and tui.moment.run.usage.calls == 1)
        assert len(live.requests) == 1

        await tui.press("R")
        await tui.until(lambda: len(live.requests) == 2)
        assert "primes" not in live.requests[0].user and "Try [b]primes[/b]." in live.requests[1].user
        await tui.press("S", "escape")
        assert "● running" in tui.text
        await tui.press("S", "y")
        live.gate.release()
        await tui.until("■ stopped")

    orders = "'hint_given', 'limits_changed', 'pause_requested', 'resume_requested', 'stop_requested'"
    given = column(db, f"SELECT type FROM events WHERE type IN ({orders}) ORDER BY seq")
    assert ", ".join(map(repr, given)) == orders
    assert_sound(db)


async def test_a_dead_engine_shows_and_its_run_is_resumed_and_forked(live, db):
    async with watching(db) as tui:
        await tui.until("#1 improve")
        await tui.until(lambda: live.requests)  # This call takes one of the three answers, so that none is left over.
        os.kill(engine_of(db, "live"), signal.SIGKILL)
        await tui.until("! interrupted")
        await tui.press("0")
        await tui.until("live  interrupted")
        live.gate.release(3)
        await tui.press("R", "enter")
        await tui.until(lambda: tui.moment.status == "finished" and tui.app.screen is tui.frame)

        await tui.press("{", "{", "F", "tab")
        at = tui.moment.run.seq
        await tui.enter("no-such-method")
        await tui.until("Unknown search method")
        await tui.enter("greedy")
        await tui.until(lambda: tui.moment.name == "live-fork-1" and tui.app.screen is tui.frame)
        assert rows(db, "SELECT search, forked_from FROM runs WHERE run = 'live-fork-1'") == [("greedy", "live")]
        assert column(db, "SELECT max(origin) FROM events") == [at]
        await tui.press("q")
        assert "Still going: live-fork-1" in tui.text
