"""Logs of awkward shapes, under a cap on memory and processor time."""

from support.capped import capped

SHAPES = '''
from random import Random
from evolog.analysis.comparison import compare
from evolog.analysis.similarity import variety
from evolog.analysis.traces import Step, Trace
from evolog.eventlog.events import Task

rng = Random(0)

def runs(count, model="m", search="greedy", task="t"):
    task = Task(name=task, format="imported", fingerprint=task)
    settings = {"models": [model], "search": search, "allocator": "full", "genes": "use"}
    steps = lambda: [Step(1, None, model, "draft", "scored", rng.random(), proposed=1)]
    return [
        Trace(run=f"{model} {search} {n}", task=task, settings=settings, status="finished", steps=steps())
        for n in range(count)
    ]

found = compare(runs(1001) + runs(5, search="mcts"))
print(sorted(found.comparisons[0].runs), *found.notes)

uneven = [run for n in range(40) for run in runs(40 - n % 7, task=str(n)) + runs(40 - n % 5, search="x", task=str(n))]
print(len(compare(uneven).comparisons[0].gains), "tasks")

strangers = compare([run for n in range(1000) for run in runs(1, str(n), str(n))])
print(len(strangers.comparisons), strangers.interaction)

for piece in ('"', '"\\\\', "/*", ' """', " ", "1."):
    for language in ("python", "c"):
        variety([piece * 50_000], language)
'''


def test_many_runs_tasks_and_configurations_and_odd_programs():
    assert capped(SHAPES).splitlines() == [
        "[5, 1000] Left out: m greedy 1000. Only the first 1,000 runs of a configuration count.",
        "40 tasks",
        "999 None",
    ]
