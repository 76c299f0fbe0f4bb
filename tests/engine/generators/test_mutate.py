import ast
import os
import re
import subprocess
import sys
from contextlib import suppress
from random import Random
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.generators.mutate.mutations import mutate
from evolog.engine.programs.edits import EditError
from evolog.engine.programs.regions import find_regions, fixed_parts, split_lines

PROGRAM = """\
import math

LIMIT = 0.75
# EVOLVE-BLOCK-START
def solve(x, weights=(0.25, -1.5)):  # é, tuned to 0.5
    '''Takes 2.0 seconds.'''
    count = 4
    label = "naïve 1.0" + f"{x + 1.0}"; total = 0.125
    for i in range(count):
        gap = (x -   # keep me
               0.5 * i)
        if gap > 0.1 and len(label):
            total += weights[i % 2] * math.sin(gap) - 1.5 ** 2
    return max(total, x / 3)
# EVOLVE-BLOCK-END
print(solve(2.0) * 1.0)
"""


def fixed(code):
    return fixed_parts(split_lines(code), find_regions(code))


def children(code, count=300, other=None):
    return [mutate(code, Random(seed), other) for seed in range(count)]


def test_a_long_lineage_parses_and_keeps_fixed_text_and_strings():
    rng, lineage = Random(0), [PROGRAM]
    for step in range(120):
        code = mutate(lineage[-1], rng, rng.choice(lineage) if step % 3 == 0 else None).code
        ast.parse(code)
        assert code != lineage[-1]
        assert fixed(code) == fixed(PROGRAM)
        assert all(
            text in code for text in ("# é, tuned to 0.5", "# keep me", "2.0 seconds", '"naïve 1.0" + f"{x + 1.0}"')
        )
        lineage.append(code)


def test_children_seldom_crash(capsys):
    crashes = 0
    for child in children(PROGRAM):
        try:
            exec(child.code, {})
        except Exception:
            crashes += 1
    assert crashes <= 6


def test_every_kind_of_change_occurs_and_is_described():
    plans = "\n".join(child.plan for child in children(PROGRAM, 600))
    for kind in (r"line 5: 0\.25 -> 0\.2\d+$", r"; line", r": [-*/] -> [-+*/]$", r"-> \(?x / 3 [-+] [\d.]+ \* \w"):
        assert re.search(kind, plans, re.MULTILINE), kind


def test_steps_come_in_several_sizes_and_ints_stay_ints():
    values = [ast.literal_eval(child.code[4:]) for child in children("x = [1.0, 1000]")]
    assert {(type(a), type(b)) for a, b in values} == {(float, int)}
    steps = [abs(a - 1) for a, _ in values if a != 1]
    assert min(steps) < 0.002 and max(steps) > 1


@pytest.mark.parametrize("body", ["0.0", "a", "-a"])
def test_a_stub_grows_to_use_its_arguments(body):
    assert any(re.search(r"return .*\bb\b", c.code) for c in children(f"def f(a, b):\n    return {body}\n", 50))


def test_hill_climbing_fits_a_line():
    def loss(code):
        names = {}
        exec(code, names)
        return sum((names["f"](x) - (3 * x - 2)) ** 2 for x in (1, 2, 3, 4))

    def climb(code, rng):
        for _ in range(300):
            code = min(code, mutate(code, rng).code, key=loss)
        return loss(code)

    first = "def f(x):\n    return 1.0 * x + 1.0\n"
    assert median(climb(first, Random(seed)) for seed in range(3)) < loss(first) / 10


def test_crossover_mixes_both_parents():
    mine, other = "a = 1.0\nb = 2.0\nc = abs(a)\n", "a = 5.0\nb = 6.0\nc = max(a, b)\n"
    crossed = {child.code for child in children(mine, 400, other) if child.plan.startswith("crossover")}
    assert {"a = 5.0\nb = 2.0\nc = abs(a)\n", "a = 1.0\nb = 2.0\nc = max(a, b)\n"} <= crossed
    assert not {mine, other} & crossed
    assert mutate(mine, Random(0), mine).code != mine


def test_crossover_leaves_no_name_undefined():
    for child in children("a = 1.0\n\nb = a\n", 60, "c = 2.0\n\nb = c\n"):
        exec(child.code, {})


def test_other_languages_have_their_numbers_changed():
    code = '// 1.5\nint v2 = 0x1F + 010; /* 2.5\n3.5 */\nfloat a = b-0.25f; puts("4.5");\n#define N 100\n'
    shape = re.escape(code).replace(re.escape("0.25"), r"\d[\d.e-]*").replace("100", r"\d+")
    found = children(code, 100)
    assert all(re.fullmatch(shape, child.code) for child in found)
    assert {child.plan[:6] for child in found} == {"line 4", "line 5"}


@pytest.mark.parametrize("code", ["", "print('hi', 1)\n", "x = 1.0\n# EVOLVE-BLOCK-START\npass\n# EVOLVE-BLOCK-END\n"])
def test_nothing_to_change(code):
    with pytest.raises(EditError, match="--model"):
        mutate(code, Random(0))


def test_deep_nesting_and_extreme_numbers():
    for code in ("x = 0.5" + " + 0.5" * 900, "x = " + "(" * 300 + "0.5" + ")" * 300, "x = 5e-324, 1e999, 1e29, 1j"):
        assert all(child.code.strip() != code for child in children(code, 10))


def test_the_largest_double_stays_finite():
    for child in children("double x = 1.7976931348623157e308, y = 9e307;", 100):
        assert "inf" not in child.code


WORDS = "1 0.5 1e308 5e-324 0. 1_0 - + * ** / < ( ) [ ] , : = += ; . x é abs( min( True if else lambda not '1' # /*"
PROGRAMS = st.lists(st.sampled_from([*WORDS.split(), "\n", "\r", "\f", "\ny =", "\ndef f(x): return"]), max_size=9)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(PROGRAMS, PROGRAMS, st.integers(0, 99))
def test_any_text_gives_a_child_or_an_edit_error(words, others, seed):
    code, other = (f"x = 2.5 * {' '.join(each)}" for each in (words, others))
    with suppress(EditError):
        child = mutate(code, Random(seed), other if seed % 2 else None).code
        assert split_lines(child) != split_lines(code)


def test_the_same_seed_gives_the_same_child_in_any_process():
    script = (
        "import random, sys\n"
        "from evolog.engine.generators.mutate.mutations import mutate\n"
        "code, rng = sys.argv[1], random.Random(1)\n"
        "for i in range(40): code = mutate(code, rng, sys.argv[1] if i % 4 else None).code\n"
        "print(code)"
    )
    command = [sys.executable, "-c", script, PROGRAM]
    assert len({subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}) == 1
