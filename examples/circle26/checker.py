import math
from itertools import combinations

COUNT = 26
TOLERANCE = 1e-9


def check(circles):
    assert isinstance(circles, list) and len(circles) == COUNT, f"pack() must return {COUNT} circles."
    for i, circle in enumerate(circles):
        is_triple = isinstance(circle, list) and len(circle) == 3
        assert is_triple and all(type(v) in (int, float) for v in circle), f"Circle {i} is not (x, y, r)."
        x, y, r = circle
        assert r >= 0, f"Circle {i} has a negative radius."
        outside = r - min(x, y, 1 - x, 1 - y)
        assert outside <= TOLERANCE, f"Circle {i} sticks out of the square by {outside:.3g}."

    room = [min(x, y, 1 - x, 1 - y) - r for x, y, r in circles]
    for (i, a), (j, b) in combinations(enumerate(circles), 2):
        gap = math.dist(a[:2], b[:2]) - a[2] - b[2]
        assert gap >= -TOLERANCE, f"Circles {i} and {j} overlap by {-gap:.3g}."
        room[i], room[j] = min(room[i], gap), min(room[j], gap)

    radii = [r for _, _, r in circles]
    loose = sum(gap > 1e-6 for gap in room)
    return {
        "score": math.fsum(radii),
        "metrics": {"smallest_radius": min(radii), "largest_radius": max(radii)},
        "feedback": f"{loose} circles touch nothing and could grow." if loose else "",
        "picture": {"box": [0, 0, 1, 1], "circles": [[round(v, 4) for v in circle] for circle in circles]},
    }
