"""The gene library: a fold over the gene events of every run in a log."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from ....eventlog import events as ev
from ....eventlog.errors import LogError
from ....eventlog.reader import END, Log
from ....eventlog.records import Record, decoder
from ....eventlog.texts import text_id
from ...errors import InputError, unknown
from .assets import Asset, asset_id, stored
from .catalog import CHANGES, Catalog

_NEWS = "SELECT seq, run, time, type, version, data FROM events WHERE type GLOB 'gene_*' AND seq > ? AND seq <= ?"


class Entry(NamedTuple):
    run: str
    record: Record


class Library:
    def __init__(self, log: Log) -> None:
        self.catalog = Catalog()
        self.entries: list[Entry] = []
        self.history: dict[str, list[Entry]] = {}
        """The entries about each gene."""
        self.changed = 0
        """The last event that could change the catalog."""
        self.read = 0
        self._texts = log.texts
        self._known: set[str] = set()

    def catch_up(self, log: Log, until: int = END) -> "Library":
        until = min(until, log.last_seq())
        for seq, run, time, kind, version, data in log.rows(f"{_NEWS} ORDER BY seq", (self.read, until)):
            # A fork or an import copies events with their times, and the original need not be in this log.
            if (identity := text_id(f"{time!r} {kind} {data}")) not in self._known:
                self._known.add(identity)
                try:
                    self._apply(Entry(run, Record(seq, time, decoder(kind, version)(data))))
                except (ValueError, msgspec.DecodeError) as error:
                    raise LogError(f"Event {seq} ({kind}) is damaged: {error}. Run `evolog verify`.") from error
        self.read = max(self.read, until)
        return self

    def _apply(self, entry: Entry) -> None:
        event = entry.record.event
        self.entries.append(entry)
        self.catalog.apply(event, self._texts)
        if (name := getattr(event, "gene", None)) in self.catalog.listings:
            self.history.setdefault(name, []).append(entry)
            if isinstance(event, CHANGES):
                self.changed = entry.record.seq

    def asset(self, name: str) -> Asset:
        return stored(self._texts[self.catalog.listings[name].text])

    def document(self, name: str) -> str:
        """What the gene was distilled from, if that was a document."""
        events = (entry.record.event for entry in self.history[name])
        return next((self._texts[each.document] for each in events if isinstance(each, ev.GeneMutated)), "")

    def find(self, wanted: str) -> str:
        """By name, by the id in its file (the latest revision), by `asset_id`, or by a part of one name."""
        genes, wanted = self.catalog.genes, wanted.strip()
        if not genes:
            raise InputError(
                "The gene library is empty. Fill it with `run --genes evolve`, `genes distill` or `genes import`."
            )
        if not wanted:
            raise InputError("The gene's name is empty. `evolog genes list` has the names.")
        if wanted in genes:
            return wanted
        for name in reversed(genes):
            if wanted == genes[name].id or (wanted.startswith("sha256:") and wanted == asset_id(self.asset(name))):
                return name
        alike = [name for name in genes if wanted.lower() in name.lower()]
        if len(alike) > 1:
            raise InputError(f"'{wanted}' could be any of {len(alike)} genes, such as {alike[0]} or {alike[1]}.")
        if not alike:
            raise unknown("gene", wanted, genes)
        return alike[0]


_OPEN: WeakKeyDictionary[Log, Library] = WeakKeyDictionary()


def library_of(log: Log) -> Library:
    """The library as it is now. Asking again reads only what is new."""
    if log not in _OPEN:
        _OPEN[log] = Library(log)
    return _OPEN[log].catch_up(log)
