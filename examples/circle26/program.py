# EVOLVE-BLOCK-START
import math


def pack():
    """Put the centres in rows, then give each circle the room that is left around it."""
    rows = [(0.1, 5), (0.3, 5), (0.5, 6), (0.7, 5), (0.9, 5)]
    margin = 0.15
    centres = []
    for y, count in rows:
        for i in range(count):
            x = margin + (1.0 - 2.0 * margin) * i / (count - 1)
            centres.append((x, y))

    circles = []
    for x, y in centres:
        to_wall = min(x, y, 1 - x, 1 - y)
        to_nearest = min(math.dist((x, y), other) for other in centres if other != (x, y))
        circles.append((x, y, min(to_wall, to_nearest / 2)))
    return circles


# EVOLVE-BLOCK-END
