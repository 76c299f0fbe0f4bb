"""Best-of-N, greedy, MCTS and evolution: their formulas against values worked by hand, and what each is known for."""

from collections import Counter
from itertools import count
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.errors import InputError
from evolog.engine.policies.search.evolution import Evolution, EvolutionOptions
from evolog.engine.policies.search.mcts import upper_bound
from evolog.engine.policies.search.sampling import draw, mean_merit, scaled
from evolog.engine.policies.search.tree import Tree
from evolog.engine.state.state import ROOT
from support.landscapes import (
    answer,
    choices,
    method_of,
    parent_of,
    recital,
    unless_negative,
    value_of,
    wanderer,
    world,
)
from support.runs import assert_sound, rows


def moves(run):
    return [(each.operator, *each.parents) for each in run.candidates if each.operator != "initial"]


def test_scaling():
    assert [scaled(each, -6, 2) for each in (-7, -6, -4, 2, 3)] == [0, 0, 0.25, 1, 1]
    assert scaled(3, 3, 3) == scaled(0, -9e299, 9e299) == 0.5
    assert all(mean_merit([(0.1, each) for each in range(size)]) <= 0.1 for size in range(1, 30))


@pytest.mark.parametrize(
    ("merits", "temperature", "shares"),
    [
        ((-9, -8, -5), None, (0.0079, 0.1984, 0.7937)),  # Weights 0.01, 0.25 and 1, over 1.26.
        ((-9, -7, -5), 1, (0.1863, 0.3072, 0.5065)),  # 1, 1.6487 and 2.7183, over 5.3670.
        ((-9, -7, -5), 0.25, (0.0159, 0.1173, 0.8668)),  # 1, 7.3891 and 54.598, over 62.987.
        ((4, 4, 4), None, (1 / 3, 1 / 3, 1 / 3)),
    ],
)
def test_selection(merits, temperature, shares):
    rng, entries = Random(0), [(merit, 0) for merit in merits]
    drawn = Counter(draw(entries, rng, temperature) for _ in range(8000))
    assert [drawn[each] / 8000 for each in range(3)] == pytest.approx(shares, abs=0.015)


def test_best_of_n_keeps_its_parent_for_n_children_and_top_k_does_not(db):
    held = world(unless_negative, recital(*range(2, 9))).run(db, budget=7, **{"best-of-n.n": 3})
    assert [each.parent for each in held.candidates[1:]] == [0, 0, 0, 3, 3, 3, 6]
    top = world(unless_negative, recital(5, 3, 9, 2, 4, 7, 8)).run(db, budget=7, **{"best-of-n.top_k": True})
    assert [each.parent for each in top.candidates[1:]] == [0, 1, 1, 3, 3, 3, 3]
    assert choices(db, top.name)[-1].context == (6, 1, 5, 2)


def test_greedy_drafts_then_debugs_then_improves_the_best(db):
    script = recital(2, None, -1, 6, -2, -3, 5, 7, 0.5)
    run = world(unless_negative, script).run(
        db, search="greedy", budget=9, **{"greedy.drafts": 3, "greedy.debug_depth": 2}
    )
    drafts = [("draft",)] * 4  # One brought no program, and was asked for again.
    assert moves(run) == [*drafts, ("debug", 3), ("debug", 5), ("improve", 4), ("improve", 4), ("improve", 8)]


def test_a_step_gets_three_tries_to_bring_a_program(db):
    run = world(unless_negative, recital(-1, None, None, None, 2))
    run = run.run(db, search="greedy", budget=5, **{"greedy.drafts": 0})
    assert moves(run) == [("improve", 0), *[("debug", 1)] * 3, ("improve", 0)]


@pytest.mark.parametrize("search", ["greedy", "mcts", "evolution"])
def test_each_bug_is_debugged_once_and_no_mutation_ever(db, search):
    busy = world(respond=wanderer(Random(1)), jitter=5)
    run = busy.run(db, search=search, budget=70, workers=8, models=["scripted", "mutate"])
    debugged = Counter(each.parent for each in run.candidates if each.operator == "debug" and each.tags["try"] == 1)
    assert set(debugged.values()) == {1}
    assert {run.candidates[each].model for each in debugged} == {"scripted"}
    assert {each.id for each in run.candidates[:40] if each.buggy and each.model == "scripted"} <= set(debugged)


def test_the_upper_bound():
    assert upper_bound(0.6, 4, 20, 0.25) == pytest.approx(0.816352)  # ln 20 = 2.995732; √(that / 4) = 0.865409.
    assert upper_bound(0.5, 1, 1, 0.25) == 0.5


def test_mcts_backs_up_scores_and_descends_by_the_bound(db):
    script = recital(10, 9, 8, -1, 7, 12, 11, 0, 0.5)
    run = world(unless_negative, script, initial=None).run(db, search="mcts", budget=9, **{"mcts.children": 2})
    # After candidate 4 the scores span 7 to 10, and the root has 4 visits.
    # Node 0: mean 8.33, so 0.444 + 0.25 √(ln 4 / 3) = 0.614. Node 1: 0.667 + 0.25 √(ln 4) = 0.961.
    expected = [("draft",)] * 2 + [("improve", 0)] * 2 + [("debug", 3)] + [("improve", 1)] * 2 + [("improve", 5)] * 2
    assert moves(run) == expected
    nodes = method_of(db, run.name).tree.nodes
    assert nodes[0].children == [2, 4]
    assert [nodes[each].visits for each in (ROOT, 0, 1, 5)] == [8, 3, 5, 3]
    assert [nodes[each].mean for each in (ROOT, 0, 1, 5)] == pytest.approx([57.5 / 8, 25 / 3, 32.5 / 5, 12.5 / 3])


def deceptive():
    """The first draft scores 10, and its descendants a little less. The second scores 9, and its descendants climb."""
    drafts, rng = iter((-10.0, 9.0, 1.0, 2.0, 3.0)), Random(0)

    def respond(model, request):
        x = parent_of(request)
        return answer(next(drafts) if x is None else x + rng.random())

    return world(lambda trial: abs(value_of(trial.code)), respond, initial=None)


def test_mcts_leaves_a_deceptive_branch_where_greedy_stays(db):
    assert deceptive().run(db, search="greedy", budget=40).best_score == 10
    run = deceptive().run(db, search="mcts", budget=40)
    assert run.best_score > 10
    assert run.lineage(run.best.id)[-1].id == 1


def test_mcts_leaves_a_leaf_whose_children_all_fail(db):
    numbers = count(2)
    cursed = world(
        unless_negative, lambda model, request: answer(-next(numbers) if parent_of(request) == 6 else next(numbers))
    )
    run = cursed.run(db, search="mcts", budget=15, **{"mcts.debug_depth": 0})
    assert [each.parent for each in run.candidates[6:]] == [5] * 5 + [4] * 5


def test_mcts_spreads_work_in_flight_over_leaves(db):
    smooth = world(lambda trial: value_of(trial.code), wanderer(Random(0)), jitter=3)
    run = smooth.run(db, search="mcts", budget=60, workers=8, **{"mcts.tries": 1})
    assert max(len(children) for parent, children in run.children.items() if parent > 0) == 5


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(-1e299, 1e299)), min_size=1, max_size=80))
def test_the_tree_stays_bounded_and_keeps_its_best(steps):
    tree = Tree()
    for child, (back, merit) in enumerate(steps):
        known = list(tree.nodes) or [ROOT]
        tree.add(child, known[-1 - min(back, len(known) - 1)], merit, depth=4, width=2)
    assert tree.nodes[ROOT].visits == len(steps)
    assert tree.nodes[ROOT].best == max(merit for _, merit in steps)
    assert sorted(child for node in tree.nodes.values() for child in node.children) == sorted(set(tree.nodes) - {ROOT})
    for each, node in tree.nodes.items():
        assert len(list(tree.upward(each))) <= 5
        assert len(node.children) <= 2
        assert all(tree.nodes[child].parent == each for child in node.children)


def test_evolution_admits_a_generation_by_the_mean_and_evicts_the_worst(db):
    options = {"evolution.children": 3, "evolution.population": 4, "evolution.crossover": 1}
    scripted = world(unless_negative, recital(2, 4, 9, 4.9, 5, 8, 6.4, 6.6, 1), initial=None)
    run = scripted.run(db, search="evolution", budget=9, **options)
    assert [each.operator for each in run.candidates] == ["draft"] * 3 + ["improve"] * 3 + ["crossover"] * 3
    assert {each.parent for each in run.candidates[3:6]} <= {0, 1, 2}
    assert all(len(set(each.parents)) == 2 for each in run.candidates[6:])
    # The means are 5 and then, of 4, 5, 8 and 9, 6.5.
    assert method_of(db, run.name).islands == [[(5, 4), (6.6, 7), (8, 5), (9, 2)]]


def test_evolution_improves_a_lone_member_instead_of_crossing_it(db):
    run = world().run(db, search="evolution", budget=20, **{"evolution.population": 1, "evolution.crossover": 1})
    assert "crossover" not in {each.operator for each in run.candidates}


def test_crossover_joins_strengths_that_no_improvement_can(db):
    """The score counts set bits, each draft has one, and only a crossover keeps those of two programs."""

    def bits():
        drafts, serial = count(), count()

        def respond(model, request):
            first, (_, crossing, second) = parent_of(request), request.user.partition("## Second program")
            x = 2 ** next(drafts) if first is None else int(first) | (int(value_of(second)) if crossing else 0)
            return answer(x, more=f"# {next(serial)}\n")

        return world(lambda trial: int(value_of(trial.code)).bit_count(), respond, initial=None)

    assert bits().run(db, search="evolution", budget=40).best_score >= 3
    assert bits().run(db, search="greedy", budget=20).best_score == 1


def test_an_unrepaired_child_moves_no_other_child_to_another_island(db):
    options = {"evolution.islands": 3, "evolution.children": 3, "evolution.debug_depth": 1}
    run = world(unless_negative, recital(-1, -2, 5, -3, 7), initial=None).run(
        db, search="evolution", budget=5, **options
    )
    assert method_of(db, run.name).islands[1:] == [[(5, 2)], [(7, 4)]]


def test_evolution_resets_the_worse_islands(db):
    options = {"evolution.islands": 4, "evolution.children": 4, "evolution.migration_interval": 1}
    run = world(unless_negative, recital(8, 2, 9, 3), initial=None).run(db, search="evolution", budget=4, **options)
    first, second, third, fourth = method_of(db, run.name).islands
    assert (first, third) == ([(8, 0)], [(9, 2)])
    assert second in (first, third)
    assert fourth in (first, third)
    ((change, reason),) = rows(db, "SELECT change, reason FROM policy_changes")
    assert (change, "island 1 restarts" in reason) == ("migration", True)
    assert_sound(db)


def test_evolution_gives_up_on_a_bug_when_its_time_is_spent(db):
    run = world(unless_negative, recital(-1, 2)).run(db, search="evolution", budget=2, **{"evolution.debug_seconds": 0})
    assert moves(run) == [("draft",), ("draft",)]


def test_the_temperature_moves_linearly(db):
    method = Evolution(options=EvolutionOptions(temperature=1, final_temperature=0.2, cooling=8))
    assert [method.temperature(each) for each in (0, 2, 8, 50)] == pytest.approx([1, 0.8, 0.2, 0.2])
    with pytest.raises(InputError, match="needs a temperature"):
        world().run(db, search="evolution", **{"evolution.final_temperature": 0.1})
