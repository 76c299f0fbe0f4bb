"""Replies whose plain meaning is easily lost."""

import argparse
import ast
import dataclasses
import typing
from pathlib import Path

import pytest

from evolog.engine.programs.edits import EditError, apply_reply
from evolog.engine.programs.regions import Region, find_regions, split_lines
from evolog.engine.programs.statements import global_names, top_level
from support.runs import program

STEPS = "def solve():\n    total = 5\n    total += 10\n    total *= 2\n    total -= 1\n    return total\n"
BRACED = "int f() {\n    int a = 1;\n    return a;\n}\n\nint g() {\n    return 2;\n}\n"


def fence(code, tag="python"):
    return f"A plan.\n```{tag}\n{code}```\n"


def solved(parent, reply):
    names = {}
    exec(apply_reply(parent, reply, "python").code, names)
    return names["solve"]()


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", 'def f():\n    """\n    ```\n    f()\n    ```\n    """\n'),
        ("python", '"""Use:\n```\nf()\n```\n"""\nQUOTES = \'"""\'  # or """\n'),
        ("python", "PROMPT = '''Answer so:\n```python\nx\n```'''\nEND = '''\n```\n'''\n"),
        ("cpp", '/* Use:\n```\nf();\n```\n*/\nauto s = R"(\n```\n)";\n'),
        ("rust", "/// ```\n/// f();\n/// ```\nfn f() {}\n"),
        ("markdown", "Be brief.\n```json\n{}\n```\nOr so:\n\n```\nyes\n```\nEnd with ```\nThanks.\n"),
    ],
)
@pytest.mark.parametrize("after", ["", "It prints\n```text\n1\n```\n"])
def test_a_program_keeps_its_own_fences(language, code, after):
    assert apply_reply(None, fence(code, language) + after, language).code == code


@pytest.mark.parametrize(
    ("language", "tag"), [("text", "markdown"), ("text", "json"), ("markdown", "md"), ("text", "txt"), ("bash", "sh")]
)
def test_a_fence_may_be_labelled_with_the_programs_own_language(language, tag):
    assert apply_reply("Answer.\n", fence("Think first.\n", tag), language).code == "Think first.\n"


def test_a_hunks_heading_tells_like_places_apart():
    parent = "def a():\n    return 0\ndef b():\n    return 0\ndef c():\n    return 0\n"
    reply = "*** Begin Patch\n*** Update File: p.py\n@@ def b():\n-    return 0\n+    return 1\n*** End Patch"
    assert apply_reply(parent, reply, "python").code == parent.replace("0\ndef c", "1\ndef c")


def test_a_diff_may_remove_an_sql_comment():
    assert apply_reply("-- old\nSELECT 1\n", fence("--- old\n SELECT 1\n", "diff"), "sql").code == "SELECT 1\n"


@pytest.mark.parametrize("style", ["x = 1  # {}", 'f("#"); // {}', "int f() {{ /* {} */", "x = 1 -- {}"])
def test_a_marker_may_follow_code(style):
    start, end = (style.format(f"EVOLVE-BLOCK-{edge}") for edge in ("START", "END"))
    assert find_regions(f"{start}\na\n{end}\n") == (Region(1, 2),)


@pytest.mark.parametrize(
    "line", ['x = "# EVOLVE-BLOCK-START"', 'x = """ # EVOLVE-BLOCK-START', "# a # EVOLVE-BLOCK-END"]
)
def test_a_marker_in_a_string_or_a_comment_is_none(line):
    assert find_regions(f"{line}\na\n") == (Region(0, 2),)


@pytest.mark.parametrize("marks", [("  # EVOLVE-BLOCK-START", "# EVOLVE-BLOCK-END\n"), ("", "")])
def test_the_code_before_a_marker_is_fixed(marks):
    code = "LIMIT = {}{}\ndef solve():\n    return min(LIMIT, {})\n{}"
    parent = code.format(5, "  # EVOLVE-BLOCK-START", 0, "# EVOLVE-BLOCK-END\n")
    assert solved(parent, fence(code.format(9, marks[0], 7, marks[1]))) == 5


@pytest.mark.parametrize(
    ("above", "inside", "below"),
    [
        ("T = []\nfor n in range(4):\n    T.append(n * n)\nprint(1 / 0, T)\n", "", ""),
        ("T = [0, 0]\nT[0] = 5\nT += [4]\nT = T + [5]\n", "", ""),
        ("T = []\ndef fill():\n    T.append(14)\n", "", "fill()\n"),
        ("T = []\ndef enter(f):\n    T.append(f())\n@enter\ndef one():\n    return 14\n", "", ""),
        ("import random\nrandom.seed(1)\nT = [random.randint(0, 99) - 3]\n", "", ""),
        ("", "T = []\n", "T.extend([7, 7])\n"),
    ],
)
def test_a_table_moves_into_the_block_with_what_fills_it(above, inside, below):
    assert solved(program(1), fence(above + program("sum(T)", inside) + below)) == 14


@pytest.mark.parametrize(
    "comment",
    ["# ... rest of the code remains the same ...", "# ...", "...", "# (rest unchanged)", "# existing code ..."],
)
def test_a_comment_that_stands_for_lines_is_filled_in_or_refused(comment):
    elided = STEPS.replace("total += 10\n    total *= 2", comment)
    assert solved(STEPS, fence(elided.replace("return total", "return -total"))) == -29
    with pytest.raises(EditError, match="left out"):
        apply_reply(STEPS, fence(elided.replace("= 5", "= 6")), "python")
    patch = f"<<<<<<< SEARCH\n{STEPS}=======\n{elided.replace('return total', 'return -total')}>>>>>>> REPLACE"
    assert solved(STEPS, patch) == -29


def test_elided_functions_are_kept_in_any_language():
    reply = fence("int f() {\n    // unchanged\n}\n\nint g() {\n    return 3;\n}\n", "c")
    assert apply_reply(BRACED, reply, "c").code == BRACED.replace("2", "3")
    parent = "def other():\n    return 1\n\n\n" + STEPS
    reply = fence("# ... other functions stay the same ...\n\ndef solve():\n    return 2\n")
    assert apply_reply(parent, reply, "python").code == "def other():\n    return 1\n\n\ndef solve():\n    return 2\n"


@pytest.mark.parametrize("comment", ["# Same as before", "# The other items stay in the same bin", "# Wait..."])
def test_a_comment_that_only_describes_code_stays(comment):
    code = f"def solve():\n    {comment}\n    return 3\n"
    assert apply_reply(STEPS, fence(code), "python").code == code


@pytest.mark.parametrize("module", [argparse, ast, dataclasses, typing])
def test_statements_are_those_that_python_finds(module):
    source = Path(module.__file__).read_text()
    lines, nodes = split_lines(source), ast.parse(source).body
    statements = top_level(lines)
    assert [line for statement in statements for line in statement.lines] == lines
    firsts = [min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1 for node in nodes]
    assert [statement.line for statement in statements] == sorted(set(firsts))
    assert [each.binds for each in statements] == [global_names(each.code)[0] for each in statements]
