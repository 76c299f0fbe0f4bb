"""Plain progress lines, for a pipe, a log file or `--plain`."""

from dataclasses import dataclass

from ...engine.state.state import State, Usage
from ...eventlog import events as ev
from ...eventlog.records import Record
from ...words import plural
from .. import text
from .background import say_if_possible

HEARTBEAT = 10.0
QUIET = 1.0
"""Seconds between lines on new bests, which can come by the hundred."""
MAX_CALLS_SHOWN = 4
_UNFINISHED = {
    "length": "was cut off at the token limit",
    "repetition": "was cut off, as it only repeated itself",
    "refusal": "was a refusal",
}


def total_cost(usage: Usage) -> str:
    estimated = f", of which {text.dollars(usage.estimated_cost)} is estimated" * bool(usage.estimated_cost)
    return text.dollars(usage.cost, usage.unpriced_calls) + estimated


@dataclass
class Progress:
    err: bool = False
    """Whether standard output is kept for JSON."""
    _last_line: float = -QUIET
    _shown_best: int | None = None
    _shown_count: int = 0
    _no_signal: bool = False
    _last_delay: float = -HEARTBEAT
    _last_progress: float = -HEARTBEAT
    _said_waiting: str = ""

    def begin(self, run: State, notes: list[str]) -> None:
        settings = run.settings
        sandbox = run.engine.sandbox.get("backend") if run.engine else None
        where = f"cluster {settings.cluster}" if settings.cluster else text.counted(settings.workers, "worker")
        self._say(
            f"Run {run.name}: {run.task.name}, {settings.search}, {where}, sandbox {sandbox}, seed {settings.seed}."
        )
        if not settings.prompted:
            self._say(
                "Generator: mutate, which makes blind edits and calls no model. To use one, add"
                " --model openai/NAME, anthropic/NAME, ollama/NAME, or NAME --base-url URL."
            )
        else:
            self._say(f"Generator: {', '.join(settings.models)}.")
        for note in notes:
            self._say(f"Note: {note}")
        self._shown_best, self._last_line = run.announced[0], run.elapsed - QUIET

    def __call__(self, run: State, records: list[Record]) -> None:
        for record in records:
            if line := self._news(run, record.event):
                self._line(run, line)
        if (run.stopping or run.ending) and run.flight.calls.keys() - run.flight.delays.keys():
            self._say_waiting(run)
        best, quiet = run.best, run.elapsed - self._last_line
        settled = len(run.candidates) - run.statuses.get("pending", 0)
        if best and best.id != self._shown_best and (quiet >= QUIET or run.settings.prompted or run.ending):
            self._shown_best = best.id
            what = "initial program" if best is run.initial else f"new best, candidate {best.id}"
            self._line(run, f"{what}: {text.score(best.score)}")
        elif quiet >= HEARTBEAT and settled != self._shown_count:
            self._shown_count = settled
            counts = ", ".join(f"{count} {status}" for status, count in run.statuses.items() if count)
            cost = f"; cost {total_cost(run.usage)}" * bool(run.usage.calls)
            self._line(run, f"best {text.score(run.best_score)}; {counts}{cost}")

    def _say_waiting(self, run: State) -> None:
        how = "Ctrl-C again." if run.interrupted else f"`evolog stop` {'again' if run.stops else 'twice'}."
        if how != self._said_waiting:
            self._said_waiting = how
            replies = text.counted(len(run.flight.calls.keys() - run.flight.delays.keys()), "call")
            self._line(run, f"Waiting for {replies} in flight, to keep what is paid for. To leave at once: {how}")

    def _news(self, run: State, event: ev.Event) -> str | None:
        match event:
            case ev.Warned():
                return f"Warning: {event.text}"
            case ev.CallAnswered() if event.notes:
                return f"Warning: {' '.join(event.notes)}"
            case ev.CallDelayed() if run.elapsed - self._last_delay >= HEARTBEAT:
                self._last_delay = run.elapsed
                return f"Waiting {text.duration(event.wait)} for the model, at no cost to the budget: {event.cause}"
            case ev.CallProgress() if run.flight.progress and run.elapsed - self._last_progress >= HEARTBEAT:
                self._last_progress = run.elapsed
                return _calls_in_progress(run)
            case ev.CallFailed(kind="lost"):
                cost = f" ({'estimated at ' * event.estimated}{text.dollars(event.cost)})" if event.cost else ""
                return f"A reply was lost{cost}: {event.cause}"
            case ev.CallAnswered(finish="length" | "repetition" | "refusal"):
                return f"A reply {_UNFINISHED[event.finish]}."
            case ev.GeneMutated() | ev.GeneValidated() | ev.GeneSolidified() | ev.GeneRetired() | ev.GeneAbandoned():
                return f"Genes: {event.reason}"
            case ev.Diagnosed(reading="flat" | "barren") if not self._no_signal:
                self._no_signal = True
                return f"Warning: {event.summary} The run looks {event.regime}; `evolog diagnose` says what to do."
            case ev.Diagnosed(reading="rising" | "stalled") if self._no_signal:
                self._no_signal = False
                return "The scores differ now, so the search has a signal."
            case ev.Diagnosed(reading="saturated"):
                return event.summary
            case ev.ClusterChanged():
                return event.waiting or f"The cluster has {text.counted(event.slots, 'slot')}."
            case ev.WorkerChanged(status="refused"):
                return f"Warning: worker {event.name} refuses the task: {event.reason}"
            case ev.EvaluationLost():
                return f"Candidate {event.candidate} will be evaluated again: {event.cause}"
            case ev.PauseRequested():
                return "Paused."
            case ev.ResumeRequested():
                return "Resumed."
            case ev.WinnerChecked(held=False):
                outcome = event.status if event.score is None else text.score(event.score)
                return f"Candidate {event.candidate} did not hold on its re-check ({outcome})."
        return None

    def _line(self, run: State, line: str) -> None:
        self._last_line = run.elapsed
        limit = run.settings.candidate_limit
        self._say(f"[{text.duration(run.elapsed):>6} {run.usage.proposed:>5}{f'/{limit}' if limit else ''}] {line}")

    def _say(self, line: str) -> None:
        say_if_possible(line, self.err)


def _calls_in_progress(run: State) -> str:
    """The oldest first."""
    shown = []
    for number, progress in sorted(run.flight.progress.items())[:MAX_CALLS_SHOWN]:
        call = run.flight.calls[number]
        what = f"candidate {call.candidate}" if call.asker is None else call.purpose
        tokens = f"about {progress.tokens:,} {plural(progress.tokens, 'token')}" if progress.tokens else "no tokens yet"
        shown.append(f"{what}, {tokens} after {text.duration(progress.seconds)}")
    more = len(run.flight.calls) - len(shown)
    return f"The model is writing: {'; '.join(shown)}{f'; and {more} more' * bool(more)}."
