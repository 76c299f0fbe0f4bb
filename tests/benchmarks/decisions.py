"""What deciding costs at candidate 20,000 against candidate 1,000, for every search method.

    python tests/benchmarks/decisions.py [METHOD ...] [--candidates N] [--set KEY=VALUE]

The real `decide` and fold run in memory with 8 workers, against a scripted model and a scripted score. In `climb` the
score rises for ever, which deepens trees and moves ranges; in `stall` it soon stops rising, which heaps children on few
parents. Two runs are brought to their sizes, the method choosing every candidate, and then timed in turns, so that a
busy machine slows both alike. Times are CPU microseconds per candidate: the median of 15 blocks of 20. `loop` is all
of `decide` and the fold, prompts included, and `method` the search method's part. Exit status 1 if either doubles.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1]))

from evolog.engine.config.overrides import parse_assignment, with_overrides
from evolog.engine.loop.decide import _search, decide
from evolog.engine.loop.fold import Fold
from evolog.engine.models.model import Request
from evolog.engine.policies.registry import SEARCH_METHODS, built_in
from evolog.engine.policies.search.method import SearchMethod
from evolog.engine.programs.edits import fingerprint
from evolog.engine.prompts.calls import text_of
from evolog.engine.settings import Settings
from evolog.eventlog import events as ev
from evolog.eventlog.records import Record
from evolog.eventlog.texts import Texts
from support.landscapes import call_here, value_of, wanderer

EARLY, BLOCK, BLOCKS = 1000, 20, 15
HOOKS = ("choose", "act", "busy", "chosen", "settled", "changed", "answered", "computed", "observe")
WORLDS = {"climb": lambda x: x, "stall": lambda x: -abs(x - 3)}
spent = Counter()


def timed(function, account):
    def call(*given):
        began = time.thread_time_ns()
        result = function(*given)
        spent[account] += time.thread_time_ns() - began
        return result

    return call


class Rig:
    def __init__(self, settings, height):
        self.rng, self.height, texts = Random(0), height, Texts(None)
        task = ev.Task(name="rig", format="simulated", fingerprint="rig", initial=texts.put("x = 1.0\n"))
        self.fold = Fold.start("rig", texts, Record(1, 0, ev.RunStarted(task, msgspec.to_builtins(settings))), {})
        self.run, self.model = self.fold.run, wanderer(self.rng)
        while not self.run.ranking:
            self.apply(decide(self.fold) or self.result(self.run.flight.requests()[0]))

    def apply(self, event):
        self.fold.apply(Record(self.run.seq + 1, 0, event))

    def go_on(self, count):
        """Through the whole loop, with results in a random order."""
        goal, step, apply = len(self.run.candidates) + count, timed(decide, "loop"), timed(self.apply, "loop")
        while len(self.run.candidates) < goal:
            apply(step(self.fold) or self.result(self.rng.choice(self.run.flight.requests())))

    def skip_to(self, size):
        """Without prompts, replies or evaluations: a chosen candidate is written at once, and settled later."""
        run, rng = self.run, self.rng
        while len(run.candidates) < size or run.work:
            event = _search(self.fold) if len(run.candidates) < size else None
            if isinstance(event, ev.CandidateChosen):
                self.apply(event)
                x = sum(value_of(run.texts[run.candidates[each].code]) for each in event.choice.parents[:1])
                code = f"x = {x + rng.gauss(0.1, 1)!r}\n" + "# filler\n" * rng.randrange(4)
                self.apply(ev.CandidateWritten(event.candidate, run.texts.put(code), fingerprint(code)))
            elif event and not isinstance(event, ev.SearchEnded):
                self.apply(event)
            elif run.flight:
                self.apply(self.result(run.flight.requests()[0]))
            else:
                candidate = rng.choice(list(run.work))
                self.apply(ev.CandidateSettled(candidate, *self.verdict(candidate)))
                if run.announced != (best := (run.best.id, run.best.score)):
                    self.apply(ev.BestChanged(*best))

    def verdict(self, candidate):
        x = value_of(self.run.texts[self.run.candidates[candidate].code])
        return ("crashed", None) if candidate and self.rng.random() < 0.15 else ("scored", self.height(x))

    def result(self, request):
        texts = self.run.texts
        if isinstance(request, ev.CallRequested):
            reply = self.model("", Request(text_of(self.run, request.system), text_of(self.run, request.user)))
            return ev.CallAnswered(request.call, texts.put(reply), "stop", 0, request.candidate)
        if isinstance(request, ev.ScriptRequested):
            args = msgspec.json.decode(texts[request.args])
            value, error = call_here(texts[request.code], request.function, args, request.seed)
            return ev.ScriptFinished(request.script, msgspec.json.decode(msgspec.json.encode(value)), error)
        status, score = self.verdict(request.candidate)
        return ev.EvaluationFinished(request.candidate, request.kind, request.reason, status, 0, score)


def measure(settings, height, late):
    """The loop's cost early and late, and the method's."""
    rigs, method = [Rig(settings, height), Rig(settings, height)], built_in(settings.search)
    for rig, size in zip(rigs, (EARLY, late), strict=True):
        rig.skip_to(size - BLOCK * (BLOCKS // 2 + 1))
        rig.go_on(BLOCK)
    blocks = [[], []]
    with ExitStack() as stack:
        for hook in [each for each in HOOKS if getattr(method, each) is not getattr(SearchMethod, each)]:
            stack.enter_context(patch.object(method, hook, timed(getattr(method, hook), "method")))
        for index in (0, 1) * BLOCKS:
            spent.clear()
            rigs[index].go_on(BLOCK)
            blocks[index].append(spent.copy())
    return [median(each[part] for each in rig) / BLOCK / 1000 for part in ("loop", "method") for rig in blocks]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("methods", nargs="*", default=list(SEARCH_METHODS))
    parser.add_argument("--candidates", type=int, default=20_000)
    parser.add_argument("--set", action="append", default=[], type=parse_assignment)
    given, worst = parser.parse_args(), 0
    usual = {"models": ["scripted"], "workers": 8, "budget": 10 * given.candidates, "allocator": "full", "genes": "off"}
    print("method      world   loop: early   late  ratio   method: early   late  ratio")
    for search in given.methods:
        settings = with_overrides(Settings(), {**usual, "search": search, **dict(given.set)}, {})
        for name, height in WORLDS.items():
            a, b, c, d = measure(settings, height, given.candidates)
            print(f"{search:12}{name:7}{a:12.0f}{b:7.0f}{b / a:7.2f}{c:16.0f}{d:7.0f}{d / c:7.2f}", flush=True)
            worst = max(worst, b / a, d / c)
    return worst > 2


if __name__ == "__main__":
    sys.exit(main())
