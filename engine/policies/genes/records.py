"""The library's validations as the protocol's capsules and evolution events."""

import difflib
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from ....eventlog import events as ev
from .assets import EVOLVER_SCHEMA, Asset, with_asset_id
from .evidence import pass_rate, tally
from .library import Library


class Validation(NamedTuple):
    event: ev.GeneValidated
    runs: tuple[str, ...]
    time: float
    stamp: int
    """Its time in milliseconds, moved on if an earlier validation has it."""

    @property
    def rates(self) -> tuple[float, float]:
        """The pass rates with the gene and without."""
        pairs = self.event.pairs
        if not pairs:
            return 0, 0
        treated, controls = zip(*((pair.treated_passed, pair.control_passed) for pair in pairs), strict=True)
        return pass_rate(tally(treated)), pass_rate(tally(controls))

    @property
    def capsule_id(self) -> str:
        return f"capsule_{self.stamp}"


def validations(library: Library) -> list[Validation]:
    found, stamps = [], set()
    for run, record in library.entries:
        if isinstance(event := record.event, ev.GeneValidated) and event.gene in library.catalog.listings:
            stamp = round(record.time * 1000)
            while stamp in stamps:
                stamp += 1
            stamps.add(stamp)
            found.append(Validation(event, event.runs or (run,), record.time, stamp))
    return found


def capsule(library: Library, validation: Validation) -> Asset:
    """A failed validation gives one too, for the file of failed capsules."""
    event = validation.event
    content = {
        "task": event.task,
        "runs": validation.runs,
        "lineage": library.catalog.lineage(event.gene),
        "against": event.against,
        "odds": event.odds,
        "trace": event.pairs,
    }
    return with_asset_id({
        "type": "Capsule",
        "schema_version": EVOLVER_SCHEMA,
        "id": validation.capsule_id,
        "trigger": list(event.signals),
        "gene": library.asset(event.gene)["id"],
        "summary": event.reason,
        "confidence": round(1 - 1 / max(1, event.odds), 4),
        **_measurements(library, validation),
        "source_type": "generated",
        "content": msgspec.json.encode(content).decode(),
    })  # fmt: skip


def evolution_event(library: Library, validation: Validation, before: Validation | None) -> Asset:
    event = validation.event
    gene, born = library.asset(event.gene), library.history[event.gene][0]
    source = library.catalog.listings[event.gene].source
    return with_asset_id({
        "type": "EvolutionEvent",
        "schema_version": EVOLVER_SCHEMA,
        "id": f"evt_{validation.stamp}",
        "parent": before and f"evt_{before.stamp}",
        "intent": gene.get("category", "optimize"),
        "signals": list(event.signals),
        "genes_used": [gene["id"]],
        "mutation_id": f"mut_{round(born.record.time * 1000)}",
        **_measurements(library, validation),
        "capsule_id": validation.capsule_id if event.accepted else None,
        "source_type": "generated",
        "meta": {
            "at": datetime.fromtimestamp(validation.time, UTC).isoformat(timespec="milliseconds"),
            "runs": list(validation.runs),
            "source": source,
            "target": event.gene,
            "diff": "\n".join(changes(library, event.gene)),
            "validation": event.reason,
        },
    })  # fmt: skip


def changes(library: Library, name: str) -> list[str]:
    """The lines of its block that differ from its source's, each after a + or a -."""
    genes = library.catalog.genes
    source = genes.get(library.catalog.listings[name].source or "")
    old, new = (gene.block().split("\n")[1:-1] if gene else [] for gene in (source, genes[name]))
    return [line for line in difflib.ndiff(old, new) if line[0] in "+-"]


def _measurements(library: Library, validation: Validation) -> Asset:
    event = validation.event
    return {
        "blast_radius": {"files": 1, "lines": len(changes(library, event.gene))},
        "outcome": {"status": "success" if event.accepted else "failed", "score": round(validation.rates[0], 4)},
    }
