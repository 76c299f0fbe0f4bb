"""The Allocator screen."""

from bisect import bisect_right
from copy import copy
from functools import partial

from textual.app import ComposeResult
from textual.containers import Container

from ....engine.policies.allocation.ledger import Account, Ledger
from ....engine.state.state import State
from ....eventlog import events as ev
from ... import text
from ..data.candidates import DetailsCache
from ..data.moment import Moment
from ..data.policies import recent_changes
from ..data.queries import in_thread
from ..widgets.keys import key
from ..widgets.lines import Line, Part, fields, heading, joined, line, plain, status
from ..widgets.rows import Cell, Column
from ..widgets.table import Table
from ..widgets.text_pane import TextPane
from ..widgets.theme import ACCENT, BAD, BEST, FAINT, GOOD, OTHER, WARN
from .loader import Loader
from .view import View

_COLUMNS = (
    Column("#", right=True),
    Column("decision"),
    Column("outcome"),
    Column("reason", flexible=True),
)
_STYLES = {"partial": FAINT, "discard": WARN, "stop": WARN, "full": GOOD, "continue": GOOD}
_STANDINGS = {"active": GOOD, "tentative": WARN, "stale": FAINT}


class Allocator(View):
    """How much evaluation each candidate got, and what that has saved and missed.

    Some rejected candidates are evaluated anyway, at random. The share of new bests missed is estimated from these
    counterfactuals, with a 95% interval that narrows as they add up. A shadow is a changed policy on trial: it
    decides beside the incumbent, and takes over only if it does better where the two disagree.
    """

    title, digit = "Allocator", "7"
    BINDINGS = [key("a", "partials", "partials", "Show or hide the partial evaluations")]
    SCOPED_CSS = False
    DEFAULT_CSS = """
    Allocator #side { layout: horizontal; height: 7; }
    Main.-tall Allocator #side { height: 14; }
    Main.-wide Allocator { layout: horizontal; }
    Main.-wide Allocator #side { layout: vertical; width: 42%; height: 1fr; }
    """

    @classmethod
    def applies(cls, moment: Moment) -> bool:
        run = moment.run
        if run.task.format == "imported":
            return False
        return run.usage.partial_evaluations > 0 or run.settings.allocator not in ("full", "as-needed")

    def compose(self) -> ComposeResult:
        self._ledger, self._loader, self._partials = Ledger(), Loader[None](self), False
        self._details = DetailsCache()
        self.savings = TextPane("Savings", max_rows=7)
        self.table = Table(
            "Decisions",
            _COLUMNS,
            cells=self._cells,
            identity=int,
            moved=self._show_steps,
            chosen=self.opener(lambda seq: self._decision(seq).candidate),
            follow=True,
            empty="None yet.",
        )
        self.steps = TextPane(max_rows=14, classes="wide-only tall-only")
        self.trial = TextPane("Incumbent and shadow")
        self.experiences = TextPane("Experiences", empty="None yet.")
        yield Container(self.savings, self.table)
        yield Container(self.trial, self.experiences, self.steps, id="side")

    def first_pane(self) -> Table:
        return self.table

    def show(self, moment: Moment) -> None:
        run, ledger = moment.run, self._ledger
        read = partial(ledger.read, run=copy(run))  # The fold moves on meanwhile.
        self._loader.get(partial(in_thread, moment.log, read), key=moment.target, version=run.seq)
        self.savings.note = self._loader.note
        self.savings.title = f"Savings of {run.settings.allocator}"
        self.savings.show(_savings(run, ledger.at(run.seq)))
        seqs = ledger.decisions if self._partials else ledger.verdicts
        self.table.show(seqs[: bisect_right(seqs, run.seq)])
        self._show_steps(self.table.current)
        self._show_policy(moment)

    def action_partials(self) -> None:
        self._partials = not self._partials
        self.refill()

    def _decision(self, seq: int) -> ev.Allocated:
        return self.moment.event(seq, ev.Allocated)

    def _cells(self, seq: int) -> list[Cell]:
        decision, run = self._decision(seq), self.moment.run
        candidate = run.candidates[decision.candidate]
        outcome: Part = status(candidate.status) if candidate.score is None else text.score(candidate.score)
        if candidate.score is not None and candidate.was_best:
            missed = decision.detail.get("incumbent") == "reject"
            outcome = (f"★ {outcome}" + " missed" * missed, BAD if missed else BEST)
        return [candidate.id, _decided(decision), outcome, decision.reason]

    def _show_steps(self, seq: int | None) -> None:
        self.steps.set_class(seq is None, "hidden")
        if seq is not None:
            number, moment = self._decision(seq).candidate, self.moment
            steps = self._details.of(moment, moment.run.candidates[number]).allocations
            self.steps.title = f"Candidate {number}"
            self.steps.show(fields((step.decided, step.reason + _dissent(step)) for step in steps), number)

    def _show_policy(self, moment: Moment) -> None:
        from ....engine.policies.allocation.adaptive import Adaptive
        from ....engine.policies.allocation.agent import Agent
        from ....engine.policies.allocation.protocol import Revising

        run, policy = moment.run, moment.fold.policies["allocator"]
        self.query_one("#side").set_class(not isinstance(policy, Revising), "hidden")
        self.experiences.set_class(not isinstance(policy, Agent), "hidden")
        if not isinstance(policy, Revising):
            return
        shown: list[Line] = []
        if trial := policy.trial:
            for party, style, tally in (("incumbent", ACCENT, trial.incumbent), ("shadow", OTHER, trial.shadow)):
                counts = f"{tally.missed} missed, {tally.full} full, {tally.partial} partial"
                shown.append(line((f"{party:<10}", style), counts))
            kept = f"{text.counted(trial.kept, 'new best')} of {policy.options.proof}"
            shown.append(line((f"in {text.counted(trial.disagreements, 'disagreement')}; let through {kept}", FAINT)))
        else:
            shown.append(line(("No shadow is on trial.", FAINT)))
        if isinstance(policy, Adaptive):
            shadow = f", against the shadow's {policy.setting(policy.shadow_steps):g}" * bool(trial)
            shown.insert(0, line(f"A margin of {policy.setting(policy.steps):g} standard errors{shadow}"))
        elif isinstance(policy, Agent):
            shown += [heading("The incumbent's strategy"), *plain(policy.written_strategy(run, policy.strategy))]
            shown += [heading("The shadow's"), *plain(run.texts[policy.shadow])] if trial else []
            records: list[Line] = []
            for name, each in policy.experiences.items():
                evidence = f"{len(each.support)} for, {len(each.against)} against"
                records.append(joined([(name, ACCENT), (each.status, _STANDINGS[each.status]), (evidence, FAINT)]))
                records += plain(each.statement)
            self.experiences.show(records + _changes(moment, policy.name, True))
        self.trial.show(shown + _changes(moment, policy.name, False))


def _savings(run: State, account: Account) -> list[Line]:
    judged, full = account.rejected + account.scored, sum(account.reasons.values())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(account.reasons.items()))
    saved = [f"{account.rejected:,} of {text.counted(judged, 'full evaluation')}"]
    if judged and run.task.cases:
        saved.append(f"{1 - account.cases / (judged * run.task.cases):.0%} of the cases")
    if account.rejected:
        seconds = account.seconds_saved(run.task.cases)
        saved.append(f"about {text.duration(abs(seconds))}" + " more time spent" * (seconds < 0))
    checked = account.reasons.get("counterfactual", 0)
    if (missed := account.missed()) is None:
        misses = "unknown, as no rejected candidate has been checked yet"
    elif not account.rejected:
        misses = "none, as no candidate has been rejected"
    else:
        misses = f"{missed.share:.0%} of new bests ({missed.low:.0%} to {missed.high:.0%})"
        misses += f", as {account.checked_bests:,} of {text.counted(checked, 'check')} found one"
    return fields([("saved", joined(saved)), ("missed", misses), ("full", f"{full:,}: {reasons}" if full else None)])


def _decided(decision: ev.Allocated) -> Part:
    grounds = f" ({decision.grounds})" * (decision.grounds != "incumbent")
    return line((decision.decided, _STYLES[decision.decided]), (grounds, OTHER))


def _dissent(decision: ev.Allocated) -> str:
    incumbent, shadow = decision.detail.get("incumbent"), decision.detail.get("shadow")
    return f" (incumbent: {incumbent}, shadow: {shadow})" if shadow and shadow != incumbent else ""


def _changes(moment: Moment, policy: str, experiences: bool) -> list[Line]:
    rows = recent_changes(moment, policy, experiences)
    return [line((f"{change.removeprefix('experience ')}: ", WARN), reason) for change, reason in rows]
