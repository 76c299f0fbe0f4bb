"""Simulated landscapes on which search methods can be compared, and a scripted model that reads its prompt.

A program is a list of numbers. The model changes its parent, drafts afresh, and writes bugs that it can often fix.
As a guide it offers tactics and selection strategies. Each seed draws another instance of the landscape.
Higher scores are better, and 0 stands for no progress.
"""

import gzip
import json
import math
import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, combinations, count, pairwise
from random import Random
from statistics import mean, median

from evolog.engine.tasks.contract import Outcome
from support.landscapes import PROSE, call_here, wants_program
from support.simulation import Simulation

_PROGRAM = re.compile(r"^x = (\[.*\])( # bug)?$", re.M)
_BOLD = re.compile("be ambitious|Take another approach|Diverge:|Apply this tactic")
_GENTLE = re.compile("Keep it simple|Keep the current program|Refine:")
FIXES = 0.7
STRATEGY = """```python
def select(population, history, rng):
    ranked = sorted(population, key=lambda each: -each["score"])
    others = [each["id"] for each in rng.sample(ranked, min(3, len(ranked)))]
    return {{"parent": rng.choice(ranked[:{top}])["id"], "context": others, "variation": rng.choice({variations})}}
```"""


class Landscape:
    """A kind gives `start`, `draft`, `child`, `score` and `bug_rate`. Each takes the instance's number."""

    def world(self, instance):
        guide, programs = Random(f"guide {instance}"), count()

        def score(trial):
            values, bug = _PROGRAM.search(trial.code).groups()
            return Outcome("crashed", feedback="NameError") if bug else self.score(instance, json.loads(values))

        def respond(model, request):
            if wants_program(request):
                rng = Random(
                    instance << 32 | next(programs)
                )  # Every method has the same luck, so they compare in pairs.
                return f"A plan.\n```python\n{_program(*self._write(instance, request.user, rng))}```\n"
            if "select(population" in request.user:
                variations = guide.choice((["free"], ["free", "refine", "diverge"], ["free", "diverge"]))
                return STRATEGY.format(top=guide.choice((1, 2, 3, 5)), variations=variations)
            ideas = [{"idea": f"Be bold, in way {guide.random()}."} for _ in range(3)]
            return json.dumps(ideas) if '"idea"' in request.user else PROSE

        return Simulation(score, respond, call_here, initial=_program(self.start(instance), False))

    def _write(self, instance, prompt, rng):
        if "## Current program" not in prompt:
            x = self.draft(instance, rng)
        else:
            (x, broken), *others = [(json.loads(values), bug) for values, bug in _PROGRAM.findall(prompt)]
            if broken:
                return [*x[:-1], x[-1] + rng.gauss(0, 1e-7)], rng.random() > FIXES
            boldness = 2.5 if _BOLD.search(prompt) else 0.6 if _GENTLE.search(prompt) else 1
            x = self.child(instance, x, [each for each, _ in others], "## Second program" in prompt, boldness, rng)
        return x, rng.random() < self.bug_rate(instance, x)

    def bug_rate(self, instance, x):
        return self.bugs


def _program(x, bug):
    return f"x = {[round(each, 9) for each in x]}{' # bug' * bug}\n"


@dataclass(frozen=True)
class Terrain(Landscape):
    """A function of numbers between -5 and 5. The model steps as far as a cue tells it, and borrows from others.

    The score is the share of a usual initial program's loss that has been removed.
    """

    loss: object
    """(x, the instance's optimum, the instance) -> a number to bring down to 0."""
    size: int
    step: float = 0.5
    touched: int = 2
    """Numbers changed at once."""
    bugs: float = 0.1
    borrows: float = 0.25
    spread: float = 3.0
    """How far from the origin drafts lie."""
    head_start: float = 0.0
    """How much of the way to the optimum the initial program has come."""

    def start(self, instance):
        anywhere = self.draft(instance, Random(f"start {instance}"))
        return [a + self.head_start * (b - a) for a, b in zip(anywhere, _optimum(instance, self.size), strict=True)]

    def draft(self, instance, rng):
        return [rng.uniform(-self.spread, self.spread) for _ in range(self.size)]

    def child(self, instance, x, others, crossing, boldness, rng):
        if others and (crossing or rng.random() < self.borrows):
            x = [rng.choice(pair) for pair in zip(x, others[0] if crossing else rng.choice(others), strict=True)]
        x, step = list(x), self.step * math.exp(rng.gauss(0, 0.7)) * boldness
        for index in rng.sample(range(self.size), self.touched):
            x[index] = max(-5.0, min(5.0, x[index] + rng.gauss(0, step)))
        return x

    def score(self, instance, x):
        return 1 - self.loss(x, _optimum(instance, self.size), instance) / _usual_loss(self)


@cache
def _optimum(instance, size):
    rng = Random(f"instance {instance}")
    return [rng.uniform(-3, 3) for _ in range(size)]


@cache
def _usual_loss(terrain):
    return mean(terrain.loss(terrain.start(each), _optimum(each, terrain.size), each) for each in range(100)) or 1


@dataclass(frozen=True)
class Slope(Landscape):
    """One slope without end: a child gains at a steady rate, and a draft starts from the foot again."""

    rate: float
    bugs: float = 0.1
    head_start: float = 0.0
    """In mean gains."""
    spread: float = 0.5

    def start(self, instance):
        return [self.head_start]

    def draft(self, instance, rng):
        return [rng.gauss(0, self.spread)]

    def child(self, instance, x, others, crossing, boldness, rng):
        return [x[0] + rng.expovariate(1) * (1 if rng.random() < self.rate else -1)]

    def score(self, instance, x):
        return (x[0] - self.head_start) / (100 * self.rate)


@dataclass
class Climb:
    """A recorded run: its successive best scores, and the scores of the children that each of them had."""

    records: list = field(default_factory=list)
    children: list = field(default_factory=list)
    failures: float = 0.0


@dataclass(frozen=True)
class Recorded(Landscape):
    """Fitted to repeated real runs. An instance is one setting, and a draft is the start of one of its runs.

    A child is drawn from those that its run made when it stood at the parent's score. Beyond a run's last best, a gain
    of the setting's median size comes as if the run had gone on as long again and gained once.
    """

    path: str
    """A history, as docs/import-export.md describes it. Runs of one `generator` are repeats."""
    head_start: float = 0.0
    """The share of its run's gains that the initial program has made."""

    def start(self, instance):
        climbs = self._climbs(instance)
        number = Random(f"start {instance}").randrange(len(climbs))
        records = climbs[number].records
        return [number, records[round(self.head_start * (len(records) - 1))], 0.0]

    def draft(self, instance, rng):
        number = rng.randrange(len(self._climbs(instance)))
        return [number, self._climbs(instance)[number].records[0], rng.random()]

    def child(self, instance, x, others, crossing, boldness, rng):
        climbs = self._climbs(instance)
        climb = climbs[x[0]]
        stage = max(0, bisect_right(climb.records, x[1] + 1e-6) - 1)
        children = climb.children[stage]
        if stage == len(climb.records) - 1 and rng.random() * (len(children) + sum(map(len, climb.children))) < 1:
            score = x[1] + median(b - a for each in climbs for a, b in pairwise(each.records))
        else:
            score = rng.choice(children or [x[1]])
        return [x[0], score, rng.random()]

    def score(self, instance, x):
        return round(x[1], 5)

    def bug_rate(self, instance, x):
        return self._climbs(instance)[x[0]].failures

    def _climbs(self, instance):
        settings = _settings(self.path)
        return settings[instance % len(settings)]


@cache
def _settings(path):
    """The runs of each setting that was repeated at least three times."""
    scores, settings = defaultdict(list), defaultdict(list)
    with gzip.open(path) as lines:
        for line in map(json.loads, lines):
            scores[line["generator"], line["run"]].append(line["score"])
    for (setting, _), run in scores.items():
        climb = Climb(failures=run.count(None) / len(run))
        for score in (round(each, 5) for each in run if each is not None):
            if climb.records:
                climb.children[-1].append(score)
            if not climb.records or score > climb.records[-1]:
                climb.records.append(score)
                climb.children.append([])
        settings[setting].append(climb)
    return [climbs for climbs in settings.values() if len(climbs) >= 3]


def _offsets(x, optimum):
    return [a - b for a, b in zip(x, optimum, strict=True)]


def bowl(x, optimum, instance):
    return sum(d * d for d in _offsets(x, optimum))


def ripples(x, optimum, instance):
    return sum(d * d + 10 - 10 * math.cos(2 * math.pi * d) for d in _offsets(x, optimum))


def funnels(x, optimum, instance):
    return min(math.dist(x, optimum), 1.5 + 0.7 * math.dist(x, [-each for each in optimum]))


def stairs(x, optimum, instance):
    return sum(math.floor(abs(d)) for d in _offsets(x, optimum))


def valley(x, optimum, instance):
    d = [each / 2 + 1 for each in _offsets(x, optimum)]
    return math.log1p(sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in pairwise(d)))


def crater(x, optimum, instance):
    d = _offsets(x, optimum)
    waves = sum(math.cos(2 * math.pi * each) for each in d) / len(d)
    return 20 + math.e - 20 * math.exp(-0.2 * math.hypot(*d) / len(d) ** 0.5) - math.exp(waves)


@cache
def _peaks(instance, size):
    rng = Random(f"peaks {instance}")
    return [([rng.uniform(-4, 4) for _ in range(size)], rng.uniform(1, 10), rng.uniform(1, 2.5)) for _ in range(12)]


def peaks(x, optimum, instance):
    hills = _peaks(instance, len(x))
    return 10 - max(height * math.exp(-((math.dist(x, at) / wide) ** 2) / 2) for at, height, wide in hills)


def tangle(x, optimum, instance):
    """Kauffman's NK landscape on the signs, with K = 2."""
    signs = tuple(each > 0 for each in x) * 2
    return sum(_noise(instance, index, signs[index : index + 3]) for index in range(len(x)))


@cache
def _noise(*key):
    return Random(str(key)).random()


def locks(x, optimum, instance):
    """A pair of numbers opens its lock only when both are near their marks."""
    near = [abs(d) < 1.5 for d in _offsets(x, optimum)]
    return sum(not (near[index] and near[index + 1]) for index in range(0, len(x), 2))


def worst(x, optimum, instance):
    return max(map(abs, _offsets(x, optimum)))


def needles(x, optimum, instance):
    return sum(10 ** (3 * index / len(x)) * abs(d) for index, d in enumerate(_offsets(x, optimum)))


def chain(x, optimum, instance):
    """Schwefel's double sum, in which each number bears on all later ones."""
    return sum(map(abs, accumulate(_offsets(x, optimum))))


def dunes(x, optimum, instance):
    return sum(abs(d * math.sin(2 * d)) + 0.3 * abs(d) for d in _offsets(x, optimum))


def ridge(x, optimum, instance):
    d = _offsets(x, optimum)
    along = mean(d)
    return abs(along) + 2 * math.hypot(*(each - along for each in d))


def traps(x, optimum, instance):
    """Of each three signs, all right is best, and all wrong is second best."""
    right = [a * b > 0 for a, b in zip(x, optimum, strict=True)]
    return sum((1, 2, 3, 0)[sum(right[index : index + 3])] for index in range(0, len(x), 3))


def glass(x, optimum, instance):
    """A spin glass on the signs: the weight of the pairs that are not as they should be."""
    pairs = [(a, (a + gap) % len(x)) for a in range(len(x)) for gap in (1, 4)]
    bonds = [(_noise(instance, a, b) - 0.5) * math.copysign(1, x[a] * x[b]) for a, b in pairs]
    return sum(each for each in bonds if each > 0)


def prefix(x, optimum, instance):
    """A number counts only once all before it are near their marks."""
    d = [abs(each) for each in _offsets(x, optimum)]
    return next((len(d) - index - 1 / (1 + each) for index, each in enumerate(d) if each > 2), 0)


def cusps(x, optimum, instance):
    return sum(abs(d) ** 0.5 for d in _offsets(x, optimum))


def crowding(x, optimum, instance):
    """Pairs of numbers are points, to be placed far apart."""
    points = list(zip(x[::2], x[1::2], strict=True))
    return 7.1 - min(math.dist(a, b) for a, b in combinations(points, 2))


def tour(x, optimum, instance):
    """The numbers put some towns in order."""
    towns = [(_noise(instance, town, "x"), _noise(instance, town, "y")) for town in range(len(x))]
    route = [town for _, town in sorted(zip(x, towns, strict=True))]
    return sum(math.dist(a, b) for a, b in pairwise([*route, route[0]]))


def clauses(x, optimum, instance):
    """The clauses of a random 3-SAT formula that the signs leave false."""
    return sum(all((x[index] > 0) != sign for index, sign in clause) for clause in _formula(instance, len(x)))


@cache
def _formula(instance, size):
    rng = Random(f"formula {instance}")
    return [[(index, rng.random() < 0.5) for index in rng.sample(range(size), 3)] for _ in range(4 * size)]


def terraces(x, optimum, instance):
    return math.floor(3 * math.dist(x, optimum))


def shells(x, optimum, instance):
    """Salomon's function."""
    radius = math.dist(x, optimum)
    return 1 - math.cos(2 * math.pi * radius) + 0.5 * radius


def fit(x, optimum, instance):
    """The error of a small network against one with the optimum's weights."""

    def network(weights, at):
        return sum(a * math.tanh(at - b) for a, b in zip(weights[::2], weights[1::2], strict=True))

    return math.hypot(*(network(x, at) - network(optimum, at) for at in range(-4, 5)))


def powers(x, optimum, instance):
    return sum(abs(d) ** (1 + index / 4) for index, d in enumerate(_offsets(x, optimum))) ** 0.5


TUNING = {
    "bowl": Terrain(bowl, 10),
    "bowl, good start": Terrain(bowl, 10, step=0.2, head_start=0.8),
    "ripples": Terrain(ripples, 4),
    "funnels": Terrain(funnels, 3, step=0.3),
    "stairs": Terrain(stairs, 10, step=0.3),
    "buggy bowl": Terrain(bowl, 6, bugs=0.4, borrows=0.5),
    "slope 25%": Slope(0.25),
    "slope 10%, good start": Slope(0.1, head_start=5),
    "valley": Terrain(valley, 5, step=0.4, bugs=0.15),
    "crater": Terrain(crater, 6, step=0.6, touched=1, bugs=0.05),
    "peaks": Terrain(peaks, 3, step=0.35, borrows=0.1, spread=4),
    "tangle": Terrain(tangle, 16, step=1.0, touched=3, bugs=0.2),
    "locks": Terrain(locks, 16, step=0.7, borrows=0.4),
    "worst": Terrain(worst, 8, step=0.3, touched=4, bugs=0.3),
    "needles, good start": Terrain(needles, 8, step=0.4, touched=1, bugs=0, spread=5, head_start=0.6),
    "slope 15%": Slope(0.15, bugs=0.2, spread=1),
    "slope 40%, good start": Slope(0.4, bugs=0.3, head_start=10),
    "chain": Terrain(chain, 7, step=0.45, bugs=0.12),
    "dunes": Terrain(dunes, 5, step=0.5, touched=1, bugs=0.25, spread=4),
    "ridge, good start": Terrain(ridge, 6, step=0.25, touched=3, head_start=0.5),
    "traps": Terrain(traps, 12, step=1.2, bugs=0.05, borrows=0.3),
    "glass": Terrain(glass, 14, step=1.5, touched=1, bugs=0.35),
    "prefix": Terrain(prefix, 10, step=0.9, touched=2, bugs=0.15, borrows=0.15),
    "cusps, good start": Terrain(cusps, 12, step=0.3, bugs=0.2, head_start=0.7),
    "slope 20%": Slope(0.2, bugs=0.15, spread=0.7),
    "slope 30%, good start": Slope(0.3, bugs=0.05, head_start=8),
}
HELD_OUT = {
    "spread": Terrain(crowding, 10, step=0.5, bugs=0.2),
    "tour": Terrain(tour, 12, step=0.9, touched=1, bugs=0.1, borrows=0.2),
    "clauses": Terrain(clauses, 15, step=1.1, touched=2, bugs=0.3),
    "terraces": Terrain(terraces, 6, step=0.35, bugs=0.15),
    "shells": Terrain(shells, 4, step=0.4, bugs=0.05, spread=4),
    "fit, good start": Terrain(fit, 6, step=0.3, touched=3, bugs=0.25, head_start=0.6),
    "powers, good start": Terrain(powers, 9, step=0.45, touched=1, head_start=0.4),
    "slope 12%": Slope(0.12, bugs=0.25, spread=0.6),
    "slope 35%, good start": Slope(0.35, bugs=0.15, head_start=6),
}


def recorded(path):
    return {"recorded": Recorded(path), "recorded, good start": Recorded(path, head_start=0.5)}
