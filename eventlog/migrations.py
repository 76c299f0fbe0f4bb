"""Upgrading a log of an earlier format. It is imported only for such a log, since sqlite-utils is slow to load."""

import sqlite3
from collections.abc import Callable

from sqlite_utils import Database


def _to_format_2(db: Database) -> None:
    """Format 2 has more events and fields, in the same tables. Only the old code could read the old snapshots."""
    if "snapshots" in db.table_names():
        db.table("snapshots").drop()


MIGRATIONS: dict[int, Callable[[Database], None]] = {2: _to_format_2}
"""By the format that each leads to. None may rewrite an event."""


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Each step commits together with its version number, so a kill leaves one format or the other."""
    db = Database(connection, recursive_triggers=False, execute_plugins=False)
    for target, step in MIGRATIONS.items():
        if target > version:
            with db.atomic():
                step(db)
                db.execute(f"PRAGMA user_version = {target}")
