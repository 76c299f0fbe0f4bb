import gzip
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolog.engine.errors import InputError
from evolog.engine.exchange.histories.jsonl import history_objects, read_history
from evolog.engine.exchange.histories.model import Details
from evolog.engine.policies.registry import BUILT_IN, SEARCH_METHODS
from support.histories import (
    anything,
    assert_refused_or_round_trips,
    command,
    command_json,
    jsonl,
    line,
    quick,
    write_history,
)
from support.runs import assert_sound, column, rows

CONSTANT = {"task": "t", "generator": "g", "search": "theirs", "direction": "minimize", "max_score": 0}
LINES = [
    line("x", None, 3, cases=[2, 4], code="é = 3\n", **CONSTANT),
    line(0, None, 5, run="b"),
    line("y", "x", None, cases=None, code="boom\n"),
    line("z", "y", 1.5, cases=[1, 2], code="é = 1.5\n", **CONSTANT),
    line(1, 0, 7, run="b"),
    line("w", None, 1.5),
]
TEXT = jsonl(LINES).replace("\\u00e9", "é")


@pytest.fixture
def history(tmp_path):
    return write_history(tmp_path / "h.jsonl", LINES)


def events(db):
    return rows(db, "SELECT seq, hash FROM events")


def test_an_imported_run_is_an_ordinary_run(history, db):
    command("import", history, db=db)
    assert rows(db, "SELECT run, task, search, status, best_score, best_candidate, direction FROM runs") == [
        ("a", "t", "theirs", "finished", 1.5, 2, "minimize"),
        ("b", "unnamed", "unknown", "finished", 7, 1, "maximize"),
    ]
    chosen = "candidate, json_extract(tags, '$.source_id'), parent, operator, model, status, score, code"
    assert rows(db, f"SELECT {chosen} FROM candidates WHERE run = 'a' ORDER BY 1") == [
        (0, "x", None, "initial", "g", "scored", 3, "é = 3\n"),
        (1, "y", 0, "improve", "g", "invalid", None, "boom\n"),
        (2, "z", 1, "improve", "g", "scored", 1.5, "é = 1.5\n"),
        (3, "w", None, "draft", "g", "scored", 1.5, None),
    ]
    assert command_json("show", "a", 2, db=db)["evaluations"][0]["cases"] == [1, 2]
    assert command_json("show", "a", db=db)["best_score"] == 1.5
    assert command("best", "a", db=db).stdout == "é = 1.5\n"
    assert "imported" in command("replay", "a", "--check", db=db).stdout
    assert "imported" in command("resume", "a", "--budget", 9, db=db, expect=2).stderr
    assert_sound(db)


def test_a_search_label_may_be_the_name_of_any_built_in_method(tmp_path, db):
    steps = [(0, None, 1), (1, 0, None), (2, 1, 3), (3, None, -2)]
    lines = [line(*step, run=name, search=name) for name in SEARCH_METHODS for step in steps]
    command("import", write_history(tmp_path / "h", lines), db=db)
    assert {command_json("show", name, db=db)["best_score"] for name in SEARCH_METHODS} == {3}


def test_a_long_import_has_snapshots_that_change_no_answer(tmp_path, db):
    command("import", write_history(tmp_path / "h", [line(n, score=n) for n in range(500)]), db=db)
    assert column(db, "SELECT DISTINCT run FROM snapshots") == ["a"]
    assert command_json("show", db=db)["best_score"] == 499


def test_best_says_so_where_there_is_no_code(history, db, tmp_path):
    command("import", history, db=db)
    assert "without the code of candidate 1" in command("best", "b", db=db, expect=1).stderr
    command("best", "b", "-o", tmp_path / "best.py", db=db, expect=1)
    assert not (tmp_path / "best.py").exists()
    assert [(each["score"], each["code"]) for each in command_json("best", "b", "--top", 5, db=db)] == [
        (7, None),
        (5, None),
    ]


def test_runs_share_a_fingerprint_by_task_and_unnamed_ones_by_file(tmp_path, db):
    first = [line(0, run="a", task="t"), line(0, run="b", task="u"), line(0, run="c"), line(0, score=2, run="d")]
    command("import", write_history(tmp_path / "1", first), db=db)
    command("import", write_history(tmp_path / "2", [line(0, run="e", task="t"), line(0, score=3, run="f")]), db=db)
    command("import", write_history(tmp_path / "3", [line(0)]), "--name", "g", "--task", "u", db=db)
    groups = column(db, "SELECT group_concat(run, '') FROM runs GROUP BY fingerprint")
    assert sorted("".join(sorted(each)) for each in groups) == ["ae", "bg", "cd", "f"]


SAVED = {
    "gzip": gzip.compress(TEXT.encode()),
    "crlf and bom": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": TEXT.replace("\n", "\r").encode(),
    "blank rows": ("\n \t\n" + TEXT.replace("\n", "\n\n")).encode(),
    "no last line end": TEXT.strip().encode(),
    "joined files": b"".join(gzip.compress(each.encode("utf-8-sig")) for each in TEXT.splitlines(True)),
    "letter case": TEXT.replace('"direction": "minimize"', '"Direction": "Minimise"').replace('"id"', '"ID"').encode(),
    "whole floats": TEXT.replace('"parent": 0', '"parent": 0.0').replace('"parent": null', '"parent": NaN').encode(),
    "quoted number": TEXT.replace('"parent": 0', '"parent": "0"').encode(),
    "padded name": TEXT.replace('"run": "a"', '"run": "a "', 1).encode(),
    "nan": TEXT.replace('"score": null', '"score": NaN').encode(),
    "overflow": TEXT.replace('"score": null', '"score": -1e999').encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_history_reads_the_same_however_it_was_saved(form, history, tmp_path):
    (saved := tmp_path / "mes données #1?.txt").write_bytes(SAVED[form])
    assert read_history(saved) == read_history(history)


def test_odd_paths_and_broken_characters_import_once(tmp_path, db):
    path = write_history(tmp_path / os.fsdecode(b"caf\xe9 %20.jsonl"), [line("\ud800", code="a\udc00\u2028b")])
    assert [command_json("import", path, db=db)["runs"][0]["added"] for _ in range(2)] == [True, False]
    assert column(db, "SELECT code FROM candidates") == ["a?\u2028b"]


def test_importing_twice_adds_nothing_and_another_run_gets_a_suffix(history, db, tmp_path):
    command("import", history, db=db)
    before = events(db)
    assert "Nothing was added" in command("import", history, db=db).stdout
    assert events(db) == before
    other = write_history(tmp_path / "other", [line(0, score=9), line(0, score=9, run="a-2"), *LINES[1::3]])
    assert "named 'a' already, so this one is 'a-3'" in command("import", other, db=db).stdout
    assert column(db, "SELECT run FROM runs ORDER BY seq") == ["a", "b", "a-3", "a-2"]
    again = command_json("import", other, db=db)["runs"]
    assert [(each["run"], each["added"]) for each in again] == [("a-3", False), ("a-2", False), ("b", False)]


BAD = [
    ('{"run": "a", "id": 1', "not JSON"),
    ("[1, 2]", "not a whole JSON object"),
    ('{"run": "a", "id": 1, "parent": 0}', "lacks `score`"),
    (line(0), "id 0 already, on line 1"),
    (line(1, 2), "`parent`, 2, is not the id of an earlier line"),
    (line(1, 1), "`parent`, 1, is not"),
    (line(1, 0, run="b"), "earlier line of run 'b'. Run 'a' has that id"),
    (line(None), "`id` must be"),
    (line(True), "`id` must be"),
    (line(1, run="\x1b[2J"), "`run` must be printable"),
    (line(1, score="0,5"), '`score` is the text "0,5"'),
    (line(1, score=True), "score"),
    (line(1, score=10**400), "score"),
    (line(1, cases=[1]), "`cases` is 1 here and 2 on line 1"),
    (line(1, cases=[1, "x"]), "cases[1]"),
    (line(1, code=5), "code"),
    (line(1, task="u"), '`task` is "u" here and "t" on line 1'),
    (line(1, generator="g" * 10_001), "more than 10,000 characters"),
    (line(1, direction="up"), "maximize or minimize"),
    (line(1, max_score="high"), "max_score"),
    (line(1, evolog={"mates": [7]}), "`mates`, 7"),
    (line(0, run="b", evolog={"programs": ["../x.py"]}), "plain path"),
    ('{"x": ' + "[" * 100_000, "nested too deeply"),
    ('{"run": "caf\udce9"}', "not UTF-8"),
]


@pytest.mark.parametrize(("bad", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_bad_line_is_named_and_makes_no_log(bad, cause, tmp_path):
    text = jsonl([line(0, cases=[1, 1], task="t")]) + "\n" + (bad if isinstance(bad, str) else json.dumps(bad))
    (path := tmp_path / "h").write_bytes(text.encode(errors="surrogateescape"))
    message = command("import", path, db=tmp_path / "new.db", expect=2).stderr
    assert "line 3" in message
    assert cause in message
    assert list(tmp_path.iterdir()) == [path]


def test_a_bad_line_leaves_a_log_unchanged(history, db, tmp_path):
    command("import", history, db=db)
    before = events(db)
    command("import", write_history(tmp_path / "bad", [line(0, run="c"), line(1, 5, run="d")]), db=db, expect=2)
    assert events(db) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [(gzip.compress(TEXT.encode())[:-9], "incomplete gzip"), (b"\n", "is empty"), (TEXT.encode("utf-16"), "not UTF-8")],
    ids=range(3),
)
def test_a_file_that_will_not_do_is_refused(content, cause, tmp_path):
    (path := tmp_path / "h").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_history(path)


def test_fields_that_are_left_out_are_named(tmp_path, db):
    assert (
        "left out: driection"
        in command("import", write_history(tmp_path / "h", [line(0, driection="min")]), db=db).stdout
    )


numbers = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def histories(draw):
    ids = draw(st.lists(st.integers(-9, 2**62) | st.text(min_size=1), min_size=1, max_size=8, unique_by=str))
    earlier, lines = {"a": [None], "b": [None]}, []
    for each in ids:
        run = draw(st.sampled_from("ab"))
        optional = {"code": st.text(), "cases": st.lists(st.none() | numbers, min_size=2, max_size=2)}
        more = draw(st.fixed_dictionaries({}, optional=optional))
        lines.append(line(each, draw(st.sampled_from(earlier[run])), draw(st.none() | numbers), run, **more))
        earlier[run] = [*earlier[run], each]
    return lines


@quick
@given(lines=histories(), ending=st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_what_is_read_is_written_back(lines, ending, tmp_path):
    (path := tmp_path / "h").write_bytes(ending.join(json.dumps(each, ensure_ascii=False) for each in lines).encode())
    written = [
        each for run in sorted(read_history(path).runs, key=lambda run: run.name) for each in history_objects(run)
    ]
    assert json.loads(json.dumps(written)) == sorted(lines, key=lambda each: each["run"])


DETAILS = (*Details.__struct_fields__, "programs", "self_reported", "island")
FIELDS = st.sampled_from([*LINES[0], "evolog", "evolog", "evolog"])
VALUES = anything(DETAILS, words=(*BUILT_IN, "x", "initial", "debug", "crossover", "duplicate", "scored", "mutate"))


@quick
@given(changes=st.lists(st.dictionaries(FIELDS, VALUES, max_size=1), min_size=2, max_size=2))
def test_any_value_in_any_field_is_imported_soundly_or_refused(changes, tmp_path_factory):
    lines = [line("x", code="x = 1") | changes[0], line("y", "x", 2, code="x = 2") | changes[1]]
    assert_refused_or_round_trips(write_history(tmp_path_factory.mktemp("fuzz") / "h", lines))
