"""Noise, intervals and confirmed gains; calls as they stream, and costs that are estimates."""

import asyncio
import re
from random import Random

import pytest

from evolog.engine.loop import calls
from evolog.engine.models.model import ModelError, Reply, Terms
from evolog.eventlog.events import StopRequested
from evolog.eventlog.locks import hold_run
from evolog.eventlog.writer import Writer
from evolog.tui.app.data.yields import yields
from evolog.tui.app.widgets import describe
from support.landscapes import answer, recital, value_of, world
from support.runs import column
from support.tui import watching

LARGE = (160, 48)


@pytest.fixture
def noisy(db):
    """#1 is truly better, and #2 equals it but is lucky once."""
    rng, luck = Random(0), {2.001: 0.5}

    def score(trial):
        value = value_of(trial.code)
        return value + rng.gauss(0, 0.05) + luck.pop(value, 0)

    return world(score, recital(2, 2.001, 0.5)).run(db, budget=3)


async def test_a_noisy_run_shows_its_noise_intervals_and_what_is_confirmed(db, noisy):
    best = noisy.candidates[1]
    async with watching(db, size=LARGE) as tui:
        assert f"best {best.score:.3f} ± {best.margin:.2g}" in tui.text and f"noise {noisy.judge.noise:.2g}" in tui.text
        assert re.search(rf"1 +[\d.]+ ± [\d.]+ +\+[\d.]+ ▲ +{best.repeats} ✓", tui.text)
        assert re.search(r"gain +[\d.]+ \([\d.]+ to [\d.]+\)", tui.text)
        assert set(tui.view.plot.series[-1].ys) == {noisy.initial.score, best.score}
        await tui.press("2")
        assert re.search("★ 1 +improve +scored ✓", tui.text) and f"confirmed by {best.repeats} fresh" in tui.text
        assert re.search("○ 2 +improve +scored  ", tui.text)
        await tui.press(":", "2", "enter")
        assert "no gain shown in" in tui.text and "the best" not in tui.text.split("Made by")[0]
        assert re.search(r"confirmation +[\d.]+", tui.text)
        await tui.press("J")
        assert "measured once" in tui.text

        requests = "type = 'evaluation_requested' AND candidate = 1 AND data LIKE '%confirmation%'"
        await tui.travel(column(db, f"SELECT min(seq) FROM events WHERE {requests}")[0])
        await tui.press("1")
        assert "#1 confirming" in tui.text


async def test_a_gain_within_rounding_is_none_on_any_screen(db):
    run = await asyncio.to_thread(world(lambda trial: 1 + 1e-12 * value_of(trial.code), recital(5)).run, db, budget=1)
    assert describe.change_from_parent(run, run.candidates[1]).plain.endswith("≈")
    assert [row.gains for row in yields(run)] == [0, 0]
    async with watching(db, size=LARGE) as tui:
        assert "No gain was shown" in tui.text and set(tui.view.plot.series[-1].ys) == {run.initial.score}
        await tui.press("$")  # This model reports neither tokens nor costs.
        assert re.search("scripted +unknown +1 +│", tui.text)


@pytest.fixture
def slow(db, monkeypatch):
    """The first call streams for a while and breaks off."""
    monkeypatch.setattr(calls, "PROGRESS_SECONDS", (0.001, 0.001))
    lost = [ModelError("retry", "The stream broke off.", maybe_billed=True)]

    async def respond(model, request):
        if lost:
            request.on_tokens(1240)
            await asyncio.sleep(0.05)
            raise lost.pop()
        return Reply(answer(2), input_tokens=1000, output_tokens=10, cached_tokens=800, cost=0.5)

    scripted = world(lambda trial: value_of(trial.code), respond, terms=Terms(input_price=1, output_price=100))
    return scripted.run(db, "run", budget=1)


async def test_tokens_show_as_they_stream_and_an_estimate_is_marked(db, slow):
    total = f"about ${slow.usage.cost:.2f}"
    async with watching(db, size=LARGE) as tui:
        assert tui.text.count(total) == 2 and re.search("cached +80% of input", tui.text)
        await tui.press("0")
        assert tui.text.count(total) == 2
        await tui.press("3", *"]]]]")
        assert f"about ${slow.usage.estimated_cost:.2f}" in tui.text and "The stream broke off." in tui.text
        await tui.travel(column(db, "SELECT min(seq) FROM events WHERE type = 'call_progress'")[0])
        await tui.press("1")
        assert "#1 improve 1,240 tokens" in tui.text
        await tui.press("4")
        assert "about 1,240 tokens after" in tui.text


async def test_a_run_that_is_stopping_says_what_it_waits_for(db, slow):
    with Writer(db) as log:
        log.connection.executescript(
            "DROP TRIGGER events_no_delete; DELETE FROM snapshots;"
            " DELETE FROM events WHERE seq > (SELECT min(seq) FROM events WHERE type = 'call_requested')"
        )
        with log.transaction():
            log.append("run", StopRequested())
    with hold_run(db, "run"):
        async with watching(db) as tui:
            assert "stopping" in tui.text and "Waiting for 1 call already paid for. Stop again" in tui.text


@pytest.fixture
def tuned(db):
    async def respond(model, request):
        while not column(db, "SELECT 1 FROM candidates JOIN improvements USING (candidate) WHERE model = 'tune'"):
            await asyncio.sleep(0.01)
        return answer(0.5)

    return world(lambda trial: -abs(value_of(trial.code) - 1.5), respond).run(db, budget=1, workers=2, tune="on")


async def test_free_tuning_is_told_apart_from_what_was_paid_for(db, tuned):
    free = [each.score for each in tuned.candidates if each.model == "tune" and each.score is not None]
    async with watching(db, size=LARGE) as tui:
        dots = {each.label: list(each.ys) for each in tui.view.plot.series}
        assert dots["tuned"] == free and dots["each"] == [-0.5, -1] and "tune: " in tui.text
        await tui.press("2")
        assert re.search(rf"★ {tuned.best.id} +tune ", tui.text)
    made = {row.name: row.made for row in yields(tuned) if row.kind == "operator"}
    assert made["improve"] == 1 and made["tune"] > 0
