"""Reading Evolver's files into the library. Nothing in them is ever run, their validation commands included."""

import io
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from ....eventlog import events as ev
from ....eventlog.texts import text_id
from ....eventlog.writer import Writer
from ...errors import InputError
from ...policies.genes.assets import MAX_DEPTH, TOO_DEEP, Asset, asset_id, decode, encode
from ...policies.genes.gene import Gene, one_line
from ...policies.genes.library import Library, library_of
from ...policies.genes.matching import MAX_EXPRESSIONS, is_expression
from ...reports.gene_library import overviews

MAX_FILE = 64 * 2**20
MAX_ASSET = 2**21
MAX_GENE = 2**17
"""Every run reads every gene."""
MAX_ASSETS = 50_000
MAX_GENES = 2000
FAILED = "FailedCapsule"
FOLDERS = (".evolver/gep", "assets/gep", "gep")
"""Where Evolver keeps its files in a workspace, the newest layout first."""
FILES = ("genes.json", "genes.jsonl", "capsules.json", "capsules.jsonl", "failed_capsules.json", "events.jsonl")
"""In this order, since a later asset overrides an earlier one with its id."""

_LISTS = {"genes": "Gene", "capsules": "Capsule", "failed_capsules": FAILED, "events": "EvolutionEvent", "assets": ""}
_KINDS = {kind.lower(): kind for kind in ("Gene", "Capsule", "EvolutionEvent", "ValidationReport", "Mutation")}


class Mismatch(msgspec.Struct):
    id: str
    stated: str
    computed: str


class Imported(msgspec.Struct):
    genes: list[str] = []
    """The names of those that are new or changed."""
    others: int = 0
    known: int = 0
    wrong_asset_ids: list[Mismatch] = []
    notes: list[str] = []


def import_assets(path: Path, db: Path | None) -> Imported:
    """All of them, or none."""
    assets, imported = _assets_at(path), Imported()
    genes = _genes_among(assets, path)
    with Writer(db) as log, log.transaction():
        library = library_of(log)
        known = {event.text for _, record in library.entries if isinstance(event := record.event, ev.GeneImported)}
        latest = {gene.id: name for name, gene in library.catalog.genes.items()}
        for (kind, name), asset in assets.items():
            if asset.get("asset_id") not in (None, computed := asset_id(asset)):
                imported.wrong_asset_ids.append(Mismatch(one_line(name), one_line(str(asset["asset_id"])), computed))
            text, gene = encode(asset), genes[name] if kind == "Gene" else None
            if _holds(library, gene, computed) if gene else text_id(text) in known:
                imported.known += 1
                continue
            event = ev.GeneImported(kind, log.texts.put(text), f"Imported {one_line(name)} from {one_line(path.name)}.")
            if gene:
                source = latest.get(gene.id) if gene.name not in library.catalog.genes else None
                event = msgspec.structs.replace(event, gene=gene.name, source=source)
                imported.genes.append(gene.name)
                imported.notes += _warnings(gene, asset)
            imported.others += gene is None
            log.append(ev.NO_RUN, event)
        names = {gene.name for gene in genes.values()}
        imported.notes += [
            f"{each.gene} is {each.standing}, so no run will use it."
            for each in overviews(library_of(log))
            if each.gene in names and each.standing in ("retired", "superseded")
        ]
    return imported


def _assets_at(path: Path) -> dict[tuple[str, str], Asset]:
    """By kind and id."""
    found = list(islice((each for file in _files(path) for each in _read(file)), MAX_ASSETS + 1))
    if not found:
        raise InputError(f"{path} holds no gene, capsule or event.")
    if len(found) > MAX_ASSETS:
        raise InputError(f"{path} has more than {MAX_ASSETS:,} assets. Runs use only genes, so name their file.")
    return {(kind, asset["id"]): asset for kind, asset in found}


def _genes_among(assets: dict[tuple[str, str], Asset], path: Path) -> dict[str, Gene]:
    advice = "A prompt takes one gene, so import those that you need."
    if sum(kind == "Gene" for kind, _ in assets) > MAX_GENES:
        raise InputError(f"{path} has more than {MAX_GENES:,} genes. {advice}")
    genes = {name: Gene.of(asset) for (kind, name), asset in assets.items() if kind == "Gene"}
    if len({each for gene in genes.values() for each in gene.patterns if is_expression(each)}) > MAX_EXPRESSIONS:
        raise InputError(f"{path} has more than {MAX_EXPRESSIONS:,} patterns that are expressions. {advice}")
    return genes


def _holds(library: Library, gene: Gene, hashed: str) -> bool:
    return not library.catalog.may_try(gene.name) and asset_id(library.asset(gene.name)) == hashed


def _warnings(gene: Gene, asset: Asset) -> list[str]:
    warnings = {
        "has no signals_match, so no run will use it": not gene.patterns,
        "has no strategy": not gene.steps and not gene.warnings,
        "is too long for a prompt, which will carry part of it": not gene.carries_all_of(asset),
    }
    return [f"{gene.name} {warning}." for warning, holds in warnings.items() if holds]


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return [path]
    for folder in (path, *(path / each for each in FOLDERS)):
        present = {file.name.lower(): file for file in sorted(folder.glob("*"))}
        if found := [present[name] for name in FILES if name in present]:
            return found
    raise InputError(f"{path} has none of {', '.join(FILES)}, here or under {FOLDERS[0]}. Name the file itself.")


def read_text(path: Path, most: int) -> str:
    if not path.is_file() or path.stat().st_size > most:
        raise InputError(f"{path} must be a plain file of at most {most // 2**20} MB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def _read(file: Path) -> Iterator[tuple[str, Asset]]:
    place = ""
    try:
        for place, text in _documents(read_text(file, MAX_FILE)):  # noqa: B007
            yield from _assets(decode(text), "")
    except json.JSONDecodeError as error:
        where = f"{place or f', line {error.lineno}'}, column {error.colno}"
        advice = "To make a gene from a document, use `evolog genes distill`."
        raise InputError(f"{file}{where}: it is not JSON ({error.msg}). Nothing was imported. {advice}") from error
    except ValueError as error:
        raise InputError(f"{file}{place}: {error}. Nothing was imported.") from error


def _documents(text: str) -> Iterator[tuple[str, str]]:
    """One JSON document, or one a line if the first line is whole. Each comes with its place."""
    try:
        decode(text.lstrip().partition("\n")[0] or "0")
    except ValueError:
        yield "", text
        return
    for number, line in enumerate(io.StringIO(text), 1):
        # Files that were joined can have a byte order mark on any line.
        if line := line.lstrip("\ufeff").rstrip():
            yield f", line {number}", line


def _assets(value: Any, listed_as: str, depth: int = 0) -> Iterator[tuple[str, Asset]]:
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, list):
        for each in value:
            yield from _assets(each, listed_as, depth + 1)
    elif not isinstance(value, dict):
        raise ValueError(f"expected an object, not {value!r:.40}")
    elif "id" not in value and (lists := [key for key in value if key.lower() in _LISTS]):
        for key in lists:
            yield from _assets(value[key] or [], _LISTS[key.lower()], depth + 1)
    else:
        stated = _KINDS.get(str(value.get("type")).lower(), "")
        kind = FAILED if listed_as == FAILED else stated or listed_as or "Gene" * ("signals_match" in value)
        if not kind or not isinstance(value.get("id"), str) or not value["id"].strip():
            raise ValueError(f'an asset needs a "type", such as "Gene", and an "id", but one is {encode(value):.80}')
        largest = MAX_GENE if kind == "Gene" else MAX_ASSET
        if len(encode(value)) > largest:
            raise ValueError(f"{one_line(value['id'])} has more than {largest:,} characters of JSON")
        asset_id(value)  # Refuses one that is nested too deeply, while its place is known.
        yield kind, value
