"""Whatever a job writes as its outcome, the engine gets a result that it can store."""

import ast
import json
import os
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolog.sandbox.exposure import INSIDE
from evolog.sandbox.inside.capture import Capture, head_and_tail
from evolog.sandbox.results import MAX_CONTAINERS, MAX_DEPTH, read_outcome

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)
PIECES = ['{"value":', '{"error":', '"exception":', "[", "]", "}", ",", '"\\ud800"', "NaN", "1", '"x"']


@quick
@given(st.binary() | st.lists(st.sampled_from(PIECES)).map(lambda pieces: "".join(pieces).encode()))
def test_any_bytes_give_a_verdict(data):
    fields = read_outcome(data)
    assert ("value" in fields) == (fields["status"] == "ok")
    json.dumps(fields, ensure_ascii=False).encode()


def test_half_a_surrogate_pair_is_replaced():
    assert read_outcome(b'{"value": {"\\uD800": "\\ud83d\\ude00"}}')["value"] == {"?": "😀"}


@pytest.mark.parametrize(("depth", "status"), [(MAX_DEPTH, "ok"), (MAX_DEPTH + 1, "crashed"), (10**6, "crashed")])
def test_nesting_is_limited(depth, status):
    assert read_outcome(b'{"value":' + b"[" * depth + b"]" * depth + b"}")["status"] == status


def test_a_value_that_would_swell_in_memory_is_refused():
    assert "more than 2,000,000" in read_outcome(b'{"value":[' + b"[]," * MAX_CONTAINERS + b"0]}")["error"]
    assert read_outcome(b'{"value":' + b"9" * 10**6 + b"}")["status"] == "crashed"


@quick
@given(st.binary(min_size=21, max_size=300), st.integers(2, 20), st.integers(1, 30))
def test_a_capture_keeps_the_head_and_the_tail(data, cap, chunk):
    with tempfile.TemporaryFile() as file:
        capture = Capture(file.fileno(), cap)
        os.write(capture.job_end, data)
        os.close(capture.job_end)
        while capture.pump(memoryview(bytearray(chunk))):
            pass
        os.close(capture.pipe)
        assert head_and_tail(file.read(), capture.total) == (data[: cap // 2], data[cap // 2 - cap :])


def test_the_code_that_runs_inside_is_python_3_8():
    for path in INSIDE.rglob("*.py"):
        ast.parse(path.read_text(), feature_version=(3, 8))
