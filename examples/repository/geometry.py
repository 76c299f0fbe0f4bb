"""Find the points that lie near each other."""

import math
from collections import defaultdict


def close_pairs(points, radius):
    """The sorted pairs (i, j), with i < j, of the points that are at most `radius` apart."""
    size = radius * 24.0
    cells = defaultdict(list)
    for index, (x, y) in enumerate(points):
        cells[math.floor(x / size), math.floor(y / size)].append(index)
    pairs = []
    for cell, members in cells.items():
        nearby = [j for neighbour in neighbours(cell) for j in cells.get(neighbour, ())]
        for i in members:
            for j in nearby:
                if i < j and math.dist(points[i], points[j]) <= radius:
                    pairs.append((i, j))
    return sorted(pairs)


def neighbours(cell):
    """A cell of the grid and the eight around it."""
    column, row = cell
    return [(column + right, row + up) for right in (-1, 0, 1) for up in (-1, 0, 1)]
