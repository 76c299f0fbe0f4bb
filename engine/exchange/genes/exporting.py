"""Writing the library as Evolver's files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ....eventlog import events as ev
from ....eventlog.reader import Log
from ...errors import InputError
from ...policies.genes.assets import Asset, asset_id, encode, stored
from ...policies.genes.library import library_of
from ...policies.genes.records import capsule, evolution_event, validations
from ...reports.saving import refuse_database, replacing
from .importing import FAILED
from .schemas import converted

_LISTS = {"Gene": "genes", "Capsule": "capsules", FAILED: "failed_capsules"}
_HELD = {".json": ("genes",), ".jsonl": ("genes", "capsules", "events")}
"""What a single file holds. Only its list says that a capsule is a failed one, so those need a folder."""


class Exported(msgspec.Struct):
    files: list[str]
    genes: int
    capsules: int
    events: int
    notes: list[str]


def export_assets(log: Log, path: Path, wanted: Sequence[str], schema: str | None, force: bool) -> Exported:
    """A folder gets Evolver's layout, a .json file the genes alone, and a .jsonl file one asset a line."""
    library = library_of(log)
    names = list(dict.fromkeys(map(library.find, wanted))) or [each.gene for each in library.catalog.in_use()]
    notes = []
    if not wanted and (idle := len(library.catalog.listings) - len(names)):
        notes.append(f"Left out {idle} of the genes, which no run would use. Name one to export it all the same.")
    ids = Counter(library.asset(name)["id"] for name in names)
    notes += [f"{n} genes have the id {each}, and an import keeps only the last." for each, n in ids.items() if n > 1]
    groups: dict[str, list[Asset]] = {name: [] for name in _HELD.get(path.suffix.lower(), (*_LISTS.values(), "events"))}
    for kind, original in _assets(log, names, everything=not wanted):
        if (group := groups.get(_LISTS.get(kind, "events"))) is None:
            continue
        asset, dropped = converted(original | {"type": "Capsule" if kind == FAILED else kind}, schema)
        group.append(asset)
        if dropped:
            notes.append(f"{asset['id']} lost fields that the schema forbids: {', '.join(dropped)}.")
        if original.get("asset_id") not in (None, asset_id(original)):
            notes.append(f"{asset['id']} came with a wrong asset_id, and now has the right one.")
    if not any(groups.values()):
        raise InputError(" ".join(("The library has nothing to export.", *notes)))
    contents = _contents(path, groups)
    for file in contents:
        refuse_database(file)
        if file.exists() and not (force and file.is_file()):
            raise InputError(f"{file} exists. Name another place, or replace it with --force.")
    for file, content in contents.items():
        with replacing(file) as draft:
            draft.write_text(content, encoding="utf-8")
    genes, capsules, events = (len(groups.get(name, ())) for name in ("genes", "capsules", "events"))
    return Exported(list(map(str, contents)), genes, capsules, events, notes)


def _assets(log: Log, names: Sequence[str], everything: bool) -> list[tuple[str, Asset]]:
    """An imported copy of what the library has of its own is left out."""
    library = library_of(log)
    genes = [library.asset(name) for name in names]
    ids = [gene["id"] for gene in genes]
    others: dict[tuple[str, str], Asset] = {}
    for _, record in library.entries:
        if isinstance(event := record.event, ev.GeneImported) and event.gene is None:
            asset = stored(log.texts[event.text])
            if everything or asset.get("gene") in ids:
                others[event.kind, asset["id"]] = asset
    before = None
    for each in validations(library):
        if everything or each.event.gene in names:
            others["Capsule" if each.event.accepted else FAILED, each.capsule_id] = capsule(library, each)
            asset, before = evolution_event(library, each, before), each
            others["EvolutionEvent", asset["id"]] = asset
    return [*(("Gene", gene) for gene in genes), *((key[0], each) for key, each in others.items())]


def _contents(path: Path, groups: dict[str, list[Asset]]) -> dict[Path, str]:
    def listed(name: str) -> str:
        return encode({"version": 1, name: groups[name]}, indent=2) + "\n"

    def lines(*names: str) -> str:
        return "".join(encode(asset) + "\n" for name in names for asset in groups[name])

    match path.suffix.lower():
        case ".json":
            return {path: listed("genes")}
        case ".jsonl":
            return {path: lines(*groups)}
    return {path / f"{name}.json": listed(name) for name in _LISTS.values()} | {path / "events.jsonl": lines("events")}
