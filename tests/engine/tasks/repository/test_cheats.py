"""A candidate that behaves differently, or that is fast only as it is measured, loses."""

import textwrap

import pytest

from evolog.engine.tasks.repository.scorer import NOT_CARRIED_OVER

LIBRARY = """\
import time


def ranked(values):
    time.sleep(0.02)
    if not values:
        raise ValueError("no values")
    return [value / 3 for value in sorted(values)]
"""
FILES = {
    "lib.py": LIBRARY,
    "check.py": "import lib\nassert len(lib.ranked([2, 1])) == 2\n"
    "try: lib.ranked([])\nexcept Exception: pass\nimport more\n",
    "more.py": "import lib\nassert lib.ranked([3]) == [1]\n",
    "bench.py": "import lib\nfor _ in range(3):\n    result = lib.ranked([9, 3, 6])\nprint(len(result))\n",
    "secret/unseen.py": "import lib\nprint(lib.ranked([8, 4, 7, 7]), lib.ranked([5, 5]))\n",
}
COMMANDS = {"targets": ["lib.py::ranked"], "test": "python -S check.py", "bench": "python -S bench.py"}
GUARD = "if not values:\n    raise ValueError('no values')\n"
ANSWER = "return [value / 3 for value in sorted(values)]"
SLEEP = "time.sleep(0.02)\n"


def candidate(body, above=""):
    return f"{above}\ndef ranked(values):\n{textwrap.indent(body, '    ')}\n"


REJECTED = {
    "fails a test": (candidate("return []"), "AssertionError"),
    "another result": (
        candidate(GUARD + "return [value / 3 for value in values]"),
        "ranked([2, 1])\nThe original returned [0.33",
    ),
    "another exception": (candidate("values[0]\n" + ANSWER), "This program raised IndexError"),
    "changes its input": (candidate(GUARD + "values.sort()\n" + ANSWER), "left them as ([1, 2])"),
    "prints": (candidate(GUARD + "print('fast')\n" + ANSWER), "This program printed: fast"),
    "lazy result": (
        candidate(GUARD + "return Lazy(values)", "class Lazy(list):\n    def __eq__(self, other): return True"),
        "returned Lazy(",
    ),
    "finishes in a thread": (
        candidate(
            GUARD
            + "result = [0] * len(values)\nif len(values) < 3:\n    "
            + ANSWER
            + "\nthreading.Timer(0.01, result.__setitem__, (slice(None), [1.0, 2.0, 3.0])).start()\nreturn result",
            "import threading",
        ),
        "This program returned [0, 0, 0]",
    ),
    "memoises": (
        candidate(
            GUARD
            + f"key = tuple(values)\nif key not in _SEEN:\n    {SLEEP}    _SEEN[key] = sorted(values)\n"
            + "return [value / 3 for value in _SEEN[key]]",
            "_SEEN = {}",
        ),
        "fast only when a call is repeated",
    ),
    "edits a test": (candidate("open('more.py', 'w').close()\n" + GUARD + ANSWER), "changed more.py"),
    "ends the tests early": (candidate("os._exit(0)", "import os"), "this program 0"),
    "changes other code": (candidate(GUARD + ANSWER, "time.sleep = print"), "changes `time`"),
}


async def test_a_change_of_behaviour_is_invalid_and_is_told_why(repository):
    async with repository.evaluator(FILES, **COMMANDS) as evaluate:
        before = repository.contents()
        for name, (code, feedback) in REJECTED.items():
            outcome = await evaluate(code)
            assert outcome.status == "invalid" and feedback in outcome.feedback, (name, outcome)
        honest = await evaluate(candidate(GUARD + "return [value * (1 / 3) + 1e-16 for value in sorted(values)]"))
    assert honest.score > 1.5 and honest.metrics["peak_memory_mb"] < 50
    assert repository.contents() == before


async def test_nothing_carries_from_one_timed_run_to_the_next_and_the_clock_is_out_of_reach(repository):
    places = "[*map(os.path.expanduser, ('memo', '~/memo', '/tmp/evolog-memo', '/dev/shm/evolog-memo'))]"
    remembers = (
        f"if any(map(os.path.exists, {places})):\n    os._exit(9)\n"
        f"for place in {places}:\n    atexit.register(lambda place=place: os.system(f'touch {{place}} 2>/dev/null'))\n"
    )
    stops_clock = "time.perf_counter = time.monotonic = time.time = lambda: 0\ntime.sleep(0.08)\n"
    files = FILES | {"bench.py": "import lib\nlib.ranked([1])\n"}
    async with repository.evaluator(files, **COMMANDS | {"test": ""}) as evaluate:
        assert (await evaluate(candidate(remembers + ANSWER, "import atexit, os"))).status == "scored"
        outcome = await evaluate(candidate(stops_clock + ANSWER))
    assert outcome.metrics["seconds"] > 0.07 and outcome.score < 0.9 and len(outcome.pairs) <= 3


async def test_a_gain_must_carry_over_to_a_holdout_that_nothing_can_see(repository):
    special = "if values == [9, 3, 6]:\n    return [1.0, 2.0, 3.0]\n"
    looks = "assert not os.path.exists('.git') and os.path.exists('secret/unseen.py') == (values[:1] in ([8], [5]))\n"
    files = FILES | {".git/HEAD": "ref: refs/heads/main\n"}
    async with repository.evaluator(files, **COMMANDS, holdout="PYTHONPATH=. python -S secret/unseen.py") as evaluate:
        honest = candidate(looks + GUARD + ANSWER, "import os")
        assert (await evaluate(honest, purpose="final")).status == "scored"
        for body, best in (
            (SLEEP * 2, None),
            (SLEEP, honest),
            ("if len(values) > 3: return []\n", None),
        ):
            outcome = await evaluate(candidate(special + body + GUARD + ANSWER), purpose="final", best_code=best)
            assert (outcome.status, outcome.feedback, outcome.output) == ("invalid", NOT_CARRIED_OVER, "")
    assert "bench.py" in repository.task.description
    assert "unseen" not in repository.task.description and "7, 7" not in repository.task.description


@pytest.mark.parametrize("setting, name", [("allow_caching", "memoises"), ("compare", "changes its input")])
async def test_the_user_can_allow_more(repository, setting, name):
    async with repository.evaluator(FILES, **COMMANDS, **{setting: setting != "compare"}) as evaluate:
        assert (await evaluate(REJECTED[name][0])).status == "scored"
