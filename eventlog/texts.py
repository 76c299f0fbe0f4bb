"""Texts by content hash."""

import hashlib
import sqlite3
from functools import lru_cache
from typing import Any

from .errors import damage
from .events.base import TextId


def text_id(content: str | bytes) -> TextId:
    raw = content.encode() if isinstance(content, str) else content
    return TextId(hashlib.sha256(raw).hexdigest()[:32])


class Texts:
    """The log's texts. A new one waits in memory until an event that refers to it is appended."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._unwritten: dict[TextId, bytes] = {}
        self._stored = lru_cache(maxsize=256)(self._fetch)

    def __getitem__(self, key: TextId | None) -> str:
        return self.raw(key).decode(errors="replace") if key else ""

    def __contains__(self, key: TextId) -> bool:
        return bool(self._select("1", key))

    def raw(self, key: TextId) -> bytes:
        return self._unwritten[key] if key in self._unwritten else self._stored(key)

    def put(self, content: str | bytes) -> TextId:
        raw = content.encode(errors="replace") if isinstance(content, str) else content
        key = text_id(raw)
        self._unwritten[key] = raw
        return key

    def put_any(self, content: str) -> TextId | None:
        return self.put(content) if content else None

    def write(self, key: TextId) -> None:
        if key in self._unwritten:
            self._connection.execute(
                "INSERT INTO texts SELECT ?1, ?2 WHERE NOT EXISTS (SELECT 1 FROM texts WHERE id = ?1)",
                (key, _text_or_blob(self._unwritten[key])),
            )

    def forget_unwritten(self) -> None:
        self._unwritten.clear()

    def _fetch(self, key: TextId) -> bytes:
        rows = self._select("CAST(text AS BLOB)", key)
        if not rows or text_id(rows[0][0] or b"") != key:
            raise damage(f"text {key} is lost or changed")
        return bytes(rows[0][0] or b"")

    def _select(self, column: str, key: TextId) -> list[Any]:
        try:
            return self._connection.execute(f"SELECT {column} FROM texts WHERE id = ?", (key,)).fetchall()
        except sqlite3.DatabaseError as error:
            raise damage(error) from error


def _text_or_blob(raw: bytes) -> str | bytes:
    """Text is stored as TEXT, so that stock sqlite3 prints it; a task's binary files stay BLOBs."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw
