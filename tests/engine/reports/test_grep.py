import os
from random import Random

import pytest

import evolog
from evolog.engine.reports.grep import grep
from evolog.eventlog import text_index
from evolog.eventlog.reader import Log
from support.histories import command, command_json, line, write_history
from support.landscapes import recital, unless_negative, world
from support.runs import column


def found(db, *arguments):
    return [(each["run"], each["candidate"], each["where"]) for each in command_json("grep", *arguments, db=db)]


@pytest.fixture
def two_runs(db):
    world(unless_negative, recital(2.25, -7.125)).run(db, "a", budget=2, search="greedy")
    world(unless_negative, recital(-7.125, 3.5)).run(db, "b", budget=1, search="greedy")
    return db


def test_it_searches_each_kind_of_text_in_every_run_or_in_one(two_runs):
    places = ("reply", "program", "feedback")
    in_a, in_b = ([(run, candidate, place) for place in places] for run, candidate in (("a", 2), ("b", 1)))
    assert found(two_runs, "7.125") == in_a + in_b and found(two_runs, "7.125", "b") == in_b
    assert found(two_runs, "PLAN 2") == [] and found(two_runs, "PLAN 2", "-i") == [("a", 2, "reply"), ("a", 2, "plan")]
    assert command_json("grep", "= 2.2", db=two_runs)[0] == {
        "run": "a",
        "candidate": 1,
        "where": "reply",
        "line": "x = 2.25",
        "line_number": 3,
    }
    with evolog.History(two_runs) as history:
        assert [each.where for each in history.grep("-7.125", "a")] == list(places)
    (before,) = column(two_runs, "SELECT seq FROM runs WHERE run = 'b'")
    with Log(two_runs, until=before) as log:
        assert {each.run for each in grep(log, "7.125")} == {"a"}


def test_the_index_is_private_follows_the_log_and_leaves_it_alone(two_runs):
    index, before = two_runs.with_name("evolog.db-index"), two_runs.read_bytes()
    assert found(two_runs, "3.5") == []
    assert index.stat().st_mode & 0o777 == 0o600 and two_runs.read_bytes() == before
    world(unless_negative, recital(3.5)).resume(two_runs, "b", budget=2)
    right = [("b", 2, "reply"), ("b", 2, "program")]
    assert found(two_runs, "3.5") == right
    world(unless_negative, recital(8.75)).run(other := two_runs.with_name("other.db"), "c", budget=1)
    found(other, "8.75")
    for wrong in (other.with_name("other.db-index").read_bytes(), index.read_bytes()[:9000], b"no database" * 99):
        index.write_bytes(wrong)
        assert found(two_runs, "3.5") == right and index.read_bytes() != wrong


def test_a_read_only_log_is_searched_without_an_index(two_runs, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and os.path.exists(path))  # noqa: PTH110
    assert len(found(two_runs, "7.125")) == 6 and not two_runs.with_name("evolog.db-index").exists()


def test_the_index_finds_what_plain_search_finds(db, tmp_path):
    rng, codes = Random(0), []
    words = ['"q"', "a*b", "%_", "OR", "Straße", "İı", "x = 1", "\t", "\0", "\r", "漢字語", "(", "\x1b[31m"]
    lines = []
    for number in range(40):
        parent = rng.randrange(number) if number else None
        kept = [each for each in codes[parent].split("\n") if rng.random() < 0.8] if number else []
        kept.insert(rng.randint(0, len(kept)), " ".join(rng.sample(words, 3)))
        codes.append("\n".join(kept))
        lines.append(line(number, parent, code=codes[-1]))
    command("import", write_history(tmp_path / "h", lines), db=db)
    with Log(db) as log:
        for _ in range(150):
            code = rng.choice(codes)
            text = code[(start := rng.randrange(len(code))) : start + rng.randint(1, 25)]
            if text.strip() and "\r" not in text:
                holders = {number for number, each in enumerate(codes) if text in each.replace("\r\n", "\n")}
                assert {each.candidate for each in grep(log, text)} == holders, text
        assert text_index.shortlist(log, "a*b", lambda document: True)
    assert "\x1b" not in command("grep", "[31m", db=db).stdout
