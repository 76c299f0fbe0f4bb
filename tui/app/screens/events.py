"""The Events screen."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from textual.app import ComposeResult

from ....engine.state.state import State
from ....eventlog import events as ev
from ... import text
from ..data.index import EventIndex
from ..data.moment import Moment
from ..widgets import describe
from ..widgets.dialogs import ask
from ..widgets.keys import key
from ..widgets.lines import MAX_CHARACTERS, MAX_LINES, Line, fields, joined, left_out, line, plain
from ..widgets.rows import Cell, Column, Rows
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, BAD, BEST, FAINT, GOOD, OTHER, WARN
from .loader import Loader
from .view import View

_COLUMNS = (
    Column("event", right=True),
    Column("time"),
    Column("type"),
    Column("#", right=True),
    Column("what", flexible=True),
)
_STYLES = {"best": BEST, "call": OTHER, "agent": OTHER, "evaluation": ACCENT, "trial": ACCENT, "candidate": ""}


class Events(View):
    """The log itself: every event of the run up to the timeline's place. With the cursor on the last one, the list
    follows the run.
    """

    title, digit = "Events", "4"
    BINDINGS = [
        key("slash", "filter", "filter", "Keep the events that have all of some words"),
        key("escape", "unfilter", "clear", "Clear the filter"),
        key("r", "rewind", "go there", "Rewind the run to this event"),
        key("f", "follow", "follow", "Go to the latest event, and keep to it", show=False),
    ]
    SCOPED_CSS = False
    DEFAULT_CSS = """
    Events TextPane { height: 35%; }
    Main.-wide Events { layout: horizontal; }
    Main.-wide Events TextPane { width: 36%; height: 1fr; }
    """
    _detailed: int | None = None
    _words = ""

    def compose(self) -> ComposeResult:
        self.list = Rows(
            "Events",
            _COLUMNS,
            cells=self._cells,
            moved=self._detail,
            chosen=self.opener(lambda seq: getattr(self.moment.record(seq).event, "candidate", None)),
            follow=True,
        )
        self._matches, self._loader = self.moment.events, Loader[EventIndex](self)
        self.detail = TextPane()
        yield from (self.list, self.detail)

    def show(self, moment: Moment) -> None:
        if self._words:
            self._loader.get(partial(self._matches.fetch, moment.log, moment.last), version=moment.last)
        self.list.empty = "Searching…" if self._loader.busy else "No event matches. Esc clears the filter."
        self.list.show(self._matches.up_to(moment.run.seq))
        self._detail(self.list.current)

    def _cells(self, seq: int) -> Sequence[Cell]:
        record = self.moment.record(seq)
        event = record.event
        trouble = isinstance(event, ev.CallFailed | ev.CallDelayed | ev.RunInterrupted)
        style = (
            BAD
            if trouble
            else _STYLES.get(event.type.partition("_")[0], FAINT if type(event) is ev.Allocated else WARN)
        )
        when = time.strftime("%H:%M:%S", time.localtime(record.time)) if record.time else ""
        return (str(seq), FAINT), (when, FAINT), (event.type, style), getattr(event, "candidate", None), brief(event)

    def _detail(self, seq: int | None) -> None:
        typed, following = self._words, self.list.cursor >= self.list.length - 1
        found = f"{self.list.length:,} of " * bool(typed)
        count = found + text.counted(self.moment.run.events, "event")
        search = joined([(f"/{typed}", WARN), self._loader.note]) if typed else ""
        self.list.note = joined([search, ("following" * following, GOOD), (count, FAINT)])
        self.list.redraw()
        if seq != self._detailed:
            self._detailed, event = seq, None if seq is None else self.moment.record(seq).event
            self.detail.title = f"Event {seq}: {event.type}" if event else ""
            self.detail.show(_details(self.moment.run, event) if event else [], seq)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool({"unfilter": self._words, "rewind": self.list.rows}.get(action, True))

    def action_filter(self) -> None:
        words = "Words of an event's type or data, such as best or timeout. Also !word, and #12 for one candidate."
        ask(self, "Filter", self._filter, self._words, words)

    def action_unfilter(self) -> None:
        self._filter("")

    def _filter(self, typed: str) -> None:
        self._words = typed
        self._matches = EventIndex.matching(self.moment.name, typed) if typed else self.moment.events
        self._loader.reset()
        self.list.show([])
        self.refill()
        self.refresh_bindings()

    def action_rewind(self) -> None:
        self.frame.speed = 0
        self.frame.travel(self.list.current)

    def action_follow(self) -> None:
        self.list.action_end(1)


def brief(event: ev.Event) -> str:
    match event:
        case ev.RunStarted() | ev.TaskChanged():
            return f"{event.task.name}, to {event.task.direction}"
        case ev.EngineStarted():
            return f"process {event.pid} on {event.host}, sandbox {event.sandbox.get('backend')}"
        case ev.SettingsChanged():
            return ", ".join(event.changes)
        case ev.CandidateChosen(choice=choice):
            parents = " and ".join(f"#{each}" for each in choice.parents)
            return f"{choice.operator}{f' of {parents}' * bool(parents)}: {choice.reason}"
        case ev.CandidateWritten() | ev.AgentTried() | ev.TrialRequested() | ev.ProgramTold():
            return f"program {event.code[:8]}"
        case ev.CandidateSettled():
            mean = f" ± {event.margin or 0:.2g} in {text.counted(event.repeats, 'repeat')}" * bool(event.repeats)
            verdict = ", no gain shown" * (event.new_best is False)
            return event.status if event.score is None else f"scored {text.score(event.score)}{mean}{verdict}"
        case ev.BestChanged():
            return text.score(event.score)
        case ev.CallRequested():
            return f"{event.purpose}, {event.size:,} bytes to {event.model}"
        case ev.CallProgress():
            return f"call {event.call}: about {event.tokens:,} tokens after {text.duration(event.seconds)}"
        case ev.CallAnswered():
            tokens = f", {event.output_tokens:,} tokens" if event.output_tokens else ""
            finish = f", {event.finish}" * (event.finish != "stop")
            return f"in {text.duration(event.seconds)}{tokens}{_cost(event)}{finish}"
        case ev.CallFailed():
            return f"{event.kind}{_cost(event)}: {event.cause}"
        case ev.CallDelayed():
            return f"retry within {text.duration(event.wait)}: {event.cause}"
        case ev.Allocated():
            return f"{event.decided}: {event.reason}"
        case ev.EvaluationRequested():
            return f"{event.kind}, {event.reason}"
        case ev.EvaluationFinished() | ev.TrialFinished():
            result = event.status if event.score is None else text.score(event.score)
            return f"{result} in {text.duration(event.seconds)}"
        case ev.SearchEnded() | ev.RunFinished() | ev.RunInterrupted():
            return event.reason
        case ev.Warned():
            return event.text
        case ev.WinnerChecked():
            return f"{line(describe.recheck(event)).plain}, score {text.score(event.score)}"
        case ev.PromptOffered():
            return f"in answer to event {event.wanted}"
        case ev.AgentStarted():
            return f"{event.agent} with {event.model}, for up to {text.duration(event.seconds)}"
        case ev.AgentAsked():
            return f"for a call of {event.size:,} bytes"
        case ev.AgentFinished():
            return f"after {text.duration(event.seconds)}: {event.error or 'it left a program'}"
        case ev.PolicyChanged():
            return f"{event.policy}, {event.change}: {event.reason}"
    data = _flattened(msgspec.to_builtins(event))
    data.pop("candidate", None)
    return ", ".join(each if name in ("text", "reason", "cause") else f"{name} {each}" for name, each in data.items())


def _cost(event: ev.CallAnswered | ev.CallFailed) -> str:
    return f", {text.dollars(event.cost, estimated=event.estimated)}" if event.cost else ""


def _details(run: State, event: ev.Event) -> list[Line]:
    """Its fields, then the stored texts that they name."""
    data, stored = _flattened(msgspec.to_builtins(event)), set(event.texts())
    lines = fields((name, value) for name, value in data.items() if value not in stored)
    named = [(name, ev.TextId(value)) for name, value in data.items() if value in stored]
    characters = 0
    for shown, (name, text_id) in enumerate(named):
        if len(lines) > MAX_LINES or characters > MAX_CHARACTERS:  # A task may have thousands of files.
            return lines + left_out(len(named) - shown, "text")
        characters += len(content := run.texts[text_id])
        lines += [line((f"── {name} ──", OTHER)), *plain(content)]
    return lines or [line(("It carries no data.", FAINT))]


def _flattened(data: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in data.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        elif value is not None and value != () and value != []:
            flat[f"{prefix}{name}"] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return flat
