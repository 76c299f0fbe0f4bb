"""What a repository's commands may do, what the user is told of them, and what the model is."""

import shutil
import subprocess
import sys

import pytest

from evolog.engine.errors import InputError
from evolog.engine.tasks.repository.commands import _ending_in_exec
from evolog.engine.tasks.repository.loading import load_repository

WORK = "import time\n\ndef work(n):\n    time.sleep(0.05)\n    return n\n"
FAST = "def work(n):\n    return n\n"
SIMPLE = {"lib.py": WORK, "bench.py": "import lib\nprint(lib.work(1))\n"}
PYTHON = {"targets": ["lib.py::work"], "bench": "python -S bench.py"}


async def test_a_prompt_stays_small_and_has_what_a_model_needs(repository):
    filler = "".join(f"def filler{number}():\n    return {number}\n\n" for number in range(500))
    body = "def work(n):\n    time.sleep(0.05)\n    return scale(n) + OFFSET\n\ndef caller():\n    return work(7)\n"
    files = {
        "src/pack/__init__.py": "",
        "src/pack/lib.py": f"import time\nfrom .units import scale\nOFFSET = 3\n{filler}{body}",
        "src/pack/units.py": "def scale(n):\n    return 2 * n\n",
        "tests/test_lib.py": "from pack import lib\ndef test_direct():\n    assert lib.work(0) == 3\n"
        "def test_indirect():\n    assert lib.caller()\n",
        "bench.py": "from pack.lib import work\nprint(work(1))\n",
    }
    test = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
    async with repository.evaluator(
        files, targets=["src/pack/lib.py::work"], test=test, bench="python -S bench.py", goal="Be brief."
    ) as evaluate:
        outcome, failed = await evaluate(), await evaluate(FAST)
    description = repository.task.description
    assert len(description) < 2000
    for part in ("Be brief.", "OFFSET = 3", "return 2 * n", "return work(7)", "lib.work(0) == 3", "print(work(1))"):
        assert part in description
    assert "1  work: time.sleep(0.05)" in outcome.feedback and "tests/test_lib.py::test_indirect" in outcome.feedback
    assert "smallest gain" in outcome.warnings["resolution"]
    assert failed.status == "invalid" and "test_direct" in failed.feedback


async def test_the_time_of_a_gpu_kernel_counts_for_the_target_that_launched_it(repository):
    """As CUDA does, this waits for the kernel at its launch if told to, and else when the result is read."""
    launch = (
        "import os, time\nWAITS = 'CUDA_LAUNCH_BLOCKING' in os.environ\ndef work(n):\n    time.sleep(0.06 * WAITS)\n"
    )
    files = {"lib.py": launch, "bench.py": "import lib, time\nlib.work(1)\ntime.sleep(0.04 * (not lib.WAITS))\n"}
    async with repository.evaluator(files, **PYTHON) as evaluate:
        outcome = await evaluate()
    assert "start-up" not in outcome.warnings


async def test_the_user_hears_what_limits_the_benchmark(repository):
    files = {"lib.py": FAST, "bench.py": "import lib, os\nprint(lib.work(1), lib.work(1), os.urandom(8))\n"}
    async with repository.evaluator(files, **PYTHON) as evaluate:
        assert (await evaluate()).warnings.keys() == {"resolution", "start-up", "output", "repeats"}
        assert (await evaluate(f"{FAST}# The same.\n")).status == "scored"


@pytest.mark.parametrize(
    "commands, cause",
    [
        ({"test": "echo 2 tests failed; false"}, "2 tests failed"),
        ({"bench": "python -S missing.py"}, "missing.py"),
        ({"bench": "sleep 0.01"}, "succeeds even with lib.py broken"),
        ({"metric": "loss:min"}, "METRIC loss=VALUE"),
    ],
)
async def test_a_repository_that_cannot_work_is_a_fault(repository, commands, cause):
    async with repository.evaluator(SIMPLE, **PYTHON | commands) as evaluate:
        assert cause in (await evaluate()).fault


@pytest.mark.skipif(not shutil.which("make") or not shutil.which("cc"), reason="needs make and a C compiler")
@pytest.mark.parametrize(
    "commands",
    [
        {"bench": "make && ./bench"},
        {"build": "make", "bench": "./bench"},
        {"test": "make && ./bench", "bench": "./bench"},
    ],
)
async def test_commands_may_build_and_the_build_is_not_timed(repository, commands):
    source = '#include <unistd.h>\nint main(void) { usleep(%d); return write(1, "7", 1) != 1; }\n'
    files = {"Makefile": "bench: main.c\n\tsleep 0.3; cc -o bench main.c\n", "main.c": source % 80_000}
    async with repository.evaluator(files, targets=["main.c"], **commands) as evaluate:
        faster, broken = await evaluate(source % 10_000), await evaluate("int main(void) { return }\n")
    assert faster.score > 1.5 and faster.metrics["seconds"] < 0.3
    assert broken.score is None and "error" in broken.feedback and not broken.fault
    assert not (repository.path / "bench").exists()


CLASS = """\
import random


class Bag:
    def __init__(self):
        self._items = []

    def add(self, item):
        self._items.append(item)

    def __iter__(self):
        yield from self._items

    @staticmethod
    async def half(value):
        return {value / 2}

    def pick(self):
        return random.SystemRandom().random(), id(self)
"""
USES = """\
import random
from lib import Bag
bag = Bag()
for _ in range(3):
    bag.add(random.Random().random())
list(bag), bag.pick()
try: Bag.half(3).send(None)
except StopIteration: pass
"""


async def test_a_class_may_change_its_state_and_a_method_may_only_add_to_it(repository):
    files, other_state = {"lib.py": CLASS, "bench.py": USES}, CLASS.replace("_items", "_all")
    async with repository.evaluator(files, **PYTHON | {"targets": ["lib.py::Bag"]}) as evaluate:
        assert (await evaluate(other_state)).status == "scored"
        assert (
            "Bag.__iter__()\nThe original yielded"
            in (await evaluate(CLASS.replace("from self._items", "from self._items[1:]"))).feedback
        )
        assert "This program returned {1}" in (await evaluate(CLASS.replace("/ 2", "// 2"))).feedback
    async with repository.evaluator(files, **PYTHON | {"targets": ["lib.py::Bag.add"]}) as evaluate:
        assert (
            await evaluate("def add(self, item):\n    self._items += [item]\n    self._last = item\n")
        ).status == "scored"
        assert "left them as (Bag(_items=[])" in (await evaluate("def add(self, item):\n    pass\n")).feedback


async def test_a_metric_is_the_last_one_printed_and_must_carry_over(repository):
    files = {"train.sh": "echo METRIC loss=9\necho 'METRIC loss = 5' \necho METRIC steps=2\n"}
    commands = {"targets": ["train.sh"], "bench": "sh train.sh", "holdout": "sh train.sh unseen", "metric": "loss:min"}
    async with repository.evaluator(files, **commands) as evaluate:
        original = await evaluate()
        assert (original.score, original.metrics["steps"], repository.task.direction) == (5, 2, "minimize")
        assert (await evaluate("echo METRIC loss=1e-1\n", best_score=5)).score == 0.1
        assert "other inputs" in (await evaluate("echo METRIC loss=${1:+7}1\n", best_score=5)).feedback
        assert (await evaluate("echo METRIC loss=1; echo METRIC loss=nan\n")).status == "invalid"


@pytest.mark.parametrize(
    "given, advice",
    [
        ({"targets": ["lbi.py"]}, "Did you mean 'lib.py'"),
        ({"targets": ["lib.py:work"]}, "lib.py::work"),
        ({"targets": ["lib.py::"]}, "A name must follow"),
        ({"targets": ["."]}, "is a folder"),
        ({"targets": [sys.executable]}, "is outside"),
        ({"bench": " "}, "--bench"),
        ({"metric": "loss"}, "NAME:min"),
        ({"holdout": "python  -S bench.py"}, "other inputs"),
    ],
)
def test_bad_options_get_advice(repository, given, advice):
    with pytest.raises(InputError, match=advice):
        load_repository(repository.write(SIMPLE), PYTHON | given)


@pytest.mark.parametrize(
    "bench",
    [
        "A='x && y' sh ./show.sh",
        "export A='x && y'; sh show.sh",
        'cd . && A="x && y" sh show.sh 2>&1',
        "true && sh -c 'A=\"x && y\" sh show.sh' | cat",
        "A='x && y'\n. ./show.sh",
        "false || A='x && y' sh show.sh && exit 0",
    ],
)
def test_a_command_means_what_it_does_in_a_shell(repository, bench):
    folder = repository.write({"show.sh": 'echo "$A"\n'})
    assert subprocess.check_output(["sh", "-c", _ending_in_exec(bench)], cwd=folder) == b"x && y\n"
