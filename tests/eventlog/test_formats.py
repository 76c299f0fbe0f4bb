"""A log that evolog 0.1.0 wrote must open, whole, in every later version. Never make it again: add another."""

import gzip
from pathlib import Path

import pytest

import evolog
from evolog.eventlog.reader import Log
from evolog.eventlog.verify import verify


@pytest.fixture
def old(db):
    """A run with a scripted model, a fork of it, and an imported run."""
    db.write_bytes(gzip.decompress(Path(__file__).with_name("format-1.sqlite.gz").read_bytes()))
    return db


def test_format_1_reads_whole(old):
    with Log(old) as log:
        found = verify(log)
    assert (found.problems, found.events, found.head) == ([], 331, "06d7051b5726011a34223376da7b7550")
    with evolog.History(old) as history:
        for name, candidates, best in (("first", 13, 2.585), ("second", 17, 3.065), ("brought", 2, 2)):
            summary = history.summary(name)
            assert (summary.candidates, summary.best_score) == (candidates, pytest.approx(best))
            assert history.sql("SELECT best_score FROM runs WHERE run = ?", [name]) == [
                {"best_score": summary.best_score}
            ]
            assert history.best(name).score == summary.best_score
        assert history.sql("SELECT count(*) AS calls, sum(length(prompt)) AS characters FROM model_calls") == [
            {"calls": 29, "characters": 34189}
        ]


def test_a_run_of_format_1_goes_on(old):
    assert evolog.resume("first", db=old, model="mutate", budget=15).proposed == 15
    with Log(old) as log:
        assert verify(log).problems == []
