"""The check that a run's decisions follow from its history."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import msgspec

from ...eventlog.errors import damage
from ...eventlog.events import CallRequested, Event, RunStarted, SettingsChanged
from ...eventlog.reader import END, Log
from ...eventlog.records import Record
from ...eventlog.verify import require_intact
from ..config.plugins import load_plugins, locate
from ..config.trust import is_trusted
from ..errors import InputError
from ..loop.decide import decide
from ..loop.fold import Fold
from ..loop.replay import advance, first_step
from ..policies.policy import Policy
from ..policies.registry import SEARCH_METHODS, Plugins
from ..prompts.calls import text_of
from ..prompts.diffs import unified_diff
from ..settings import Settings
from ..state.state import State


@dataclass(frozen=True)
class Difference:
    recorded: Record
    derived: Event | None

    def explain(self, run: State) -> str:
        old, new = (_spelled_out(run, event).splitlines() for event in (self.recorded.event, self.derived))
        return unified_diff(old, new, "recorded", "derived")


@dataclass(frozen=True)
class Check:
    fold: Fold
    decisions: int
    """How many were derived again."""
    difference: Difference | None
    other_versions: dict[str, int]
    """How many decisions each other version of evolog made. Those are only checked to fit the events before them."""


def check(log: Log, run: str, at: int = END, plugins: Plugins | None = None) -> Check:
    """Derive each decision again, prompts included, and stop at the first that is not the recorded one."""
    require_intact(log, run, until=at)
    fold, decisions, ours = first_step(log, run, at, plugins or {}), 0, metadata.version("evolog")
    others = Counter[str]()
    for record in log.records(run, fold.run.seq, at):
        # An imported run had no engine: another tool made its decisions.
        if record.event.decision and fold.run.task.format != "imported":
            version = fold.run.engine.versions.get("evolog", ours) if fold.run.engine else ours
            if version != ours:
                others[version] += 1
            elif _is_same(derived := decide(fold), record.event):
                decisions += 1
                log.texts.forget_unwritten()
            else:
                return Check(fold, decisions, Difference(record, derived), others)
        advance(fold, [record])
    return Check(fold, decisions, None, others)


def plugins_of(log: Log, run: str, given: Sequence[str] = ()) -> Plugins:
    """The users' own methods that the run has used. Each is loaded only on this user's word, then or now."""
    plugins: dict[str, type[Policy]] = {}
    offered = {Path(name).name: locate(name) for name in given}
    for record in log.records(run, types=(RunStarted.type, SettingsChanged.type)):
        assert isinstance(record.event, RunStarted | SettingsChanged)
        if isinstance(record.event, RunStarted) and record.event.task.format == "imported":
            break
        try:
            settings = msgspec.convert(record.event.settings, Settings)
        except msgspec.ValidationError as error:
            raise damage(f"the settings in event {record.seq} cannot be read ({error})") from error
        name = settings.search
        if name not in SEARCH_METHODS and name not in plugins:
            source = offered.get(Path(name).name) or (name if is_trusted(log, run, settings) else None)
            if source is None:
                raise InputError(
                    f"Checking '{run}' runs the search method {name}. If you trust it, add --search {name}"
                )
            (plugins[name],) = load_plugins(source).values()
    return plugins


def _spelled_out(run: State, event: Event | None) -> str:
    if event is None:
        return "(no decision)"
    fields = msgspec.json.format(msgspec.json.encode(event)).decode()
    if isinstance(event, CallRequested):
        return "\n".join((event.type, text_of(run, event.system), text_of(run, event.user), fields))
    return "\n".join((event.type, fields, *(run.texts[key] for key in event.texts())))


def _is_same(derived: Event | None, recorded: Event) -> bool:
    """As JSON, in which a tuple has become a list."""
    return derived == recorded or (type(derived) is type(recorded) and _plain(derived) == _plain(recorded))


def _plain(event: Event | None) -> object:
    return msgspec.json.decode(msgspec.json.encode(event))
