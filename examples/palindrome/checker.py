import random

MAX_MOVES = 1_000_000
STEPS = {"U": (-1, 0), "D": (1, 0), "L": (0, -1), "R": (0, 1)}


def instance(case, size):
    assert size >= 2, "size must be at least 2"
    rng = random.Random(case)
    rows, columns = (rng.randint(max(2, size // 2), size) for _ in range(2))
    everywhere = [(r, c) for r in range(rows) for c in range(columns)]
    walls, cells = rng.uniform(0.1, 0.35), []
    while len(cells) < len(everywhere) / 2:
        candidates = {cell for cell in everywhere if rng.random() >= walls}
        cells = sorted(distances(rng.choice(everywhere), candidates))
    start, exit = rng.sample(cells, 2)
    grid = ["".join("." if (r, c) in cells else "#" for c in range(columns)) for r in range(rows)]
    return {"grid": grid, "start": start, "exit": exit}


def distances(origin, cells):
    found, queue = {origin: 0}, [origin]
    for r, c in queue:
        for dr, dc in STEPS.values():
            if (near := (r + dr, c + dc)) in cells and near not in found:
                found[near] = found[r, c] + 1
                queue.append(near)
    return found


def check(moves, instance, partial_credit):
    assert isinstance(moves, str) and set(moves) <= set(STEPS), "Return a string of U, D, L and R."
    assert len(moves) <= MAX_MOVES, f"The walk has more than {MAX_MOVES:,} moves."
    cells = {(r, c) for r, row in enumerate(instance["grid"]) for c, cell in enumerate(row) if cell == "."}
    here = tuple(instance["start"])
    visited = {here}
    for move in moves:
        if (ahead := (here[0] + STEPS[move][0], here[1] + STEPS[move][1])) in cells:
            here = ahead
            visited.add(here)

    unmatched = sum(a != b for a, b in zip(moves, reversed(moves), strict=True))
    to_exit = distances(tuple(instance["exit"]), cells)
    broken = {
        f"{unmatched} of {len(moves)} moves differ from their mirror image": unmatched / max(1, len(moves)),
        f"{len(cells - visited)} of {len(cells)} open cells are never visited": 1 - len(visited) / len(cells),
        f"the walk ends {to_exit[here]} steps from the exit": to_exit[here] / max(to_exit.values()),
    }
    is_partial = partial_credit.lower() in ("on", "true")
    if not any(broken.values()):
        efficiency = (len(cells) - 1) / len(moves)
        score = 50 + 50 * efficiency if is_partial else 100 * efficiency
        return {"score": score, "metrics": {"solved": 1}, "feedback": f"{len(moves)} moves for {len(cells)} cells."}
    score = 50 * (1 - sum(broken.values()) / len(broken)) if is_partial else 0
    faults = "; ".join(rule for rule, share in broken.items() if share)
    return {"score": score, "metrics": {"solved": 0}, "feedback": f"{faults}."}
