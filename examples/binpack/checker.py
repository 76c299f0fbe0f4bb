import random
from bisect import insort
from functools import cache

CAPACITY = 100

KINDS = {
    "uniform sizes from 1 to 100": lambda rng: rng.randint(1, 100),
    "uniform sizes from 20 to 70": lambda rng: rng.randint(20, 70),
    "uniform sizes from 10 to 50": lambda rng: rng.randint(10, 50),
    "Weibull sizes around 40": lambda rng: rng.weibullvariate(45, 3),
    "normal sizes around 30": lambda rng: rng.gauss(30, 8),
    "a mix of sizes around 20 and 55": lambda rng: rng.gauss(rng.choice((20, 55)), 6),
}


def stream(case, items):
    kind = list(KINDS)[case % len(KINDS)]
    rng = random.Random(case)
    return kind, [min(CAPACITY, max(1, round(KINDS[kind](rng)))) for _ in range(items)]


@cache
def preferences(item, ranks):
    """Sets of spaces, as bit masks, from the most wanted to the least."""
    masks = {}
    for space, rank in enumerate(ranks, item):
        masks[rank] = masks.get(rank, 0) | 1 << space
    return [masks[rank] for rank in sorted(masks)]


def count_bins(sizes, wanted):
    bins = [[] for _ in range(CAPACITY + 1)]  # The numbers of the bins that have each space left.
    bins[CAPACITY].append(0)
    spaces = 1 << CAPACITY
    for item in sizes:
        for mask in wanted[item]:
            if tied := mask & spaces:
                break
        oldest = len(sizes)
        while tied:
            other = tied.bit_length() - 1
            tied ^= 1 << other
            if bins[other][0] < oldest:
                oldest, space = bins[other][0], other
        if space == CAPACITY:
            bins[CAPACITY][0] += 1
        else:
            del bins[space][0]
            if not bins[space]:
                spaces ^= 1 << space
        insort(bins[space - item], oldest)
        spaces |= 1 << (space - item)
    return bins[CAPACITY][0]


def check(table, case, items):
    assert [len(ranks) for ranks in table] == list(range(CAPACITY, 0, -1)), "The rankings are incomplete."
    wanted = {item: preferences(item, tuple(ranks)) for item, ranks in enumerate(table, 1)}
    kind, sizes = stream(case, items)
    used, fewest = count_bins(sizes, wanted), -(-sum(sizes) // CAPACITY)
    return {
        "score": 100 * sum(sizes) / (used * CAPACITY),
        "metrics": {"bins": used, "bins_over_bound": used - fewest},
        "feedback": f"{kind} took {used} bins, and no packing takes fewer than {fewest}.",
    }
