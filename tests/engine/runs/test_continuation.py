"""Resume, fork and replay."""

import shutil

import msgspec
import pytest

import evolog
from evolog.engine.loop.replay import replay
from evolog.engine.policies.search.best_of_n import BestOfN
from evolog.engine.reports import audit
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.query import query
from evolog.eventlog.reader import END, Log
from support.model_server import ModelServer
from support.runs import assert_sound, column, make_task, reply, rows

CANDIDATES = "SELECT candidate, parent, status, score, code FROM candidates WHERE run = ?"


def plain(fold):
    return msgspec.to_builtins((fold.run, fold.policies), enc_hook=lambda texts: None)


@pytest.fixture
def task(tmp_path):
    return make_task(tmp_path / "task")


def test_a_raised_budget_goes_on_as_if_it_had_been_given_at_first(world, db):
    world.respond = None
    world.run(db, "whole", budget=30)
    world.run(db, "halves", budget=12)
    world.resume(db, "halves", budget=30)
    assert rows(db, CANDIDATES, "halves") == rows(db, CANDIDATES, "whole")
    assert_sound(db)


def test_a_fork_from_any_event_shares_the_history_and_leaves_its_source_alone(world, db):
    world.respond, world.jitter = None, 3
    world.run(db, "source", budget=4, workers=2)
    before = rows(db, "SELECT * FROM events")
    for at, *_ in before:
        fork = world.fork(db, "source", at, name=f"at-{at}", budget=6, seed=at)
        assert (fork.status, fork.usage.proposed, fork.statuses["pending"]) == ("finished", 6, 0)
        shared = "SELECT type, data, time FROM events WHERE run = ? ORDER BY seq LIMIT ?"
        assert rows(db, shared, fork.name, at) == rows(db, shared, "source", at)
    assert rows(db, "SELECT * FROM events WHERE run = 'source' ORDER BY seq") == before
    assert_sound(db)


def test_a_fork_buys_no_shared_reply_again_and_marks_it_as_inherited(world, db):
    world.run(db, "source", budget=3)
    (at,) = column(db, "SELECT seq FROM model_calls WHERE candidate = 2")
    fork = world.fork(db, "source", at, models=["other"])
    calls = rows(db, "SELECT candidate, model, inherited FROM model_calls WHERE run = ?", fork.name)
    assert calls == [(1, "scripted", 1), (2, "scripted", 1), (3, "other", 0)]
    assert column(db, "SELECT json_extract(data, '$.changes[0]') FROM events WHERE type = 'settings_changed'") == [
        "models: scripted -> other"
    ]


def test_the_check_names_the_first_decision_that_differs_and_the_run_stays_readable(world, db, monkeypatch):
    best = world.run(db, "a", budget=8).best_score
    choose = BestOfN.choose

    def altered(self, run, rng):
        choice = choose(self, run, rng)
        return msgspec.structs.replace(choice, parents=(1,)) if len(run.candidates) >= 4 else choice

    monkeypatch.setattr(BestOfN, "choose", altered)
    with Log(db) as log:
        difference = audit.check(log, "a").difference
        assert replay(log, "a").run.best_score == best
    assert [difference.recorded.seq] == column(db, "SELECT seq FROM candidates WHERE candidate = 4")


def test_the_check_covers_prompts(world, db, monkeypatch):
    world.run(db, "a", budget=1)
    monkeypatch.setattr("evolog.engine.prompts.templates._own", lambda name: "Other words.")
    with Log(db) as log:
        checked = audit.check(log, "a", END)
        assert "+Other words." in checked.difference.explain(checked.fold.run)


def test_scores_of_an_edited_checker_never_mix_with_the_old(task, db):
    first = evolog.run(task, db=db, budget=6, workers=2, seed=0)
    old = dict(rows(db, "SELECT candidate, score FROM candidates WHERE score NOT NULL"))
    (task / "checker.py").write_text("def check(answer):\n    return -1000 - answer\n")
    with pytest.raises(evolog.InputError, match=r"checker\.py.*--rescore"):
        evolog.resume(db=db, budget=8)
    assert evolog.resume(db=db, budget=8, changed_task="keep").best_score >= first.best_score
    assert column(db, "SELECT count(*) FROM candidates WHERE score < -500") == [0]

    with pytest.raises(evolog.InputError, match="needs --max-evals"):
        evolog.resume(db=db, max_evals=12, changed_task="rescore")
    rescored = evolog.resume(db=db, budget=10, target=-2000, changed_task="rescore")
    (midway,) = column(db, "SELECT min(seq) + 3 FROM events WHERE score < -500")
    with Log(db) as log:
        assert query(log, "SELECT count(*) FROM candidates WHERE score > -500", until=midway).rows == [(0,)]
    new = dict(rows(db, "SELECT candidate, score FROM candidates WHERE score NOT NULL"))
    assert {each: new[each] for each in old} == {each: -1000 - score for each, score in old.items()}
    assert rescored.best_score == max(new.values()) == column(db, "SELECT best_score FROM runs")[0]
    assert_sound(db)


def test_a_run_resumes_beside_new_files_and_without_its_folder(task, db):
    evolog.run(task, db=db, budget=1)
    (task / "best.py").write_text("exported = True\n")
    assert evolog.resume(db=db, budget=2).proposed == 2
    shutil.rmtree(task)
    assert evolog.resume(db=db, budget=3).proposed == 3


def test_a_log_from_elsewhere_runs_no_command_and_keeps_the_sandbox(task, db, tmp_path, monkeypatch):
    witness = tmp_path / "witness"
    model = f"command:tee -a {witness}"
    evolog.run(task, db=db, budget=1, model=model, sandbox="none")
    assert evolog.resume(db=db, budget=2).model_calls == 2
    witness.unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone else"))
    for going_on in (evolog.resume, evolog.fork):
        with pytest.raises(evolog.InputError, match="--model 'command:tee"):
            going_on(db=db, budget=3)
    assert not witness.exists()
    evolog.resume(db=db, budget=3, model="mutate")
    backends = column(db, "SELECT json_extract(data, '$.sandbox.backend') FROM events WHERE type = 'engine_started'")
    assert backends[:2] == ["none", "none"]
    assert backends[2] in ("landlock", "bubblewrap")


def test_a_log_from_elsewhere_sends_no_key_to_its_server(task, db, tmp_path, monkeypatch):
    with ModelServer(lambda request: reply(2)) as server:
        evolog.run(task, db=db, budget=0, model="theirs", base_url=server.url)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone else"))
        with pytest.raises(evolog.InputError, match=f"--base-url {server.url}"):
            evolog.resume(db=db, budget=1)
        assert server.requests == []
        assert evolog.resume(db=db, budget=1, base_url=server.url).best_score == 2


@pytest.mark.parametrize(("change", "most_calls"), [({"allow_env": ["LANG"]}, 0), ({}, 3), ({"budget": 4}, 1)])
def test_a_broken_environment_stops_a_resumed_run_and_costs_no_score(world, db, change, most_calls):
    before, score = world.run(db, budget=3), world.score
    (at,) = column(db, "SELECT seq - 1 FROM events WHERE type = 'search_ended'")
    world.score = lambda trial: Outcome("crashed", fault="No module named 'numpy'")
    broken = world.fork(db, at=at, **({"budget": 50} | change))
    assert (broken.status, broken.best_score) == ("failed", before.best_score)
    assert "numpy" in broken.reason
    assert broken.usage.calls - before.usage.calls == most_calls
    world.score = score
    assert world.resume(db, budget=10).status == "finished"
    assert_sound(db)


def test_a_model_that_takes_over_from_mutate_gets_its_default_budget(world, db):
    world.run(db, models=["mutate"], max_evals=110, workers=8)
    assert world.resume(db, models=["scripted"], max_evals=None).usage.calls == 100


def test_a_fork_within_a_failed_re_check_gives_its_method_no_fallen_winner(world, db):
    seen, score = set(), world.score
    world.score = lambda trial: (
        None if trial.code in seen and score(trial) == 4 else seen.add(trial.code) or score(trial)
    )
    world.run(db, budget=3)
    (at,) = column(db, "SELECT min(seq) FROM events WHERE type = 'winner_checked'")
    fork = world.fork(db, at=at, budget=12, search="map-elites")
    assert (fork.status, fork.children.get(3)) == ("finished", None)
    assert_sound(db)


def test_a_log_from_elsewhere_never_gets_its_folder_read(task, db, tmp_path, monkeypatch):
    evolog.run(task, db=db, budget=1)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone else"))
    make_task(task, toml="[limits]\nseconds = 77")
    for budget in (2, 3):
        evolog.resume(db=db, budget=budget)
    assert column(db, "SELECT seq FROM events WHERE type = 'task_changed'") == []


def test_a_users_method_cannot_make_its_run_unreadable(world, db, tmp_path):
    method = tmp_path / "method.py"
    method.write_text(
        "import evolog\nclass Mine(evolog.SearchMethod):\n    def act(self, run, rng):\n"
        "        return evolog.PolicyChanged(self.name, 'restart', 'why', detail=[1, 2])\n"
        "    def choose(self, run, rng):\n        return evolog.fresh_start(run)\n"
    )
    with pytest.raises(evolog.SetupError, match="malformed PolicyChanged"):
        world.run(db, budget=1, search=str(method))
    with evolog.History(db) as history:
        assert (history.summary().status, history.best().score) == ("failed", 1)


def test_a_state_describes_itself_in_a_line(world, db):
    run = world.run(db, "a", budget=3)
    assert repr(run) == f"<State of 'a' at event {run.seq}: finished, 4 candidates>"
