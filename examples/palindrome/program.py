# EVOLVE-BLOCK-START
STEPS = {"U": (-1, 0), "D": (1, 0), "L": (0, -1), "R": (0, 1)}
BACK = {"U": "D", "D": "U", "L": "R", "R": "L"}


def solve(maze):
    """Tour the maze depth first, then mirror the moves. Where that ends is left to chance."""
    unseen = {(r, c) for r, row in enumerate(maze["grid"]) for c, cell in enumerate(row) if cell == "."}
    path = [(tuple(maze["start"]), "")]
    unseen.remove(path[0][0])
    moves = []
    while unseen:
        (r, c), came_by = path[-1]
        for move, (dr, dc) in STEPS.items():
            if (r + dr, c + dc) in unseen:
                unseen.remove((r + dr, c + dc))
                path.append(((r + dr, c + dc), move))
                moves.append(move)
                break
        else:
            path.pop()
            moves.append(BACK[came_by])
    return "".join(moves + moves[::-1])


# EVOLVE-BLOCK-END
