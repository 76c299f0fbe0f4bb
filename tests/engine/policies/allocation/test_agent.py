"""`agent`: its decisions, its experiences and the trials of its strategies."""

import json
import re

import msgspec
import pytest

from evolog.engine.loop.replay import replay
from evolog.engine.models.model import Reply
from evolog.engine.policies.allocation.experiences import parse_edits
from evolog.engine.policies.allocation.questions import parse_vote
from evolog.eventlog.reader import Log
from support.allocation import Bench, mostly_worse, scripted_agent
from support.runs import assert_sound, column, rows

STRATEGIES = {
    "lavish": lambda quality, best: "FULL_EVAL\nIt might be good.",
    "stingy": lambda quality, best: "DISCARD\nIt might be bad.",
    "shrewd": lambda quality, best: "FULL_EVAL" if quality > best else "DISCARD",
}
TRIAL = {"agent.reflect_every": 3, "agent.trial_length": 8, "agent.counterfactual": 0}
WARM_UP = [1, 0.5]


def policy_of(db, run):
    with Log(db) as log:
        return replay(log, run.name).policies["allocator"]


def trial(db, incumbent, shadow, qualities):
    bench = Bench([*WARM_UP, *qualities], cases=0, agent=scripted_agent(STRATEGIES, [f"Be {shadow}."]))
    run = bench.run(db, allocator="agent", **TRIAL, **{"agent.strategy": f"Be {incumbent}."})
    assert_sound(db)
    (verdict,) = rows(db, "SELECT change, reason FROM policy_changes WHERE change LIKE 'shadow %'")
    return run, bench, verdict


def test_a_shadow_that_misses_fewer_new_bests_is_promoted(db):
    run, bench, (change, reason) = trial(db, "stingy", "lavish", [2, 0.1, 0.2])
    assert change == "shadow promoted" and "(0, 2, 0) against (1, 0, 0)" in reason
    reasons = column(db, "SELECT reason FROM evaluations ORDER BY seq")
    assert reasons == ["warm-up"] * 3 + ["shadow"] * 2 + ["incumbent", "re-check"]
    assert run.usage.full_evaluations == len(bench.completed)


def test_a_cheaper_shadow_is_promoted_once_it_has_let_new_bests_through(db):
    _, bench, (change, _) = trial(db, "lavish", "shrewd", [0.1, 0.2, 2, 0.3, 3, 0.4])
    assert change == "shadow promoted"
    assert 0.3 in bench.completed and 0.4 not in bench.completed


@pytest.mark.parametrize(
    ("qualities", "why"), [([2, 0.1, 0.2], "no better"), ([n / 100 for n in range(1, 11)], "only stingier")]
)
def test_a_shadow_that_discards_everything_is_rejected(db, qualities, why):
    run, _, (change, reason) = trial(db, "lavish", "stingy", qualities)
    assert change == "shadow rejected" and reason.startswith(why)
    assert "discarded" not in run.statuses


def test_one_disagreement_decides_nothing(db):
    _, _, verdict = trial(db, "lavish", "shrewd", [0.1, *range(2, 10)])
    assert verdict == ("shadow rejected", "too few disagreements in 8 full evaluations")


def test_warm_up_ends_although_the_initial_program_is_never_beaten(db):
    bench = Bench([-1 - n for n in range(8)], cases=0, agent=lambda request: "DISCARD")
    run = bench.run(db, allocator="agent", **{"agent.warm_up": 3, "agent.counterfactual": 0})
    assert run.statuses["discarded"] == 5


def test_partial_results_are_shared_reused_and_counted_against_max_evals(db):
    def decide(request):
        text = scripted(request) if "## Your decision" not in request.user else None
        if text is None and "CONTINUE_TO_FULL" in request.user:
            ours, theirs = re.search(r"partial evaluation: .* gave (\S+) .* got (\S+)", request.user).groups()
            text = "CONTINUE_TO_FULL" if float(ours) > float(theirs) else "STOP"
        return Reply(text or "PARTIAL_EVAL", input_tokens=10, output_tokens=1, cost=0.01)

    scripted = scripted_agent({}, ["Look first."], ["[]"] * 9)
    bench = Bench([0.01, *mostly_worse(200, chance=0.25)], agent=decide, jitter=4)
    run = bench.run(db, allocator="agent", max_evals=16, workers=3, **{"agent.reflect_every": 2})
    assert len(bench.completed) == run.usage.full_evaluations == 16
    reasons = set(column(db, "SELECT reason FROM evaluations WHERE kind = 'full'"))
    assert reasons == {"warm-up", "incumbent", "counterfactual", "re-check"}
    assert set(column(db, "SELECT count(*) FROM evaluations WHERE kind = 'partial' GROUP BY candidate")) == {1}
    questions = column(db, "SELECT purpose FROM model_calls WHERE cost IS NOT NULL")
    assert set(questions) == {"allocate", "allocate-shadow", "experiences", "reflect"}
    assert (run.usage.input_tokens, run.usage.cost) == (10 * len(questions), pytest.approx(0.01 * len(questions)))
    assert_sound(db)
    policy = policy_of(db, run)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(policy), type=type(policy)) == policy


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("DISCARD\nIt repeats candidate 3.", "reject"),
        ("**Decision:** discard - it is broken", "reject"),
        ("It is unclear.\r\n\r\n`PARTIAL_EVAL`\r\n", "partial"),
        ('{"decision": "DISCARD", "reason": "no"}', "reject"),
        ("My choice is PARTIAL_EVAL.", "partial"),
        ("", "full"),
        ("I would not DISCARD this.", "full"),
        ("Discard would be a mistake.", "full"),
        ("- DISCARD\n- PARTIAL_EVAL", "full"),
        ("STOP", "full"),
    ],
)
def test_an_unusable_answer_means_full(reply, action):
    assert parse_vote(reply, ("FULL_EVAL", "PARTIAL_EVAL", "DISCARD")).action == action


def test_a_task_with_no_partial_evaluation_is_not_offered_one(db):
    asked = []
    bench = Bench([1, 0.5, 0.2], cases=0, agent=lambda request: asked.append(request.user) or "PARTIAL_EVAL")
    run = bench.run(db, allocator="agent")
    assert run.statuses["scored"] == 4 and not any("PARTIAL_EVAL" in each for each in asked)


def add(name, **more):
    return {"op": "ADD", "id": name, "statement": f"Statement {name}.", **more}


def update(name, **more):
    return {"op": "UPDATE", "id": name, **more}


def retired(name):
    return [(add(name), None), (update(name, status="stale"), None)]


@pytest.mark.parametrize(
    "script",
    [
        [
            (add("a", support=[1]), None),
            (add("a"), "a new id"),
            (add(" "), "a new id"),
            (add("b", statement=" "), "a statement"),
            (add("b", status="active"), "starts as tentative"),
            (update("a", statement="Another."), "the statement is fixed"),
            (update("a", status="proven"), "the status must be"),
            (update("b", status="active"), "no such experience"),
            ({"op": "DELETE", "id": "b"}, "no such experience"),
            ({"op": "MERGE", "id": "a"}, "ADD, UPDATE or DELETE"),
            (update("a", support="many"), "not a well-formed edit"),
        ],
        [
            (add("a", support=[1]), None),
            (update("a", support=[3]), "candidate 3 is not an observed case"),
            (update("a", against=[99]), "candidate 99 is not an observed case"),
            (update("a", support=[-1]), "candidate -1 is not an observed case"),
            (update("a", support=[2], against=[2]), "both sides"),
            *((add(name), None) for name in "bcd"),
            (add("e"), "already 4 live"),
            (update("d", status="stale"), None),
            (add("e"), None),
            (update("d", status="active"), "already 4 live"),
        ],
        [
            *(step for name in "bcde" for step in retired(name)),
            (add("a", support=[1]), None),
            (update("a", status="stale"), "already 4 stale"),
            ({"op": "DELETE", "id": "b"}, None),
        ],
    ],
)
def test_each_illegal_edit_is_refused_and_changes_nothing(db, script):
    last = update("a", status="ACTIVE", support=[4], against=[2])
    replies = ["Here:\n```json\n" + json.dumps([edit for edit, _ in script]) + "\n```", json.dumps(last)]
    bench = Bench([1, 0.5, 0.1, *range(2, 9)], cases=0, agent=scripted_agent(STRATEGIES, edits=replies))
    run = bench.run(
        db, allocator="agent", **{"agent.strategy": "shrewd", "agent.counterfactual": 0, "agent.experiences_every": 4}
    )
    *judged, _ = rows(db, "SELECT change, reason FROM policy_changes WHERE change LIKE 'experience %' ORDER BY seq")
    for (change, reason), (_, refusal) in zip(judged, script, strict=True):
        assert (change == "experience refused") == bool(refusal) and (refusal or "") in reason
    record = policy_of(db, run).experiences["a"]
    assert msgspec.structs.astuple(record) == ("Statement a.", "active", (1, 4), (2,))
    assert_sound(db)


def test_the_agent_is_shown_the_change_to_a_long_program(db):
    lines = [f"y{n} = {n}\n" for n in range(2000)]
    initial, asked = "".join([*lines[:1000], "x = 0.0\n", *lines[1000:]]), []
    bench = Bench([1], cases=0, agent=lambda request: asked.append(request.user) or "FULL_EVAL")
    edit = "<<<<<<< SEARCH\nx = 0.0\n=======\nx = 1\n>>>>>>> REPLACE\n"
    bench.world.initial = initial
    bench.world.respond = lambda model, request: bench.agent(request) if "Your strategy" in request.user else edit
    bench.run(db, allocator="agent")
    assert "\n-x = 0.0\n+x = 1\n" in asked[0]


def test_prose_in_place_of_edits_is_refused_and_an_empty_list_is_not():
    assert (parse_edits("I would change nothing."), parse_edits("```json\n[ ]\n```")) == ([None], [])
