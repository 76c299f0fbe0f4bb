import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.programs.edits import MAX_PROGRAM, MAX_REPLY, EditError, apply_reply, fingerprint
from evolog.engine.programs.regions import Region, RegionError, find_regions, fixed_parts, split_lines
from support.capped import capped

PARENT = '''\
"""A task."""
import math

# EVOLVE-BLOCK-START
def scale(x):
    return x * 2


def solve(x):
    y = scale(x)
    return y + 1
# EVOLVE-BLOCK-END


def run():
    return solve(3)


if __name__ == "__main__":
    print(run())
'''
BETTER = PARENT.replace("y + 1", "y + 5")
ENVELOPE = "*** Begin Patch\n*** Update File: p.py\n@@\n-    return y + 1\n+    return y + 5\n*** End Patch\n"

INNER = '''\
import math


def priority(item, bins):
    """Higher is better."""
    # EVOLVE-BLOCK-START
    gap = bins - item
    # EVOLVE-BLOCK-END
    return gap


def run():
    return priority(1, 5)
'''

C = """\
#include <stdio.h>

/* EVOLVE-BLOCK-START */
int f(int x) {
    return x;
}
/* EVOLVE-BLOCK-END */

int main() {
    printf("%d", f(1));
}
"""

TWO = """\
# EVOLVE-BLOCK-START
def a():
    return 1
# EVOLVE-BLOCK-END
def run():
    return a() + b()
# EVOLVE-BLOCK-START
def b():
    return 2
# EVOLVE-BLOCK-END
"""


def patch(old, new):
    return f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


def fence(code, tag="python"):
    return f"```{tag}\n{code.rstrip()}\n```\n"


def unmarked(code):
    return "".join(line for line in code.splitlines(True) if "EVOLVE-BLOCK" not in line)


def fixed(code):
    return fixed_parts(split_lines(code), find_regions(code))


def result(parent, reply):
    """What the child's run() returns. Its fixed text must be the parent's."""
    code = apply_reply(parent, reply, "python").code
    assert fixed(code) == fixed(parent)
    names = {"__name__": "child"}
    exec(code, names)
    return names["run"]()


@pytest.mark.parametrize(
    "style", ["# {}", "  //{}", "/* {} */", "<!-- {} -->", "(* {} *)", "! {}", "-- {}", "REM {}", "' {}"]
)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_markers_in_any_comment_style(style, case):
    start, end = (style.format(case(f"evolve-block-{kind}")) for kind in ("start", "end"))
    code = f"\ufeff{start}\r\na\r\n{end}\r\nb\r\n{start}\r\n{end}"
    assert find_regions(code) == (Region(1, 2), Region(5, 5))


def test_without_markers_everything_may_change():
    code = 'x = [\n    "# EVOLVE-BLOCK-START",\n]\n# EVOLVE-BLOCK-START and EVOLVE-BLOCK-END mark a block\n'
    assert find_regions(code) == (Region(0, 4),)


@pytest.mark.parametrize(
    ("kinds", "cause"),
    [("START", "line 1 is never closed"), ("END", "line 1 closes no"), ("START START END", "line 2 is inside")],
)
def test_unbalanced_markers(kinds, cause):
    with pytest.raises(RegionError, match=cause):
        find_regions("".join(f"# EVOLVE-BLOCK-{kind}\n" for kind in kinds.split()))


@pytest.mark.parametrize(
    "reply",
    [
        patch("    return y + 1", "    return y + 5"),
        patch("    return y + 1  \t", "    return y + 5"),
        patch("return y + 1", "return y + 5"),
        patch("return y + 1", "    return y + 5"),
        patch("y + 1", "y + 5"),
        patch("y = scale(x)\n\nreturn y + 1", "y = scale(x)\nreturn y + 5"),
        patch("    return y + 1", "    return y + 5") * 2,
        patch("    return y + 1", "    return y + 2") + patch("    return y + 2", "    return y + 5"),
        patch("    return y + 1", "    return y + 5").replace("\n", "\r\n"),
        patch("```python\n    return y + 1\n```", "```python\n    return y + 5\n```"),
        patch("    return y + 1\n# EVOLVE-BLOCK-END", "    return y + 5\n# EVOLVE-BLOCK-END"),
        fence(patch("    return y + 1", "    return y + 5")),
        fence("--- a\n+++ b\n@@ -1 +1 @@\n     y = scale(x)\n-    return y + 1\n+    return y + 5", "diff"),
        "Raise it: " + patch("    return y + 1", "    return y + 5"),
        "I use <<<<<<< SEARCH\n" + patch("    return y + 1", "    return y + 5").replace("REPLACE", "REPLACE Done."),
        "**<<<<<<< SEARCH**\n    return y + 1\n=======\n    return y + 5\n**>>>>>>> REPLACE**",
        "```<<<<<<< SEARCH main.py\n    return y + 1\n=======\n    return y + 5\n>>>>>>> REPLACE```",
        "------- SEARCH\n    return y + 1\n=======\n    return y + 5\n+++++++ REPLACE",
        "<<<<<<< SEARCH\n    return y + 1\n=======\n    return y + 5>>>>>>> REPLACE",
        f"Add more.\n{ENVELOPE}That is all.",
        fence(f"apply_patch <<'EOF'\n{ENVELOPE}EOF", "bash"),
        "So:\n--- a/p.py\n+++ b/p.py\n@@ -9,2 +9,2 @@ def solve(x):\n-    return y + 1\n+    return y + 5\nDone.",
        fence("@@ -1 +1 @@\n-    return y + 1\n+    return y + 5", ""),
        fence(BETTER.replace("y + 5\n", "y + 5  ")),
        fence(BETTER.replace("def scale(x):\n    return x * 2", "# ... existing code ...")),
        fence(BETTER.replace("return x * 2", "pass  # unchanged")),
        fence(BETTER.replace("def run():\n    return solve(3)", "# The rest of the code stays the same.")),
        fence(BETTER),
        fence(BETTER, ""),
        fence(BETTER, "py").replace("```", "~~~~"),
        "Here it is: " + fence(BETTER),
        "1. The code:\n" + "".join(f"   {line}" for line in fence(BETTER).splitlines(True)),
        "```python\n" + BETTER,
        BETTER,
        f"<NAME>five</NAME>\n<CODE>\n{BETTER}</CODE>",
        "Before:\n" + fence(PARENT) + "After:\n" + fence(BETTER),
        fence(BETTER) + "It was:\n" + fence(PARENT),
        fence(BETTER) + "Use it:\n" + fence("print(run())") + fence("11", "text"),
        fence(PARENT.replace("y + 1", "y + 4")) + "No, better:\n" + fence(BETTER),
        fence(unmarked(BETTER)),
        fence(BETTER.replace("# EVOLVE-BLOCK-END\n", "")),
        fence("def scale(x):\n    return x * 2\n\n\ndef solve(x):\n    y = scale(x)\n    return y + 5"),
    ],
)
def test_the_same_change_however_it_is_written(reply):
    assert apply_reply(PARENT, reply, "python").code == BETTER


def test_a_parent_saved_on_windows():
    parent = "\ufeff" + PARENT.replace("\n", "\r\n")
    assert apply_reply(parent, patch("    return y + 1", "    return y + 5"), ".py").code == BETTER


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("", "empty"),
        ("I would add five.", "no code"),
        ("Sure", "no code"),
        (fence("All done", "text"), "no code"),
        (patch("    return z", "    return 5"), "block 1 is not in the program: it has no line 'return z'"),
        (patch("    return y + 1", "    return 2") + patch("nothing", "x"), "block 2 is not in"),
        (patch("urn y + 1", "urn 2"), "not in the program"),
        (patch("    return solve(3)", "    return 99"), "only text outside"),
        (fence(PARENT.replace("solve(3)", "99")), "only text outside"),
        (fence(unmarked(PARENT).replace("solve(3)", "99")), "only text outside"),
        (patch("# EVOLVE-BLOCK-END", ""), "marker"),
        (patch("    return y + 1", "# EVOLVE-BLOCK-END\nx = 1\n# EVOLVE-BLOCK-START"), "markers"),
        ("<<<<<<< SEARCH\n    return y + 1\n=======\n    return", "does not end"),
        ("<<<<<<< SEARCH\n    return y + 1\n>>>>>>> REPLACE", "exactly one"),
        (patch("    return y + 1", "a\n=======\nb"), "exactly one"),
        ("    return 1\n>>>>>>> REPLACE", "no <<<<<<< SEARCH"),
        ("```python\ndef solve(x):\n    return (1 +", "cut off"),
        (patch("a", "b") * 201, "more than 200"),
        pytest.param("x" * (MAX_REPLY + 1), "limit is 2,000,000", id="long reply"),
        pytest.param(patch("    return y + 1", "x" * MAX_PROGRAM), "limit is 1,000,000", id="long program"),
        pytest.param("\n" * 30_001, "30,000 lines", id="many lines"),
        pytest.param("x;" * 100_000 + "x", "200,000 words", id="many words"),
    ],
)
def test_refusals_name_their_cause(reply, cause):
    with pytest.raises(EditError, match=cause):
        apply_reply(PARENT, reply, "python")


def test_two_matches_are_refused_unless_only_one_may_change():
    with pytest.raises(EditError, match=r"more than one place \(lines 1 and 2\)"):
        apply_reply("x = 1 \nx = 1  \n", patch("x = 1", "x = 2"), "python")
    parent = "x = 1\n# EVOLVE-BLOCK-START\nx = 1\n# EVOLVE-BLOCK-END\n"
    assert apply_reply(parent, patch("x = 1", "x = 2"), "python").code.split("\n")[::2] == ["x = 1", "x = 2", ""]


def test_an_underline_in_a_docstring_is_no_divider():
    parent = '"""\nNotes\n=======\nold\n"""\n'
    reply = patch("Notes\n=======\nold", "Notes\n=======\nnew")
    assert apply_reply(parent, reply, "python").code == parent.replace("old", "new")


@pytest.mark.parametrize(
    "reply",
    [
        patch("    return y + 1", "    return y + 5") + patch("    return solve(3)", "    return 99"),
        fence(BETTER.replace("solve(3)", "99")),
        fence(unmarked(BETTER).replace("solve(3)", "99")),
    ],
)
def test_a_change_below_the_block_is_dropped_and_noted(reply):
    edit = apply_reply(PARENT, reply, "python")
    assert edit.code == BETTER
    assert "dropped" in edit.plan


def test_two_insertions_keep_block_comment_markers_whole():
    reply = "".join(f"<<<<<<< SEARCH\n=======\nint {name};\n>>>>>>> REPLACE\n" for name in "ab").rstrip()
    end = "/* EVOLVE-BLOCK-END */"
    assert apply_reply(C.rstrip(), reply, "c").code == C.replace(end, f"int a;\nint b;\n{end}")


@pytest.mark.parametrize("strip", [str, unmarked])
def test_what_the_block_needs_from_outside_moves_in(strip):
    child = PARENT.replace("import math", "import math, operator\nimport os.path\nK = 4")
    child = child.replace("y + 1", "extra(y)").replace(
        "def run", "def extra(y):\n    return operator.add(y, K) + len(os.path.sep)\n\n\ndef run"
    )
    assert result(PARENT, fence(strip(child))) == 11


def test_an_import_added_by_a_patch_moves_in():
    reply = patch("import math", "import math\nfrom operator import neg")
    assert result(PARENT, reply + patch("    return y + 1", "    return neg(y)")) == -6
    assert result(INNER, reply + patch("    gap = bins - item", "    gap = neg(bins)")) == -5


def test_an_import_that_cannot_move_in_is_refused():
    reply = patch("import math", "from operator import *") + patch("    gap = bins - item", "    gap = neg(1)")
    with pytest.raises(EditError, match="inside the block"):
        apply_reply(INNER, reply, "python")
    go = "package main\n// EVOLVE-BLOCK-START\nvar x = 1\n// EVOLVE-BLOCK-END\n"
    with pytest.raises(EditError, match="already imports"):
        apply_reply(go, fence(go.replace("main", 'main\nimport "math"').replace("1", "math.Pi"), "go"), "go")


@pytest.mark.parametrize("parent", [PARENT, unmarked(PARENT)])
def test_a_reply_with_one_function_keeps_the_others(parent):
    assert result(parent, fence("def scale(x):\n    return math.floor(x * 10)")) == 31
    assert result(parent, fence("def solve(x):\n    return scale(x) - 1")) == 5
    assert result(parent, fence("def scale(x):\n    return 0") + fence("def solve(x):\n    return scale(x)")) == 0


def test_a_rewrite_may_drop_a_helper():
    assert "scale" not in apply_reply(PARENT, fence("def solve(x):\n    return 1"), "python").code


@pytest.mark.parametrize(
    "code",
    [
        "gap = bins * 2",
        "    gap = bins * 2",
        "def priority(item, bins):\n    gap = bins * 2\n    return gap",
        "def priority(item: int, bins: int) -> int:\n  return bins * 2\n\nprint(priority(1, 2))",
        "import operator\n\ndef priority(item, bins):\n    return operator.mul(bins, 2)",
        unmarked(INNER).replace("- item", "* 2"),
    ],
)
def test_a_block_inside_a_function(code):
    assert result(INNER, fence(code)) == 10


def test_a_changed_signature_is_refused():
    with pytest.raises(EditError, match="signature"):
        apply_reply(INNER, fence("def priority(a, b):\n    return a"), "python")


def test_several_blocks():
    assert result(TWO, fence(TWO.replace("1", "10").replace("2", "20"))) == 30
    assert result(TWO, fence(unmarked(TWO).replace("1", "10").replace("2", "20"))) == 30
    assert result(TWO, fence("# EVOLVE-BLOCK-START\ndef b():\n    return 7\n# EVOLVE-BLOCK-END")) == 8
    with pytest.raises(EditError, match="unclear"):
        apply_reply(TWO, fence("def c():\n    return 7"), "python")


def test_other_languages_without_markers():
    better = C.replace("return x", "return 2 * x")
    for code in (unmarked(better), "int f(int x) {\n    return 2 * x;\n}"):
        assert apply_reply(C, fence(code, "c"), "c").code == better
    moved = apply_reply(C, fence("#include <math.h>\n" + better, "c"), "c").code
    assert moved == better.replace("int f", "#include <math.h>\nint f")
    inner = "int f(int x) {\n    // EVOLVE-BLOCK-START\n    return x;\n    // EVOLVE-BLOCK-END\n}\n"
    reply = fence("int f(int x) {\n    return 2;\n}", "c")
    assert apply_reply(inner, reply, "c").code == inner.replace("return x", "return 2")
    with pytest.raises(EditError, match="signature"):
        apply_reply(C, fence("int f(int x) { return 2; }\nint main(void) {\n    return f(2);\n}", "c"), "c")


def test_a_first_draft_and_its_plan():
    edit = apply_reply(None, "<DESCRIPTION>Start\nsmall.</DESCRIPTION>\n" + fence("x = 1"), "python")
    assert edit == ("x = 1\n", "Start small.")
    assert 380 < len(apply_reply(None, "word " * 999 + "\n" + fence("x = 1"), "python").plan) <= 400


def test_a_model_cannot_freeze_a_program_with_markers_of_its_own():
    for parent in (None, "x = 0\n"):
        reply = fence("# EVOLVE-BLOCK-START\nx = 1\n# EVOLVE-BLOCK-END")
        assert apply_reply(parent, reply, "python").code == "x = 1\n"


def test_broken_python_is_left_for_the_evaluation_to_report():
    assert "return (\n" in apply_reply(PARENT, fence(PARENT.replace("y + 1", "(")), "python").code


def test_fingerprint():
    assert fingerprint("a\n  b\n") == fingerprint("\ufeffa \t\r\n  b\r\n\r\n")
    assert len({fingerprint(code) for code in ("a\n  b", "a\n b", "a  b", "\ud800")}) == 4


def test_nasty_replies_within_the_limits_take_little_time_and_memory():
    outcomes = capped(f"""
from evolog.engine.programs.edits import EditError, apply_reply
patch, fence, inner, tall = {patch("{}", "{}")!r}.format, {fence("{}")!r}.format, {INNER!r}, "z\\n" * 29_000
wide = " " * 400_000
for parent, reply in [
    (inner, patch("    gap = bins - item", wide + "y") + patch("y", tall)),
    (inner.replace("    gap =", wide + "gap ="), fence("#\\n" * 29_000 + "z")),
    (None, " " + "a" * 1_900_000 + fence(tall)),
    ("x = 1", fence("x = " + "".join(f"lambda: a{{i}}, " for i in range(12_000)))),
]:
    try:
        print(apply_reply(parent, reply, "python").code.split()[-1])
    except EditError as error:
        print("indented so far" in str(error))
""")
    assert outcomes.split() == ["True", "True", "z", "a11999,"]


PIECES = [
    *[
        "@@",
        "~~~",
        "<CODE>",
        "</CODE>",
        "",
        "\tgap = 1",
        "\f",
        "\0",
        "\ud800",
        "x = (",
        "); y = (",
        ")",
        "x = \\",
        '"""',
    ],
    *[
        "# ... the rest is unchanged ...",
        "*** Begin Patch",
        "*** End Patch",
        "y = 1  # EVOLVE-BLOCK-END",
        "/*",
        "K[0] = 1",
    ],
    *["@run", "class scale: pass", "from a import *", "import os.path", "global y", "K = solve(1)", "#include <a>"],
    *["<<<<<<< SEARCH", "=======", ">>>>>>> REPLACE", "```", "```python", "```diff", "+x", "-x", "}", "x = 1"],
    *(PARENT + INNER + TWO + C).splitlines(),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("\n".join)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.sampled_from([PARENT, INNER, TWO, C]), TEXTS, st.data())
def test_no_reply_changes_fixed_text_or_raises_anything_else(parent, text, data):
    lines = parent.splitlines()
    start = data.draw(st.integers(0, len(lines)))
    end = data.draw(st.integers(start, len(lines)))
    child = "\n".join([*lines[:start], text, *lines[end:]])
    forms = [text, fence(text), fence(child), fence(unmarked(child)), patch("\n".join(lines[start:end]), text)]
    reply = "".join(data.draw(st.lists(st.sampled_from(forms), min_size=1, max_size=2)))
    try:
        edit = apply_reply(parent, reply, "c" if parent is C else "python")
    except EditError:
        return
    assert fixed(edit.code) == fixed(parent)
