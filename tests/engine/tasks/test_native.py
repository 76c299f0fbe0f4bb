import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from evolog.engine.errors import InputError, SetupError
from evolog.engine.programs.bundle import BundleError, join, split
from evolog.engine.programs.edits import EditError, apply_reply
from evolog.engine.programs.regions import bodies, find_regions, join_lines, split_lines
from evolog.engine.tasks.contract import LoadedTask
from evolog.engine.tasks.scaffold import init_task
from evolog.eventlog.events.task import Task
from support.tasks import WORKSPACES, initial, load, score_once, scoring, write

TASK = {
    "task.toml": 'entry = "solve"\nreadable = ["public"]\n[limits]\nseconds = 30\n',
    "program.py": "def solve():\n    return 2\n",
    "checker.py": """
        def check(answer):
            assert answer != 3, "Three is not allowed."
            bonus = float(open("secret/bonus.txt").read())
            return {"score": 1e308 * 10 if answer == 4 else answer + bonus, "metrics": {"a": 1, "b": "text"},
                    "feedback": "Try more.", "picture": {"box": [0, 0, 1, 1]}}
    """,
    "public/hint.txt": "5",
    "secret/bonus.txt": "0.5",
}

CASES = {
    "task.toml": 'entry = "solve"\ncases = 6\nfidelities = [{ scale = 1 }]\n[parameters]\nscale = 10\n',
    "program.py": """
        import random
        calls = []
        def solve(n):
            calls.append(n)
            return n + len(calls) + random.random()
    """,
    "checker.py": """
        def instance(case, scale):
            return scale * (case * 5 % 6)
        def reference(instance):
            return -instance
        def check(answer, instance, reference, case):
            assert reference == -instance
            return {"score": answer, "metrics": {"case": case}, "feedback": f"n was\\n{instance}",
                    "picture": {"box": [case] * 4}}
    """,
}


def returning(expression):
    return f"import os\ndef solve(*args):\n    return {expression}\n"


async def test_each_kind_of_answer_gets_its_status(tmp_path):
    async with scoring(load(write(tmp_path, TASK))) as score:
        good = await score()
        assert (good.status, good.score, good.metrics, good.feedback) == ("scored", 2.5, {"a": 1}, "Try more.")
        assert json.loads(good.picture) == {"box": [0, 0, 1, 1]}
        assert (await score(returning("int(open('public/hint.txt').read())"))).score == 5.5
        for expression, status, is_fault, said in [
            ("3", "invalid", False, "Three is not allowed."),
            ("4", "invalid", False, "not a finite number"),
            ("[float('nan')]", "invalid", False, "NaN or infinity"),
            ("float('inf')", "invalid", False, "NaN or infinity"),
            ("{'score': 99}", "invalid", True, "TypeError"),
            ("1 / 0", "crashed", False, "ZeroDivisionError"),
            ("os._exit(0)", "crashed", False, "exited"),
            ("__import__('no_such_module')", "crashed", True, "no_such_module"),
            ("open('secret/bonus.txt').read()", "crashed", True, "secret/bonus.txt"),
        ]:
            outcome = await score(returning(expression))
            assert (outcome.status, outcome.score, bool(outcome.fault)) == (status, None, is_fault), expression
            assert said in outcome.feedback


async def test_a_slow_program_is_no_fault(tmp_path):
    outcome = await score_once(load(write(tmp_path, TASK), seconds=0.2), "def solve():\n    while True: pass")
    assert (outcome.status, outcome.fault) == ("timeout", "")


@pytest.mark.parametrize("checker", ["import absent", "def check(:", "x = 1", "def check(answer): return None"])
async def test_a_broken_checker_is_a_fault(tmp_path, checker):
    outcome = await score_once(load(write(tmp_path, TASK | {"checker.py": checker})))
    assert outcome.status == "invalid" and "checker.py" in outcome.fault


@pytest.mark.parametrize("checker", ["import absent", "x = 1"])
async def test_a_broken_checker_shows_even_if_no_answer_reaches_it(tmp_path, checker):
    loaded = load(write(tmp_path, TASK | {"checker.py": checker}))
    assert "checker.py" in (await score_once(loaded, returning("1 / 0"))).fault
    with pytest.raises(SetupError, match=r"checker\.py"):
        await score_once(load(write(tmp_path, {"program.py": ""})), "")


async def test_a_candidate_reads_only_what_is_listed(tmp_path):
    search = f"""
        import glob
        def solve():
            guesses = [*glob.glob({WORKSPACES!r}), {str(tmp_path)!r}, "."]
            for path in (f"{{home}}/{{name}}" for home in guesses for name in {[*TASK][2:]}):
                try:
                    print(open(path).read())
                except OSError:
                    pass
            return 0
    """
    async with scoring(load(write(tmp_path, TASK))) as score:
        output = (await score(search)).output
        assert output.startswith("5") and "Three" not in output and "0.5" not in output
        peek = "import os\ndef look(n): return n, os.listdir()"
        assert await score.evaluator.call(peek, "look", [1], 0) == ([1, ["program.py"]], "")
        assert "NameError" in (await score.evaluator.call("def f(): x", "f", [], 0))[1]


async def test_results_do_not_depend_on_how_cases_are_split(tmp_path):
    loaded = load(write(tmp_path, CASES))
    async with scoring(loaded) as score:
        whole, outcome = await score(seed=7), None
        for cases in [(4, 2), (2, 5), (0,), None]:
            outcome = await score(seed=7, cases=cases, earlier=outcome)
            if cases == (4, 2):
                assert outcome.cases == (None, None, whole.cases[2], None, whole.cases[4], None)
                assert outcome.score == pytest.approx((whole.cases[2] + whole.cases[4]) / 2)
        assert outcome == whole
        assert [int(value) for value in whole.cases] == [1, 51, 41, 31, 21, 11]
        assert [line[:6] for line in whole.feedback.splitlines()] == ["Case 0", "Case 5", "Case 4"]
        assert (await score(seed=8)).score != whole.score

        cheap = await score(seed=7, stage=1)
        assert (loaded.task.stages, cheap.stage, whole.stage, int(cheap.cases[1])) == (2, 1, 2, 6)
        assert await score(seed=7, earlier=cheap) == whole

        failed = await score("def solve(n): return 1 / (n - 30)")
        assert (failed.status, failed.score) == ("crashed", None) and failed.feedback.startswith("Case 3: ")


async def test_failed_cases_can_have_a_score(tmp_path):
    async with scoring(load(write(tmp_path, CASES), failed_score=-1, cases=3)) as score:
        some = await score("def solve(n): return 100 / n")
        assert (some.cases, some.metrics["failed_share"]) == ((-1, 2, 2.5), pytest.approx(1 / 3))
        assert (await score("def solve(n): return 1 / 0")).status == "crashed"


async def test_the_record_alone_is_evaluated_and_referenced_data_is_checked(tmp_path):
    loaded = load(write(tmp_path, TASK), data="secret,public")
    (tmp_path / "checker.py").write_text("def check(answer): return 99")
    write(tmp_path, {"public/.env": "7"})
    async with scoring(loaded) as score:
        assert (await score(returning("int(open('public/hint.txt').read())"))).score == 5.5
        assert (await score(returning("int(open('public/.env').read())"))).status == "crashed"
    write(tmp_path, {"secret/bonus.txt": "9.5"})
    with pytest.raises(InputError, match="has changed"):
        await score_once(loaded)


@pytest.mark.parametrize("name", ["../escape.py", "/tmp/escape.py", "a/../../escape.py", "", "checker.py/x"])
async def test_a_damaged_record_is_refused(tmp_path, name):
    loaded = load(write(tmp_path, TASK))
    task = replace(loaded.task, files=loaded.task.files | {name: loaded.task.initial})
    with pytest.raises(InputError):
        await score_once(LoadedTask(task, loaded.contents))


async def test_what_lies_outside_takes_the_users_flag(tmp_path, monkeypatch):
    outside = write(tmp_path / "outside", {"n.txt": "10"})
    needs = f'[needs]\nread = ["{outside}"]\nenv = ["EXTRA"]\nnetwork = true\n'
    loaded = load(write(tmp_path / "task", TASK | {"task.toml": TASK["task.toml"] + needs}))
    with pytest.raises(InputError, match=f"--allow-read {outside} --allow-env EXTRA --allow-network"):
        await score_once(loaded)
    monkeypatch.setenv("EXTRA", "20")
    code = returning(f"int(open('{outside}/n.txt').read()) + int(os.environ['EXTRA'])")
    allowed = {"allow_read": (str(outside),), "allow_env": ("EXTRA",), "allow_network": True}
    assert (await score_once(loaded, code, **allowed)).score == 30.5


async def test_a_sandbox_that_cannot_start_is_a_setup_error():
    with pytest.raises(SetupError):
        await score_once(load("circle26"), sandbox="no-such-sandbox")


async def test_each_evaluation_has_a_gpu_to_itself(tmp_path, monkeypatch):
    loaded = load(write(tmp_path, TASK), gpu=True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(SetupError, match="needs a GPU"):
        await score_once(loaded)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    async with scoring(loaded) as score:
        outcomes = await asyncio.gather(*(score(returning("int(os.environ['CUDA_VISIBLE_DEVICES'])")) for _ in "abc"))
    assert [outcome.score for outcome in outcomes[:2]] == [5.5, 7.5] and outcomes[2].score in (5.5, 7.5)


def test_a_killed_process_leaves_no_snapshot(tmp_path):
    script = (
        "import os; from evolog.engine.tasks.workspace import temporary_folder\n"
        "with temporary_folder() as root: (root / 'file').touch(); print(root, flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=os.environ | {"TMPDIR": tmp_path})
    assert Path(done.stdout.decode().strip()).parent == tmp_path
    deadline = time.monotonic() + 30
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(tmp_path.iterdir())


async def test_the_scaffold_runs_as_it_is(tmp_path):
    init_task(tmp_path / "new task é")
    outcome = await score_once(load(tmp_path / "new task é"))
    assert outcome.score == pytest.approx(0.148442, abs=1e-6)


async def test_several_files_change_together(tmp_path):
    files = {
        "task.toml": 'program = ["main.py", "lib/part.py"]\nentry = "solve"\nreadable = ["lib"]\n',
        "main.py": "from lib import fixed, part\ndef solve():\n    return fixed.N + part.one()\n",
        "lib/part.py": "# EVOLVE-BLOCK-START\ndef one():\n    return 1\n# EVOLVE-BLOCK-END\n",
        "lib/fixed.py": "N = 100\n",
    }
    loaded = load(write(tmp_path, TASK | files))
    code = initial(loaded)
    assert split(loaded.task, code) == {name: files[name] for name in ("main.py", "lib/part.py")}
    unlisted = code.replace("return 1", "return 1\n# ===== FILE: lib/fixed.py =====\nN = 999")
    async with scoring(loaded) as score:
        assert (await score()).score == 101.5
        assert (await score(code.replace("one()", "two()").replace("return 1", "return 2"))).score == 102.5
        refused = await score(unlisted)
        assert refused.status == "invalid" and "lib/fixed.py is not a file that may change" in refused.feedback
    for broken in (code + code, code.partition("\n")[2], code[: code.index("# ===== FILE: lib")]):
        with pytest.raises(BundleError):
            split(loaded.task, broken)
    assert (tmp_path / "main.py").read_text() == files["main.py"]


TEXTS = st.lists(st.text("ab #=/:", max_size=12), max_size=5).map(join_lines)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.sampled_from(["a.py", "b c.py", "src/é.cpp", "d.h"]), TEXTS, min_size=2))
def test_a_bundle_gives_back_its_files_and_keeps_headers_out_of_regions(files):
    task, code = Task(name="", format="native", fingerprint="", spec={"programs": list(files)}), join(files)
    assert split(task, code) == files
    assert [join_lines(body) for body in bodies(split_lines(code), find_regions(code))] == list(files.values())


def test_replies_change_a_bundle_in_every_form():
    files = {"a.py": "import b\n\nA = 1\n", "b.py": "def f():\n    return 1\n"}
    task, parent = Task(name="", format="native", fingerprint="", spec={"programs": list(files)}), join(files)
    whole = parent.replace("return 1", "return 2")
    for reply in (
        "<<<<<<< SEARCH\n    return 1\n=======\n    return 2\n>>>>>>> REPLACE\n",
        f"```python\n{whole}```",
        "```python\n" + "".join(line for line in whole.splitlines(True) if "EVOLVE" not in line) + "```",
        "```python\n# ===== FILE: b.py =====\ndef f():\n    return 2\n```",
    ):
        assert split(task, apply_reply(parent, reply, "python").code) == files | {"b.py": "def f():\n    return 2\n"}
    with pytest.raises(EditError, match=r"c\.py is not a file that may change"):
        apply_reply(parent, f"```python\n{whole}# ===== FILE: c.py =====\nC = 1\n```", "python")


async def test_a_task_may_start_with_no_program(tmp_path):
    loaded = load(write(tmp_path, TASK | {"program.py": ""}))
    assert loaded.task.initial is None and "function `solve`" in loaded.task.description
    assert (await score_once(loaded, returning("1"))).score == 1.5


async def test_a_key_that_a_job_prints_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "opensesame12345")
    code = "import os\nprint(os.environ['MY_API_KEY'])\nraise ValueError(os.environ['MY_API_KEY'])\n"
    outcome = await score_once(load(write(tmp_path, TASK)), code, allow_env=("MY_API_KEY",))
    assert outcome.output == "[redacted]" and "ValueError: [redacted]" in outcome.feedback


async def test_a_wildcard_in_holdout_hides_files_in_every_folder(tmp_path):
    checker = "import glob\ndef check(answer):\n    return len(glob.glob('**/*.csv', recursive=True))\n"
    files = {"checker.py": checker, "test.csv": "1", "more/test2.csv": "2", "more/train.csv": "3"}
    toml = {"task.toml": 'holdout = ["*test*.csv"]\ndata = ["more"]\n' + TASK["task.toml"]}
    assert (await score_once(load(write(tmp_path, TASK | files | toml)))).score == 1
