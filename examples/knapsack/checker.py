import random
from bisect import bisect_left
from functools import cache
from itertools import combinations

TYPES, MASS, VOLUME = 12, 20_000_000, 25_000_000


def instance(case, max_count):
    items, _, _ = draw(case, max_count)
    keys = ("count", "value", "mass", "volume")
    return {"mass": MASS, "volume": VOLUME, "items": [dict(zip(keys, item, strict=True)) for item in items]}


def reference(case, max_count):
    return draw(case, max_count)[1:]


def check(taken, instance, reference):
    items, (baseline, best) = instance["items"], reference
    assert isinstance(taken, list) and [type(n) for n in taken] == [int] * TYPES, f"Return {TYPES} integers."
    for i, (n, item) in enumerate(zip(taken, items, strict=True)):
        assert 0 <= n <= item["count"], f"Type {i} has {item['count']} items, and {n} were taken."
    total = {key: sum(n * item[key] for n, item in zip(taken, items, strict=True)) for key in items[0]}
    for key in ("mass", "volume"):
        assert total[key] <= instance[key], f"The {key} is over its limit by {total[key] - instance[key]}."
    return {
        "score": 100 * max(0, total["value"] - baseline) / (best - baseline),
        "metrics": {"share_of_optimum": total["value"] / best},
        "feedback": f"The load is {best - total['value']} short of the optimum." * (total["value"] < best),
    }


@cache
def draw(case, max_count):
    """Items as (count, value, mass, volume) on which greed falls short, its value, and the optimum."""
    rng = random.Random(case)
    while True:
        items = []
        for _ in range(TYPES):
            mass, volume = rng.uniform(0.1, 1), rng.uniform(0.1, 1)
            value = round(400_000 * (mass + volume) * rng.uniform(0.8, 1.2))
            sizes = (
                max(1, round(share * limit * 0.7 / max_count)) for share, limit in ((mass, MASS), (volume, VOLUME))
            )
            items.append((rng.randint(1, max_count), value, *sizes))
        baseline = greedy(items)
        if (best := optimum(items, baseline)) > baseline:
            return items, baseline, best


def greedy(items):
    total, mass, volume = 0, MASS, VOLUME
    for count, value, m, v in sorted(items, key=lambda item: -item[1] / (item[2] / MASS + item[3] / VOLUME)):
        n = min(count, mass // m, volume // v)
        total, mass, volume = total + n * value, mass - n * m, volume - n * v
    return total


def bounds(items):
    """Triples (a, b, c) such that the least a * mass + b * volume + c is the value of the linear relaxation."""
    prices = [(0, 0), *((value / m, 0) for _, value, m, _ in items), *((0, value / v) for _, value, _, v in items)]
    for (_, p, m, v), (_, q, n, w) in combinations(items, 2):
        if det := m * w - n * v:
            prices.append(((p * w - q * v) / det, (m * q - n * p) / det))
    usable = [(a, b) for a, b in prices if a >= 0 and b >= 0]
    return [(a, b, sum(count * max(0, value - a * m - b * v) for count, value, m, v in items)) for a, b in usable]


def optimum(items, best):
    """Branch and bound, from a known value. The types that the relaxation is surest about come first."""
    a, b, _ = min(bounds(items), key=lambda bound: bound[0] * MASS + bound[1] * VOLUME + bound[2])
    items = sorted(items, key=lambda item: -abs(item[1] - a * item[2] - b * item[3]))
    after = [bounds(items[i + 1 :]) for i in range(len(items))]

    def search(i, total, mass, volume):
        nonlocal best
        count, value, m, v = items[i]
        most = min(count, mass // m, volume // v)
        if i == len(items) - 1:
            best = max(best, total + most * value)
            return

        def hope(n):
            return total + n * value + min(a * (mass - n * m) + b * (volume - n * v) + c for a, b, c in after[i])

        # The bound is concave in n, so walk outwards from its peak.
        peak = bisect_left(range(most), True, key=lambda n: hope(n + 1) < hope(n))
        for side in (range(peak, most + 1), range(peak - 1, -1, -1)):
            for n in side:
                if hope(n) < best + 0.5:
                    break
                search(i + 1, total + n * value, mass - n * m, volume - n * v)

    search(0, 0, MASS, VOLUME)
    return best
