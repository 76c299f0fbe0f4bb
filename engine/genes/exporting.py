"""Writing the library as Evolver's files."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...eventlog import events as ev
from ...eventlog.reader import Log
from ..errors import InputError
from .assets import Asset, decode, encode
from .importing import FAILED
from .library import library_of
from .records import capsule, evolution_event, validations
from .schemas import converted

_LISTS = {"Gene": "genes", "Capsule": "capsules", FAILED: "failed_capsules"}


class Exported(msgspec.Struct):
    files: list[str]
    genes: int
    capsules: int
    events: int
    notes: list[str]


def export_assets(log: Log, path: Path, wanted: Sequence[str], schema: str | None, force: bool) -> Exported:
    """A folder gets Evolver's layout, a .json file the genes alone, and a .jsonl file every asset."""
    library = library_of(log)
    names = list(dict.fromkeys(map(library.find, wanted))) or [each.gene for each in library.shelf.in_use()]
    notes = []
    if not wanted and (idle := len(library.shelf.listings) - len(names)):
        notes.append(f"Left out {idle} of the genes, which no run would use. Name one to export it all the same.")
    groups: dict[str, list[Asset]] = {name: [] for name in (*_LISTS.values(), "events")}
    for kind, original in _assets(log, names, everything=not wanted):
        asset, dropped = converted(original, schema)
        groups[_LISTS.get(kind, "events")].append(asset)
        if dropped:
            notes.append(f"{asset['id']} lost fields that the schema forbids: {', '.join(dropped)}.")
        if original.get("asset_id") and converted(original, None)[0]["asset_id"] != original["asset_id"]:
            notes.append(f"{asset['id']} came with a wrong asset_id, and now has the right one.")
    if not any(groups.values()):
        raise InputError(" ".join(("The library has nothing to export.", *notes)))
    if path.suffix.lower() == ".json":
        groups = {"genes": groups["genes"]}
    contents = _contents(path, groups)
    for file in contents:
        if file.resolve() == log.path or (file.exists() and not force):
            raise InputError(f"{file} exists. Name another place, or replace it with --force.")
    for file, content in contents.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")
    counts = (len(groups.get(name, ())) for name in ("genes", "capsules", "events"))
    return Exported(list(map(str, contents)), next(counts), next(counts), next(counts), notes)


def _assets(log: Log, names: Sequence[str], everything: bool) -> list[tuple[str, Asset]]:
    """An imported copy of what the library has of its own is left out."""
    library = library_of(log)
    genes = [library.asset(name) for name in names]
    ids = [gene["id"] for gene in genes]
    others: dict[tuple[str, str], Asset] = {}
    for _, record in library.entries:
        if isinstance(event := record.event, ev.GeneImported) and event.gene is None:
            asset = decode(log.texts[event.text])
            if everything or asset.get("gene") in ids:
                others[event.kind, asset["id"]] = asset
    before = None
    for each in validations(library):
        if everything or each.event.gene in names:
            others["Capsule" if each.event.accepted else FAILED, each.capsule_id] = capsule(library, each)
            asset, before = evolution_event(library, each, before), each
            others["EvolutionEvent", asset["id"]] = asset
    return [*(("Gene", gene | {"type": "Gene"}) for gene in genes), *((key[0], each) for key, each in others.items())]


def _contents(path: Path, groups: dict[str, list[Asset]]) -> dict[Path, str]:
    def listed(name: str) -> str:
        return encode({"version": 1, name: groups[name]}, indent=2) + "\n"

    def lines(*names: str) -> str:
        return "".join(encode(asset) + "\n" for name in names for asset in groups[name])

    match path.suffix.lower():
        case ".json":
            return {path: listed("genes")}
        case ".jsonl":
            return {path: lines("genes", "capsules", "events")}
    return {path / f"{name}.json": listed(name) for name in _LISTS.values()} | {path / "events.jsonl": lines("events")}
