"""The manual keeps up with the product."""

import re
import runpy
from pathlib import Path

import pytest

import evolog
from evolog.eventlog.events import EVENT_TYPES
from evolog.eventlog.writer import Writer

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = {path: path.read_text() for path in [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]}


def page(name):
    return PAGES[ROOT / "docs" / name]


def anchors(text):
    return [re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in re.findall(r"^#+ (.*)", text, re.M)]


def test_the_reference_is_not_stale():
    reference = runpy.run_path(str(Path(__file__).with_name("reference.py")))
    assert {found[2] for text in PAGES.values() for found in reference["GENERATED"].finditer(text)} == {
        *reference["PARTS"]
    }
    for text in PAGES.values():
        assert text == reference["regenerated"](text), "Run `python tests/docs/reference.py`."


def test_the_logs_page_has_every_view_column_and_event(db):
    with Writer(db) as log:
        for (view,) in log.rows("SELECT name FROM sqlite_master WHERE type = 'view'"):
            columns = ", ".join(f"`{name}`" for (name,) in log.rows("SELECT name FROM pragma_table_info(?)", [view]))
            assert re.search(rf"^\| `{view}` \|.*\| {columns} \|$", page("log.md"), re.M), view
    families = {re.sub("^(gene|study)_.*", r"\1_…", name) for name in EVENT_TYPES}
    assert [name for name in families if f"`{name}`" not in page("log.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[path]):
        linked = (path.parent / target).resolve() if target else path
        assert linked.exists() and (not anchor or anchor in anchors(PAGES[linked])), f"{target}#{anchor}"
    assert path.parent == ROOT or f"(docs/{path.name})" in PAGES[README]


def test_the_pages_that_the_source_names_exist():
    sources = [
        path for part in ("analysis", "engine", "eventlog", "sandbox", "tui") for path in (ROOT / part).rglob("*.py")
    ]
    named = {name for path in sources for name in re.findall(r"docs/[a-z-]+\.md", path.read_text())}
    assert named and [name for name in named if ROOT / name not in PAGES] == []


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page("python.md"), re.S)[1].replace("budget=200", "budget=5"), {})
    printed = capsys.readouterr().out
    assert printed.startswith("finished 2.")
    assert "def pack" in printed
    assert [name for name in evolog.__all__ if name not in page("python.md")] == []
    assert all(getattr(evolog, name).__name__ == name for name in evolog.__all__)
