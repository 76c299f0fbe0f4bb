"""The small panes of the Overview: what is spent, what is going on, and what has come of the candidates."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.text import Text

from ....engine.policies.diagnosis.watch import Watch
from ....engine.state.state import CONFIRM, RECHECK, Flight, State
from ....eventlog.events import CallRequested
from ... import text
from ..data.moment import Moment
from . import describe, lines
from .lines import Line, bar, fields, fit, joined, line, spread
from .panes import Pane
from .text_pane import TextPane
from .theme import ACCENT, BEST, FAINT, OTHER, WARN, status_style

_STALL = "no gain in"
"""A gain resets this meter, so it says nothing of the time left."""
_VERBS = {RECHECK: "re-checking", CONFIRM: "confirming"}


class Meter(NamedTuple):
    name: str
    used: float
    limit: float | None
    format: Callable[[float], str] = "{:,}".format
    shown: str = ""
    """In place of the formatted amount."""

    @property
    def reading(self) -> str:
        return (self.shown or self.format(self.used)) + (f"/{self.format(self.limit)}" if self.limit else "")


def meters(moment: Moment) -> Iterator[Meter]:
    run, settings, usage = moment.run, moment.run.settings, moment.run.usage
    if run.engine:
        yield Meter("proposed", usage.proposed, settings.candidate_limit)
        yield Meter("time", moment.elapsed, settings.max_time or settings.proposing_seconds, clock)
    yield Meter("evaluations", usage.full_evaluations, settings.max_evals)
    if settings.patience:
        yield Meter(_STALL, run.stall, settings.patience)
    if usage.calls or usage.lost_calls or settings.max_cost:
        spent = text.dollars(usage.cost, usage.unpriced_calls, usage.estimated_cost)
        yield Meter("cost", usage.cost, settings.max_cost, text.dollars, spent)


def clock(seconds: float) -> str:
    """In whole seconds."""
    return text.duration(int(seconds)).replace(".0s", "s")


def progress(moment: Moment) -> float | None:
    """The share that is used of the nearest limit."""
    return max((each.used / each.limit for each in meters(moment) if each.limit and each.name != _STALL), default=None)


def compact(number: int) -> str:
    return f"{number / 1e6:.1f}M" if number >= 1e6 else f"{number / 1e3:.0f}k" if number >= 1e4 else f"{number:,}"


class Gauge(Pane, can_focus=False):
    """As high as its lines need."""

    moment: Moment | None = None

    def show(self, moment: Moment) -> None:
        self.moment = moment
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        rows = list(self.readings(self.moment, width)) if self.moment else []
        self.styles.height = 2 + max(1, len(rows))
        return rows

    def readings(self, moment: Moment, width: int) -> Iterator[Text]:
        raise NotImplementedError


class Budget(Gauge):
    def readings(self, moment: Moment, width: int) -> Iterator[Text]:
        done = progress(moment) if moment.status in ("running", "paused") else None
        self.title = "Budget" if moment.run.engine else "Size"
        self.note = f"about {clock(moment.elapsed * max(0, 1 / done - 1))} left" if done else ""
        found = list(meters(moment))
        room = width - 13 - max((len(each.reading) for each in found if each.limit), default=0)
        for each in found:
            gauge = bar(each.used / each.limit, room) if each.limit and room > 2 else ""
            yield spread(line((f"{each.name:<12}", FAINT), gauge), line(each.reading), width)
        for name, value in _facts(moment):
            yield spread(line((name, FAINT)), line(value), width)


def _facts(moment: Moment) -> Iterator[tuple[str, str]]:
    run, usage, watch = moment.run, moment.run.usage, moment.fold.policies.get("diagnosis")
    if usage.calls > usage.uncounted_calls:
        over = "over " * bool(usage.uncounted_calls)
        yield "tokens", f"{over}{compact(usage.input_tokens)} in, {compact(usage.output_tokens)} out"
    if usage.cached_tokens and usage.input_tokens:
        yield "cached", f"{usage.cached_tokens / usage.input_tokens:.0%} of input"
    if isinstance(watch, Watch) and (forecast := watch.forecast):
        yield f"gain in next {forecast.candidates:,}", forecast.in_words
    if run.settings.target is not None:
        yield "target", text.score(run.settings.target)


class Outcomes(Gauge):
    def readings(self, moment: Moment, width: int) -> Iterator[Text]:
        counts = {name: count for name, count in moment.run.statuses.items() if count and name != "pending"}
        total, ordered = sum(counts.values()), sorted(counts.items(), key=lambda each: -each[1])
        most = 4 if self.app.size.height < 30 else 9
        if len(ordered) > most:
            ordered[most - 1 :] = [("other", sum(count for _, count in ordered[most - 1 :]))]
        digits, letters = len(f"{total:,}"), max((len(name) for name, _ in ordered), default=0) + 1
        for name, count in ordered:
            share = bar(count / total, width - letters - digits - 6, status_style(name))
            yield line(
                fit(lines.status(name), letters), share, f" {count:>{digits},}", (f"{count / total:>5.0%}", FAINT)
            )


class Activity(TextPane):
    """What each worker is doing, or how the run ended."""

    def update(self, moment: Moment) -> None:
        run = moment.run
        if moment.status not in ("running", "paused", "stopping"):
            self.title, self.note = "Result", ""
            self.show(_ending(moment))
            return
        flight, settings = run.flight, run.settings
        self.title = "Workers"
        calls = f"{len(flight.calls)}/{settings.call_slots} calls" * (settings.prompted)
        self.note = joined([(calls, FAINT), (f"{flight.busy_workers}/{settings.workers} evals", FAINT)])
        rows: list[Line] = []
        for name, words, *steps in sorted(_work(run), key=lambda each: flight.since[each[0]]):
            rows.append(lines.Labelled(line((f"{clock(moment.now - flight.since[name]):>3} ", FAINT)), words))
            rows += [lines.Labelled(line(("    ╰ ", FAINT)), step) for step in steps]
        busy = {*flight.evaluations, *flight.agents, *(call.candidate for call in flight.calls.values())}
        rows += [line((f"    #{each} waiting", FAINT)) for each in run.work if each not in busy]
        if run.status == "paused":
            rows.insert(0, line(("Paused. R resumes.", WARN)))
        self.show(rows or [line(("Nothing in flight.", FAINT))])


def _work(run: State) -> Iterator[tuple[str, Text, *tuple[Text, ...]]]:
    """Each job's name in `Flight.since`, what it is, and for an agent the step that it is at."""
    flight = run.flight
    for number, call in flight.calls.items():
        if call.candidate not in flight.agents:
            yield f"call {number}", line("" if call.candidate is None else f"#{call.candidate} ", _call(flight, call))
    for number, session in flight.agents.items():
        steps = [_call(flight, call, "calling") for call in flight.calls.values() if call.candidate == number]
        steps += [line(("evaluating a trial", ACCENT))] * bool(session.trial)
        yield f"agent {number}", line(f"#{number} ", (describe.agent_progress(session), OTHER)), *steps
    for number, each in flight.evaluations.items():
        verb = _VERBS.get(each.reason, "evaluating" + " in part" * (each.kind == "partial"))
        yield f"evaluation {number}", line(f"#{number} ", (verb, ACCENT))
    for number, script in flight.scripts.items():
        yield f"script {number}", line((script.purpose, ACCENT), (f" for {script.asker}", FAINT))


def _call(flight: Flight, call: CallRequested, verb: str = "") -> Text:
    doing = ("retrying", WARN) if call.call in flight.delays else (verb or call.purpose, OTHER)
    streamed = flight.progress[call.call].tokens if call.call in flight.progress else 0
    model = text.one_line(call.model.rpartition("/")[2], 14)
    return line(doing, f" {compact(streamed)} tokens" * bool(streamed), (f" {model}", FAINT))


def _ending(moment: Moment) -> list[Line]:
    run = moment.run
    reason = run.reason if run.status == moment.status else "Its engine is gone. R resumes it."
    best, initial = run.best, run.initial
    check = run.checks.get(best.id) if best else None
    interval = describe.gain_interval(run, check) if check else ""
    return [
        *lines.plain(reason),
        *lines.plain(run.outcome, WARN),
        *fields([
            ("initial", describe.score(run, initial) if initial and initial.score is not None else None),
            ("best", line((describe.score(run, best), BEST), f" #{best.id}") if best else None),
            ("gain", (interval or describe.change(run, best, initial)) if best and best is not initial else None),
            ("re-check", describe.recheck(check) if check else None),
            ("models", ", ".join(run.settings.models)),
            ("seed", str(run.settings.seed) if run.engine else None),
            ("sandbox", str(run.engine.sandbox.get("backend")) if run.engine else None),
        ]),
    ]  # fmt: skip
