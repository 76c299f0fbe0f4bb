"""Histories on disk, commands run in this process, and values to fuzz with."""

import json

from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from evolog.engine.errors import InputError
from evolog.engine.exchange.histories.importing import import_runs
from evolog.tui.cli import main

quick = settings(
    derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck), database=None
)
few = settings(quick, max_examples=6)
"""For examples that each make a log or two."""


def line(number, parent=None, score=1.0, run="a", **more):
    return {"run": run, "id": number, "parent": parent, "score": score} | more


def jsonl(lines):
    return "".join(json.dumps(each) + "\n" for each in lines)


def write_history(path, lines):
    path.write_text(jsonl(lines), encoding="utf-8")
    return path


def command(*arguments, db, expect=0):
    result = CliRunner().invoke(main, [*map(str, arguments), "--db", str(db)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result


def command_json(*arguments, db):
    return json.loads(command(*arguments, "--json", db=db).stdout)


def anything(keys, words=()):
    """Any JSON as Python writes it, leaning to the keys and words that a reader looks for."""
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
    return st.recursive(
        leaves | st.sampled_from([*words, "\ud800", "\0", 10**400]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(keys), inner, max_size=3),
        max_leaves=4,
    )


def assert_refused_or_round_trips(source):
    """What is imported can be shown, is known the next time, and survives an export."""
    first, second, copy = (source.with_name(name) for name in ("first.db", "second.db", "copy.jsonl"))
    try:
        runs = import_runs(source, first).runs
    except InputError:
        assert not first.exists()
        return
    assert not any(each.added for each in import_runs(source, first).runs)
    command("show", db=first)
    command("export", "-o", copy, db=first)
    command("import", copy, db=second)
    assert command("export", db=second).stdout == copy.read_text()
    assert command_json("show", db=second)["best_score"] == runs[-1].best_score
