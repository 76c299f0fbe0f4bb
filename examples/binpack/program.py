# EVOLVE-BLOCK-START
def priority(item: int, space: int) -> float:
    """Rate a bin with `space` left for this item. The highest priority wins."""
    leftover = space - item
    if leftover <= 0:
        return 1.0
    return 0.0


# EVOLVE-BLOCK-END
