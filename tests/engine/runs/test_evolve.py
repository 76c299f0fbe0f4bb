"""`evolog.evolve`, with a real server for the model."""

import asyncio
import itertools
import sqlite3
import threading
from fractions import Fraction

import pytest

import evolog
from support.model_server import ModelServer
from support.runs import assert_sound, column


@pytest.fixture
def model(db):
    """Options for a model whose nth reply is a text of n + 1 words."""
    numbers = itertools.count(2)
    with ModelServer(lambda request: f"```text\n{' '.join(['go'] * next(numbers))}\n```") as server:
        yield {"model": "scripted", "base_url": server.url, "db": db, "search": "best-of-n"}


def words(text):
    return len(text.split())


def test_a_closure_runs_on_the_callers_thread_and_the_run_resumes(model, db, capsys):
    seen, connection = [], sqlite3.connect(":memory:")

    def evaluate(text):
        seen.append(text)
        connection.execute("SELECT 1")
        return {"score": Fraction(words(text)), "feedback": "Say more.", "metrics": {"length": len(text)}}

    result = evolog.evolve("go", evaluate, description="Be long.", budget=3, **model)
    assert (result.best_code, result.best_score, result.status) == ("go go go go", 4, "finished")
    assert "3/3, best 4" in capsys.readouterr().err
    assert not any(text.endswith("\n") for text in seen)
    assert "Say more." in column(db, "SELECT user_prompt FROM model_calls")[0]
    assert evolog.resume(db=db, evaluate=evaluate, budget=4).best_code == "go go go go go"
    with pytest.raises(evolog.InputError, match="must not mix"):
        evolog.resume(db=db, evaluate=words, budget=5)
    with pytest.raises(evolog.InputError, match="evaluate="):
        evolog.resume(db=db, budget=5)
    assert_sound(db)


async def test_it_works_inside_an_event_loop_with_an_async_function_and_several_workers(model):
    async def evaluate(text):
        await asyncio.sleep(0)
        return -words(text)

    result = evolog.evolve("go", evaluate, direction="minimize", budget=4, workers=2, progress=False, **model)
    assert result.best_score == -5


def test_an_exception_is_the_candidates_failure_except_on_the_initial_text(model, db):
    def evaluate(text):
        assert words(text) != 2, "Two is too few."
        if words(text) == 4:
            raise SystemExit
        return 1 / (3 - words(text))

    evolog.evolve("go", evaluate, budget=3, **model)
    assert column(db, "SELECT status FROM candidates") == ["scored", "invalid", "crashed", "crashed"]
    with pytest.raises(ZeroDivisionError):
        evolog.evolve("go go go", evaluate, budget=3, **model)
    assert column(db, "SELECT count(*) FROM model_calls") == [3]


@pytest.mark.parametrize(("value", "cause"), [("7", "must be a number"), ({"score": 1, "speed": 2}, "'speed'")])
def test_a_wrong_kind_of_result_stops_the_run_before_any_call(model, value, cause):
    result = evolog.evolve("go", lambda text: value, **model)
    assert (result.status, result.model_calls, cause in result.reason) == ("failed", 0, True)


def test_examples_are_cases_and_those_held_out_choose_nothing(model, db):
    held_out = []

    def evaluate(text, example):
        if example < 0:
            held_out.append(text)
            return -words(text)
        return example + (10 if words(text) == 2 else -words(text))

    result = evolog.evolve(
        "go", evaluate, examples=range(40), holdout=[-1, -2], budget=25, allocator="adaptive", **model
    )
    assert (result.best_code, result.best_score, result.test_score) == ("go go", 29.5, -2)
    assert set(held_out) == {"go", "go go"}
    assert result.statuses["discarded"] > 0, "the allocator saved no call"
    assert_sound(db)


def test_ctrl_c_in_the_function_leaves_a_run_that_resumes(model, db):
    pressed = threading.Event()

    def evaluate(text):
        if words(text) == 3 and not pressed.is_set():
            pressed.set()
            raise KeyboardInterrupt
        return words(text)

    stopped = evolog.evolve("go", evaluate, budget=3, **model)
    assert (stopped.status, stopped.best_code) == ("interrupted", "go go")
    assert evolog.resume(db=db, evaluate=evaluate).statuses == {"scored": 4}
