"""Diagnoses while a run goes on."""

import subprocess
import sys

import pytest

from evolog.engine.experiments.diagnosis.case import Case
from evolog.engine.experiments.diagnosis.report import diagnose
from evolog.engine.loop.replay import replay
from evolog.engine.policies.diagnosis.watch import Watch
from evolog.eventlog.reader import Log
from support.regimes import plant
from support.runs import assert_sound, rows
from support.simulation import Simulation


@pytest.mark.parametrize(
    ("kind", "regime", "reading"),
    [
        ("cliff", "assessor-limited", "flat"),
        ("broken", "generator-limited", "barren"),
        ("patience", "budget-limited", "rising"),
        ("easy", "saturated", "saturated"),
    ],
)
def test_a_run_says_early_what_it_looks_like(db, kind, regime, reading):
    world = plant(kind, 1)
    world.run(db, models=[world.model], budget=20, workers=3)
    assert (regime, 1, reading) in rows(db, "SELECT regime, provisional, reading FROM diagnoses")
    assert_sound(db)


def test_one_program_with_new_comments_is_the_generators_doing(db):
    attempts = iter(range(99))
    world = Simulation(lambda trial: 0, lambda model, request: f"```python\nx = 2.0  # {next(attempts)}\n```")
    world.run(db, budget=40)
    assert rows(db, "SELECT regime, reading, candidates FROM diagnoses") == [("generator-limited", "flat", 12)]


def test_gains_at_rounding_level_do_not_hide_a_stall_and_the_screens_forecast_is_that_of_diagnose(db):
    values = iter([1.0, 2.0, *(2.5 + n * 1e-14 for n in range(99))])
    world = Simulation(
        lambda trial: float(trial.code[4:]), lambda *_: f"```\nx = {next(values)}\n```", initial="x = 0\n"
    )
    run = world.run(db, budget=30)
    assert ("rising",) not in rows(db, "SELECT reading FROM diagnoses")
    with Log(db) as log:
        diagnosis, watch = diagnose(Case.read(log, run.name)), replay(log, run.name).policies["diagnosis"]
    assert diagnosis.evidence.since_best == 27 and watch.forecast == diagnosis.forecast
    assert diagnosis.forecast.chance < 0.1


def test_the_tuners_candidates_gain_but_take_no_budget_and_make_no_stall(db):
    values = iter(range(2, 99))
    world = Simulation(
        lambda t: -abs(float(t.code[4:]) - 1.37), lambda *_: f"```\nx = {next(values)}.5\n```", initial="x = 1.5\n"
    )
    run = world.run(db, budget=14, tune="on")
    with Log(db) as log:
        case, watch = Case.read(log, run.name), replay(log, run.name).policies["diagnosis"]
        counted = case.evidence.signal.candidates
    assert run.best.model == "tune" and case.run.best() == run.best_score
    assert case.run.proposed == counted == watch.progress.proposed == 14


def test_diagnoses_do_not_change_the_search(tmp_path, monkeypatch):
    def history(name):
        plant("level", 1).run(tmp_path / name, models=["ant"], budget=25, search="map-elites")
        return rows(tmp_path / name, "SELECT parent, score FROM candidates"), rows(
            tmp_path / name, "SELECT 1 FROM diagnoses"
        )

    watched, recorded = history("watched.db")
    monkeypatch.setattr(Watch, "act", lambda *_: None)
    assert history("unwatched.db") == (watched, []) and recorded


def test_watching_imports_no_heavy_library():
    code = "import sys, evolog.engine.policies.diagnosis.watch; sys.exit(bool({'numpy', 'scipy'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
