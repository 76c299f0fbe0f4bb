"""The engine is killed, signalled and starved of disk, and its run goes on as if nothing had happened."""

import os
import random
import resource
import signal
import time
import zlib

import pytest

from support.model_server import ModelServer
from support.processes import descendants, processes
from support.runs import assert_sound, column, evolog, evolog_json, make_task, parent_value, reply, rows, spawn, until

BUDGET = 60
CANDIDATES = "SELECT candidate, parent, operator, status, score, code FROM candidates ORDER BY candidate"
PROMPTS = "SELECT candidate, prompt, reply FROM model_calls ORDER BY candidate"
LINGERS = "import subprocess; subprocess.Popen(['sleep', '300'], start_new_session=True)\n"


def by_prompt(request):
    """The same prompt always gets the same reply."""
    rng = random.Random(zlib.crc32(request.user.encode()))
    time.sleep(0.01)
    value = round(parent_value(request) + rng.uniform(-1, 1), 3)
    return rng.choice([*[reply(value)] * 4, reply(value, LINGERS), reply("1 / 0"), "Prose alone."])


def last_event(db):
    return column(db, "SELECT coalesce(max(seq), 0) FROM events")[0]


@pytest.fixture
def task(tmp_path):
    return make_task(tmp_path / "task", toml="[limits]\nseconds = 60")


@pytest.mark.parametrize(("workers", "kills"), [(1, 10), (4, 4)])
def test_sigkill_loses_and_repeats_nothing(task, db, tmp_path, workers, kills):
    rng = random.Random(workers)
    with ModelServer(by_prompt) as server:
        start = ("run", task, "--model", "m", "--base-url", server.url, "--workers", workers, "--seed", 7)
        command, committed = (*start, "--budget", BUDGET), []
        for _ in range(kills):
            moment = len(committed) + rng.randint(2, 14 * workers)
            engine = spawn(*command, db=db)
            until(lambda moment=moment: last_event(db) >= moment)
            time.sleep(rng.uniform(0, 0.01))
            family = descendants(engine.pid)
            engine.kill()
            engine.communicate()
            assert engine.returncode == -signal.SIGKILL
            until(lambda family=family: not family & processes().keys(), seconds=30)
            earlier, committed, command = committed, rows(db, "SELECT * FROM events ORDER BY seq"), ("resume",)
            assert committed[: len(earlier)] == earlier
        assert evolog_json("runs", db=db)[0]["status"] == "interrupted"
        assert evolog_json("resume", db=db)["status"] == "finished"

        assert column(db, "SELECT candidate FROM model_calls ORDER BY 1") == list(range(1, BUDGET + 1))
        evaluated = column(
            db, "SELECT candidate FROM evaluations WHERE reason NOT IN ('re-check', 'confirmation') ORDER BY 1"
        )
        assert evaluated == column(
            db, "SELECT candidate FROM candidates WHERE status IN ('scored', 'crashed') ORDER BY 1"
        )
        assert len(server.requests) <= BUDGET + kills * workers
        evolog("verify", db=db)
        evolog("replay", "--check", db=db)
        if workers == 1:
            evolog(*start, "--budget", BUDGET, db=(unbroken := tmp_path / "unbroken.db"))
            assert rows(db, CANDIDATES) == rows(unbroken, CANDIDATES)
            assert rows(db, PROMPTS) == rows(unbroken, PROMPTS)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_run_that_resumes(task, db, number):
    engine = spawn("run", task, "--budget", 10**6, db=db, start_new_session=True)
    until(lambda: last_event(db) > 40)
    family = descendants(engine.pid)
    os.killpg(engine.pid, number)  # As a terminal sends Ctrl-C: to the whole group.
    _, errors = engine.communicate()
    assert (engine.returncode, "Traceback" in errors, "evolog resume" in errors) == (130, False, True)
    assert not family & processes().keys()
    assert column(db, "SELECT status FROM runs") == ["interrupted"]
    assert column(db, "SELECT count(*) FROM candidates WHERE feedback LIKE '%SIG%'") == [0]
    budget = column(db, "SELECT candidates + 3 FROM runs")[0]
    assert evolog_json("resume", "--budget", budget, db=db)["proposed"] == budget
    assert_sound(db)


def test_a_hang_up_and_a_closed_pipe_do_not_end_a_run(task, db):
    engine = spawn("run", task, "--budget", 10**6, db=db)
    until(lambda: last_event(db) > 10)
    engine.stdout.close()
    engine.send_signal(signal.SIGHUP)
    seen = last_event(db)
    evolog("pause", db=db)
    evolog("resume", db=db)
    until(lambda: last_event(db) > seen + 100)
    evolog("stop", db=db)
    assert (engine.wait(), engine.stderr.read()) == (0, "")


def test_a_full_disk_leaves_a_run_that_resumes(task, db):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))

    stopped = evolog("run", task, "--budget", 10**6, db=db, expect=1, preexec_fn=small_disk)
    assert "Free some disk space" in stopped.stderr
    (done,) = column(db, "SELECT candidates FROM runs")
    assert done > 1
    assert evolog_json("resume", "--budget", done + 3, db=db)["statuses"].get("pending") is None
    assert_sound(db)


def test_pause_resume_and_stop_from_another_process(task, db):
    with ModelServer(by_prompt) as server:
        engine = spawn("run", task, "--model", "m", "--base-url", server.url, "--budget", 10**6, "--json", db=db)
        until(lambda: last_event(db) > 20)
        assert f"process {engine.pid}" in evolog("resume", db=db, expect=2).stderr
        evolog("pause", db=db)
        evolog("hint", "Think of hexagons.", db=db)
        assert column(db, "SELECT status FROM runs") == ["paused"]
        evolog("resume", "--budget", 10**5, db=db)
        until(lambda: "Think of hexagons." in server.requests[-1].user)
        evolog("stop", db=db)
        output, _ = engine.communicate()
    assert (engine.returncode, '"status": "stopped"' in output, '"held": true' in output) == (0, True, True)
    paused, resumed = column(
        db, "SELECT seq FROM events WHERE type IN ('pause_requested', 'resume_requested') ORDER BY 1"
    )
    requests = "SELECT type FROM events WHERE seq > ? AND seq < ? AND type LIKE '%requested'"
    assert column(db, requests, paused, resumed) == []
    assert "no engine" in evolog("pause", db=db, expect=2).stderr
    assert_sound(db)
