"""The probe, and the advice, on the real engine."""

import asyncio
import json
import shlex
import shutil
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from evolog.engine.errors import InputError, SetupError
from evolog.engine.experiments.diagnosis.case import Case, subject
from evolog.engine.experiments.diagnosis.design import design
from evolog.engine.experiments.diagnosis.probe import Probe, is_probing, only_probe
from evolog.engine.experiments.diagnosis.report import diagnose
from evolog.engine.models.model import ModelError, Terms
from evolog.engine.runs.control import stop
from evolog.eventlog.events import GeneCompared
from evolog.eventlog.reader import Log
from evolog.eventlog.writer import Writer
from evolog.tui.cli import main
from support.regimes import plant
from support.runs import assert_sound, column, evolog, make_task, rows, until

LENGTH = 14


def started(db, kind, seed=0, length=LENGTH, name="run", terms=None, **given):
    world = plant(kind, seed, terms=terms or Terms())
    world.run(db, name, **{"models": [world.model], "search": world.search, "budget": length} | given)
    return world


def probed(db, world, methods=(), **given):
    with Log(db) as log:
        case = Case.read(log, subject(log, None))
        probe = Probe(case, asyncio.run(design(case, given, methods, world.outside)), outside=world.outside)
        outcome = asyncio.run(probe.run())
        assert probe.design.dollars is None or probe.spent <= probe.design.dollars
        return outcome, diagnose(probe.case), probe


def used(db):
    return column(db, "SELECT count(*) FROM candidates WHERE run != 'run' AND candidate AND NOT inherited")[0]


@pytest.mark.parametrize(
    ("kind", "regime", "advice"),
    [
        ("ceiling", "generator-limited", "fork run-probe-"),
        ("drafts", "mechanism-limited", "--search greedy --budget 28"),
        ("patience", "budget-limited", "resume run-probe-1 --budget 56"),
        ("cliff", "assessor-limited", "show run "),
        ("easy", "saturated", "best run"),
    ],
)
def test_the_probe_makes_a_provisional_answer_firm(db, kind, regime, advice):
    world = started(db, kind, seed=1)
    with Log(db) as log:
        assert Case.read(log, "run").verdict.provisional
    outcome, diagnosis, probe = probed(db, world, ["greedy", "best-of-n"], models=[world.landscape.better])
    assert (outcome, diagnosis.regime, diagnosis.provisional) == ("decided", regime, False)
    assert advice in diagnosis.advice and used(db) == probe.case.probed <= probe.design.candidates
    for search, models in rows(db, "SELECT search, models FROM runs"):
        assert search == world.search or json.loads(models) == [world.model]

    events = column(db, "SELECT count(*) FROM events")
    assert probed(db, world, ["greedy", "best-of-n"], models=[world.landscape.better])[1] == diagnosis
    assert column(db, "SELECT count(*) FROM events") == events
    assert rows(db, "SELECT run, regime, provisional FROM diagnoses WHERE reading = 'probe'") == [("run", regime, 0)]


def test_an_interrupted_probe_goes_on_without_repeating_work_or_passing_its_budget(db):
    world = started(db, "level", workers=1)
    respond, calls = world.respond, []

    async def interrupted_once(model, request):
        calls.append(model)
        if len(calls) == LENGTH + 5:
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        return respond(model, request)

    world.respond = interrupted_once
    with pytest.raises(KeyboardInterrupt):
        probed(db, world, budget=3 * LENGTH + 5)
    assert probed(db, world, budget=LENGTH + 6)[0] == "budget" and len(calls) == LENGTH + 5
    outcome, diagnosis, _ = probed(db, world, budget=3 * LENGTH + 5)
    assert (outcome, used(db), len(calls)) == ("budget", 3 * LENGTH, 3 * LENGTH + 1)
    assert set(calls) == {world.model} and diagnosis.provisional
    assert_sound(db)


def test_a_run_that_changed_its_method_midway_is_continued_only_once(db):
    world = started(db, "patience", name="source", length=4, search="best-of-n")
    world.fork(db, "source", name="run", search="greedy", budget=LENGTH)
    assert probed(db, world, ["greedy"])[0] == "decided"
    assert column(db, "SELECT run FROM runs WHERE forked_from = 'run'") == ["run-probe-1"]


def test_the_probe_stays_within_its_dollars(db):
    world = started(db, "patience", terms=Terms(1, 4), **{"model.max_tokens": 100})
    outcome, _, probe = probed(db, world, max_cost=0.015)
    (cost,) = column(db, "SELECT sum(cost) FROM model_calls WHERE run != 'run' AND NOT inherited")
    assert outcome == "max_cost" and 0.005 < cost <= 0.015 and probe.spent == pytest.approx(cost)
    outcome, _, probe = probed(db, world, budget=3 * LENGTH)
    assert outcome == "budget" and cost < probe.spent <= probe.design.dollars < 0.2


def test_a_probe_tries_the_users_own_generators_and_none_from_another_users_log(db):
    world = started(db, "ceiling", **{"model.base_url": "http://127.0.0.1:9/own"})
    world.landscape.ceilings["command:echo"] = 0.5
    world.run(db, "other", models=["command:echo"], search=world.search, budget=LENGTH)

    def arms(path, **given):
        with Log(path) as log:
            planned = asyncio.run(design(Case.read(log, "run"), given, ["evox"], world.outside))
        settings = [arm.settings for arm in planned.arms.values()]
        return [(*each.models, each.model.get("base_url", "")[19:]) for each in settings]

    own, url = (world.model, "own"), {"model.base_url": "http://127.0.0.1:9/new"}
    assert arms(db) == [own, ("command:echo", ""), own]
    assert arms(db, models=["fox", "command:echo"]) == [own, ("command:echo", ""), ("fox", "own"), own]
    assert arms(db, models=["fox"], **url) == [own, ("fox", "new"), own]
    foreign = shutil.copy(db, db.with_name("foreign.db"))
    with pytest.raises(InputError, match="not started by you"):
        arms(foreign)
    assert arms(foreign, **url) == [(world.model, "new")] * 2


def test_advice_holds_no_privileged_setting(db, monkeypatch):
    world = started(db, "ceiling", 1, **{"model.base_url": "http://127.0.0.1:9/", "sandbox": "none"})
    world.landscape.ceilings["command:echo"] = 0.99
    world.fork(db, "run", name="other", models=["command:echo"], budget=2 * LENGTH)
    monkeypatch.setattr("evolog.engine.experiments.diagnosis.advice.next_experiment", lambda *_: None)
    with Log(db) as log:
        case = Case.read(log, "run")
        assert case.verdict.rival.forked and case.verdict.provisional
        assert diagnose(case).advice == shlex.join(["evolog", "fork", "other", "--budget", "56", "--db", str(db)])


def test_a_run_from_a_better_initial_program_is_no_rival(db):
    world = started(db, "level")
    world.initial = world.initial.replace("0.1", "0.95")
    world.run(db, "warm", models=[world.model], search="evolution", budget=LENGTH)
    with Log(db) as log:
        assert Case.read(log, "run").evidence.contrasts == []


def test_the_trial_of_a_gene_stays_out_of_the_diagnosis(db):
    world = started(db, "level")
    world.run(db, "trial", models=[world.landscape.better], search=world.search, budget=LENGTH)
    with Writer(db) as log:
        assert len(Case.read(log, "run").evidence.contrasts) == 1
        with log.transaction():
            log.append("trial", GeneCompared("gene", {}, 1, ""))
        case = Case.read(log, subject(log, None))
        assert ([each.run for each in case.traces], case.evidence.contrasts) == (["run"], [])
        with pytest.raises(InputError, match="trial of a gene"):
            subject(log, "trial")


def test_what_cannot_be_probed_is_refused_with_the_reason(db):
    def refusal(*arguments):
        done = CliRunner().invoke(main, ["diagnose", *arguments, "--db", str(db)])
        assert done.exit_code == 2
        return done.stderr

    started(db, "level", name="short", length=3)
    started(db, "level")
    assert "Resume it first" in refusal("short", "--probe")
    assert "Add --probe" in refusal("--model", "ant")
    assert "Raise --budget" in refusal("--probe", "--budget", "5")
    assert "Raise --budget" in refusal("--probe", "--set", "Budget=5")
    assert "Did you mean 'greedy'" in refusal("--probe", "--search", "gredy")
    assert "one component at a time" in refusal("--probe", "--set", "search=evox")
    with Log(db) as log, only_probe(log, "run"):
        assert "running already" in refusal("--probe")
    assert column(db, "SELECT count(*) FROM runs") == [2]


def test_the_advice_can_be_pasted_and_the_probe_detaches(tmp_path):
    db, name = tmp_path / "it's here" / "log.db", "-my $run"
    db.parent.mkdir()
    task = make_task(tmp_path / "task", checker="def check(answer):\n    return 0\n", toml="[limits]\nseconds = 60")
    program = task / "program.py"
    program.write_text(program.read_text().replace("1.0", "[1.5, 2.5, 3.5, 4.5, 5.5]"))
    printed = evolog("run", task, f"--name={name}", "--budget", 16, "--workers", 1, "--seed", 1, db=db).stdout
    assert "No signal" in printed
    assert "def solve" in evolog(*shlex.split(printed.rpartition("The best program: evolog ")[2])).stdout
    shown = CliRunner().invoke(main, ["diagnose", "--db", str(db)]).stdout
    assert "assessor-limited (provisional)" in shown
    assert "def solve" in evolog(*shlex.split(shown.splitlines()[-1])[1:]).stdout
    done = evolog("diagnose", "--probe", "--budget", 16, "--detach", "--json", db=db)
    assert "at most 16 candidates, and calls no model" in done.stderr
    assert json.loads(done.stdout)["probe"]["outcome"] == "running"
    with Log(db) as log:
        until(lambda: not is_probing(log, name))
        assert log.run_names() == [name, f"{name}-probe-1"] and subject(log, None) == name
    assert column(db, "SELECT status FROM runs") == ["finished"] * 2


@pytest.mark.parametrize("mistake", ["model", "server"])
def test_a_probe_that_failed_on_a_typing_mistake_goes_on_once_that_is_fixed(db, mistake):
    world = started(db, "ceiling", 1)
    better, respond, servers = world.landscape.better, world.respond, []
    connect = world.outside.connect

    def connect_and_note(name, options):
        servers.append(options.base_url or "")
        return connect(name, options)

    def refuse_typos(model, request):
        if "typo" in model + servers[-1]:
            raise ModelError("config", "There is no such model.")
        return respond(model, request)

    world.respond = refuse_typos
    noting = SimpleNamespace(outside=replace(world.outside, connect=connect_and_note))
    right = {"models": [better], "model.base_url": "http://127.0.0.1:9/right", "budget": LENGTH}
    wrong = {"models": ["typo"]} if mistake == "model" else {"model.base_url": "http://127.0.0.1:9/typo"}
    with pytest.raises(SetupError, match="Probe again once that is fixed"):
        probed(db, noting, **right | wrong)
    with Log(db) as log:
        assert Case.read(log, "run").used_generators() == []
    assert probed(db, noting, **right)[0] == "budget"
    assert rows(db, "SELECT models, status FROM runs")[-1] == (f'["{better}"]', "finished")


def test_each_model_of_a_probe_gets_its_own_options(db):
    world = started(db, "level")
    given = {f"model.{name}.temperature": heat for name, heat in ((world.model, 0.1), ("fox", 0.2), ("owl", 0.3))}
    with Log(db) as log:
        planned = asyncio.run(
            design(Case.read(log, "run"), given | {"models": ["fox", "owl"]}, ["evox"], world.outside)
        )
    arms = [arm.settings for arm in planned.arms.values()]
    assert [each.model_options(*each.models).temperature for each in arms] == [0.1, 0.2, 0.3, 0.1]


def test_a_stop_during_the_last_evaluation_of_a_run_ends_the_probe(db):
    world = started(db, "level")
    score = world.score

    async def stop_at_the_end(trial):
        if "search_ended" in column(db, "SELECT type FROM events ORDER BY seq DESC LIMIT 2"):
            stop(db, None)
            await asyncio.Event().wait()
        return score(trial)

    world.score = stop_at_the_end
    assert (probed(db, world)[0], used(db)) == ("stopped", LENGTH)
