"""AdaEvolve's formulas, against values worked out on paper."""

import json
from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from evolog.engine.policies.search.adaevolve.archive import PRESETS, Archive
from evolog.engine.policies.search.adaevolve.distance import Vocabulary, distance
from evolog.engine.policies.search.adaevolve.island import AdaEvolveOptions, Island, next_island
from evolog.engine.policies.search.adaevolve.tactics import Advice, read_advice

OPTIONS = AdaEvolveOptions()


def test_the_signal_is_a_decayed_mean_of_squared_relative_gains():
    island, signals = Island(), []
    for merit in (10, 12, 11, None, 60):
        island.step(merit, 0.9)
        signals.append(island.signal)
    # δ is 1 for the seed, then 0.2, 0, 0, and 4 cut down to 1.
    assert signals == approx([0.1, 0.094, 0.0846, 0.07614, 0.168526])
    assert island.best == 60


@pytest.mark.parametrize(("best", "merit", "signal"), [(-10, -5, 0.025), (0, 1e-3, 0.1), (-1.7e308, 1.7e308, 0.1)])
def test_the_signal_holds_for_negative_zero_and_huge_scores(best, merit, signal):
    island = Island(best=best)
    island.step(merit, 0.9)
    assert island.signal == approx(signal)


@pytest.mark.parametrize(
    ("signal", "sensitivity", "intensity"),
    [(1, 1, 0.325), (0.25, 1, 0.15 + 0.35 / 1.5), (0.01, 10, 0.325), (1, 10, 0.15 + 0.35 / 11), (0, 10, 0.49965)],
)
def test_intensity(signal, sensitivity, intensity):
    assert Island(signal=signal).intensity(AdaEvolveOptions(sensitivity=sensitivity)) == approx(intensity, abs=1e-6)


def test_modes_are_drawn_in_the_stated_shares():
    rng = Random(0)
    modes = Counter(Island(signal=0.01).mode(OPTIONS, rng) for _ in range(5000))
    shares = {"explore": 0.325, "exploit": 0.4725, "balanced": 0.2025}
    assert {mode: count / 5000 for mode, count in modes.items()} == approx(shares, abs=0.02)


def test_the_bandit_measures_gains_against_the_global_best():
    island = Island(best=1.0, visits=4)
    island.credit(1.5, 100.0, 0.9)
    island.credit(None, 100.0, 0.9)
    assert (island.reward, island.decayed_visits, island.improvements) == (approx(0.0045), approx(1.9), 1)
    # 0.0045 / 1.9 + 1.41 * sqrt(ln 10 / 4)
    assert island.upper_bound(9, 1.41) == approx(0.002368 + 1.069786, abs=1e-5)


def test_the_bandit_tries_each_island_then_favours_reward_and_then_the_lowest_number():
    rng, idle = Random(0), Island(visits=10, decayed_visits=5)
    productive = Island(visits=12, decayed_visits=5, reward=1)
    assert next_island([productive, Island(visits=2)], 1.41, rng) == 1
    assert next_island([idle, productive], 1.41, rng) == 1
    assert next_island([Island(visits=3, decayed_visits=2), productive], 1.41, rng) == 0
    assert next_island([idle, idle], 1.41, rng) == 0


def test_distance():
    shape_of = Vocabulary().shape
    one, other = "import os\nos.walk(a)", "import os\nfor a in b: os.stat(a)"
    # Tokens: 3 shared of 8. Structure: `import os` shared, of 4. Lengths: 20 and 32.
    assert distance(shape_of(one), shape_of(other)) == approx(0.5 * 5 / 8 + 0.3 * 3 / 4 + 0.2 * 12 / 32)
    assert distance(shape_of(one), shape_of(one)) == distance(shape_of(""), shape_of("")) == 0


def test_novelty_is_the_mean_distance_to_the_five_nearest():
    places = [0, 1, 2, 3, 4, 5, 60]
    archive = Archive(distances=[[abs(a - b) / 100 for b in places] for a in places])
    assert archive.novelties() == approx([0.03, 0.022, 0.018, 0.018, 0.022, 0.03, 0.57])


def test_the_elite_score_mixes_percentiles_and_ties_rank_equally():
    apart = [[0, 0.1, 0.5], [0.1, 0, 0.9], [0.5, 0.9, 0]]
    assert Archive("balanced", [7, 8, 9], [5, 2, 2], apart).elite_scores() == approx([0.7, 0.15, 0.3])


def filled(programs, size, preset="fitness"):
    """An archive that has been offered each (code, score) in turn."""
    run = SimpleNamespace(
        name="filled",
        candidates=[SimpleNamespace(code=code) for code, _ in programs],
        texts={code: code for code, _ in programs},
        rank=lambda number: (programs[number][1], -number),
    )
    archive = Archive(preset)
    for number in range(len(programs)):
        archive.offer(run, number, size)
    return archive


FULL = [("a a a", 9), ("b c d", 5), ("e f g", 1)]


@pytest.mark.parametrize(
    ("newcomer", "members"),
    [
        (("b c x", 6), [0, 3, 2]),  # It replaces its like, and not the worst.
        (("b c x", 5), [0, 1, 2]),  # A tie is not enough.
        (("b c x", 3), [0, 1, 2]),  # Nor is beating some other member.
        (("a a a e", 8), [0, 3, 1]),  # The best is protected, however alike.
    ],
)
def test_a_newcomer_challenges_the_most_similar_unprotected_member(newcomer, members):
    assert filled([*FULL, newcomer], 3).members == members


def test_a_novel_program_gets_in_only_where_novelty_counts():
    programs = [("a b c d", 9), ("a b c e", 5), ("a b c f", 4), ("u v w x", 3)]
    assert 3 not in filled(programs, 3).members
    assert 3 in filled(programs, 3, "diversity").members


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.text("abc ", max_size=8), st.integers(-3, 3)), min_size=1, max_size=25),
    st.integers(2, 7),
    st.sampled_from(list(PRESETS)),
)
def test_an_archive_is_bounded_ordered_and_never_loses_its_best(programs, size, preset):
    archive = filled(programs, size, preset)
    assert len(archive.members) == min(size, len(programs))
    assert archive.merits == sorted((programs[each][1] for each in archive.members), reverse=True)
    assert archive.merits[0] == max(score for _, score in programs)
    vocabulary = Vocabulary()
    shapes = [vocabulary.shape(programs[each][0]) for each in archive.members]
    assert archive.distances == [[distance(one, other) for other in shapes] for one in shapes]


def test_exploiting_draws_from_the_top_quarter_and_exploring_by_novelty():
    archive, rng = filled([(f"a b c d e f {'g' * (n < 8) or 'u v w x y z'}", -n) for n in range(9)], 20), Random(0)
    assert {archive.parent("exploit", rng) for _ in range(50)} == {0, 1}
    assert Counter(archive.parent("explore", rng) for _ in range(100))[8] > 90


def test_context_is_the_most_distant_of_the_better_half():
    codes = ["a b c", "a b d", "a x y", "a b e", "w x y", "p q r s t u", "a b f", "a b g"]
    assert filled([(code, -n) for n, code in enumerate(codes)], 20).unlike(0, 2) == [4, 2]


TWO = [{"idea": "Anneal", "cautions": ["slow", "noisy"]}, {"IDEA": "Use a\nheap \ud800\0", "description": 7}]


@pytest.mark.parametrize(
    "reply",
    [
        json.dumps(TWO),
        f"Here you are:\r\n```json\r\n{json.dumps({'tactics': TWO}, indent=2)}\r\n```",
        json.dumps([*TWO, TWO[0]])[:-1] + ', {"idea": "cut o',
    ],
)
def test_tactics_are_read_from_any_wrapping(reply):
    assert read_advice(reply) == [Advice("Anneal", cautions="slow; noisy"), Advice("Use a heap")]


@pytest.mark.parametrize("reply", ["", "Try harder.", '{"idea": "..."}', '[{"idea": null}]', '{"a":' * 5000])
def test_a_reply_without_an_idea_holds_no_tactic(reply):
    assert read_advice(reply) == []
