"""Fitting an asset to Evolver's schema, or to the stricter one of its SDK."""

from contextlib import suppress
from typing import Any

from ...policies.genes.assets import EVOLVER_SCHEMA, Asset, canonical, decode, encode, with_asset_id

VERSIONS = {"evolver": EVOLVER_SCHEMA, "sdk": "1.12.1"}

_COMMON = "type schema_version id asset_id"
_SDK_FIELDS = {
    "Gene": """category signals_match preconditions strategy constraints validation summary epigenetic_marks
        learning_history anti_patterns routing_hint tool_policy""",
    "Capsule": """trigger gene summary confidence blast_radius outcome success_streak success_reason
        gene_library_version env_fingerprint source_type reused_asset_id content diff strategy execution_trace a2a
        cost_tokens cost_usd derivation_tokens trigger_context resolution_status proof_of_work visibility scope
        cost_tier pack_of author""",
    "EvolutionEvent": """parent intent signals genes_used mutation_id personality_state blast_radius outcome
        capsule_id source_type reused_asset_id env_fingerprint validation_report_id meta trigger_context""",
}
_CATEGORIES = ("repair", "optimize", "innovate")


def converted(asset: Asset, schema: str | None) -> tuple[Asset, list[str]]:
    """The asset with a true hash, and the fields that the schema has no place for. No schema changes nothing else."""
    kind = asset["type"]
    if schema is None or kind not in _SDK_FIELDS:
        return with_asset_id(asset), []
    new = asset | {"schema_version": VERSIONS[schema]}
    for field in {"category", "intent"} & new.keys():
        if new[field] not in _CATEGORIES and (schema, new[field]) != ("sdk", "explore"):
            new[field] = "innovate" if new[field] == "explore" else "optimize"
    if kind == "Capsule":
        shaped = _as_object if schema == "sdk" else _as_text
        new |= {field: shaped(new[field]) for field in ("content", "diff") if new.get(field) is not None}
    if schema == "evolver":
        return with_asset_id(new), []
    new |= _required_by_sdk(new)
    allowed = f"{_COMMON} {_SDK_FIELDS[kind]}".split()
    return with_asset_id({key: new[key] for key in new if key in allowed}), [key for key in new if key not in allowed]


def _required_by_sdk(asset: Asset) -> Asset:
    if asset["type"] == "EvolutionEvent":
        return {"source_type": asset.get("source_type") or "generated", "mutation_id": asset.get("mutation_id") or ""}
    if asset["type"] != "Gene":
        return {}
    limits = asset["constraints"] if isinstance(asset.get("constraints"), dict) else {}
    limits = limits | {
        "max_files": limits.get("max_files") or 20,
        "forbidden_paths": limits.get("forbidden_paths") or [".git"],
    }
    filled = {
        "category": asset.get("category", "optimize"),
        "constraints": limits,
        "validation": asset.get("validation") or [f"evolog genes trial {asset['id']} TASK"],
    }
    if isinstance(marks := asset.get("epigenetic_marks"), list):
        filled["epigenetic_marks"] = list(map(_as_text, marks))
    if isinstance(warnings := asset.get("avoid"), list) and isinstance(steps := asset.get("strategy", []), list):
        filled["strategy"] = [*steps, *(f"AVOID: {each}" for each in warnings)]
    return filled


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value)


def _as_object(value: Any) -> Asset:
    if isinstance(value, dict):
        return value
    with suppress(ValueError):
        if isinstance(parsed := decode(_as_text(value)), dict):
            canonical(parsed, depth=1)  # One that is nested too deeply for a hash stays text.
            return parsed
    return {"text": _as_text(value)}
