import random

MAX_DRAWN = 1300


def instance(case, min_pieces, max_pieces):
    rng = random.Random(case)
    count = round(min_pieces * (max_pieces / min_pieces) ** rng.random())
    smallest = rng.choice((1, 1, 3, 5))
    return [grow(rng, rng.randint(smallest, 10)) for _ in range(count)]


def grow(rng, size):
    """A random polyomino that touches both axes."""
    cells = [(0, 0)]
    while len(cells) < size:
        (x, y), (dx, dy) = rng.choice(cells), rng.choice(((1, 0), (-1, 0), (0, 1), (0, -1)))
        if (x + dx, y + dy) not in cells:
            cells.append((x + dx, y + dy))
    left, bottom = min(x for x, _ in cells), min(y for _, y in cells)
    return sorted((x - left, y - bottom) for x, y in cells)


def check(placements, instance):
    assert isinstance(placements, list) and len(placements) == len(instance), f"Place all {len(instance)} pieces."
    owners = {}
    for piece, (cells, placement) in enumerate(zip(instance, placements, strict=True)):
        is_four = isinstance(placement, list) and [type(value) for value in placement[:3]] == [int] * 3
        assert is_four and len(placement) == 4, f"Piece {piece} needs four integers: (dx, dy, turns, flip)."
        dx, dy, turns, flip = placement
        assert turns in range(4) and flip in (0, 1), f"Piece {piece}: turns is 0 to 3, and flip is 0 or 1."
        for x, y in cells:
            x = -x if flip else x
            x, y = ((x, y), (-y, x), (-x, -y), (y, -x))[turns]
            other = owners.setdefault((x + dx, y + dy), piece)
            assert other == piece, f"Pieces {other} and {piece} overlap at {(x + dx, y + dy)}."

    xs, ys = zip(*owners, strict=True)
    left, bottom = min(xs), min(ys)
    width, height = max(xs) - left + 1, max(ys) - bottom + 1
    squares = [[x - left, y - bottom, 1, 1] for x, y in owners] if len(owners) <= MAX_DRAWN else []
    return {
        "score": 100 * len(owners) / (width * height),
        "feedback": f"{len(instance)} pieces with {len(owners)} cells took {width} x {height}.",
        "picture": {"box": [0, 0, width, height], "rects": squares} if squares else None,
    }
