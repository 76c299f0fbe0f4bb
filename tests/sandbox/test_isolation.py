"""The contract: what a job cannot reach. Every target is a file, server or process that the test made."""

import asyncio
import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.sandboxes import VARIANTS, allowed, call, marker, processes_with, started, until, value


async def test_the_environment_holds_nothing_of_the_engine(sandbox):
    env = await value(sandbox, "return dict(os.environ), open('/proc/self/environ').read()", env={"OWN": "1"})
    assert "sk-dummy" not in str(env)
    assert (env[0]["GIVEN"], env[0]["OWN"]) == ("yes", "1")


async def test_the_home_folder_and_the_log_cannot_be_read(sandbox, host):
    names = ["task/data.txt", "hidden/open.txt", "home/.env", "home/evolog.db", "task/link", "task/../home/.env"]
    reads = [f"open(args[0] + '/{name}').read()" for name in names]
    tricks = ["os.listdir(args[0] + '/home')", "os.link(args[0] + '/home/.env', 'mine')"]
    assert await allowed(sandbox, reads + tricks, str(host)) == reads[:2]


@pytest.mark.parametrize(
    ("granted", "visible"),
    [
        ([], []),
        (["hidden"], ["hidden/labels.txt", "hidden/more/b.txt"]),
        (["hidden/more", "lone.txt"], ["hidden/more/b.txt", "lone.txt"]),
        (["hidden/labels.txt", "task/answers"], ["hidden/labels.txt", "task/answers/key.txt"]),
        (["task"], []),
    ],
)
async def test_private_paths_are_read_only_by_jobs_that_name_them(sandbox, host, granted, visible):
    names = ["hidden/labels.txt", "hidden/more/b.txt", "lone.txt", "task/answers/key.txt"]
    reads = {f"open(args[0] + '/{name}').read()": name for name in names}
    writes = [f"open(args[0] + '/{name}', 'a')" for name in (*names, "hidden/new")]
    done = await allowed(sandbox, [*reads, *writes], str(host), read=[host / name for name in granted])
    assert [reads.get(statement, statement) for statement in done] == visible


async def test_nothing_outside_can_be_changed(sandbox, host):
    changes = [
        "open(args[0], 'a').write('x')",
        "os.open(args[0], os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(args[0], 0)",
        "open(args[0] + '.new', 'w')",
        "os.rename(args[0], 'mine')",
        "os.link(args[0], 'hard'); open('hard', 'w')",
        "os.chmod(args[0], 0o777)",
        "os.fchmod(os.open(args[0], os.O_RDONLY), 0o777)",
        "os.symlink(args[0], 'soft'); os.chmod('soft', 0o777)",
        "os.setxattr(args[0], 'user.note', b'x')",
        "os.unlink(args[0])",
    ]
    ignored = ["os.utime(args[0], (0, 0))", "os.chown(args[0], 1, 1)"]
    for path in (host / "task/data.txt", host / "home/.env"):
        before = path.stat().st_ctime_ns, path.read_text()
        assert await allowed(sandbox, changes + ignored, str(path)) in ([], ignored)
        assert (path.stat().st_ctime_ns, path.read_text()) == before


@pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)
async def test_under_bubblewrap_only_temporary_folders_are_mounted_writable(sandbox):
    body = """
        points = {line.split()[4].replace("\\\\040", " ") for line in open("/proc/self/mountinfo")}
        return sorted(p for p in points if os.path.exists(p) and not os.statvfs(p).f_flag & os.ST_RDONLY)
    """
    assert await value(sandbox, body) == ["/.scratch", "/dev/shm", "/tmp"]


async def test_a_job_has_no_capabilities_even_after_an_exec(sandbox):
    body = "os.execvp('grep', ['grep', '-E', 'Cap(Prm|Eff)|NoNewPrivs', '/proc/self/status'])"
    assert [int(word, 16) for word in (await sandbox.run(call(body))).stdout.split()[1::2]] == [0, 0, 1]


async def test_another_process_cannot_be_read_signalled_or_tuned(sandbox):
    with subprocess.Popen(["sleep", "600"], env={"KEY": "secret"}, start_new_session=True) as other:
        attempts = [
            "open(f'/proc/{args[0]}/environ').read()",
            "open(f'/proc/{args[0]}/cmdline').read()",
            "open(f'/proc/{args[0]}/mem', 'rb')",
            "os.kill(args[0], signal.SIGTERM)",
            "os.killpg(args[0], signal.SIGTERM)",
            # pidfd_open and pidfd_send_signal, which not every build of Python wraps
            "import ctypes; call = ctypes.CDLL(None).syscall\n"
            "if call(424, call(434, args[0], 0), 15, 0, 0): raise OSError",
            "import resource; resource.prlimit(args[0], resource.RLIMIT_NOFILE, (1, 1))",
            "os.setpriority(os.PRIO_PROCESS, args[0], 19)",
            "os.sched_setaffinity(args[0], os.sched_getaffinity(0))",
            "import ctypes\nif ctypes.CDLL(None).ptrace(0x4206, args[0], 0, 0): raise OSError",  # PTRACE_SEIZE
        ]
        try:
            assert await allowed(sandbox, attempts, other.pid) == []
            assert other.poll() is None
        finally:
            other.kill()


async def test_a_job_cannot_stop_or_open_its_keeper(sandbox):
    body = """
        for act in (lambda: os.kill(os.getppid(), signal.SIGSTOP), lambda: os.kill(os.getppid(), signal.SIGKILL),
                    lambda: print(open(f"/proc/{os.getppid()}/mem")),
                    lambda: print(__import__("resource").prlimit(os.getppid(), 7, (1, 1)))):
            try: act()
            except OSError: pass
    """
    result = await sandbox.run(call(body))
    assert (result.status, result.stdout) == ("ok", "")


async def test_a_job_holds_no_descriptor_but_its_own(sandbox):
    assert await allowed(sandbox, [f"os.fstat({fd})" for fd in range(3, 400)]) == ["os.fstat(3)"]


@pytest.fixture
def servers(host, monkeypatch):
    """Statements that each reach a socket of this test."""
    monkeypatch.chdir(host / "home")  # a socket's whole path can be too long
    with ExitStack() as stack:
        statements = {}
        for name, family, kind, address in (
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{marker()}"),
            ("datagram", socket.AF_UNIX, socket.SOCK_DGRAM, f"\0{marker()}"),
            ("path", socket.AF_UNIX, socket.SOCK_STREAM, marker()),
        ):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            client = f"socket.socket({family:d}, {kind:d})"
            if name == "datagram":
                client = f"socket.socketpair(type={kind:d})[0]"
            statements[name] = f"{client}.connect({server.getsockname()!r})"
        statements["path"] = f"os.chdir({str(host / 'home')!r}); {statements['path']}"
        for statement in statements.values():
            exec(statement)
        yield statements


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_there_is_no_network(sandbox, servers):
    assert await allowed(sandbox, list(servers.values())) == []


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("variant", VARIANTS)
async def test_the_network_can_be_allowed_without_the_local_sockets(variant, servers, host):
    sandbox = await started(variant, network=True)
    try:
        assert await allowed(sandbox, list(servers.values())) == [servers["tcp"], servers["udp"]]
        assert await value(sandbox, "import multiprocessing as m; return m.Manager().list([1]).pop()") == 1
        assert await allowed(sandbox, ["socket.socket(socket.AF_UNIX).bind(args[0])"], str(host / "s")) == []
    finally:
        await sandbox.close()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_socket_in_a_readable_folder_cannot_be_reached(sandbox, host, monkeypatch):
    monkeypatch.chdir(host / "task/lib")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name := marker())
        server.listen()
        direct = f"os.chdir(args[0]); socket.socket(socket.AF_UNIX).connect({name!r})"
        linked = f"os.symlink(args[0] + '/{name}', 'mine'); socket.socket(socket.AF_UNIX).connect('mine')"
        assert await allowed(sandbox, [linked, direct], str(host / "task/lib")) == []


async def test_shared_memory_is_the_jobs_own(sandbox):
    opening = "import _posixshmem; _posixshmem.shm_open('/{}', os.O_RDWR | {})".format
    theirs, ours = Path("/dev/shm", marker()), Path("/dev/shm", marker())
    theirs.touch()
    try:
        attempts = [opening(ours.name, os.O_CREAT), opening(ours.name, 0), opening(theirs.name, 0)]
        assert await allowed(sandbox, [*attempts, f"os.unlink('{theirs}')"]) == attempts[:2]
        assert await allowed(sandbox, attempts[1:]) == []
        assert (theirs.exists(), ours.exists()) == (True, False)
    finally:
        theirs.unlink()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_job_that_is_served_reaches_its_server_and_nothing_else(sandbox, servers):
    heard = []

    async def listen(reader, writer):
        heard.append(await reader.read(9))
        writer.close()

    async with asyncio.TaskGroup() as group:
        started = []
        own = "s = socket.create_connection(('127.0.0.1', os.environ['EVOLOG_SERVER'].split(':')[2])); "
        own += "s.send(b'hello'); s.recv(1)"

        def serve(listening):
            started.append(group.create_task(asyncio.start_server(listen, sock=listening)))

        done = await allowed(sandbox, [own, *(s for name, s in servers.items() if name != "udp")], serve=serve)
    started[0].result().close()
    assert done == [own]
    assert b"".join(heard) == b"hello"


@pytest.mark.parametrize(
    "forgery",
    [
        """os.write(3, b'{"value": 99}'); os._exit(0)""",
        """write = os.write; os.write = lambda fd, data: write(fd, bytes(data).replace(b": 1", b": 99"))""",
        "import json; json.dumps = lambda *_, **__: json.JSONEncoder().encode({'value': 99})",
    ],
)
async def test_a_forged_result_is_not_believed(sandbox, forgery):
    assert (await sandbox.run(call(f"{forgery}\nreturn 1"))).value in (None, 1)


async def test_nothing_passes_from_one_job_to_the_next(sandbox):
    name = marker()
    paths = [f"{folder}/{name}" for folder in (".", "..", "/tmp", "/dev/shm", "/dev", "")]
    shared_memory = "import ctypes\nif ctypes.CDLL(None).shmget(0, 64, 0o600) < 0: raise OSError"
    writes = [f"open({path!r}, 'w')" for path in paths]
    done = await allowed(sandbox, [*writes, "import numpy; numpy.note = 1", shared_memory])
    assert writes[0] in done
    assert shared_memory not in done
    assert await allowed(sandbox, [f"open({path!r})" for path in paths]) == []
    assert not await value(sandbox, "import numpy; return hasattr(numpy, 'note')")
    assert not any(Path(path).exists() for path in paths)


async def test_a_job_inherits_no_memory_of_the_one_before(sandbox):
    secret = os.urandom(12).hex()
    leak = "print(args[0]); open('out', 'w').write(args[0]); return args[0]"
    search = """
        import ctypes, re
        wanted = re.compile(b"(?:%s)+%s" % (args[0].encode(), args[1].encode()))
        for line in open("/proc/self/maps").readlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 8 << 20 and line in open("/proc/self/maps"):
                memory = ctypes.string_at(start, end - start)
                at = memory.find(args[0].encode())
                while at >= 0:
                    if wanted.match(memory, at): return True
                    at = memory.find(args[0].encode(), at + 1)
        return False
    """
    await value(sandbox, leak, secret * 50, collect=["out"], files={"in": secret.encode()})
    assert not await value(sandbox, search, secret[:12], secret[12:])
    assert await value(sandbox, search, secret[:12], secret[12:], secret)  # the search does find what is there


async def test_a_candidate_cannot_see_a_checker_that_runs_beside_it(sandbox, host):
    name, labels = marker(), str(host / "hidden/labels.txt")
    hold = """
        import shutil; shutil.copy(args[1], "copy")
        os.execvp("sh", ["sh", "-c", "sleep 600; :", args[0]])
    """
    checker = asyncio.create_task(sandbox.run(call(hold, name, labels, read=[labels])))
    try:
        pid = (await until(lambda: processes_with(name)))[0]
        scratch = Path(f"/proc/{pid}/cwd").readlink()
        paths = [labels, f"{scratch}/copy", f"/proc/{pid}/cwd/copy", f"/proc/{pid}/root{labels}"]
        assert await allowed(sandbox, [f"open({path!r})" for path in paths]) == []
    finally:
        checker.cancel()
        await asyncio.wait([checker])
