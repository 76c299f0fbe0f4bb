"""One scheduler and two unlike workers, which every test here shares."""

import asyncio
import random
import venv
from contextlib import asynccontextmanager
from textwrap import dedent

import pytest

from evolog.engine.cluster import evaluator, parcel, wire
from evolog.engine.cluster.opening import open_evaluator
from evolog.engine.errors import SetupError
from evolog.engine.experiments.studies import planning
from evolog.engine.experiments.studies.runner import open_study
from evolog.engine.tasks.contract import Cluster, Host, Trial
from evolog.eventlog import events as ev
from support.clusters import Dask, jobs_of, until, waiting_for
from support.processes import descendants
from support.runs import CHECKER, assert_sound, column, make_task, program, spawn
from support.simulation import Simulation
from support.tasks import load, score_once, write


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """`rich` has two pretended GPUs and a ~/env with one more module. `poor` has a nanny and no bubblewrap."""
    root = tmp_path_factory.mktemp("cluster")
    for name in ("rich", "poor"):
        venv.create(root / f"{name}-home" / "env", symlinks=True)
    (next((root / "rich-home").glob("env/lib/*/site-packages")) / "rare.py").write_text("VALUE = 7\n")
    with Dask(root) as dask:
        env = {"HOME": str(root / "rich-home"), "CUDA_VISIBLE_DEVICES": "3,5", "OF_THE_WORKER": "private"}
        dask.rich = dask.add_worker("rich", 3, "--resources", "GPU=2", env=env)
        dask.poor = dask.add_worker("poor", 1, env={"HOME": str(root / "poor-home"), "PATH": str(root)}, nanny=True)
        dask.await_worker("rich")
        dask.await_worker("poor")
        yield dask


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(evaluator, "SILENT_SECONDS", 600)


class Seen:
    """An open cluster, and what it has reported."""

    def __init__(self, evaluator):
        self.evaluator, self.workers, self.slots, self.places, self.losses = evaluator, {}, 0, [], []

    def post(self, event):
        if isinstance(event, ev.WorkerChanged):
            self.workers[event.name] = event
        else:
            self.slots = event.slots

    def placed(self, worker):
        self.places += [name for name, event in self.workers.items() if event.worker == worker]

    def lost(self, worker, cause):
        self.losses.append(cause)

    def score(self, code, **trial):
        return asyncio.ensure_future(self.evaluator.evaluate(Trial(dedent(code), 0, tracker=self, **trial)))


@asynccontextmanager
async def opened(dask, loaded, python="", **host):
    host = Host(python, cluster=Cluster(dask.address), **host)
    async with open_evaluator(loaded.task, loaded.contents.__getitem__, host) as cluster:
        seen = Seen(cluster)
        with cluster.reporting(seen.post):
            await eventually(lambda: all(worker.status != "preparing" for worker in seen.workers.values()))
            yield seen


async def eventually(condition):
    async with asyncio.timeout(240):
        while not condition():
            await asyncio.sleep(0.15)


async def test_results_are_those_of_this_machine(dask, tmp_path):
    checker = "def check(answer, case):\n    return {'score': answer + case, 'metrics': {'case': case}}\n"
    loaded = load(make_task(tmp_path, checker=checker, toml="cases = 3"))
    async with opened(dask, loaded) as cluster:
        assert cluster.slots == 4
        for code in (program(2), program("1 / 0", "print('é')\n")):
            remote, local = await cluster.score(code), await score_once(loaded, code)
            assert remote.seconds > 0 and remote == local
        part = await cluster.score(program(2), cases=(1,))
        assert part.cases == (None, 3, None)
        assert (await cluster.score(program(5), earlier=part)).cases == (5, 3, 7)
        assert await cluster.evaluator.call("def f(x):\n    return [x]", "f", [1], 0) == ([1], "")


async def test_data_travels_once_and_stays_hidden_as_does_the_rest_of_the_worker(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(parcel, "BATCH_BYTES", 100_000)
    monkeypatch.setenv("OPENAI_API_KEY", "of-the-engine")
    secret = random.Random(0).randbytes(250_000)
    checker = "def check(answer):\n    return {'score': len(open('labels.bin', 'rb').read()), 'feedback': str(answer)}"
    folder = make_task(tmp_path / "task", checker=checker, toml='data = ["labels.bin", "a/x"]\nreadable = ["a"]')
    loaded = load(write(folder, {"labels.bin": secret, "a/x": "open"}))
    host = {"allow_read": (str(dask.folder),), "allow_env": ("OPENAI_API_KEY",)}
    async with opened(dask, loaded, **host) as cluster:
        assert all(worker.sent > len(secret) for worker in cluster.workers.values())
        (folder / "labels.bin").rename(tmp_path / "aside")
        copies = [str(path) for path in dask.folder.glob("*/*/*/evolog/**/*") if path.stat().st_size == len(secret)]
        assert len(copies) == 4  # On each worker, under its hash and under its name.
        looking = f"""
            import os, socket
            def works(attempt, *args):
                try:
                    return bool(attempt(*args))
                except OSError:
                    return False
            def solve():
                return [
                    open("a/x").read(),
                    works(open, {str(dask.file)!r}),
                    any(works(open, path) for path in {copies}),
                    works(socket.create_connection, ("127.0.0.1", {dask.address.rpartition(":")[2]})),
                    [name for name in ("OPENAI_API_KEY", "OF_THE_WORKER") if name in os.environ],
                ]
        """
        outcomes = await asyncio.gather(*(cluster.score(looking) for _ in range(2)))
        assert set(cluster.places) == {"rich", "poor"}
        assert {(each.score, each.feedback) for each in outcomes} == {(len(secret), "['open', True, False, False, []]")}
    (tmp_path / "aside").rename(folder / "labels.bin")
    async with opened(dask, loaded) as cluster:
        assert [worker.sent for worker in cluster.workers.values()] == [0, 0]


async def test_a_worker_that_cannot_sandbox_or_lacks_a_package_refuses(dask, tmp_path):
    loaded = load(make_task(tmp_path, checker=f"import rare\n{CHECKER}"))
    async with opened(dask, loaded, python="~/env") as cluster:
        assert (cluster.workers["poor"].status, cluster.slots) == ("refused", 3)
        assert "lacks rare" in cluster.workers["poor"].reason
        assert (await cluster.score(program(2))).score == 2
    with pytest.raises(SetupError, match=r"(?s)No worker.*poor: No sandbox could start"):
        async with opened(dask, loaded, sandbox="bubblewrap"):
            pass
    with pytest.raises(SetupError, match="no Python at '~/absent'"):
        async with opened(dask, loaded, python="~/absent"):
            pass


@pytest.mark.parametrize("what", ["version", "code"])
async def test_a_worker_with_another_evolog_refuses(dask, tmp_path, monkeypatch, request, what):
    if what == "version":
        monkeypatch.syspath_prepend(write(tmp_path, {"evolog-9.dist-info/METADATA": "Name: evolog\nVersion: 9\n"}))
    else:
        monkeypatch.setattr(wire, "_SCORING_CODE", ("sandbox",))
    wire.build.cache_clear()
    request.addfinalizer(wire.build.cache_clear)
    with pytest.raises(SetupError, match=r"It runs evolog \S+, and the engine"):
        async with opened(dask, load(make_task(tmp_path / "task"))):
            pass


async def test_a_candidate_is_not_blamed_for_a_module_that_only_some_workers_have(dask, tmp_path, monkeypatch):
    async with opened(dask, load(make_task(tmp_path)), python="~/env") as cluster:
        outcomes = await asyncio.gather(*(cluster.score(program("rare.VALUE", "import rare\n")) for _ in range(2)))
        assert [outcome.score for outcome in outcomes] == [7, 7]
        assert cluster.losses == ["Worker poor lacks the module rare, which another has."]
        assert (await cluster.score(program(1, "import imagined\n"))).status == "crashed"
        assert len(cluster.losses) == 1
        monkeypatch.setattr(evaluator, "MAX_LOSSES", 1)
        again = [cluster.score(program(1, "import rare\n")) for _ in range(2)]
        assert "was lost 1 times" in str(await asyncio.gather(*again, return_exceptions=True))


async def test_two_runs_never_share_a_gpu_and_a_wait_for_one_is_not_timed(dask, tmp_path):
    gate = tmp_path / "gate"
    gate.mkdir()
    loaded = load(make_task(tmp_path / "task", toml="[needs]\ngpu = true\n[limits]\nseconds = 600"))
    device = "int(os.environ['CUDA_VISIBLE_DEVICES'])"
    held = program(device, waiting_for(gate / "open"))
    host = {"allow_read": (str(gate),)}
    async with opened(dask, loaded, **host) as one, opened(dask, loaded, **host) as other:
        assert one.slots == 2 and "GPU=" in one.workers["poor"].reason
        running = [one.score(held), other.score(held)]
        await eventually(lambda: len(jobs_of(dask.rich)) == 2)
        clock = asyncio.get_running_loop().time
        third = one.score(program(device, "import os\n"))
        await asyncio.sleep(0.3)
        assert not third.done()
        released = clock()
        (gate / "open").touch()
        assert {outcome.score for outcome in await asyncio.gather(*running)} == {3, 5}
        assert (await third).seconds < clock() - released


async def test_cancelling_ends_the_candidate(dask, tmp_path):
    async with opened(dask, load(make_task(tmp_path, toml="[limits]\nseconds = 600"))) as cluster:
        running = [cluster.score(program(1, waiting_for("never"))) for _ in range(4)]
        await eventually(lambda: len(jobs_of(dask.rich, dask.poor)) == 4)
        for each in running:
            each.cancel()
        await eventually(lambda: not jobs_of(dask.rich, dask.poor))
        assert (await cluster.score(program(2))).score == 2 and not cluster.losses


async def test_a_study_fills_the_cluster_and_can_move_to_one(dask, tmp_path, db, monkeypatch):
    monkeypatch.setattr(planning, "cores", lambda: 1)
    gate = tmp_path / "gate"
    gate.mkdir()
    task = make_task(tmp_path / "task", toml="[limits]\nseconds = 600")
    (task / "program.py").write_text(waiting_for(gate / "open") + program(1.5))
    grid = planning.Grid([str(task)], baseline=False, max_repeats=4)
    planned = planning.plan(grid, {"budget": 1, "allow_read": [str(gate)]}, db)
    async with open_study(planned, db, Simulation(None).outside):
        pass
    moved = {"cluster": dask.address, "cluster_patience": 9}
    assert planning.plan_again(None, planning.Grid(), moved | {"workers": 2}, db).capacity(slots=4) == (2, 2)
    async with open_study(planning.plan_again(None, planning.Grid(), moved, db), db) as runner:
        running = asyncio.ensure_future(runner.run())
        await eventually(lambda: running.done() or len(jobs_of(dask.rich, dask.poor)) == 4)
        (gate / "open").touch()
        assert (await running).status == "finished"
    assert column(db, "SELECT status FROM runs") == ["finished"] * 4
    assert_sound(db)


def test_a_killed_engine_leaves_nothing_on_the_workers(dask, tmp_path, db):
    def left():
        return descendants(dask.rich.pid) or list(dask.folder.glob("*/*/*/evolog/evolog-session-*"))

    task = make_task(tmp_path / "task", toml="[limits]\nseconds = 600")
    (task / "program.py").write_text(program(1, waiting_for("never")))
    engine = spawn("run", task, "--cluster", dask.file, db=db)
    try:
        until(lambda: jobs_of(dask.rich, dask.poor))
        until(lambda: len(column(db, "SELECT 1 FROM events WHERE data ->> 'status' = 'ready'")) == 2)
    finally:
        engine.kill()
        engine.communicate()
    until(lambda: not left() and not jobs_of(dask.poor))
