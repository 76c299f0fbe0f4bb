"""`evolog optimize` from the command line to the commit."""

import shlex
import subprocess

import evolog
from evolog.engine.policies.registry import SEARCH_METHODS
from evolog.engine.reports.patch_commit import commit_on_branch
from support.clusters import Dask
from support.histories import command, command_json
from support.model_server import ModelServer
from support.runs import assert_sound, column

SCRIPT = "sleep 0.06\necho done\n"
FASTER = "Skip the wait.\n```bash\necho done\n```\n"


def git(folder, *words, **options):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", *identity, *words], cwd=folder, check=True, capture_output=True, **options
    ).stdout.decode()


def committed(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


def test_a_gain_becomes_a_patch_and_a_branch_and_the_run_resumes_and_forks(repository, db):
    folder = committed(repository.write({"sub/work.sh": "echo stale\n"})) / "sub"
    (folder / "work.sh").write_text(SCRIPT)
    before = repository.contents()
    with ModelServer(lambda _: FASTER) as server:
        options = [
            "--edit",
            "work.sh",
            "--test",
            "true",
            "--bench",
            "sh work.sh",
            "--model",
            "scripted",
            "--base-url",
            server.url,
        ]
        summary = command_json("optimize", folder, *options, "--budget", 1, db=db)
        assert summary["best_candidate"] == 1
        assert 1 < summary["speedup"]["low"] <= summary["speedup"]["estimate"] <= summary["speedup"]["high"]
        assert repository.contents() == before
        assert command_json("resume", "--budget", 2, db=db)["best_candidate"] == 1
        [confirmed] = column(db, "SELECT max(seq) FROM events WHERE type = 'best_changed'")
        assert command_json("fork", "--at", confirmed, "--budget", 1, db=db)["best_candidate"] == 1
    assert_sound(db)

    status = git(folder, "status", "--short", "--branch")
    command("best", "--branch", "faster", db=db)
    assert git(folder, "status", "--short", "--branch") == status
    assert (
        git(folder, "show", "faster:sub/work.sh") == "echo done\n"
        and git(folder, "show", "faster~:sub/work.sh") == SCRIPT
    )
    message = " ".join(git(folder, "log", "-1", "--format=%B", "faster").split())
    assert all(part in message for part in ("Speed up work.sh by", "Skip the wait.", "95% interval", "pairs of fresh"))
    assert "already a branch" in command("best", "--branch", "faster", db=db, expect=2).stderr
    assert "not a name" in command("best", "--branch", "a b", db=db, expect=2).stderr

    git(folder, "apply", input=command("best", "--patch", db=db).stdout_bytes)
    assert (folder / "work.sh").read_text() == "echo done\n"
    assert "work.sh" in command("resume", "--budget", 3, db=db, expect=2).stderr


def test_a_branch_leaves_unrelated_uncommitted_work_out(repository):
    lines = "".join(f"line {number}\n" for number in range(20))
    folder = committed(repository.write({"a.txt": lines}))
    mine = lines + "mine\n"
    commit_on_branch(folder, "new", {"a.txt": (mine.encode(), mine.replace("line 0", "first").encode())}, "Change")
    assert git(folder, "show", "new:a.txt") == lines.replace("line 0", "first")
    assert git(folder, "rev-parse", "new~") == git(folder, "rev-parse", "HEAD")


def test_failing_tests_stop_the_run_before_any_call(repository, db):
    with ModelServer(lambda _: FASTER) as server:
        options = [
            "--edit",
            "work.sh",
            "--test",
            "echo 3 failed; false",
            "--bench",
            "sh work.sh",
            "--base-url",
            server.url,
        ]
        result = command(
            "optimize", repository.write({"work.sh": SCRIPT}), *options, "--model", "scripted", db=db, expect=1
        )
    assert "3 failed\n" in result.output and not server.requests


def test_every_search_method_works_on_an_excerpt(repository, db):
    files = {"lib.py": "import os\n\ndef size():\n    return 100\n\nprint(f'METRIC size={size()}')\n"}
    sizes = iter(range(99, 0, -1))
    with ModelServer(lambda _: f"```python\ndef size():\n    return {next(sizes)}\n```") as server:
        given = {"model": "scripted", "base_url": server.url, "workers": 1}
        first = evolog.optimize(
            repository.write(files),
            targets="lib.py::size",
            bench="python -S lib.py",
            metric="size:min",
            budget=0,
            db=db,
            **given,
        )
        assert first.best_candidate == 0 and first.speedup is None
        assert command("best", "--patch", db=db).stdout == ""
        for search in SEARCH_METHODS:
            assert evolog.fork(first.run, db=db, search=search, budget=1, max_evals=6).best_score < 100, search
    assert_sound(db)
    command("best", "-o", saved := db.with_name("saved.py"), db=db)
    assert saved.read_text().startswith("import os\n\ndef size():\n    return ") and "100" not in saved.read_text()


def test_without_a_target_the_example_is_profiled(tmp_path, db):
    command("optimize", folder := tmp_path / "example", "--example", "--set", "seconds=0", db=db, expect=2)
    [spot, *_] = command_json("optimize", folder, "--bench", "PYTHONPATH=. python bench.py", "--budget", 3, db=db)
    assert spot["target"] == "geometry.py::close_pairs" and spot["share"] > 0.5
    words = shlex.split(spot["command"])
    assert words[:7] == [
        "evolog",
        "optimize",
        str(folder),
        "--edit",
        spot["target"],
        "--bench",
        "PYTHONPATH=. python bench.py",
    ]
    assert not db.exists()
    assert "not empty" in command("optimize", tmp_path, "--example", db=db, expect=2).stderr


def test_a_whole_run_goes_through_ask_and_tell(repository, db, tmp_path):
    library = "import os\n\nLIMIT = 100\n\n\ndef size():\n    return LIMIT\n\n\nprint(f'METRIC size={size()}')\n"
    folder = committed(repository.write({"lib.py": library.replace("\n", "\r\n")}))
    options = ["--edit", "lib.py::size", "--bench", "python -S lib.py", "--metric", "size:min", "--model", "external"]
    assert command_json("optimize", folder, *options, db=db)["status"] == "waiting"
    offer = command_json("ask", "-o", work := tmp_path / "work", db=db)
    assert (work / "lib.py").read_text() == library and "import os" not in offer["prompt"]

    halved = library.replace("os\n", "math\nimport os\n").replace("return LIMIT", "return half(LIMIT)")
    halved = halved.replace("def size", "def half(n):\n    return math.floor(n / 2)\n\n\ndef size")
    (work / "lib.py").write_text(halved.replace("100", "2"))
    told = command_json("tell", work, "--candidate", offer["candidate"], db=db)
    assert told["score"] == 50 and "Changes to LIMIT were dropped" in told["feedback"]
    assert "METRIC" not in command("best", db=db).stdout
    assert command_json("tell", folder, db=db)["status"] == "duplicate"

    git(folder, "apply", input=command("best", "--patch", db=db).stdout_bytes)
    assert (folder / "lib.py").read_bytes() == halved.replace("\n", "\r\n").encode()
    (folder / "lib.py").write_bytes((folder / "lib.py").read_bytes().replace(b"/ 2", b"/ 4"))
    (patch := tmp_path / "mine.diff").write_bytes(git(folder, "diff").encode())
    assert command_json("tell", patch, db=db)["score"] == 25
    assert_sound(db)


def test_a_cluster_worker_does_the_timing(repository, db, tmp_path):
    with Dask(tmp_path / "dask") as dask, ModelServer(lambda _: FASTER) as server:
        dask.add_worker("only")
        given = {"model": "scripted", "base_url": server.url, "cluster": dask.address, "budget": 1}
        folder = repository.write({"work.sh": SCRIPT})
        summary = evolog.optimize(folder, targets=["work.sh"], bench="sh work.sh", db=db, noise_repeats=0, **given)
    assert summary.best_candidate == 1 and summary.speedup.estimate > 2
    assert any("smallest gain" in warning for warning in summary.warnings)
    assert max(column(db, "SELECT json_array_length(data, '$.pairs') FROM events WHERE type = 'evaluation_finished'"))
