"""A task runs as it does by hand: in a writable copy of its project, among what the user has allowed."""

import asyncio
import os
import subprocess
import sys
from dataclasses import replace
from textwrap import dedent, indent

import msgspec
import pytest

from evolog.engine.errors import InputError, SetupError
from evolog.engine.tasks import live, recording
from evolog.engine.tasks.contract import Host, Trial
from evolog.engine.tasks.evaluators import open_evaluator
from evolog.engine.tasks.loading import load_task
from evolog.sandbox import Sandbox
from support.tasks import initial, load, score_once, scoring, write

backends = pytest.mark.parametrize("backend", ["bubblewrap", "landlock"], indirect=True)


@pytest.fixture
async def backend(request):
    try:
        async with Sandbox(request.param):
            return request.param
    except Exception as error:
        pytest.skip(str(error))


def task(body):
    """An OpenEvolve-style task whose evaluator has this body, and sets `score`."""
    head = "import os, pathlib, subprocess, sys\nHERE = pathlib.Path(__file__).resolve().parent\ndef evaluate(path):\n"
    evaluator = f"{head}{indent(dedent(body), '    ')}\n    return {{'combined_score': score}}\n"
    return {"evaluator.py": evaluator, "initial_program.py": "x = 1\n"}


def environment(folder, files):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    write(next(folder.glob("lib/*/site-packages")), files)
    return str(folder / "bin/python")


async def score_with(python, loaded, code=None, **host):
    async with open_evaluator(loaded.task, loaded.contents.__getitem__, Host(python, **host)) as evaluator:
        return await evaluator.evaluate(Trial(code or initial(loaded), 0))


@backends
async def test_the_copy_is_exact_writable_and_private(tmp_path, backend):
    files = task("""
        assert (HERE / "corpus.csv").read_bytes() == b"\\xef\\xbb\\xbfa\\r\\n" and (HERE / "alias").is_symlink()
        assert not {".env", ".git"} & set(os.listdir(HERE)) and not os.listdir(HERE / "out")
        subprocess.run("./tool", shell=True, check=True)
        score = sum(int((HERE / name).read_text()) for name in (".weights", "requests.log", "alias", "large.db"))
        for name in (".weights", "large.db", "out/new"):
            (HERE / name).write_text("0")
        (HERE / "requests.log").unlink()
    """)
    data = {".weights": "1", "requests.log": "10", "large.db": "100".ljust(2 << 20), "tool": "true\n"}
    write(tmp_path, files | data | {"corpus.csv": b"\xef\xbb\xbfa\r\n", ".env": "A=1", ".git/HEAD": ""})
    (tmp_path / "alias").symlink_to(tmp_path / ".weights")
    (tmp_path / "out").mkdir()
    (tmp_path / "tool").chmod(0o755)
    async with scoring(load(tmp_path), sandbox=backend) as score:
        assert (await score()).score == 112
        write(tmp_path, {"large.db": "7".ljust(2 << 20)})
        assert (await score()).score == 112
    assert (tmp_path / ".weights").read_text() == "1" and not any((tmp_path / "out").iterdir())


@backends
async def test_what_is_allowed_stands_where_it_does_on_the_machine(tmp_path, backend):
    files = task("""
        sys.path[:0] = [str(HERE.parents[1]), str(HERE.parents[2] / "common")]
        from routing import costs
        import marks
        score = costs.BASE + marks.FULL + int((HERE / ".env").read_text()) + int((HERE / "linked/n").read_text())
        assert not os.access(HERE.parents[1] / ".env", os.R_OK) or not (HERE.parents[1] / ".env").read_text()
    """)
    home = write(tmp_path / "project/examples/tour", files | {".env": "100"})
    around = {"project/routing/__init__.py": "", "project/routing/costs.py": "BASE = 1", "project/.env": "KEY=1"}
    write(tmp_path, around | {"common/marks.py": "FULL = 10", "far/n": "1000"})
    (home / "linked").symlink_to(tmp_path / "far")
    allowed = (*(str(tmp_path / name) for name in ("project", "common", "far")), str(home / ".env"))
    loaded = load_task(str(home), allow_read=allowed)
    async with scoring(loaded, sandbox=backend, allow_read=allowed) as score:
        assert (await score()).score == 1111
        write(tmp_path, {"project/routing/costs.py": "BASE = 2"})
        assert (await score()).score == 1111
    assert load_task(str(home), allow_read=allowed).task.fingerprint != loaded.task.fingerprint


@backends
async def test_allowing_the_project_does_not_show_a_candidate_its_checker(tmp_path, backend):
    files = {"task.toml": 'entry = "solve"', "checker.py": "def check(answer): return answer", "answers.txt": "7"}
    home = write(tmp_path / "task", files | {"program.py": "def solve(): 1"})
    write(tmp_path, {"shared.txt": "2"})
    code = f"""
        def solve():
            for path in ("answers.txt", "{home}/answers.txt", "../shared.txt"):
                try:
                    return int(open(path).read())
                except OSError:
                    pass
    """
    assert (await score_once(load(home), code, sandbox=backend, allow_read=(str(tmp_path),))).score == 2


@backends
@pytest.mark.parametrize("place", ["task/data", "outside"])
async def test_a_change_to_data_that_is_not_copied_stops_the_run(tmp_path, monkeypatch, backend, place):
    monkeypatch.setattr(recording, "MAX_COPIED_BYTES", 1 << 20)
    monkeypatch.setattr(live, "WATCHING_SHARE", 1e9)
    write(tmp_path / "task", task(f"score = (HERE / '../{place}/table.bin').read_bytes()[0]"))
    table = write(tmp_path, {f"{place}/table.bin": bytes([1]) * (2 << 20)}) / place / "table.bin"
    allowed = (str(table.parent),) * (place == "outside")
    async with scoring(load(tmp_path / "task"), sandbox=backend, allow_read=allowed) as score:
        assert (await score()).score == 1
        table.with_name("new.bin").touch()
        assert "new.bin appeared" in (await score()).warnings["new file"]
        table.write_bytes(bytes([9]) * (2 << 20))
        with pytest.raises(SetupError, match=r"table\.bin changed during the run"):
            await score()


@backends
@pytest.mark.parametrize("install", ["editable", "plain"])
async def test_the_candidate_wins_over_an_installed_copy(tmp_path, backend, install):
    package = {"packer/__init__.py": "", "packer/core.py": "VALUE = 0\n"}
    settings = 'program = "src/packer/core.py"\nrun = "cd tools; python bench.py"\nreadable = ["src", "tools"]'
    home = write(tmp_path / "task", {"task.toml": settings, "checker.py": "def check(answer): return int(answer)"})
    write(home, {"tools/bench.py": "from packer.core import VALUE\nprint(VALUE)"})
    write(home / "src", package)
    python = environment(tmp_path / "env", {"packer.pth": f"{home}/src\n"} if install == "editable" else package)
    assert (await score_with(python, load(home), "VALUE = 5\n", sandbox=backend)).score == 5


async def test_a_stand_in_gives_way_to_the_installed_package(tmp_path):
    python = environment(tmp_path / "env", {"openevolve/__init__.py": "", "openevolve/utils.py": "HALF = 0.5"})
    loaded = load(write(tmp_path / "task", task("from openevolve.utils import HALF as score")))
    assert (await score_with(python, loaded)).score == 0.5


async def test_a_recorded_link_cannot_make_the_engine_write_elsewhere(tmp_path):
    loaded = load(write(tmp_path / "task", task("score = 1")))
    forged = msgspec.structs.replace(loaded.task, links={"a": str(tmp_path), "a/made/b": "c"})
    with pytest.raises(InputError, match="both a file and a folder"):
        await score_once(replace(loaded, task=forged))
    assert os.listdir(tmp_path) == ["task"]  # noqa: PTH208


async def test_seconds_leave_out_the_wait_for_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # No device is opened.
    async with scoring(load(write(tmp_path, task("score = 1")), gpu=True)) as score:
        async with score.evaluator.runner.gpu(None):
            waiting = asyncio.create_task(score())
            await asyncio.sleep(0.2)
            began = asyncio.get_running_loop().time()
        outcome = await waiting
    assert 0 < outcome.seconds <= asyncio.get_running_loop().time() - began


@pytest.mark.parametrize(
    ("waits", "status", "runs"), [([9], "scored", 2), ([0], "timeout", 1), ([9] * 5, "timeout", 3)]
)
async def test_a_timeout_on_a_busy_machine_is_tried_again(tmp_path, monkeypatch, waits, status, runs):
    real, results = Sandbox.run, []

    async def run(sandbox, job):
        result = await real(sandbox, job)
        if len(results) < len(waits):
            result = replace(result, status="timeout", seconds=5, waited_seconds=waits[len(results)])
        results.append(result)
        return result

    async with scoring(load(write(tmp_path, task("score = 1")))) as score:
        monkeypatch.setattr(Sandbox, "run", run)
        assert ((await score()).status, len(results)) == (status, runs)


async def test_feedback_tells_of_a_program_near_its_time_limit(tmp_path, monkeypatch):
    real = Sandbox.run

    async def run(sandbox, job):
        return replace(await real(sandbox, job), seconds=7.1)

    monkeypatch.setattr(Sandbox, "run", run)
    write(tmp_path, task("score = 1"))
    assert (await score_once(load(tmp_path, seconds=10))).feedback == "The program ran for 7.1 s of its limit of 10 s."
    assert (await score_once(load(tmp_path, seconds=20))).feedback == ""
