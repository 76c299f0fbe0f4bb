import os
import signal
import subprocess
import sys
from multiprocessing import get_context

import pytest

import evolog
from evolog.engine.models.model import Reply, Terms
from support.histories import command, command_json
from support.landscapes import PROSE, answer, unless_negative, world
from support.runs import rows


def billing(*bills, price=1):
    """Its replies have these values and costs. Asked once more, it kills the engine."""
    replies = (
        Reply(PROSE if x is None else answer(x), input_tokens=100, cached_tokens=25, output_tokens=10, cost=cost)
        for x, cost in bills
    )
    respond = lambda *_: next(replies, None) or os.kill(os.getpid(), signal.SIGKILL)  # noqa: E731
    return world(unless_negative, respond, terms=Terms(price, price))


def test_the_money_is_split_by_model_purpose_and_outcome(db):
    billing((2, 1), (-1, 2), (5, 4), (None, 8), (3, 16)).run(db, "a", budget=5, search="greedy", models=["m", "n"])
    found = command_json("costs", db=db)
    assert (found["total"], found["cached_share"], found["since_last_gain"]) == (31, 0.25, 24)
    assert found["by_outcome"] == {"scored": 16, "unparsable": 8, "new best": 5, "crashed": 2}
    for key in ("model", "purpose"):
        assert found[f"by_{key}"] == dict(rows(db, f"SELECT {key}, sum(cost) FROM charges GROUP BY 1"))
    assert [(each["cost"], each["best_score"]) for each in found["curve"]] == [(0, 1), (1, 2), (7, 5)]
    assert "$24.00 in 2 calls" in command("costs", db=db).stdout


def test_a_fork_says_what_it_inherited_and_an_unknown_price_is_not_zero(db):
    billing((2, 1), (3, 2)).run(db, "a", budget=2)
    billing((4, None), (1.5, 8), price=None).fork(db, "a", budget=4)
    with evolog.History(db) as history:
        found = history.costs()
    assert (found.total, found.known_cost, found.inherited, found.since_last_gain) == (None, 11, 3, 8)
    assert found.by_outcome == {"scored": 8, "new best": None}


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_call_in_flight_at_a_kill_is_estimated_before_and_after_resuming(db):
    process = get_context("fork").Process(target=lambda: billing((2, 1)).run(db, budget=2))
    process.start()
    process.join()
    killed = command_json("costs", db=db)
    assert (
        killed["total"] == pytest.approx(1 + killed["estimated_cost"]) and "estimate" in command("costs", db=db).stdout
    )
    billing((3, 2)).resume(db)
    resumed = command_json("costs", db=db)
    assert resumed["by_outcome"] == {"new best": 3, "lost call": pytest.approx(killed["estimated_cost"])}
    summary = command_json("show", db=db)
    assert all(resumed[key] == pytest.approx(summary[key]) for key in ("known_cost", "estimated_cost"))


def test_the_quick_questions_load_no_fold(db):
    world().run(db, budget=3)
    command("grep", "Move", db=db)
    script = """import sys
from evolog.tui.cli import main
for words in (["costs"], ["blame"], ["grep", "Move"]):
    main([*words, "--db", sys.argv[1]], standalone_mode=False)
assert not {"evolog.engine.loop", "sqlite_utils", "numpy", "asyncio"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script, db], check=True, capture_output=True)
