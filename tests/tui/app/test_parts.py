"""The tree's rows, the plot's scale and the file of saved queries."""

import os
import sqlite3
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.engine.errors import InputError
from evolog.tui.app.data import saved_queries
from evolog.tui.app.data.outline import ROOT, Trunk, outline
from evolog.tui.app.data.saved_queries import save_query, user_file, user_queries
from evolog.tui.app.widgets import lines
from evolog.tui.app.widgets.canvas import Canvas


def tree(parents, best):
    candidates, children = [], {}
    for number, parent in enumerate(parents):
        depth = 0 if parent == ROOT else candidates[parent].depth + 1
        candidates.append(SimpleNamespace(id=number, parents=() if parent == ROOT else (parent,), depth=depth))
        children.setdefault(parent, []).append(number)
    return SimpleNamespace(candidates=candidates, children=children, best=candidates[best])


def test_the_best_lineage_runs_straight_down():
    rows = outline(tree([ROOT, 0, 0, 1, 2, 2, 0, 3], best=4), Trunk(), [3, 5, 7])
    drawn = [f"{row.prefix}{row.candidate}{'*' * row.trunk}{'+' * row.folded}" for row in rows]
    assert drawn == ["0*+", "├─1", "│ 3", "│ 7", "2*", "├─5", "4*"]


def test_a_lineage_of_5000_folds_into_a_few_rows():
    rows = outline(tree([ROOT, *range(5000)], best=5000), Trunk(), [])
    assert [(row.candidate, len(row.chain)) for row in rows] == [(0, 0), (4998, 4998), (4999, 0), (5000, 0)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=40), st.data())
def test_every_wanted_candidate_is_shown_once_below_its_ancestors(steps, data):
    parents = [max(ROOT, number - step) for number, step in enumerate(steps)]
    numbers = st.integers(0, len(parents) - 1)
    wanted, run = data.draw(st.sets(numbers)), tree(parents, data.draw(numbers))
    trunk = Trunk()
    trunk.follow(tree(parents, data.draw(numbers)))
    rows = outline(run, trunk, wanted)
    assert rows == outline(run, Trunk(), wanted)
    order = [each for row in rows for each in row.chain or [row.candidate] if each != ROOT]
    assert len(order) == len(set(order)) and wanted <= {row.candidate for row in rows if not row.chain}
    assert all(parents[each] == ROOT or parents[each] in order[:index] for index, each in enumerate(order))
    for row in rows:
        hidden = set(run.children.get(row.candidate, ())) - set(order)
        assert row.chain or row.folded == len(hidden)


def test_dots_land_in_their_corners():
    canvas = Canvas(2, 2)
    canvas.dots([0, 1, 1.5], [0, 1, 0.5])
    assert [row.plain for row in canvas.lines()] == [" ⠈", "⡀ "]


@pytest.mark.parametrize(
    "odd", [str, lambda clean: "\ufeff" + clean.replace("\n", "\r\n\r\n"), lambda clean: clean[:-2]]
)
def test_saved_queries_read_alike_however_the_file_was_saved(odd):
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_bytes(odd("-- Größe\nSELECT ';';\n-- Two\nSELECT 2;\n").encode())
    save_query("Three", "SELECT 3 -- a remark")
    found = {title: sql.rstrip(";\n") for title, sql in user_queries().items()}
    assert found == {"Größe": "SELECT ';'", "Two": "SELECT 2", "Three": "SELECT 3 -- a remark"}


def test_a_title_is_the_comment_nearest_to_its_statement():
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_text(
        "-- My queries\n\n-- One\n-- Slow.\nSELECT 1; -- it's done\n"
        "-- Old\n-- SELECT 0;\n\n  --- Two ---\nSELECT /* ; */ 2;;\nSELECT  3\n"
    )
    assert user_queries() == {
        "One": "-- Slow.\nSELECT 1; -- it's done",
        "Two": "SELECT /* ; */ 2;",
        "SELECT 3": "SELECT  3",
    }


@pytest.mark.parametrize("sql", ["SELECT 'a", "", "-- nothing", "SELECT 1; SELECT 2"])
def test_a_query_that_would_harm_the_others_is_not_saved(sql):
    save_query("Good", "SELECT 1;")
    with pytest.raises(InputError):
        save_query("Bad", sql)
    assert user_queries() == {"Good": "SELECT 1;"}


@settings(derandomize=True, max_examples=int(os.environ.get("EXAMPLES", "60")), deadline=None, database=None)
@given(st.lists(st.sampled_from([*"'\"`[];\n \r\u2028x-", "--", "/*", "*/", "SELECT 1"])).map("".join))
def test_statements_end_where_sqlite_says_that_they_do(content):
    *ended, last = saved_queries._STATEMENT.findall(f"x{content}")
    assert all(sqlite3.complete_statement(each) for each in ended)
    assert all(len(_endings(each)) <= 1 for each in (*ended, last))
    assert all(title and body for title, body in saved_queries._parsed(content).items())


def _endings(statement):
    """The parts of it that a semicolon of its own ends, which one in a remark does not."""
    heads = [statement[: at + 1] for at, each in enumerate(statement) if each == ";"]
    return {head for head in heads if sqlite3.complete_statement(head) and not sqlite3.complete_statement(head[:-1])}


def test_a_file_of_queries_in_utf_16_is_refused():
    save_query("one", "SELECT 1")
    for encoding in ("utf-16", "utf-16-le"):
        user_file().write_text("-- One\nSELECT 1;\n", encoding=encoding)
        with pytest.raises(InputError, match="UTF-8"):
            user_queries()


def test_a_text_past_the_limit_says_how_much_is_left_out(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINES", 3)
    five = "a = 1\nb = 2\nc = 3\nd = 4\ne = 5\n"
    for shown in (lines.plain(five), lines.code(five), lines.diff("z = 0\n", five[6:])):
        assert len(shown) == 4 and shown[-1].plain.startswith("… and 2 more lines.")
    monkeypatch.setattr(lines, "MAX_CHARACTERS", 10)
    assert lines.plain("x" * 15)[-1].plain.startswith("… and 5 more characters.")
    assert [each.plain for each in lines.plain("a\nb\nc\n")] == ["a", "b", "c"]
