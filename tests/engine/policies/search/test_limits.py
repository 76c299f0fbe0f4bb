"""What models and tasks may send to the search: its limits, and answers of any shape."""

import difflib
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evolog
from evolog.engine.errors import InputError
from evolog.engine.policies.allocation.experiences import parse_edits
from evolog.engine.policies.allocation.questions import parse_strategy, parse_vote
from evolog.engine.policies.search.adaevolve.tactics import read_advice
from evolog.engine.policies.search.evox.rewriting import read_cues
from evolog.engine.policies.search.evox.strategies import InvalidStrategy, read_strategy
from evolog.engine.prompts import sections, templates
from evolog.engine.prompts.diffs import unified_diff
from evolog.engine.tasks.contract import Outcome
from evolog.eventlog.events import Task
from support.capped import capped
from support.landscapes import world

TEXT = st.text(st.characters(), max_size=4)
KEYS = st.sampled_from(["idea", "IDEA", "cautions", "op", "id", "statement", "status", "support", "against"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.sampled_from(["ADD", "7", "1e999", 2**64])
OBJECTS = st.dictionaries(KEYS | TEXT, LEAVES | st.lists(LEAVES, max_size=2), max_size=3)
WORDS = st.sampled_from(
    [*'{}[]",: *\n\r\0', "```", "```python\n", "def select(", "REFINE:", "## Diverge\n", "DISCARD", "Choice: ", '"op"']
)
ANSWERS = st.lists(
    WORDS
    | st.text(max_size=4)
    | OBJECTS.map(json.dumps)
    | OBJECTS.map(lambda more: json.dumps({"op": "ADD", "id": "a", "idea": "b"} | more)),
    max_size=8,
).map("".join)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(ANSWERS)
def test_whatever_is_read_from_an_answer_can_be_stored(answer):
    vote = parse_vote(answer, ("FULL_EVAL", "DISCARD"))
    read = [read_advice(answer), read_cues(answer), parse_edits(answer), parse_strategy(answer), vote]
    with suppress(InvalidStrategy):
        read.append(read_strategy(answer))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(read)) == json.loads(msgspec.json.encode(read))
    assert vote.action == "full" or "discard" in answer.lower()


RUNAWAYS = r"""
from contextlib import suppress
from evolog.engine.policies.allocation.experiences import parse_edits
from evolog.engine.policies.allocation.questions import parse_strategy, parse_vote
from evolog.engine.prompts.diffs import unified_diff
from evolog.engine.policies.search.adaevolve.tactics import read_advice
from evolog.engine.policies.search.evox.rewriting import read_cues
from evolog.engine.policies.search.evox.strategies import InvalidStrategy, read_strategy

shapes = [("", '{"op":'), ('{"op":' * 200 + '"', "ab"), ('{"op":1,"support":[', "9"), ("[", " "), ("", "refine:\n")]
for start, filling in shapes:
    for size in (100_000, 2**20):
        answer = start + filling * (size // len(filling))
        readers = read_advice, read_cues, parse_edits, parse_strategy, read_strategy
        for read in (*readers, lambda text: parse_vote(text, ())):
            with suppress(InvalidStrategy):
                assert len(repr(read(answer))) < 3000

old = [f"a{n}" for n in range(30_000)]
lines = unified_diff(old, [f"{'ab'[n % 2]}{n}" for n in range(30_000)], "old", "new").split("\n")[3:]
print([line[1:] for line in lines if line[0] != "+"] == old)
"""


def test_runaway_answers_and_the_worst_diff_are_cheap():
    assert capped(RUNAWAYS) == "True\n"


LINES = st.lists(st.sampled_from(["a", "b", "c", ""]), max_size=14)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(LINES, LINES, st.integers(0, 3))
def test_an_ordinary_diff_is_that_of_difflib(old, new, context):
    expected = "\n".join(difflib.unified_diff(old, new, "old", "new", n=context, lineterm=""))
    assert unified_diff(old, new, "old", "new", context) == expected


def test_a_block_is_not_closed_by_what_it_holds():
    assert [sections.block(text, 4).split("\n")[0] for text in ("a", "```", "a\n`````")] == ["````", "````", "``````"]


def check(name, text):
    templates.check(Task(name="t", format="t", fingerprint="t", templates={name: "key"}), {"key": text.encode()})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("improve", "$parent $format", r"has \$parent, .* mean \$parents"),
        ("improve", "$parents ${Format}", r"mean \$format"),
        ("system", "{{task}}", r"has \{task\}, .* mean \$task"),
        ("improve", " \n", "is empty"),
        ("improv", "", "mean 'improve'"),
    ],
)
def test_a_template_that_would_not_do_what_was_meant_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        check(name, text)


def test_a_template_may_leave_parts_out_and_hold_other_dollars():
    check("cue-simple", "")
    for text in ("$parents" * 2, "$parents It costs $5 in $HOME, where {parents} and $parent are mere words."):
        check("improve", text)


def test_a_huge_number_of_inspirations_hangs_nothing(db):
    options = {"map-elites.inspirations": 10**12, "map-elites.islands": 1, "map-elites.features": ["score"]}
    assert world().run(db, search="map-elites", budget=8, **options).status == "finished"


@pytest.mark.parametrize("picture", ["NaN", '["\\ud800"]', "[" * 8000 + "]" * 8000], ids=["nan", "surrogate", "deep"])
def test_a_picture_that_cannot_be_read_hides_nothing_else(db, picture):
    world(lambda trial: Outcome("scored", 2.0, picture=picture)).run(db, budget=0)
    with evolog.History(db) as history:
        evaluation = history.candidate(0).evaluations[0]
    assert (evaluation.score, evaluation.picture) == (2, None)
