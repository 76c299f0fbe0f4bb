"""Starting, stopping, and the death of the engine or of the sandbox's own processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import venv
from contextlib import suppress
from pathlib import Path

import pytest

from evolog.sandbox import Command, Job, Limits, Sandbox, SandboxError, Tree, bubblewrap, probe
from evolog.sandbox.inside import landlock
from support.processes import descendants
from support.sandboxes import BACKENDS, DAEMON, allowed, call, marker, processes_with, started, until, value

ENGINE = """
import asyncio, sys
from evolog.sandbox import Command, Job, Sandbox

async def main(backend, tag):
    async with Sandbox(backend, env={"TAG": tag}) as sandbox:
        await sandbox.run(Job(Command(["sh", "-c", 'touch a; setsid sh -c "sleep 600; :" $TAG-job & sleep 600'])))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture(params=[*BACKENDS, "none"])
async def tagged(request, tmp_path, monkeypatch):
    """A sandbox, and a text in the environment of all its processes. It must leave nothing behind."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tag = marker()
    sandbox = await started(request.param, env={"TAG": tag})
    yield sandbox, tag
    await sandbox.close()
    await until(lambda: not processes_with(tag, "environ"))
    assert not list(tmp_path.iterdir())


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


async def test_everything_dies_with_an_engine_that_is_killed(tagged, tmp_path):
    backend, tag = tagged[0].description["backend"], marker()
    (folder := tmp_path / "engine").mkdir()
    env = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen([sys.executable, "-c", ENGINE, backend, tag], env=env, process_group=0) as engine:
        try:
            await until(lambda: processes_with(f"{tag}-job"))
        finally:
            os.killpg(engine.pid, signal.SIGKILL)
    await until(lambda: not processes_with(tag, "environ"))
    folder.rmdir()


async def test_closing_ends_the_jobs_in_flight(tagged):
    sandbox, name = tagged[0], marker()
    running = asyncio.create_task(sandbox.run(call(DAEMON + "time.sleep(600)", name)))
    await until(lambda: processes_with(name))
    await sandbox.close()
    assert not processes_with(name)
    with pytest.raises(SandboxError, match="closed"):
        await running
    with pytest.raises(SandboxError, match="not running"):
        await sandbox.run(call("pass"))


async def test_a_dead_warm_parent_is_replaced(tagged):
    sandbox, tag = tagged
    for pid in processes_with(tag, "environ"):
        with suppress(ProcessLookupError):  # It went with its parent.
            os.kill(pid, signal.SIGKILL)
    assert await asyncio.gather(value(sandbox, "return 1"), value(sandbox, "return 2")) == [1, 2]


async def test_a_job_whose_keeper_dies_is_run_again(tagged):
    sandbox, name = tagged[0], marker()
    running = asyncio.create_task(sandbox.run(Job(Command(["sh", "-c", "sleep 600 & wait", name]))))

    def leader():
        pids = processes_with(name)
        return min(pids, key=lambda pid: parent_of(pid) in pids, default=None)

    first = await until(leader)
    os.kill(parent_of(first), signal.SIGKILL)
    await until(lambda: not Path(f"/proc/{first}").exists())
    os.kill(await until(leader), signal.SIGTERM)
    assert (await running).error == "killed by SIGTERM"


async def test_without_confinement_the_limits_and_seeds_still_hold():
    async with Sandbox("none") as sandbox:
        assert json.loads(json.dumps(sandbox.description))["backend"] == "none"
        assert (await sandbox.run(call("time.sleep(60)", limits=Limits(seconds=0.05)))).status == "timeout"
        assert await value(sandbox, "import numpy; return numpy.random.rand()", seed=0) == 0.5488135039273248


async def test_with_no_back_end_it_refuses_and_says_why(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    with pytest.raises(SandboxError, match=r"(?s)bwrap is not installed.*no Landlock.*--sandbox none"):
        await Sandbox().start()


@pytest.mark.skipif(not landlock.abi(), reason="needs Landlock")
async def test_a_refused_bubblewrap_is_passed_over_on_record(tmp_path, monkeypatch):
    refusal = "bwrap: setting up uid map: Permission denied"
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{refusal}' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "APPARMOR_SWITCH", switch := tmp_path / "switch")
    switch.write_text("1\n")
    assert "apparmor_parser" in (await probe())["bubblewrap"]
    switch.write_text("0\n")
    assert await probe() == {"bubblewrap": refusal, "landlock": None}
    async with Sandbox() as sandbox:
        assert sandbox.description["backend"] == "landlock"
        assert sandbox.description["passed_over"] == {"bubblewrap": refusal}


@pytest.mark.parametrize("python", ["/no/such/python", "true"])
async def test_a_wrong_interpreter_is_named(python):
    with pytest.raises(SandboxError, match=f"{python}.*--python"):
        await Sandbox(python=python).start()


@pytest.mark.parametrize("backend", BACKENDS)
async def test_an_environment_in_a_project_shows_its_code_and_not_its_secrets(backend, tmp_path):
    project = tmp_path / "home/project"
    venv.create(project, symlinks=True)
    (tmp_path / "alias").symlink_to("home")
    for name in (".env", "evolog.db", "data/labels.csv", "module.py", "package/__init__.py", "package/table.txt"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("")
    (next(project.glob("lib/*/site-packages")) / "editable.pth").write_text(str(project))
    sandbox = await started(backend, python=tmp_path / "alias/project/bin/python")
    try:
        fine = ["import module, package", "open(args[0] + '/package/table.txt')"]
        secrets = [f"open(args[0] + '/{name}')" for name in (".env", "evolog.db", "data/labels.csv")]
        assert await allowed(sandbox, fine + secrets, str(project)) == fine
        assert (await sandbox.run(Job(Command(["python", "-c", "import package"])))).status == "ok"
    finally:
        await sandbox.close()


@pytest.mark.parametrize("backend", BACKENDS)
async def test_toolchains_on_the_path_work_and_personal_programs_are_named(backend, tmp_path, monkeypatch):
    folders = {"tinycc": "opt/tiny/bin", "deploy": "home/bin", "given": "home/.local/bin"}
    for name, folder in folders.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / name).write_text(f"#!/bin/sh\necho {name}")
        (tmp_path / folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path / folder), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (weights := tmp_path / "home/my weights").touch()
    sandbox = await started(backend, read=[tmp_path / "home/.local/bin"])
    try:
        result = await sandbox.run(Job(Command(["sh", "-c", f"tinycc; given; deploy; cat '{weights}' /usr/bin"])))
        assert result.stdout == "tinycc\ngiven\n"
        assert sandbox.hidden(result.stderr) == [tmp_path / "home/bin/deploy", weights]
    finally:
        await sandbox.close()


async def test_a_python_built_for_an_old_c_library_runs_jobs(tagged, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert await value(tagged[0], "return 1") == 1


@pytest.mark.parametrize("backend", BACKENDS)
async def test_no_kind_of_job_leaves_a_descriptor_or_a_mount_behind(backend, tmp_path):
    (tmp_path / "data").write_text("1")
    tree, others = Tree(tmp_path), descendants(os.getpid())
    jobs = [
        call("os.chmod('job.py', 0o700); print(1)", collect=["job.py"]),
        call("os.abort()"),
        call("time.sleep(60)", limits=Limits(seconds=0.02)),
        call("return 1", serve=lambda listening: listening.close()),
        call("open('data', 'w')", tree=tree, watch=["data"], collect_changes=True),
        *(Job(Command([name], b"in", timed=timed)) for name in ("cat", "no-such-tool") for timed in (False, True)),
    ]

    def descriptors(process):
        return len([*(process / "fd").iterdir()])

    async def held_after_a_round():
        for job in jobs:
            await sandbox.run(job)
        folders = [Path(f"/proc/{pid}") for pid, _ in sorted(descendants(os.getpid()) - others)]
        mounts = [(each / "mounts").read_text().count("\n") for each in folders]
        return [descriptors(each) for each in folders], mounts

    sandbox = await started(backend, trees=[tree])
    try:
        first, own = await held_after_a_round(), descriptors(Path("/proc/self"))
        assert await held_after_a_round() == first and descriptors(Path("/proc/self")) <= own
    finally:
        await sandbox.close()
