"""A native task can leave its timing to evolog."""

import sys

from evolog.engine.tasks.contract import Host, Trial
from evolog.engine.tasks.evaluators import open_evaluator
from evolog.engine.tasks.loading import load_task
from evolog.engine.tasks.timing import pairs
from support.runs import make_task, program

CHECKER = "def check(answer):\n    if answer < 0:\n        raise ValueError('negative')\n    return answer\n"


async def test_the_score_is_the_speed_up_of_answers_that_are_no_worse(tmp_path, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_PAIRS", 3)
    folder = make_task(
        tmp_path / "task", "__import__('time').sleep(0.05) or 2", CHECKER, 'timed = true\ndirection = "minimize"'
    )
    loaded = load_task(str(folder))
    assert (loaded.task.direction, loaded.task.baseline) == ("maximize", 1)
    async with open_evaluator(loaded.task, loaded.contents.__getitem__, Host(sys.executable)) as evaluator:
        fast, worse, wrong = [await evaluator.evaluate(Trial(program(value), 0)) for value in (1, 3, -1)]
    assert fast.score > 1.5 and len(fast.pairs) == 3
    assert worse.status == "invalid" and "the initial program gets 2" in worse.feedback
    assert wrong.status == "invalid" and "negative" in wrong.feedback
