"""AdaEvolve on scripted landscapes."""

import json
from itertools import count

import pytest

from evolog.engine.models.model import Reply
from evolog.engine.tasks.contract import LoadedTask
from evolog.eventlog.texts import text_id
from support.landscapes import PROSE, answer, method_of, parent_of, value_of, wants_program
from support.runs import assert_sound, column, rows
from support.simulation import Simulation

NO_TACTICS = {"adaevolve.stall": 0}


def score(trial):
    return value_of(trial.code)


def stuck(guide=lambda request: PROSE, leap="never"):
    """A model whose programs are all worse than the initial one, unless its prompt holds the word `leap`."""
    numbers = count(1)

    def respond(model, request):
        if not wants_program(request):
            return guide(request)
        return answer(parent_of(request) + 1 + next(numbers) / 1e6 if leap in request.user else 1 / (1 + next(numbers)))

    return respond


def suggest(*ideas):
    return lambda request: json.dumps([{"idea": idea, "cautions": f"the limits of {idea}"} for idea in ideas])


def changes(db, change):
    details = column(db, "SELECT detail FROM policy_changes WHERE change = ?", change)
    return [json.loads(each or "{}") for each in details]


def test_it_explores_more_in_a_stall(db):
    numbers = count(1)

    def rising_then_flat(model, request):
        number = next(numbers)
        return answer(2.0**number if number <= 150 else float(-number))

    settings = {"adaevolve.islands": 1, "adaevolve.max_islands": 1, **NO_TACTICS}
    run = Simulation(score, rising_then_flat).run(db, search="adaevolve", budget=360, **settings)
    explores = [each.tags["mode"] == "explore" for each in run.candidates[1:]]
    assert sum(explores[:150]) / 150 < 0.27
    assert sum(explores[210:]) / 150 > 0.4
    cued = column(db, "SELECT candidate FROM model_calls WHERE prompt LIKE '%Take another approach%'")
    assert cued == [number for number, explored in enumerate(explores, 1) if explored]


def test_the_bandit_favours_the_island_that_improves(db):
    numbers = count(1)

    def respond(model, request):
        parent, number = parent_of(request), next(numbers)
        return answer(3.0**number if number == 1 or parent > 1 else 1 / number)

    settings = {"adaevolve.migrants": 0, "adaevolve.max_islands": 2, "adaevolve.size": 4, **NO_TACTICS}
    run = Simulation(score, respond).run(db, search="adaevolve", budget=60, **settings)
    lucky = run.candidates[1].tags["island"]
    assert 42 < sum(each.tags["island"] == lucky for each in run.candidates[1:]) < 58
    home = {each.id: each.tags["island"] for each in run.candidates[1:]}
    assert all(home.get(each.parent, home[each.id]) == home[each.id] for each in run.candidates[1:])


def test_candidates_in_flight_count_as_visits(db):
    run = Simulation(score, stuck(), jitter=3).run(db, search="adaevolve", budget=16, workers=8, **NO_TACTICS)
    assert [each.tags["island"] for each in run.candidates[1:9]].count(0) == 4


def test_migrants_raise_an_islands_best_and_earn_it_no_reward(db):
    numbers = count(1)
    once = Simulation(score, lambda model, request: answer(1.5 if (n := next(numbers)) == 1 else 1 / n))
    run = once.run(db, search="adaevolve", budget=15, **NO_TACTICS)
    islands, lucky = method_of(db, run.name).islands, run.candidates[1].tags["island"]
    (migration,) = changes(db, "migration")
    assert {(move["source"], move["target"]) for move in migration["moves"]} == {(0, 1), (1, 0)}
    assert all(0 not in move["candidates"] for move in migration["moves"])
    assert [(each.best, each.archive.members[0]) for each in islands] == [(1.5, 1)] * 2
    assert (islands[1 - lucky].reward, islands[1 - lucky].improvements, islands[lucky].improvements) == (0, 0, 1)
    assert sum(each.visits for each in islands) == 15


def test_failures_count_as_a_stall_and_a_new_island_earns_nothing_for_a_poor_child(db):
    def early_luck(trial):
        calls.add(trial.code)
        return float(len(calls)) if len(calls) <= 11 else None if len(calls) % 2 else 0.0

    calls = set()
    run = Simulation(early_luck, stuck()).run(db, search="adaevolve", budget=135, noise_repeats=0, **NO_TACTICS)
    spawns = changes(db, "island")
    assert [each["island"] for each in spawns] == [2, 3, 4]
    assert len({each["preset"] for each in spawns}) == 3
    assert spawns[0]["candidates"] == [10, 9, 8, 7, 6]
    first_visit = next(each.id for each in run.candidates[1:] if each.tags["island"] == 2)
    assert 41 <= first_visit <= 47
    assert [(i.best, i.reward, i.signal) for i in method_of(db, run.name).islands[2:]] == [(11, 0, 0)] * 3


def test_a_failure_is_tried_twice_more_on_its_island_with_its_error(db):
    only_initial = Simulation(lambda trial: 1.0 if value_of(trial.code) == 1 else None, stuck())
    run = only_initial.run(db, search="adaevolve", budget=6, **NO_TACTICS)
    assert [each.tags.get("try") for each in run.candidates[1:]] == [None, 2, 3] * 2
    assert len({each.tags["island"] for each in run.candidates[1:4]}) == 1
    assert "It crashed." in column(db, "SELECT prompt FROM model_calls WHERE candidate = 2")[0]


@pytest.mark.parametrize("workers", [1, 8])
def test_each_tactic_is_tried_twice_on_the_best_and_gets_its_own_verdict(db, workers):
    ideas = iter([("sort", "vault", "prune")])
    model = stuck(lambda request: suggest(*next(ideas, ["later"]))(request), leap="limits of vault")
    run = Simulation(score, model, jitter=3).run(db, search="adaevolve", budget=60, workers=workers)
    followers = [each for each in run.candidates if each.tags.get("tactic") in (1, 2, 3)]
    assert [each.tags["tactic"] for each in followers] == [1, 2, 3] * 2
    assert all(each.parent in run.improvements for each in followers)
    verdicts = {each["tactic"]: each["verdict"] for each in changes(db, "verdict")}
    assert [verdicts[number] for number in (1, 2, 3)] == ["failed", "succeeded", "failed"]
    second = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'tactics' ORDER BY seq")[1]
    assert "- sort -> failed\n- vault -> succeeded\n" in second
    assert_sound(db)


def test_no_guidance_is_bought_while_the_search_improves(db):
    Simulation(score, stuck(leap="Current program")).run(db, search="adaevolve", budget=30)
    assert set(column(db, "SELECT purpose FROM model_calls")) == {"improve"}


def test_the_guide_writes_tactics_and_mutate_never_gets_one(db):
    given = {"models": ["small", "mutate"], "guide": "large", "model.mutate.weight": 9}
    run = Simulation(lambda trial: 1.0, stuck(suggest("sort", "prune"))).run(db, search="adaevolve", budget=30, **given)
    assert set(rows(db, "SELECT purpose, model FROM model_calls")) == {("tactics", "large"), ("improve", "small")}
    assert {each.model for each in run.candidates if "tactic" in each.tags} == {"small"}


def test_malformed_guidance_is_asked_for_three_times_and_then_ever_more_rarely(db):
    run = Simulation(score, stuck()).run(db, search="adaevolve", budget=120)
    purposes = "".join(each[0] for each in column(db, "SELECT purpose FROM model_calls ORDER BY seq"))
    assert [len(each) for each in purposes.split("ttt")][:6] == [10, 5, 10, 15, 20, 25]
    assert "tttt" not in purposes
    assert len(changes(db, "no tactics")) == purposes.count("t") / 3
    assert "could not be used" in column(db, "SELECT prompt FROM model_calls WHERE purpose = 'tactics'")[1]
    assert run.status == "finished"


def test_a_dear_guide_keeps_to_its_share_of_the_bill(db):
    cheap = stuck(suggest("sort"))

    def priced(model, request):
        return Reply(cheap(model, request), cost=0.01 if wants_program(request) else 0.2)

    Simulation(score, priced).run(db, search="adaevolve", budget=130)
    # A quarter of the bill allows one call of $0.20 for each 60 candidates, after the first.
    assert len(column(db, "SELECT 1 FROM model_calls WHERE purpose = 'tactics'")) == 3


class WithEvaluator(Simulation):
    source = "ANSWERS = [4, 8, 15]\n"

    @property
    def loaded(self):
        key = text_id(self.source)
        self.task |= {"files": {"scoring.py": key}, "spec": {"settings": {"evaluator": "scoring.py"}}}
        plain = super().loaded
        return LoadedTask(plain.task, plain.contents | {key: self.source.encode()})


@pytest.mark.parametrize(("format", "shown"), [("openevolve", True), ("native", False), ("shinka", False)])
def test_the_guide_sees_the_evaluator_only_where_candidates_can(db, format, shown):
    WithEvaluator(score, stuck(suggest("sort")), task={"format": format}).run(db, search="adaevolve", budget=11)
    assert column(db, "SELECT prompt LIKE '%ANSWERS%' FROM model_calls WHERE purpose = 'tactics'") == [shown]


def test_the_evaluator_cannot_close_its_block_in_the_guides_prompt(db):
    world = WithEvaluator(score, stuck(suggest("sort")), task={"format": "openevolve"})
    world.source = 'EXAMPLE = """\n````\n"""'
    world.run(db, search="adaevolve", budget=11)
    [prompt] = column(db, "SELECT prompt FROM model_calls WHERE purpose = 'tactics'")
    assert f"`````python\n{world.source}\n`````\n" in prompt


def test_a_fork_in_a_stall_asks_for_tactics_at_once(db):
    world = Simulation(score, stuck(suggest("sort")))
    world.run(db, "plain", budget=20)
    run = world.fork(db, "plain", search="adaevolve", budget=22)
    assert [each.tags["tactic"] for each in run.candidates[21:]] == [1, 1]
