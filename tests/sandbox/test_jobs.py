"""The contract: what honest jobs can do, on every back end."""

import asyncio
import math
import random
import shutil

import numpy as np
import pytest

from evolog.sandbox import Call, Command, File, Job, Sandbox, SandboxError
from support.sandboxes import call, started, value


async def test_a_value_comes_back_as_plain_data(sandbox):
    body = """
        import numpy as np
        return {"a": np.eye(2), np.int64(3): (np.float32(0.5), np.bool_(True)), "s": {1}, (1, 2): args}
    """
    expected = {"a": [[1, 0], [0, 1]], "3": [0.5, True], "s": [1], "(1, 2)": ["é", None]}
    assert await value(sandbox, body, "é", None) == expected


async def test_nan_and_infinities_survive(sandbox):
    nan, *rest = await value(sandbox, "return [float(x) for x in ('nan', 'inf', '-inf')]")
    assert math.isnan(nan)
    assert rest == [math.inf, -math.inf]


async def test_an_exception_has_a_traceback_of_the_job_alone(sandbox):
    result = await sandbox.run(call("print('before')\n1 / 0"))
    assert (result.status, result.exception, result.stdout) == ("crashed", "ZeroDivisionError", "before\n")
    assert result.error.splitlines()[1] == '  File "job.py", line 4, in main'
    assert result.error.endswith("ZeroDivisionError: division by zero")


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("sys.exit(0)", "SystemExit: 0"),
        ("os._exit(0)", "exited with code 0 without returning a result"),
        ("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
        ("os.killpg(0, signal.SIGKILL)", "killed by SIGKILL"),
        ("return object()", "cannot hold a value of type object"),
        ("def (", "SyntaxError"),
        ("main()", "RecursionError"),
        ("os.write(3, b'\\x80\\x04junk')", "garbled"),
        ("for _ in range(33): os.write(3, bytes(1 << 20))", "larger than 32 MB"),
    ],
)
async def test_a_job_that_does_not_return_data_has_crashed(sandbox, body, error):
    result = await sandbox.run(call(body))
    assert (result.status, result.value) == ("crashed", None)
    assert error in result.error


async def test_a_module_is_imported_with_its_neighbours(sandbox, host):
    source = b"import far, near\ndef f(k): return far.X + near.Y + k, __name__"
    action = Call("src/prog.py", "f", [1])
    result = await sandbox.run(
        Job(action, files={"src/prog.py": source, "src/near.py": b"Y = 1"}, python_path=[str(host / "task/lib")])
    )
    assert result.value == [42, "prog"]


async def test_the_seed_sets_the_generators(sandbox):
    body = "import random, numpy; return random.random(), numpy.random.rand(), hash('a')"
    first, second = [await value(sandbox, body, seed=seed) for seed in (1, 2)]
    assert first[:2] == [random.Random(1).random(), np.random.RandomState(1).rand()]
    assert second[:2] == [random.Random(2).random(), np.random.RandomState(2).rand()]
    assert first[2] == second[2]


async def test_the_scratch_folder_is_home_and_holds_only_the_files_given(sandbox):
    body = """
        import tempfile
        return os.listdir(), os.getcwd() == os.environ["HOME"] == tempfile.gettempdir()
    """
    assert await value(sandbox, body) == [["job.py"], True]


async def test_a_command_reads_bytes_or_a_file(sandbox, host):
    assert (await sandbox.run(Job(Command(["cat"], b"x" * 9)))).stdout == "x" * 9
    assert (await sandbox.run(Job(Command(["cat", "/dev/stdin"], host / "home/evolog.db")))).stdout == "log"


async def test_a_failing_command_says_why(sandbox):
    result = await sandbox.run(Job(Command(["sh", "-c", "echo no >&2; exit 3"])))
    assert (result.status, result.exit_code, result.stderr) == ("crashed", 3, "no\n")
    result = await sandbox.run(Job(Command(["no-such-tool"])))
    assert (result.exit_code, result.error) == (127, "cannot run no-such-tool: No such file or directory")


async def test_only_regular_files_are_collected(sandbox, host):
    body = """
        os.mkdir("out"); open("out/a", "w").write("A"); os.chmod("out/a", 0o4500)
        os.symlink(args[0] + "/.env", "link"); os.symlink(args[0], "folder"); os.mkfifo("pipe")
    """
    names = ["out/a", "link", "folder/.env", "pipe", "out", "missing"]
    result = await sandbox.run(call(body, str(host / "home"), collect=names))
    assert result.files == {"out/a": File(b"A", 0o500)}


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
async def test_a_binary_built_in_one_job_runs_in_the_next(sandbox):
    source = {"a.c": b'int puts(const char *); int main() { puts("hi"); }'}
    built = await sandbox.run(Job(Command(["cc", "a.c", "-o", "a"]), files=source, collect=["a"]))
    assert built.status == "ok", built.stderr
    assert (await sandbox.run(Job(Command(["./a"]), files=built.files))).stdout == "hi\n"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
async def test_git_works(sandbox):
    script = "git init -q r && cd r && touch a && git add a && git -c user.name=n -c user.email=e commit -qm one"
    result = await sandbox.run(Job(Command(["sh", "-c", f"{script} && git log --format=%s"])))
    assert result.stdout == "one\n", result.stderr


async def test_connected_commands_talk_and_see_each_other_end(sandbox, host):
    labels = host / "hidden/labels.txt"
    script = 'echo 20; read reply; read more; echo late; echo "$reply $(cat "$0")" >&2'
    judge = Job(Command(["sh", "-c", script, str(labels)]), read=[labels])
    solution = Job(Command(["sh", "-c", 'read n; echo $((n + 1)); cat "$0"', str(labels)]))
    verdict, attempt = await sandbox.run_connected(judge, solution)
    assert (verdict.status, attempt.status) == ("ok", "crashed")
    assert "21 hidden/labels.txt" in verdict.stderr


POOLS = b"""
import concurrent.futures, multiprocessing, sys
from multiprocessing import shared_memory

def bump(number):
    with number.get_lock():
        number.value += 1

def main(method):
    context = multiprocessing.get_context(method)
    number = context.Value("i", 1)
    child = context.Process(target=bump, args=(number,))
    child.start(); child.join()
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        return number.value, list(pool.map(abs, [-1, -2]))

if __name__ == "__main__":
    block = shared_memory.SharedMemory(create=True, size=8)
    block.close(); block.unlink()
    print(main("forkserver"))
"""


async def test_multiprocessing_works_in_a_fork_and_in_a_fresh_interpreter(sandbox):
    forked, fresh = await asyncio.gather(
        sandbox.run(Job(Call("pools.py", "main", ["fork"]), files={"pools.py": POOLS})),
        sandbox.run(Job(Command(["python", "pools.py"]), files={"pools.py": POOLS})),
    )
    assert forked.value == [2, [1, 2]], forked.error
    assert (fresh.stdout, fresh.stderr) == ("(2, [1, 2])\n", "")


async def test_unix_sockets_work_within_a_job(sandbox):
    assert await value(sandbox, "import multiprocessing as m; return m.Manager().list([1]).pop()") == 1


async def test_what_evaluators_do_with_children_threads_and_files_works(sandbox):
    body = """
        import asyncio, concurrent.futures, resource, shutil
        alone, grouped = subprocess.Popen(["sleep", "60"]), subprocess.Popen(["sleep", "60"], start_new_session=True)
        resource.prlimit(alone.pid, resource.RLIMIT_CPU, (9, 9))
        alone.terminate(); os.killpg(grouped.pid, signal.SIGKILL)
        left, right = socket.socketpair(); left.send(b"x")
        os.mkdir("a"); shutil.copy2("job.py", "a/b"); shutil.copytree("a", ".", dirs_exist_ok=True)
        threaded = concurrent.futures.ThreadPoolExecutor().submit(asyncio.run, asyncio.sleep(0, 7)).result()
        return alone.wait(), grouped.wait(), right.recv(1).decode(), threaded
    """
    assert await value(sandbox, body) == [-15, -9, "x", 7]


async def test_many_jobs_at_once_each_get_their_own_result(sandbox):
    results = await asyncio.gather(*(sandbox.run(call("print(*args); return args[0]", n)) for n in range(12)))
    assert [(result.value, result.stdout) for result in results] == [(n, f"{n}\n") for n in range(12)]


async def test_a_gpu_is_counted_among_those_the_engine_was_given(sandbox, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    body = "return os.environ['CUDA_VISIBLE_DEVICES']"
    assert [await value(sandbox, body, gpu=gpu) for gpu in (None, 1)] == ["", "6"]


async def test_a_faulty_job_description_is_not_blamed_on_the_program(sandbox, host):
    for options in (
        {"files": {"../out": b""}},
        {"files": {"a": b"", "a/b": b""}},
        {"collect": ["/abs"]},
        {"read": [host / "home"]},
        {"read": [host / "hidden/missing"]},
    ):
        with pytest.raises(SandboxError):
            await sandbox.run(call("pass", **options))
    assert await value(sandbox, "return 1") == 1


async def test_a_helper_is_ready_in_each_job_and_keeps_nothing_between_them():
    helper = "seen = []\ndef note(word):\n    seen.append(word)\n    return seen\n"
    async with Sandbox(helpers={"notes": helper}) as sandbox:
        assert [(await sandbox.run(Job(Call("notes", "note", [word])))).value for word in "ab"] == [["a"], ["b"]]


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_joblib_can_be_preloaded(backend):
    pytest.importorskip("joblib")
    program = b"import joblib\ndef main():\n    return joblib._multiprocessing_helpers.mp is not None\n"
    sandbox = await started(backend, preload=["joblib"])
    try:
        assert (await sandbox.run(Job(Call("program.py", "main"), {"program.py": program}))).value is True
    finally:
        await sandbox.close()
