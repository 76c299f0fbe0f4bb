"""How well `mutate` climbs on unrelated small programs, how often its children are wasted, and its speed.

Run: python tests/benchmarks/mutate.py [STEPS] [SEEDS]
"""

import itertools
import math
import random
import signal
import statistics
import sys
import time
import warnings

from evolog.engine.generators.mutate.mutations import mutate

CURVE = """
def f(x):
    return 0.5 * x + 1.0
"""
VALLEY = """
def f():
    return [-1.2, 1.0, -0.5, 0.8]
"""
RINGS = """
import math

def f():
    n = 13
    points = [(0.5, 0.5)]
    for i in range(4):
        angle = 2 * math.pi * i / 4
        points.append((0.5 + 0.2 * math.cos(angle), 0.5 + 0.2 * math.sin(angle)))
    for i in range(n - 5):
        angle = 2 * math.pi * i / 8
        points.append((0.5 + 0.4 * math.cos(angle), 0.5 + 0.4 * math.sin(angle)))
    assert len(points) == n
    return points
"""
SCHEDULE = """
def f(length, due, weight):
    return -due
"""
CONTROL = """
def f(error, speed):
    force = 0.5 * error
    return force - 0.1 * speed
"""
DESCENT = """
def f(gradient):
    x = [2.0, 2.0]
    velocity = [0.0] * 2
    for step in range(30):
        g = gradient(x)
        for k in range(2):
            velocity[k] = 0.1 * velocity[k] - 0.001 * g[k]
            x[k] += velocity[k]
    return x
"""
_rng = random.Random(0)
JOBS = [[(_rng.randint(1, 20), _rng.randint(0, 150), _rng.randint(1, 9)) for _ in range(20)] for _ in range(5)]


def curve(f):
    return sum((f(x / 5) - (0.7 * (x / 5) ** 2 - abs(x / 5 - 1))) ** 2 for x in range(-10, 11)) / 21


def valley(f):
    return sum(100 * (b - a * a) ** 2 + (1 - a) ** 2 for a, b in itertools.pairwise(f()))


def rings(f):
    points = [tuple(min(1, max(0, c)) for c in point) for point in f()]
    assert len(points) == 13
    return 1 / (min(itertools.starmap(math.dist, itertools.combinations(points, 2))) + 1e-9)


def schedule(f):
    total = 0
    for jobs in JOBS:
        now = 0
        for length, due, weight in sorted(jobs, key=lambda job: -f(*job)):
            now += length
            total += weight * max(0, now - due)
    return total


def control(f):
    position = speed = total = 0
    for _ in range(60):
        speed += 0.1 * max(-5, min(5, f(1 - position, speed)))
        position += 0.1 * speed
        total += abs(1 - position)
    return total


def descent(f):
    x, y = f(lambda p: [2 * (p[0] - 7), 20 * (p[1] + 3)])
    return (x - 7) ** 2 + 10 * (y + 3) ** 2


def loss(code, measure):
    names = {}
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        exec(code, names)
        value = float(measure(names["f"]))
    except Exception:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return value if math.isfinite(value) else None


def climb(code, measure, steps, rng):
    """Keep a child if it is better. One child in five is a crossover with an earlier best."""
    best, earlier, seen = loss(code, measure), [], {code}
    crashed = repeated = seconds = 0
    for _ in range(steps):
        other = rng.choice(earlier[-8:]) if earlier and rng.random() < 0.2 else None
        start = time.process_time()
        child = mutate(code, rng, other).code
        seconds += time.process_time() - start
        repeated += child in seen
        seen.add(child)
        value = loss(child, measure)
        crashed += value is None
        if value is not None and value < best:
            earlier.append(code)
            code, best = child, value
    return best, 100 * crashed / steps, 100 * repeated / steps, 1000 * seconds / steps


def main(steps=1000, seeds=5):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, lambda *_: 1 / 0)
    print(f"{'program':10}{'first loss':>12}{'last loss':>12}{'crashed %':>11}{'repeated %':>12}{'ms':>7}")
    for code, measure in [
        (CURVE, curve),
        (VALLEY, valley),
        (RINGS, rings),
        (SCHEDULE, schedule),
        (CONTROL, control),
        (DESCENT, descent),
    ]:
        runs = [climb(code, measure, steps, random.Random(seed)) for seed in range(seeds)]
        best, crashed, repeated, ms = map(statistics.median, zip(*runs, strict=True))
        first = loss(code, measure)
        print(f"{measure.__name__:10}{first:12.4g}{best:12.4g}{crashed:11.1f}{repeated:12.1f}{ms:7.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
