"""A run over TLS that loses a worker, then its scheduler for a while, then its scheduler for good."""

import asyncio
import json
import os
import signal
import time

import pytest
from distributed.security import Security

from evolog.engine.cluster.opening import on_waiting, open_evaluator
from evolog.engine.errors import InputError, SetupError
from evolog.engine.loop.replay import replay
from evolog.engine.runs import launch
from evolog.engine.tasks.contract import Cluster, Host
from evolog.eventlog.reader import Log
from support.clusters import Dask, jobs_of, until, waiting_for
from support.runs import assert_sound, column, make_task, program, rows, spawn
from support.simulation import finish
from support.tasks import load
from support.tui import watching


def credentials(path):
    made = Security.temporary()
    path.write_text(made.tls_client_key + made.tls_client_cert)
    return path


def events(db, kind):
    return [json.loads(data) for data in column(db, "SELECT data FROM events WHERE type = ? ORDER BY seq", kind)]


def end_as_a_batch_system_does(worker):
    """Every process is signalled, and the candidate may die first."""
    (candidate,) = jobs_of(worker)
    os.kill(candidate, signal.SIGTERM)
    time.sleep(0.3)
    worker.kill()


def test_losses_cost_no_candidate_and_the_run_can_be_resumed(tmp_path, db):
    gate = tmp_path / "gate"
    gate.mkdir()
    task = make_task(tmp_path / "task", toml="[limits]\nseconds = 600")
    (task / "program.py").write_text(waiting_for(gate / "open") + program(1.5))
    pem = credentials(tmp_path / "cluster.pem")
    tls = [f"--set=cluster_{name}={pem}" for name in ("ca", "cert")]

    def waits(words):
        return until(lambda: words in events(db, "cluster_changed")[-1].get("waiting", ""))

    with Dask(tmp_path / "dask", pem) as dask:
        assert dask.address.startswith("tls://127.0.0.1:")
        refuses_strangers(dask, task, db, credentials(tmp_path / "stranger.pem"))
        assert asyncio.run(waited_for(dask, task, pem)) == ["Waiting for a worker to join the cluster."]
        flags = ("--cluster", dask.file, *tls, "--set=cluster_patience=600", "--allow-read", gate, "--budget", 2)
        engine = spawn("run", task, *flags, db=db)
        try:
            until(lambda: events(db, "cluster_changed"))
            waits("Waiting for a worker")
            first = dask.add_worker("first")
            until(lambda: jobs_of(first))
            second = dask.add_worker("second", 2)
            until(lambda: events(db, "cluster_changed")[-1]["slots"] == 3)
            end_as_a_batch_system_does(first)
            until(lambda: jobs_of(second))

            dask.scheduler.kill()
            waits("Lost the scheduler")
            until(lambda: not jobs_of(second))
            dask.start_scheduler()
            third = dask.add_worker("third", 4)
            until(lambda: jobs_of(third))
            (gate / "open").touch()
            printed, errors = engine.communicate(timeout=240)
        finally:
            engine.kill()
        assert (engine.returncode, errors) == (0, "")
        assert "Candidate 0 will be evaluated again: Worker first left" in printed and "Lost the scheduler" in printed
        assert [each["candidate"] for each in events(db, "evaluation_lost")] == [0, 0]
        assert rows(db, "SELECT status, score FROM evaluations WHERE candidate = 0 AND reason = 'warm-up'") == [
            ("scored", 1.5)
        ]
        with Log(db) as log:
            assert replay(log, log.find_run(None)).run.settings.workers == 4

        (gate / "open").unlink()
        engine = spawn("resume", "--budget", 10, "--workers", 2, "--set=cluster_patience=0", db=db)
        try:
            until(lambda: len(jobs_of(third)) == 2)
            dask.scheduler.kill()
            printed, errors = engine.communicate(timeout=240)
        finally:
            engine.kill()
    assert engine.returncode == 1 and "Lost the scheduler" in errors and "Traceback" not in errors
    assert column(db, "SELECT status FROM runs") == ["failed"]
    asyncio.run(shows_the_workers(db))

    (gate / "open").touch()
    finish(launch.resume(None, {"cluster": None}, db=db, changed_task="keep"))
    assert rows(db, "SELECT status, candidates FROM runs") == [("finished", 11)]
    first = column(db, "SELECT candidate FROM evaluations WHERE reason NOT IN ('re-check', 'confirmation')")
    assert sorted(first) == list(range(11))
    assert_sound(db)


def refuses_strangers(dask, task, db, stranger):
    def start(**given):
        finish(launch.start(str(task), {"cluster": dask.address} | given, db=db))

    with pytest.raises(SetupError, match=r"TLS with \S+ failed.*certificate verify failed"):
        start(cluster_ca=str(stranger), cluster_cert=str(stranger))
    with pytest.raises(InputError, match="cluster_cert=FILE"):
        start()
    with pytest.raises(SetupError, match="both sides or neither use TLS"):
        start(cluster=dask.address.removeprefix("tls://"))
    assert not column(db, "SELECT run FROM runs")


async def waited_for(dask, task, pem):
    loaded, told = load(task), []
    host = Host("", cluster=Cluster(dask.address, str(pem), str(pem)))
    async with open_evaluator(loaded.task, loaded.contents.__getitem__, host) as cluster:
        with on_waiting(cluster, told.append):
            return told


async def shows_the_workers(db):
    lost, *_ = column(db, "SELECT seq FROM events WHERE type = 'evaluation_lost' ORDER BY seq")
    placed = column(db, "SELECT min(seq) FROM events WHERE type = 'evaluation_placed' AND seq > ?", lost)[0]
    async with watching(db, size=(80, 24), start="workers") as tui:
        assert "Lost the scheduler" in tui.text
        await tui.travel(placed)
        shown = {words[0]: words[1:] for line in tui.text.splitlines() if (words := line.strip("│▌▸ ").split())}
        assert shown["second"][:2] == ["ready", "1/2"] and "#0" in shown["second"]
        assert shown["first"][:3] == ["left", "0", "1"]
        assert "third" not in tui.text
