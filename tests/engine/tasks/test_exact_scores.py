"""A score may be an exact number."""

import evolog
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
        "from fractions import Fraction\n"
        "def evaluate(path):\n    open(path)\n    return {'combined_score': Fraction(1, 4)}\n"
    )
    assert evolog.run(tmp_path, db=db, budget=0).best_score == 0.25
