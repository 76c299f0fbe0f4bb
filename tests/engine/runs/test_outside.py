"""What checkers and model servers hand to the engine."""

import asyncio
import gzip

import pytest

import evolog
from evolog.engine.models import transport
from evolog.engine.models.model import ModelError
from support.model_server import ModelServer, Response
from support.runs import make_task, rows

EXACT = """from decimal import Decimal
from fractions import Fraction
def check(answer):
    return {"score": Fraction(1, 4), "metrics": {"half": Decimal("0.5")}}
"""


def test_a_checker_may_score_in_exact_numbers(tmp_path, db):
    evolog.run(make_task(tmp_path / "task", checker=EXACT), db=db, budget=0)
    assert rows(db, "SELECT DISTINCT score, metrics FROM evaluations") == [(0.25, '{"half":0.5}')]


def test_so_may_an_evaluator_written_for_openevolve(tmp_path, db):
    (tmp_path / "initial_program.py").write_text("x = 1\n")
    (tmp_path / "evaluator.py").write_text(
        "from fractions import Fraction\ndef evaluate(path):\n    return {'combined_score': Fraction(1, 4)}\n"
    )
    assert evolog.run(tmp_path, db=db, budget=0).best_score == 0.25


def fetched(body, **headers):
    async def post(client):
        try:
            return (await client.post({"messages": []})).text
        finally:
            await client.aclose()

    with ModelServer(lambda request: Response(200, body, headers)) as server:
        return asyncio.run(post(transport.Transport(server.url, {})))


def test_an_answer_that_would_swell_in_memory_is_refused():
    assert fetched(gzip.compress(b"{}"), **{"Content-Encoding": "gzip"}) == "{}"
    with pytest.raises(ModelError, match="only gzip"):
        fetched(gzip.compress(gzip.compress(b"{}")), **{"Content-Encoding": "gzip, gzip"})
    with pytest.raises(ModelError, match="5,000,000 items"):
        fetched(b"[" + b"[]," * (transport.MOST_ITEMS // 2))
