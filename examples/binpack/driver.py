"""Asks the candidate about every item size and every space.

The checker does the packing from these answers, so a candidate never sees a stream of items: it can
neither look ahead nor repack.
"""

import math

from program import priority

CAPACITY = 100


def rankings():
    """For each item size, the rank of each space that holds it. Rank 0 is the most wanted."""
    table = []
    for item in range(1, CAPACITY + 1):
        values = [float(priority(item, space)) for space in range(item, CAPACITY + 1)]
        if any(map(math.isnan, values)):
            return math.nan
        ranks = {value: rank for rank, value in enumerate(sorted(set(values), reverse=True))}
        table.append([ranks[value] for value in values])
    return table
