"""The loop takes a new generator as it is, and no policy can change the state."""

import copy
import sys
from random import Random
from types import SimpleNamespace

import msgspec
import pytest

import evolog
from evolog.engine import registry
from evolog.engine.generators.generator import Generator, base_of, written
from evolog.engine.loop.seeding import LazyRandom
from evolog.engine.programs.edits import Edit, EditError
from evolog.engine.state.view import ReadOnlyError, read_only
from evolog.engine.tasks.contract import Outcome
from support.runs import assert_sound, column


class Doubler(Generator):
    def conclude(self, run, work, rng):
        value = float(base_of(run, work).split("return ")[1].split()[0])
        if value >= 8:
            raise EditError("That is enough.")
        return written(run, work, Edit(base_of(run, work).replace(str(value), str(2 * value)), "Double it."))


def test_a_new_generator_needs_only_its_class_and_a_name(world, db, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_generators", SimpleNamespace(Doubler=Doubler))
    monkeypatch.setitem(registry.GENERATORS, "doubler", registry.Entry("my_generators:Doubler", reads_prompts=False))
    run = world.run(db, models=["doubler"], search="greedy", budget=4)
    assert ([each.score for each in run.candidates], run.usage.calls) == ([1, 2, 4, 8, None], 0)
    assert column(db, "SELECT feedback FROM candidates WHERE status = 'unparsable'") == ["That is enough."]
    assert world.resume(db, models=["doubler", "scripted"], budget=12).usage.calls > 0
    assert_sound(db)


@pytest.fixture
def state(world, db):
    score = world.score
    world.score = lambda trial: Outcome("scored", score(trial), {"size": 1.0})
    world.task = {"spec": {"nested": {"list": [1]}}}
    world.run(db, budget=3, search="mcts", **{"model.extra": {"a": [1]}})
    with evolog.History(db) as history:
        yield history.state(at=column(db, "SELECT max(seq) FROM events WHERE type = 'call_requested'")[0])


@pytest.mark.parametrize(
    "change",
    [
        "run.hint = 'x'",
        "del run.hint",
        "run.ranking.reverse()",
        "run.ranking[0] = 1",
        "run.ranking += [1]",
        "run.candidates.pop()",
        "run.children[-1].append(9)",
        "run.children.get(-1).clear()",
        "run.usage.proposed -= 1",
        "run.flight.calls.clear()",
        "next(iter(run.work.values())).results.append(None)",
        "next(iter(run.work.values())).chosen.choice.tags['x'] = 1",
        "run.best.metrics['size'] = 0",
        "run.top(1)[0].tags['x'] = 0",
        "run.candidates[-2:][0].metrics.clear()",
        "run.lineage(1)[0].metrics.update(size=0)",
        "run.samples[0].scores.append(1.0)",
        "run.settings.model['extra']['a'].append(2)",
        "run.task.spec['nested']['list'].clear()",
    ],
)
def test_the_view_refuses_every_change(state, change):
    before = msgspec.json.encode(state, enc_hook=lambda texts: None)
    with pytest.raises(ReadOnlyError):
        exec(change, {"run": read_only(state)})
    assert msgspec.json.encode(state, enc_hook=lambda texts: None) == before


def test_the_view_reads_as_the_state_does_and_follows_it(state):
    view = read_only(state)
    assert (view.ranking, view.best, view.top(2), dict(view.statuses)) == (
        state.ranking,
        state.best,
        state.top(2),
        state.statuses,
    )
    copy.copy(view.best.metrics)["size"] = 0
    state.ranking.append(99)
    assert (view.ranking[-1], state.best.metrics) == (99, {"size": 1})


def test_a_decision_draws_the_numbers_of_its_seed():
    def draws(rng):
        return rng.sample(range(99), 3), rng.gauss(), rng.random(), rng.getrandbits(31), copy.copy(rng).random()

    assert draws(LazyRandom("1 2 choose")) == draws(Random("1 2 choose"))
    assert copy.copy(LazyRandom("a")).random() == Random("a").random()
