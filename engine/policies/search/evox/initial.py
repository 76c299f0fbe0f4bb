from random import Random
from typing import Any


def select(population: list[dict[str, Any]], history: dict[str, Any], rng: Random) -> dict[str, Any]:
    """Draw the parent and the context uniformly."""
    parent, *context = rng.sample(population, min(5, len(population)))
    return {"parent": parent["id"], "context": [each["id"] for each in context], "variation": "free"}
