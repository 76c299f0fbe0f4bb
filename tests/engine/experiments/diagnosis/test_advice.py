"""One verdict that fits what happened, and one next step that works."""

import shlex
from itertools import count

import pytest

from evolog.engine.models.model import Reply
from support.histories import command, command_json, line, write_history
from support.runs import column
from support.simulation import Simulation


def climb(end, steps, start=0.0):
    return [start + (end - start) * step / steps for step in range(steps + 1)]


def below(best, steps):
    return [best * (0.5 + 0.4 * (step * 0.37 % 1)) for step in range(steps)]


@pytest.fixture
def diagnosed(db, tmp_path):
    def diagnose(generator="m", max_score=None, **runs):
        """A text in place of a score is a status."""
        heading = {"task": "t", "search": "s", "generator": generator, "max_score": max_score}
        lines = [
            line(step, 0 if step else None, None, run, evolog={"status": score}, **heading)
            if isinstance(score, str)
            else line(step, 0 if step else None, score, run, code=f"{run} = {step}", **heading)
            for run, scores in runs.items()
            for step, score in enumerate(scores)
        ]
        command("import", write_history(tmp_path / "history.jsonl", lines), db=db)
        return [command_json("diagnose", run, db=db) for run in runs]

    return diagnose


def test_a_long_stall_after_a_long_climb_is_a_stall(diagnosed):
    (found,) = diagnosed(a=climb(1, 70) + below(1, 25))
    assert found["regime"] == "stalled" and "no gain in the last 25 of 95" in found["summary"]


def test_gains_that_have_dwindled_are_not_called_none(diagnosed):
    (found,) = diagnosed(a=[0, *climb(1.001, 40, start=1)])
    assert found["regime"] == "stalled" and "levelled off" in found["summary"]
    assert found["forecast"]["chance"] > 0.8 and found["forecast"]["recent_gain"] == pytest.approx(0.001 / 40)


def test_a_stalled_run_among_rising_repeats_is_pointed_to_the_best_of_them(diagnosed):
    *rising, stuck = diagnosed(a=climb(0.8, 40), b=climb(0.9, 40), c=climb(0.7, 4) + below(0.7, 36))
    assert {each["regime"] for each in (*rising, stuck)} == {"budget-limited"}
    assert "has stalled" in stuck["summary"] and "Give b, which" in stuck["next_step"]
    assert not any("stalled" in each["summary"] for each in rising)


def test_a_rising_run_among_stalled_repeats_is_not_called_stalled(diagnosed):
    flat = climb(0.7, 5) + below(0.7, 35)
    stuck, _, rising = diagnosed(a=flat, b=flat, c=climb(0.75, 40))
    assert (stuck["regime"], rising["regime"]) == ("stalled", "undetermined") and "still rising" in rising["summary"]
    assert stuck["advice"] == rising["advice"]


def test_once_one_repeat_has_reached_the_maximum_all_get_the_same_advice(diagnosed):
    found = diagnosed(max_score=1, a=climb(1, 10) + below(1, 30), b=climb(0.8, 40))
    assert {(each["regime"], each["advice"].split()[2]) for each in found} == {("saturated", "a")}


def test_runs_of_unknown_generators_are_no_repeats(diagnosed):
    rising, stuck = diagnosed(generator=None, a=climb(1, 40), b=climb(0.5, 5) + below(0.5, 35))
    assert (rising["regime"], stuck["regime"]) == ("budget-limited", "stalled")
    assert "Run a reached 1" in stuck["summary"]


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        ("unparsable", "no usable program"),
        ("duplicate", "repeated an earlier program"),
        ("timeout", "ran out of time"),
        ("crashed", "crashed"),
    ],
)
def test_a_plain_cause_comes_before_the_stall_and_is_forgotten_once_fixed(diagnosed, status, cause):
    spoilt = [each for score in below(1, 8) for each in (score, *[status] * 3)]
    (found,) = diagnosed(a=[0, 1, *spoilt])
    assert found["regime"] == "generator-limited" and "30 candidates, 23 " in found["summary"]
    assert cause in found["summary"] and found["advice"].startswith("evolog show a 33")
    (fixed,) = diagnosed(generator="other", b=[0, 1, *spoilt, *below(1, 34)])
    assert fixed["regime"] == "stalled" and cause not in fixed["summary"]


def stalling(cut=False):
    numbers = count(2)

    def respond(model, request):
        if (number := next(numbers)) % 2 and cut:
            return Reply("Let me think", finish="length", input_tokens=1, output_tokens=9000)
        return f"```python\nx = {1 / number}\n```"

    return Simulation(lambda trial: -abs(float(trial.code[4:]) - 0.5), respond, initial="x = 0.0\n")


def advice_for(db, run):
    return shlex.split(command_json("diagnose", run, db=db)["advice"].partition(" --db")[0])[1:]


def test_replies_that_were_cut_off_get_a_higher_limit(db):
    stalling(cut=True).run(db, "a", budget=10)
    assert "cut off at the token limit" in command("diagnose", db=db).stdout
    assert advice_for(db, "a") == ["resume", "a", "--set", "model.max_tokens=18000", "--budget", "20"]


def test_a_stall_gets_restarts_or_a_model_that_the_user_has_used(db):
    optimum = "x = [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]\n"
    blind = Simulation(lambda trial: -sum(map(ord, trial.code)) * (trial.code != optimum), initial=optimum)
    blind.run(db, "blind", budget=20, seed=1)
    assert advice_for(db, "blind") == ["doctor"]
    stalling().run(db, "a", budget=20, search="best-of-n")
    assert advice_for(db, "a") == ["fork", "a", "--search", "auto", "--budget", "40"]
    (model,) = column(db, "SELECT DISTINCT model FROM candidates WHERE run = 'a' AND candidate")
    assert advice_for(db, "blind") == ["fork", "blind", "--model", model, "--budget", "120"]
