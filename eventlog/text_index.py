"""A trigram index of the log's texts, in a derived file beside it. Only a search touches it, never an engine.

Programs repeat their parents, and replies their programs. So a text is indexed by the lines that its `base`, the
parent's program, does not have, and a search follows a line from where it was added to the texts that kept it.
"""

import fcntl
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any

from .documents import Document, documents
from .events import TextId
from .permissions import copy_permissions, create_private, may_create_side_files, side_file
from .reader import Log

TRIGRAM = 3
_VERSION = 1
_FIELDS = ", ".join(Document._fields)
_LONG_UPDATE = 50_000
"""Events, whose indexing takes some seconds."""


def shortlist(log: Log, line: str, has_line: Callable[[Document], bool]) -> list[Document] | None:
    """The documents that hold `line`, in the log's order, or None if the index cannot tell or cannot be written."""
    if len(line) < TRIGRAM or not (may_create_side_files(log.path) and os.access(log.path, os.W_OK)):
        return None
    path = side_file(log.path, "index")
    with suppress(OSError):
        create_private(path)
        copy_permissions(log.path, path)
        with path.open("r+b") as file, Log(log.path) as whole:
            fcntl.flock(file, fcntl.LOCK_EX)
            for _ in range(2):  # One that is damaged, or is another log's, is built anew.
                with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as index:
                    _update(index, whole)
                    return [document for _, document in sorted(_lookup(index, line, has_line))]
                file.truncate(0)
    return None


def _lookup(
    index: sqlite3.Connection, line: str, has_line: Callable[[Document], bool]
) -> Iterator[tuple[int, Document]]:
    select, phrase = f"SELECT rowid, {_FIELDS} FROM documents", '"' + line.replace('"', '""') + '"'
    added = f"{select} WHERE rowid IN (SELECT rowid FROM documents_fts WHERE documents_fts MATCH ?)"
    waiting, seen = index.execute(added, (phrase,)).fetchall(), set()
    while waiting:
        number, *fields = waiting.pop()
        if number not in seen and has_line(document := Document(*fields)):
            yield number, document
            waiting += index.execute(f"{select} WHERE base = ?", (number,))
        seen.add(number)


def _update(index: sqlite3.Connection, log: Log) -> None:
    """Each page is committed with the place that it reaches, so an interrupted update loses little."""
    after, version = 0, index.execute("PRAGMA user_version").fetchone()[0]
    if version or index.execute("SELECT 1 FROM sqlite_master").fetchall():
        after, head = index.execute("SELECT seq, hash FROM progress").fetchone() or (0, None)
        if version != _VERSION or head != _hash(log, after):
            raise sqlite3.DatabaseError("it is not this log's index")
    last = log.last_seq()
    if version and after == last:
        return
    if last - after > _LONG_UPDATE:
        logging.getLogger("evolog").warning(f"Indexing {last - after:,} new events. Later searches will be quick.")

    from sqlite_utils import Database

    db = Database(index, execute_plugins=False)
    if not version:
        columns = {"seq": int, "run": str, "candidate": int, "place": str, "text": str, "base": int, "added": str}
        table = db.create_table("documents", columns)
        table.create_index(["base"]).create_index(["run", "candidate", "place"])
        table.enable_fts(["added"], tokenize="trigram", create_triggers=True)
        db.create_table("progress", {"id": int, "seq": int, "hash": str}, pk="id")
        db.execute(f"PRAGMA user_version = {_VERSION}")

    def reach(seq: int) -> None:
        db.table("progress").insert({"id": 1, "seq": seq, "hash": _hash(log, seq)}, replace=True)

    for page in filter(None, documents(log, after=after)):
        with db.atomic():
            db.table("documents").insert_all(_rows(index, log, page))
            reach(after := page[-1].seq)
    reach(max(after, last))


def _rows(index: sqlite3.Connection, log: Log, page: list[Document]) -> list[dict[str, Any]]:
    ((number,),) = index.execute("SELECT coalesce(max(rowid), 0) FROM documents")
    stored = "SELECT rowid, text FROM documents WHERE run = ? AND candidate = ? AND place = 'program'"
    rows, programs = [], dict[tuple[str, int | None], tuple[int, TextId]]()
    for document in page:
        base, text, number = None, None, number + 1
        if document.place in ("program", "reply"):
            parent = document.run, _parent(log, document)
            base, text = programs.get(parent) or index.execute(stored, parent).fetchone() or (None, None)
        known = set(log.texts[text].split("\n"))
        added = "\n".join(line for line in log.texts[document.text].split("\n") if line not in known)
        rows.append(document._asdict() | {"base": base, "added": added.replace("\0", " ")})
        if document.place == "program":
            programs[document.run, document.candidate] = number, document.text
    return rows


def _parent(log: Log, document: Document) -> int | None:
    """A draft counts as a child of the initial program."""
    select = """SELECT coalesce(json_extract(data, '$.choice.parents[0]'), 0) FROM events
        WHERE run = ? AND candidate = ? AND type = 'candidate_chosen'"""
    return next((int(parent) for (parent,) in log.rows(select, (document.run, document.candidate))), None)


def _hash(log: Log, seq: int) -> str | None:
    return next((str(found) for (found,) in log.rows("SELECT hash FROM events WHERE seq = ?", (seq,))), None)
