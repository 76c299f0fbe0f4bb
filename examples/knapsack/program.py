# EVOLVE-BLOCK-START
def solve(problem):
    """Take as many as fit of each type, the most value for its share of the bag first."""
    items, mass, volume = problem["items"], problem["mass"], problem["volume"]

    def worth(i):
        item = items[i]
        return item["value"] / (0.5 * item["mass"] / problem["mass"] + 0.5 * item["volume"] / problem["volume"])

    taken = [0] * len(items)
    for i in sorted(range(len(items)), key=worth, reverse=True):
        item = items[i]
        taken[i] = min(item["count"], mass // item["mass"], volume // item["volume"])
        mass -= taken[i] * item["mass"]
        volume -= taken[i] * item["volume"]
    return taken


# EVOLVE-BLOCK-END
