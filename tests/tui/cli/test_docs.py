"""The manual keeps up with the product."""

import re
from pathlib import Path

import click
import pytest

import evolog
from evolog.engine.settings import Settings
from evolog.eventlog.events import EVENT_TYPES
from evolog.eventlog.writer import Writer
from evolog.tui.cli import COMMANDS, main

ROOT = Path(__file__).parents[3]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
MANUAL = "\n".join(PAGES.values())


def page(name):
    return PAGES[ROOT / "docs" / name]


def options_of(command):
    inner = command.commands.values() if isinstance(command, click.Group) else ()
    own = [max(each.opts + each.secondary_opts, key=len) if "-o" not in each.opts else "-o" for each in command.params]
    return {name for name in own if name.startswith("-")}.union(*map(options_of, inner))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    assert re.search(rf"`{name}\b", page("commands.md"))
    options = options_of(main.get_command(click.Context(main), name))
    assert [option for option in options if not re.search(rf"{option}\b", MANUAL)] == []


def test_every_setting_is_documented():
    settings = set(Settings.__struct_fields__) - {"model", "per_model", "options"}
    assert [name for name in settings if f"`{name}`" not in page("settings.md")] == []


def test_the_logs_page_has_every_view_column_event_and_query(db):
    with Writer(db) as log:
        for (view,) in log.rows("SELECT name FROM sqlite_master WHERE type = 'view'"):
            columns = ", ".join(f"`{name}`" for (name,) in log.rows("SELECT name FROM pragma_table_info(?)", [view]))
            assert re.search(rf"^\| `{view}` \|.*\| {columns} \|$", page("log.md"), re.M), view
    families = {re.sub("^(gene|study)_.*", r"\1_…", name) for name in EVENT_TYPES}
    assert [name for name in families if f"`{name}`" not in page("log.md")] == []
    assert (ROOT / "eventlog" / "queries.sql").read_text() in page("log.md")


def test_every_link_leads_somewhere_and_the_readme_leads_to_every_page():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), f"{path.name} links to {target}"
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.M)
            assert not anchor or anchor in [
                re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings
            ]
        assert path.name == "README.md" or f"(docs/{path.name})" in PAGES[ROOT / "README.md"]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page("python.md"), re.S)[1].replace("budget=200", "budget=5"), {})
    printed = capsys.readouterr().out
    assert printed.startswith("finished 2.")
    assert "def pack" in printed
    assert [name for name in evolog.__all__ if name not in page("python.md")] == []
    assert all(getattr(evolog, name).__name__ == name for name in evolog.__all__)
