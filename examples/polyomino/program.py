# EVOLVE-BLOCK-START
import math


def solve(pieces):
    """Put the pieces' bounding boxes on shelves, in the order given."""
    width = int(math.sqrt(2.0 * sum(len(cells) for cells in pieces)))
    placements = []
    x = y = shelf_height = 0
    for cells in pieces:
        w = 1 + max(cx for cx, _ in cells)
        h = 1 + max(cy for _, cy in cells)
        if x + w > width:
            x, y, shelf_height = 0, y + shelf_height, 0
        placements.append((x, y, 0, 0))
        x += w
        shelf_height = max(shelf_height, h)
    return placements


# EVOLVE-BLOCK-END
