"""What is bought is kept or counted, and a cap is neither passed nor wasted."""

import asyncio
import itertools
import signal
import threading

import pytest

from evolog.engine.api import History
from evolog.engine.loop import calls
from evolog.engine.models.model import ModelError, Reply, Terms
from evolog.engine.prompts.calls import CACHE_MARK, Ask, request
from evolog.engine.runs import control, launch
from evolog.eventlog.events import Quote
from evolog.tui.cli import signals
from evolog.tui.cli.progress import Progress
from support.billing_soak import ENDINGS, soak_run
from support.model_server import ModelServer, Response, completion
from support.runs import assert_sound, column, evolog, evolog_json, make_task, reply, rows, spawn, until
from support.simulation import finish

PLAIN = {"search": "best-of-n", "allocator": "full", "genes": "off"}


def paid(value, tokens=500, finish="stop"):
    return Reply(reply(value), finish, input_tokens=100, output_tokens=tokens, cost=tokens * 10 / 1e6)


def lost(model, request):
    raise ModelError("retry", "It broke off.", wait=0.001, maybe_billed=True)


def start(world, db, observe, **given):
    given = {"models": ["scripted"], "workers": 2, **PLAIN, **given}
    return finish(launch.start(world.loaded, given, db=db, outside=world.outside), observe)


@pytest.mark.parametrize("ending", ["stop", "max_time", "target", "billing"])
def test_an_ending_makes_no_new_call_and_keeps_the_reply_in_flight(world, db, capsys, ending):
    numbers, ended, progress = itertools.count(), asyncio.Event(), Progress()

    async def respond(model, request):
        if (number := next(numbers)) == 0:
            await ended.wait()
            return paid(7)
        if ending == "target" and number == 1:
            return paid(5)
        if ending == "stop":
            control.stop(db, None)
        raise ModelError("billing", "Empty.") if ending == "billing" else ModelError("retry", "Busy.", wait=600)

    def observe(run, records):
        progress(run, records)
        if run.ending:
            asyncio.get_running_loop().call_later(0.05, ended.set)

    world.respond = respond
    run = start(world, db, observe, **{"max_time": {"max_time": 1.5}, "target": {"target": 5}}.get(ending, {}))
    assert (run.ending.rule, run.usage.lost_calls) == (ending.replace("billing", "failure"), 0)
    assert reply(7) in column(db, "SELECT reply FROM model_calls")
    assert "Waiting for 1 call in flight" in capsys.readouterr().out
    late = "SELECT count(*) FROM events WHERE seq > (SELECT seq FROM events WHERE type = 'search_ended') AND type = ?"
    assert column(db, late, "call_requested") == [0]
    assert column(db, late, "clock_ticked")[0] <= 1
    assert_sound(db)


@pytest.mark.parametrize("cap", [None, 50])
def test_a_second_stop_leaves_at_once_and_books_the_call(world, db, cap):
    async def respond(model, request):
        control.stop(db, None)
        control.stop(db, None)
        await asyncio.sleep(3600)

    world.respond, world.terms = respond, Terms(2, 10)
    run = world.run(db, max_cost=cap)
    ((outcome, cost, estimated),) = rows(db, "SELECT outcome, cost, estimated FROM charges")
    assert (run.status, outcome, estimated) == ("stopped", "abandoned", True)
    assert run.usage.cost == run.usage.estimated_cost == cost == pytest.approx(1.28 if cap else 0.164, abs=0.01)
    assert "is estimated" in evolog("show", db=db).stdout


def test_ctrl_c_waits_and_says_so_and_a_second_one_leaves(tmp_path, db):
    release, numbers = [threading.Event(), threading.Event()], itertools.count()

    def respond(request):
        release[next(numbers)].wait(60)
        return completion(reply(2), usage=(1000, 5000))

    with ModelServer(respond) as server:
        flags = ["--model", "m", "--base-url", server.url, "--workers", 2, "--set", "model.reasoning_effort=none"]
        flags += ["--set", "model.input_price=2", "--set", "model.output_price=10"]
        engine = spawn("run", make_task(tmp_path / "task"), *flags, "--plain", db=db)
        until(lambda: len(server.requests) == 2)
        engine.send_signal(signal.SIGINT)
        assert "Ctrl-C again" in next(line for line in engine.stdout if "Waiting for 2 calls" in line)
        release[0].set()
        until(lambda: column(db, "SELECT cost FROM model_calls"))
        engine.send_signal(signal.SIGINT)
        engine.communicate(timeout=30)
        release[1].set()
    assert (engine.returncode, len(server.requests), server.requests[0].body["reasoning_effort"]) == (130, 2, "none")
    summary = evolog_json("show", db=db)
    assert (summary["known_cost"], summary["lost_calls"]) == (pytest.approx(0.052), 1)
    assert summary["cost"] > 2 * 0.052


async def test_sigterm_waits_only_for_a_schedulers_grace(monkeypatch):
    monkeypatch.setattr(signals, "SIGTERM_GRACE", 0.05)
    heard, left = [], asyncio.Event()
    signals.on_interrupt(heard.append, lambda reason: left.set())
    signal.raise_signal(signal.SIGTERM)
    signal.raise_signal(signal.SIGTERM)
    await asyncio.wait_for(left.wait(), 30)
    assert heard == ["Got SIGTERM."] * 2


@pytest.mark.parametrize(("terms", "cap"), [(Terms(), None), (Terms(2, 10), None), (Terms(2, 10), 100)])
def test_lost_calls_are_booked_and_bounded_with_or_without_a_cap(world, db, terms, cap):
    world.respond, world.terms = lost, terms
    run = world.run(db, max_cost=cap)
    assert (run.status, run.usage.lost_calls, "It broke off." in run.reason) == ("failed", 5, True)
    assert column(db, "SELECT cost > 0 FROM charges") == [terms.input_price and 1] * 5


def test_calls_that_are_lost_together_count_as_one_try(world, db):
    numbers, all_sent = itertools.count(), asyncio.Barrier(8)

    async def respond(model, request):
        if (number := next(numbers)) < 8:
            await all_sent.wait()
            lost(model, request)
        return paid(number)

    world.respond = respond
    run = world.run(db, budget=8, workers=8, **PLAIN)
    assert (run.status, run.usage.lost_calls, run.usage.calls) == ("finished", 8, 8)


@pytest.mark.parametrize(
    ("finish", "status"), [("length", "cut_off"), ("repetition", "cut_off"), ("refusal", "refused")]
)
def test_a_streak_of_useless_replies_is_named_and_stops_the_run(world, db, finish, status):
    world.respond = lambda model, request: paid(2, finish=finish)
    run = world.run(db, budget=30)
    assert (run.status, run.statuses[status], run.usage.calls) == ("failed", 5, 5)
    assert_sound(db)


@pytest.mark.parametrize(("cap", "needs", "cut"), [(3, [20_000], 0), (50, [500, 120_000], 0), (3, [500, 60_000], 1)])
def test_a_cap_leaves_a_thinking_model_room(world, db, cap, needs, cut):
    lengths, numbers = itertools.chain(needs, itertools.repeat(needs[-1])), itertools.count(2)

    def respond(model, request):
        tokens = next(lengths)
        return paid(next(numbers), min(tokens, request.max_tokens), "length" if tokens > request.max_tokens else "stop")

    world.respond, world.terms = respond, Terms(2, 10)
    run = world.run(db, max_cost=cap)
    assert run.statuses.get("cut_off", 0) == cut
    assert 0.7 * cap < run.usage.cost <= cap


def test_a_slow_reply_shows_its_tokens_and_time(world, db, monkeypatch, capsys):
    monkeypatch.setattr(calls, "PROGRESS_SECONDS", (0.01, 0.01))
    seen, progress = asyncio.Event(), Progress()

    async def respond(model, request):
        request.on_tokens(1234)
        await seen.wait()
        return paid(2)

    def observe(run, records):
        progress(run, records)
        if run.flight.progress:
            seen.set()

    world.respond = respond
    assert start(world, db, observe, budget=1).flight.progress == {}
    assert "candidate 1, about 1,234 tokens after" in capsys.readouterr().out


def test_cache_marks_are_places_in_the_whole_prompt(world, db):
    world.run(db, budget=0)
    with History(db) as history:
        run = history.state()
        long = Quote(run.texts.put("é" * 200))
        ask = Ask("improve", "scripted", [CACHE_MARK, "ab", CACHE_MARK], [CACHE_MARK, long, CACHE_MARK, "", "rest"])
        assert request(run, ask).cache_marks == (2, 202)


@pytest.mark.parametrize("ending", ["SIGKILL", "SIGTERM", "stop twice"])
def test_no_bill_passes_the_cap_or_the_total(tmp_path, ending):
    assert soak_run(tmp_path, ENDINGS.index(ending))["dollars billed"] > 0


def test_openrouter_takes_no_route_that_would_pass_the_cap(tmp_path, db):
    """The server takes the dearest host that it is allowed, and each reply is as long as it may be."""
    numbers, bills, hosts = itertools.count(), [], [30, 100]

    def route(request):
        assert request.body["provider"]["sort"] == "latency"
        allowed = [each for each in hosts if each < request.body["provider"]["max_price"]["completion"]]
        if not allowed:
            return Response(404, {"error": {"message": "No endpoints found that satisfy the max price"}})
        bills.append(request.limit * max(allowed) / 1e6)
        return completion(reply(next(numbers)), usage={"completion_tokens": request.limit, "cost": bills[-1]})

    with ModelServer(route) as server:
        model = ("--model", "openrouter/a/b", "--base-url", server.url, "--set", "model.input_price=1")
        sorting = ("--set", 'model.extra={"provider": {"sort": "latency"}}')
        run = ("run", make_task(tmp_path / "task"), *model, *sorting, "--max-cost", 0.5)
        assert evolog_json(*run, "--set", "model.output_price=20", db=db)["cost"] == pytest.approx(sum(bills))
        assert 0.25 < sum(bills) <= 0.5
        assert "set model.input_price" in evolog_json(*run, "--set", "model.output_price=10", db=db, expect=1)["reason"]
