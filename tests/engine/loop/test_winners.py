"""The best program is really the best: gains are real, noise is found, and the ending checks the winner."""

import itertools
from functools import partial
from random import Random

import pytest

import evolog
from evolog.engine.tasks.contract import Outcome
from support import runs
from support.noise import NOISES, noisy_run, noisy_world, timed_world
from support.runs import assert_sound, column, make_task, reply, rows


def replying(world, *values):
    answers = iter(values)
    world.respond = lambda model, request: reply(next(answers))


def summary(db):
    with evolog.History(db) as history:
        return history.summary()


def evaluations_of(db):
    return dict(rows(db, "SELECT candidate, count(*) FROM evaluations GROUP BY 1"))


@pytest.mark.parametrize("scale", [1e-30, 1, -1, 1e30])
def test_rounding_is_no_gain_and_the_seventh_digit_is(world, db, scale):
    score = world.score
    world.score, world.task = lambda trial: scale * score(trial), {"direction": "minimize" if scale < 0 else "maximize"}
    replying(world, 9.999998, 9.999998 + 1e-14, 9.999998 + 1e-9, 9.999999, 9.999999 + 1e-15)
    run = world.run(db, budget=5)
    assert (run.improvements, run.best.id, run.top(1)[0].id, run.stall) == ([0, 1, 4], 4, 4, 1)
    assert column(db, "SELECT candidate FROM improvements") == [0, 1, 4]
    assert_sound(db)


def test_what_is_left_of_a_subtraction_is_no_gain_on_zero(world, db):
    score = world.score
    world.score = lambda trial: -1 if score(trial) == 1 else score(trial)
    replying(world, 0, 0.1 + 0.2 - 0.3)
    assert world.run(db, budget=2).best.id == 1


def test_min_gain_sets_the_least_gain_and_small_ones_add_up_to_it(world, db):
    replying(world, 1.06, 1.12, 1.2)
    assert world.run(db, budget=3, min_gain=0.1).improvements == [0, 2]


def test_a_deterministic_task_pays_one_repeat_and_the_re_check(world, db):
    world.run(db, budget=4)
    assert evaluations_of(db) == {0: 2, 1: 1, 2: 1, 3: 1, 4: 2}
    assert (summary(db).noise, summary(db).best_interval, summary(db).gain.estimate) == (None, None, 4)


@pytest.mark.parametrize("noise", NOISES)
def test_luck_is_not_crowned_and_a_real_gain_is(tmp_path, noise):
    for gain, seed in itertools.product((0, 5), range(2)):
        db = tmp_path / f"{gain}-{seed}.db"
        result = noisy_run(db, noise, gain, seed, candidates=15)
        assert result.best_is_better if gain else not result.claims_gain
        found = summary(db)
        assert found.best_interval.low < found.best_score < found.best_interval.high
        assert found.gain.low > 0 if gain else "No gain was shown" in found.outcome
    assert_sound(db)


def test_a_quiet_spell_while_the_original_is_timed_confirms_no_luck_afterwards(db):
    world = timed_world(lambda number: 1.05 if number == 60 else 1.0, lambda number: 0.04 if number else 0.002)
    run = world.run(db, search="independent", budget=60, seed=1)
    assert column(db, "SELECT DISTINCT candidate FROM improvements") == [0, 60]
    assert abs(run.best.score - 1.05) < run.best.margin < 0.025


def test_an_ending_that_bears_out_the_best_gives_no_second_chance_to_those_it_beat(db):
    world = timed_world(lambda number: 1.0, lambda number: 0.08 if number else 0.002)
    run = world.run(db, search="independent", budget=40, seed=2)
    assert column(db, "SELECT DISTINCT candidate FROM improvements") == [0]
    assert run.usage.full_evaluations < 40 * 3


def test_a_speed_up_of_5_percent_is_found_on_a_noisy_machine(tmp_path):
    world = partial(timed_world, lambda number: 1.05 if number else 1.0, lambda number: 0.08)
    assert sum(world().run(tmp_path / f"{seed}.db", budget=1, seed=seed).best.id for seed in range(20)) >= 18


def test_a_large_gain_and_a_plain_loss_take_few_evaluations(db):
    noisy_world(lambda n: {1: 50, 2: 200}.get(n, 100)).run(db, budget=2, allocator="full")
    before_the_end = "SELECT count(*) FROM evaluations WHERE candidate = ? AND reason != 're-check'"
    assert [column(db, before_the_end, each)[0] for each in (0, 1, 2)] == [4, 1, 2]


def test_the_score_shown_is_not_the_one_that_got_it_chosen(db):
    world = noisy_world(lambda n: 100 + 20 * n)
    honest, first = world.score, iter([500])
    world.score = lambda trial: next(first, honest(trial)) if "1" in trial.code else honest(trial)
    assert world.run(db, budget=1).best_score == pytest.approx(120, abs=2)


def test_noise_repeats_fixes_the_count(db):
    noisy_world(lambda n: 100 + n / 2).run(db, budget=10, noise_repeats=5, allocator="full")
    counts = dict(rows(db, "SELECT candidate, count(*) FROM evaluations WHERE reason != 're-check' GROUP BY 1"))
    assert (counts[0], set(counts.values()) <= {1, 6}, list(counts.values()).count(6) > 1) == (6, True, True)
    assert_sound(db)


def test_noise_that_shows_only_at_the_re_check_brings_back_a_sound_program(world, db):
    score = world.score
    world.score = lambda trial: Random(trial.seed).gauss(0, 30) if score(trial) > 50 else score(trial)
    replying(world, 2, *range(51, 56))
    run = world.run(db, budget=6)
    assert (run.noisy, run.best.id, run.best_score) == (True, 1, 2)
    assert max(column(db, "SELECT score FROM improvements")) > 2
    assert_sound(db)


def test_a_winner_that_re_checks_below_the_initial_program_gives_way_to_it(world, db):
    later = iter([1.02])
    score = world.score
    world.score = lambda trial: 1 if score(trial) == 1 else next(later, 0.98)
    run = world.run(db, budget=1)
    assert (run.best.id, run.checks[1].shown, run.candidates[1].score) == (0, False, 0.98)
    assert_sound(db)


@pytest.mark.parametrize("trouble", [Outcome("timeout"), Outcome("crashed", fault="The disk is full.")])
def test_a_re_check_that_the_machine_spoils_erases_nothing_and_is_made_again(world, db, trouble):
    score = world.score
    world.score = lambda trial: trouble if trial.purpose == "final" else score(trial)
    world.run(db, budget=12)
    assert (summary(db).best_score, summary(db).statuses) == (13, {"scored": 13})
    assert "unchecked" in summary(db).outcome
    world.score = score
    assert world.resume(db).checks[12].held
    assert_sound(db)


def test_a_best_program_that_is_wrong_on_a_later_seed_loses_its_place(db):
    world, tries = noisy_world(lambda n: 100 + 10 * bool(n)), itertools.count()
    honest = world.score
    world.score = lambda trial: Outcome("invalid") if trial.code == "x = 1\n" and next(tries) >= 3 else honest(trial)
    run = world.run(db, budget=8, allocator="full")
    assert (run.candidates[1].status, run.best.id > 1) == ("invalid", True)
    assert_sound(db)


@pytest.mark.parametrize("seed", range(12))
def test_max_evals_holds_on_a_noisy_task_whatever_is_in_flight(db, seed):
    rng = Random(seed)
    world, limit = noisy_world(lambda n: 100 + n), rng.randint(1, 60)
    world.jitter = 5
    run = world.run(db, max_evals=limit, workers=rng.choice([1, 2, 8]), seed=seed)
    assert (run.status, run.statuses["pending"], run.usage.full_evaluations <= limit) == ("finished", 0, True)
    assert run.best is run.initial or run.best.repeats
    assert_sound(db)


@pytest.mark.parametrize("workers", [1, 4])
def test_patience_stops_a_stalled_run_and_buys_no_more(world, db, workers):
    numbers = itertools.count(2)
    world.respond = lambda model, request: reply(5 + n * 1e-14 if (n := next(numbers)) > 4 else n)
    run = world.run(db, patience=6, workers=workers)
    assert (run.ending.rule, run.best.id, run.usage.calls) == ("patience", 4, 10)
    assert_sound(db)


def test_the_ending_says_what_patience_would_have_saved(world, db):
    replying(world, 0.1, 0.2, 2, *(1 / n for n in range(11, 38)))
    world.run(db, budget=30)
    assert summary(db).saving == "--patience 3 would have found the same program, and saved 24 candidates."


def test_a_run_that_gained_nothing_names_the_commonest_cause(world, db):
    world.respond = lambda model, request: "Prose."
    world.run(db, budget=3)
    assert (
        "No gain was shown, so the initial program stays. In 3 of 3 candidates, the program could"
        in summary(db).outcome
    )


def test_a_run_that_scored_nothing_exits_with_1(tmp_path, db):
    done = runs.evolog(
        "run",
        make_task(tmp_path / "task", checker="def check(answer):\n    assert answer is None, 'Too big.'"),
        "--budget",
        3,
        db=db,
        expect=1,
    )
    assert "Nothing was scored" in done.stdout
    assert "most often with: Too big." in done.stdout


@pytest.mark.parametrize("limit", [{"budget": 15}, {"max_evals": 20}])
def test_noisy_candidates_of_an_exact_initial_program_do_not_win_by_luck(tmp_path, limit):
    lucky = 0
    for seed in range(12):
        world = noisy_world(lambda n: 100)
        noisy = world.score
        world.score = lambda trial, noisy=noisy: 100 if trial.code == "x = 0\n" else noisy(trial)
        lucky += world.run(tmp_path / f"{seed}.db", seed=seed, **limit).best.id != 0
    assert lucky <= 1, "about one run in a hundred may"
    assert_sound(tmp_path / "7.db")


def test_when_a_noisy_winner_falls_one_that_it_had_beaten_takes_its_place(db):
    world = noisy_world(lambda n: {0: 100, 1: 130}.get(n, 120))
    honest = world.score
    world.score = lambda trial: None if (trial.code, trial.purpose) == ("x = 1\n", "final") else honest(trial)
    run = world.run(db, budget=6)
    assert (run.candidates[1].status, run.best_score) == ("crashed", pytest.approx(120, abs=2))
    assert_sound(db)


def test_a_target_is_reached_but_for_rounding(world, db):
    replying(world, 2 - 4e-16, 2.0)
    assert world.run(db, budget=2, target=2).usage.proposed == 1
