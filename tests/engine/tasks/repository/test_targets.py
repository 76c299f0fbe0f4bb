"""A target is cut out of its file and spliced back, and nothing else in the file changes."""

import subprocess
import textwrap
from pathlib import Path
from random import Random

import pytest

from evolog.engine.errors import InputError
from evolog.engine.programs.bundle import BundleError
from evolog.engine.reports.patch import unified_diff
from evolog.engine.tasks.repository.style import read_lines
from evolog.engine.tasks.repository.syntax import Source
from evolog.engine.tasks.repository.targets import editable_text, edited_files, group_targets

FILE = '''\
"""Text."""

import os
import sys
from math import ceil

LIMIT = 80


def other(text):
    return sorted(text), os.sep


# Wraps.
def wrap(text, width=LIMIT):
    """Break it into lines."""
    count = ceil(len(text) / width)
    return [text[i * width : (i + 1) * width] for i in range(count)]


class Page(dict):
    def __init__(self):
        self.lines = []

    @property
    def size(self):
        return len(self.lines)

    @size.setter
    def size(self, value):
        del self.lines[value:]


print(sys.argv)
'''
OLD = "    count = ceil(len(text) / width)\n"
NEW = "    count = -(-len(text) // width)\n"


def spliced(candidate, name="wrap", file=FILE):
    content = file if isinstance(file, bytes) else file.encode()
    result = edited_files({"m.py": [name] if name else []}, {"m.py": content}, {"m.py": candidate})["m.py"]
    return result if isinstance(file, bytes) else result.decode()


def test_an_excerpt_is_the_target_and_the_imports_that_it_uses():
    text = editable_text("m.py", FILE.encode(), ["wrap"])
    assert text == "from math import ceil\n\n\n" + FILE[FILE.index("def wrap") : FILE.index("\n\nclass")]
    method = editable_text("m.py", FILE.encode(), ["Page.size"])
    assert method == "class Page(dict):\n    @property\n    def size(self):\n        return len(self.lines)\n"


@pytest.mark.parametrize("name", ["wrap", ""])
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("    ", "  ").rstrip().encode(),
        lambda text: text.replace("import os\n", "import os  \r\n\f\n").encode(),
        lambda text: f"# coding: latin-1\n# caf\xe9\n{text}".encode("latin-1"),
    ],
)
def test_a_file_keeps_its_style_and_git_takes_the_patch(save, name, tmp_path):
    before, after = save(FILE), save(FILE.replace(OLD, NEW))
    text = editable_text("m.py", before, [name] if name else [])
    candidate = text.replace("ceil(len(text) / width)", "-(-len(text) // width)").expandtabs(4)
    assert spliced(candidate, name, before) == after
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (folder := tmp_path / "sub folder").mkdir()
    (folder / "é m.py").write_bytes(before)
    subprocess.run(["git", "apply"], cwd=folder, input=unified_diff({"é m.py": (before, after)}), check=True)
    assert (folder / "é m.py").read_bytes() == after


def test_imports_and_helpers_go_where_a_person_would_put_them():
    candidate = """\
import re, json
from typing import List

# Any text.
_ANY = re.S

def _unused(): pass

def _pattern(width):
  return re.compile(".{1,%d}" % width, _ANY)

def wrap(text, width=LIMIT):
  return _pattern(width).findall(text)

if __name__ == "__main__":
  print(wrap("x"))
"""
    helpers = '# Any text.\n_ANY = re.S\n\n\ndef _pattern(width):\n    return re.compile(".{1,%d}" % width, _ANY)\n\n\n'
    expected = FILE.replace("import sys", "import re\nimport sys").replace("# Wraps.", f"{helpers}# Wraps.")
    body = FILE[FILE.index(OLD) : FILE.index("\n\nclass")]
    assert spliced(candidate) == expected.replace(body, "    return _pattern(width).findall(text)\n")


@pytest.mark.parametrize("header, margin", [("", ""), ("", "    "), ("class Page:\n", "    ")])
def test_a_method_may_come_with_or_without_its_class(header, margin):
    candidate = header + textwrap.indent("@property\ndef size(self):\n    return self.lines.__len__()\n", margin)
    assert spliced(candidate, "Page.size") == FILE.replace("len(self.lines)", "self.lines.__len__()")


def test_a_string_keeps_its_value_when_the_code_around_it_moves():
    result = spliced('def size(self):\n    return """a\nb"""\n', "Page.size")
    assert '    def size(self):\n        return """a\nb"""\n' in result


def test_the_whole_file_is_a_candidate_too():
    assert spliced(FILE.replace(OLD, NEW)) == FILE.replace(OLD, NEW)


@pytest.mark.parametrize(
    "extra, name",
    [
        ("def other(text): return 1", "other"),
        ("LIMIT = 1", "LIMIT"),
        ("def sorted(x): return x", "sorted"),
        ("os.sep = ''", "os"),
        ("class Page: pass", "Page"),
        ("from math import floor as ceil", "ceil"),
        ("def __getattr__(name): pass", "__getattr__"),
    ],
)
def test_nothing_else_may_change(extra, name):
    with pytest.raises(BundleError, match=f"changes `{name}`"):
        spliced(f"{extra}\n" + editable_text("m.py", FILE.encode(), ["wrap"]))


@pytest.mark.parametrize(
    "candidate, problem", [("def wrap(:\n", "SyntaxError on line 1"), ("x = 1\n", "still define `wrap`")]
)
def test_a_broken_candidate_is_told_why(candidate, problem):
    with pytest.raises(BundleError, match=problem):
        spliced(candidate)


@pytest.mark.parametrize(
    "file, content, name, advice",
    [
        ("m.py", FILE, "warp", "Did you mean 'wrap'"),
        ("m.py", FILE, "size", "m.py::Page.size"),
        ("m.py", "def f(:", "f", "cannot parse line 1"),
        ("m.c", "int f();", "f", "--edit m.c"),
        ("m.py", "f\0", "f", "not text"),
    ],
)
def test_a_wrong_target_gets_advice(file, content, name, advice):
    with pytest.raises(InputError, match=advice):
        editable_text(file, content.encode(), [name])


def test_a_target_within_another_is_dropped():
    given = ["a.py::C.f", "a.py::C", "a.py::g", "b.py::f", "b.py", "a.py::g"]
    assert group_targets(given) == {"a.py": ["C", "g"], "b.py": []}


@pytest.mark.parametrize("module", ["textwrap", "shlex", "fractions", "contextlib", "heapq", "gettext"])
def test_an_unchanged_excerpt_gives_real_files_back_byte_for_byte(module):
    content, rng = Path(__import__(module).__file__).read_bytes(), Random(module)
    source = Source(read_lines(content))
    names = [name for name in source.names() if source.find(name)]
    for count in (1, 1, 2, 5):
        targets = group_targets([f"m.py::{name}" for name in rng.sample(names, count)])
        text = editable_text("m.py", content, targets["m.py"])
        assert edited_files(targets, {"m.py": content}, {"m.py": text}) == {"m.py": content}, targets
