"""The verified generator, with scripted models."""

import json
import multiprocessing
import os
import signal
from random import Random

import pytest

from evolog.engine.models.model import ModelError, Reply, Terms
from support.landscapes import PROSE, answer, parent_of, value_of, wants_program
from support.runs import assert_sound, column, rows
from support.simulation import Simulation


def score(trial):
    return value_of(trial.code)


def scripted(*replies):
    queue = iter(replies)

    def respond(model, request):
        if isinstance(reply := next(queue), Exception):
            raise reply
        return reply

    return Simulation(score, respond)


def judged(model, request):
    """It proposes at random and judges perfectly, by the prompt alone."""
    if wants_program(request):
        return answer(parent_of(request) + Random(request.user).gauss(0, 1), f"Plan {len(request.user)}.")
    shown = [each.split("\n", 1) for each in request.user.split("## Proposal ")[1:]]
    return f"BEST: {max(shown, key=lambda each: value_of(each[1]))[0]}"


def purposes(db):
    return column(db, "SELECT purpose FROM model_calls ORDER BY seq")


def picked(db):
    return [json.loads(each).get("picked") for each in column(db, "SELECT data FROM events WHERE type LIKE '%written'")]


def test_the_judge_picks_and_every_call_is_charged_to_one_candidate(db):
    replies = [answer(2.0, "Double it."), answer(5.0), answer(3.0), "The second is larger.\nBEST: 2"]
    run = scripted(*(Reply(each, cost=0.25) for each in replies)).run(db, proposals=3, budget=1, guide="large")
    assert (run.best_score, len(run.candidates), run.candidates[1].cost, run.usage.cost) == (5, 2, 1, 1)
    calls = rows(db, "SELECT candidate, purpose, model FROM model_calls ORDER BY seq")
    assert calls == [(1, "improve", "scripted")] * 3 + [(1, "judge", "large")]
    assert column(db, "SELECT count(*) FROM evaluations WHERE candidate = 1 AND reason != 're-check'") == [1]
    assert "- Double it." in column(db, "SELECT prompt FROM model_calls ORDER BY seq")[1]
    assert picked(db)[1] == "Proposal 2 of 3: the judge's choice among 3 that passed the check."
    assert_sound(db)


def test_the_check_leaves_the_judge_nothing_to_do(db):
    cut = Reply(answer(9.0), finish="length")
    replies = [PROSE, answer(1.0), answer(8.0, more="def (\n"), cut, answer(2.0), answer(2.0)]
    run = scripted(*replies).run(db, proposals=6, budget=1)
    assert (run.best_score, purposes(db)) == (2, ["improve"] * 6)
    assert picked(db)[1] == "Proposal 5 of 6: the only one that passed the check."
    assert "Rejected: The program has a syntax error." in column(db, "SELECT prompt FROM model_calls ORDER BY seq")[3]


@pytest.mark.parametrize(("second", "status"), [(PROSE, "unparsable"), (answer(1.0), "duplicate")])
def test_if_none_passes_the_candidate_fails_once(db, second, status):
    run = scripted(PROSE, second).run(db, proposals=2, budget=1)
    assert [each.status for each in run.candidates] == ["scored", status]


def test_syntax_does_not_count_where_this_python_cannot_read_the_task(db):
    world = scripted(answer(2.0, more="a ?? b\n"), answer(3.0, more="a ?? b\n"), "2")
    world.initial = "x = 1.0\na ?? b\n"
    assert world.run(db, proposals=2, budget=1).best_score == 3


@pytest.mark.parametrize(
    ("verdicts", "winner"),
    [
        (["3"], 4),
        (["Proposal 3."], 4),
        (["Best: 2 at first sight, but no.\r\n**BEST:** Proposal #3"], 4),
        (["The best is 3, with 2 close behind."], 4),
        ([PROSE, "BEST: 3"], 4),
        (["BEST: 1", "BEST: 17"], 3),
        (["", "Either 2 or 3."], 3),
        ([ModelError("refused", "No.")], 3),
    ],
)
def test_a_verdict_is_asked_for_twice_at_most_and_must_name_one_that_passed(db, verdicts, winner):
    run = scripted(PROSE, answer(3.0), answer(4.0), *verdicts).run(db, proposals=3, budget=1)
    assert (run.status, run.best_score) == ("finished", winner)
    assert purposes(db).count("judge") == sum(isinstance(each, str) for each in verdicts)


def test_a_refusal_does_not_waste_the_proposals_in_hand(db):
    run = scripted(answer(2.0), ModelError("refused", "No.")).run(db, proposals=3, budget=1)
    assert run.best_score == 2


def test_the_judges_prompt_is_cut_to_its_context(db):
    long = [answer(x, more="".join(f"y{x:.0f}_{n} = {n}\n" for n in range(900))) for x in (2.0, 3.0)]
    world = scripted(*long, "BEST: 2")
    world.terms = Terms(context=4096)
    assert world.run(db, proposals=2, budget=1).best_score == 3
    (prompt,) = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'judge'")
    assert 4000 < len(prompt) < 3 * 2048


def test_a_good_judge_raises_the_yield_of_evaluations_with_many_in_flight(db):
    def better_share(run):
        return sum(run.beats(each.score, run.candidates[each.parent].score) for each in run.candidates[1:]) / 40

    world = Simulation(score, judged, jitter=4)
    plain, verified = (world.run(db, budget=40, workers=8, proposals=each) for each in (1, 4))
    assert better_share(plain) < 0.7 < better_share(verified)
    assert_sound(db)


@pytest.mark.parametrize(("workers", "cap"), [(1, 0.003), (1, 0.011), (4, 0.02)])
def test_max_cost_covers_every_inner_call_and_no_paid_reply_is_wasted(db, workers, cap):
    def billed(model, request):
        return Reply(judged(model, request), cost=request.max_tokens / 1e6)

    world = Simulation(score, billed, terms=Terms(0, 1), jitter=3)
    run = world.run(db, proposals=3, max_cost=cap, workers=workers, **{"model.max_tokens": 1100})
    assert cap - 0.0011 < run.usage.cost <= cap
    assert "max-cost" in run.reason
    paid_for = set(column(db, "SELECT candidate FROM model_calls"))
    assert "pending" not in {run.candidates[each].status for each in paid_for}
    assert_sound(db)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("fatal_call", [2, 4])
def test_a_kill_among_the_inner_calls_buys_none_twice(db, fatal_call):
    asked = []

    def respond(model, request):
        asked.append(request)
        if len(asked) == fatal_call and multiprocessing.parent_process() is not origin:
            os.kill(os.getpid(), signal.SIGKILL)
        return judged(model, request)

    origin, world = multiprocessing.parent_process(), Simulation(score, respond)
    process = multiprocessing.get_context("fork").Process(target=lambda: world.run(db, proposals=3, budget=2))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    resumed = world.resume(db)
    assert len(asked) == 8 - (fatal_call - 1)
    whole = world.run(db, proposals=3, budget=2)
    assert [each.code for each in resumed.candidates] == [each.code for each in whole.candidates]


def test_replies_in_hand_are_used_when_their_model_leaves_the_run(db):
    world = scripted(answer(2.0), ModelError("billing", "The account is empty."))
    assert world.run(db, proposals=3, budget=1).status == "failed"
    assert world.resume(db, models=["mutate"]).best_score == 2


def test_mutate_makes_one_proposal(db):
    run = Simulation(lambda trial: 1.0, judged).run(db, models=["mutate"], guide="large", proposals=3, budget=5)
    assert (run.usage.proposed, run.usage.calls) == (5, 0)
