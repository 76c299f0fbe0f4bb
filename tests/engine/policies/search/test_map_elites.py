"""MAP-Elites: cells, islands and migration."""

import json
from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evolog
from evolog.engine.policies.search.features import Axis, Shape
from evolog.engine.policies.search.islands import Island, Member
from evolog.engine.policies.search.map_elites import MapElites, MapElitesOptions
from evolog.engine.tasks.contract import Outcome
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
from support.runs import assert_sound, column


def elites(scripted, db, budget, workers=1, **options):
    options = {f"map-elites.{key}": value for key, value in options.items()}
    run = scripted.run(db, search="map-elites", budget=budget, workers=workers, **options)
    return run, method_of(db, run.name)


def with_width(trial):
    """The whole part of `x` is the metric `width`, and its fraction the score."""
    width, score = divmod(value_of(trial.code), 1)
    return Outcome("scored", round(score, 6), {"width": width})


def test_the_distance_between_programs():
    # 4 characters, 1 line, and the characters b, c, d and e: 0.4 + 10 + 2.
    assert Shape.of("ab\n").distance(Shape.of("acd\nee\n")) == pytest.approx(12.4)


def test_bins():
    assert [Axis(10, drawn=(-5, 15)).bin_of(each) for each in (-5, -3.1, -3, 14.9, 15, None)] == [0, 0, 1, 9, 9, 0]
    assert Axis(10, drawn=(3, 3)).bin_of(3) == 5


def test_a_cell_goes_to_the_strictly_better_and_a_loser_still_joins():
    island = Island()
    for newcomer, merit in enumerate((5, 5, 3, 6)):
        island.admit(newcomer, Member(merit, (), (0,)), capacity=9)
    assert (island.elites, island.top(9)) == ({(0,): 3}, [3, 1, 2])


def test_eviction_takes_those_without_a_cell_first_and_spares_the_newcomer():
    island = Island()
    for newcomer, (merit, cell) in enumerate([(1, 0), (9, 1), (8, 1), (2, 2)]):
        island.admit(newcomer, Member(merit, (), (cell,)), capacity=3)
    assert island.top(9) == [1, 3, 0]
    island.admit(4, Member(0, (), (3,)), capacity=3)
    assert island.top(9) == [1, 3, 4]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 4)), min_size=1, max_size=40), st.integers(1, 6))
def test_an_island_never_loses_its_best(arrivals, capacity):
    island = Island()
    for newcomer, (merit, cell) in enumerate(arrivals):
        island.admit(newcomer, Member(merit, (), (cell,)), capacity)
    assert island.top(1) == [max(range(len(arrivals)), key=lambda each: arrivals[each][0])]
    assert len(island.members) == len(island.order) <= max(2, capacity)
    assert all(island.members[each].cell == cell for cell, each in island.elites.items())


def test_cells_are_worked_out_again_when_a_range_moves(db):
    options = {"islands": 1, "features": ["width"], "bins": {"width": 4}}
    _, before = elites(world(with_width, recital(3.5, 5.25)), db, 2, **options)
    assert before.islands[0].elites == {(0,): 0, (2,): 1, (3,): 2}
    _, after = elites(world(with_width, recital(3.5, 5.25, 101.1)), db, 3, **options)
    assert after.islands[0].elites == {(0,): 1, (3,): 3}
    assert set(after.islands[0].members) == {0, 1, 2, 3}


def test_a_range_that_always_grows_is_redrawn_ever_more_rarely():
    axis, redrawn = Axis(10), Counter()
    for value in range(20_000):
        axis.see(value)
        if axis.outgrown:
            axis.drawn = axis.seen
            redrawn[value // 1000] += 1
    assert (redrawn[1], redrawn[19]) == pytest.approx((69, 5), abs=3)  # ln 2 and ln(20/19), over ln 1.01.


def test_it_crosses_a_valley_on_stepping_stones_where_greedy_cannot(db):
    """Each step adds one to the width, and the score falls until the width is 4."""

    def valley():
        rng = Random(0)

        def score(trial):
            width = int(value_of(trial.code))
            return Outcome("scored", 10 if width >= 4 else -width, {"width": width})

        return world(score, lambda model, request: answer(int(parent_of(request)) + 1 + rng.random() / 2))

    assert valley().run(db, search="greedy", budget=30, **{"greedy.drafts": 0}).best_score == -1
    run, _ = elites(valley(), db, 30, islands=1, features=["width"], population=4)
    assert run.best_score == 10


def test_every_island_grows_and_parents_are_local(db):
    smooth = world(lambda trial: value_of(trial.code), wanderer(Random(0)), jitter=4)
    run, method = elites(smooth, db, 30, workers=4, islands=3, migration_interval=0, archive=1)
    assert all(len(island.members) > 2 and 7 <= island.generations <= 13 for island in method.islands)
    for choice in choices(db, run.name)[1:]:
        kin = [run.candidates[each] for each in (*choice.parents, *choice.context) if each]
        assert all(each.tags == choice.tags for each in kin)
    assert column(db, "SELECT change FROM policy_changes") == []


def test_the_best_is_exported_and_its_lineage_opens_after_evictions(db):
    script = recital(*(5, 99), *(50 + each / 10 for each in range(48)))
    run, method = elites(
        world(unless_negative, script),
        db,
        50,
        islands=1,
        population=3,
        features=["complexity"],
        bins=1,
        explore=0,
        exploit=1,
        archive=1,
    )
    assert len(method.islands[0].members) == 3
    assert not {0, 1} & set(method.islands[0].members)
    with evolog.History(db) as history:
        assert [each.id for each in history.state().lineage(run.best.id)] == [2, 1, 0]
        assert history.best().code == "x = 99\n"
        assert "-x = 1.0\n+x = 5" in history.candidate(1).diff


def test_migrants_go_to_both_neighbours_once_and_travel_no_further(db):
    scripted = world(unless_negative, recital(9, 2, 3, 4, 1.1, 1.2, 1.3, 1.4))
    _, method = elites(scripted, db, 5, islands=4, migration_interval=2)
    (first,) = map(json.loads, column(db, "SELECT detail FROM policy_changes WHERE change = 'migration'"))
    moves = [[each, move["from"], move["to"]] for move in first["moves"] for each in move["candidates"]]
    assert moves == [[1, 0, 1], [1, 0, 3], [2, 1, 0], [2, 1, 2], [3, 2, 1], [3, 2, 3], [4, 3, 0], [4, 3, 2]]
    assert [1 in island.members for island in method.islands] == [True, True, False, True]
    run = world(unless_negative, recital(*(1 + each / 100 for each in range(1, 20)))).resume(db, budget=16)
    assert len(column(db, "SELECT 1 FROM policy_changes")) == 2
    assert 1 not in method_of(db, run.name).islands[2].members
    assert_sound(db)


def test_the_three_ways_to_a_parent_have_their_shares(db):
    run, method = elites(world(lambda trial: value_of(trial.code)), db, 14, islands=1, archive=2)
    drawn = [method.choose(run, Random(seed)) for seed in range(1500)]
    shares = Counter(choice.reason.split()[-1] for choice in drawn)
    assert [shares[way] / 1500 for way in ("explore", "exploit", "fitness")] == pytest.approx(
        [0.2, 0.7, 0.1], abs=0.035
    )
    assert {choice.parents[0] for choice in drawn if "exploit" in choice.reason} <= set(run.ranking[-2:])
    for choice in drawn[:50]:
        best = [each for each in method.islands[0].top(4) if each != choice.parents[0]][:3]
        assert (list(choice.context[:3]), len({*choice.context, *choice.parents})) == (best, 6)


def test_a_feature_that_the_task_does_not_report_is_warned_of(db):
    run, _ = elites(world(with_width), db, 3, features=["widht", "score"])
    (warning,) = run.warnings.values()
    assert ("'widht'" in warning, "width" in warning, run.status) == (True, True, "finished")


def test_bins_for_what_is_no_feature_are_noted():
    method = MapElites(options=MapElitesOptions(features=("score", "width"), bins={"scroe": 4, "width": 2}))
    assert method.notes(None) == ["map-elites.bins names 'scroe', but the features are score, width."]


CONFIG = """
prompt: {num_top_programs: 2, num_diverse_programs: 1}
database:
  num_islands: 2
  population_size: 40
  archive_size: 7
  feature_dimensions: [width, combined_score]
  feature_bins: {width: 4}
  exploration_ratio: 0.4
  exploitation_ratio: 0.7
  migration_interval: 3
  migration_rate: 0.5
  diversity_reference_size: 9
"""
EVALUATOR = """import runpy
def evaluate(path):
    x = runpy.run_path(path)["x"]
    return {"combined_score": x, "width": 2 * x}
"""


def test_an_openevolve_config_sets_every_option(db, tmp_path):
    (task := tmp_path / "task").mkdir()
    for name, text in {"initial_program.py": "x = 1.5\n", "evaluator.py": EVALUATOR, "config.yaml": CONFIG}.items():
        (task / name).write_text(text)
    evolog.run(task, db=db, name="mapped", budget=6, seed=0, workers=1)
    method = method_of(db, "mapped")
    assert method.options == MapElitesOptions(
        islands=2,
        population=40,
        archive=7,
        features=("width", "combined_score"),
        bins={"width": 4},
        references=9,
        explore=0.4,
        exploit=0.7,
        top=2,
        inspirations=1,
        migration_interval=3,
        migration_rate=0.5,
    )
    width, score = method.axes
    assert (width.bins, score.bins, width.seen) == (4, 10, tuple(2 * each for each in score.seen))
    assert column(db, "SELECT change FROM policy_changes") == ["migration"]
