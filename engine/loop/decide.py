"""What happens next. A pure function of the fold, which is what lets `replay --check` derive a run again."""

from random import Random

import msgspec
from msgspec.structs import replace

from ...eventlog import events as ev
from ..generators.generator import generator_named, generator_of
from ..policies.allocation.allocator import Allocator, in_full
from ..policies.policy import Action, Policy, Script
from ..policies.routing.edit_form import EditForm
from ..policies.routing.router import Router
from ..policies.search.memory import with_memory
from ..policies.search.method import SearchMethod
from ..programs.edits import EditError
from ..prompts import calls
from ..prompts.calls import Ask
from ..state import limits, money
from ..state.state import ANALYZE, CLEANUP, INITIAL, MAX_SUSPECT_FAULTS, RECHECK, TOLD, State, Work
from ..state.view import read_only
from . import ending, evaluating, inbox, validation
from .fold import Fold
from .seeding import LazyRandom
from .warnings import warning


def decide(fold: Fold) -> ev.Event | None:
    """The next decision, or None if the run must wait for a result or for its user."""
    run = fold.run
    if not run.going or run.interrupted:
        return None
    if event := _draw_conclusions(run):
        return event
    for contributor in fold.contributors:
        if event := contributor.conclude(fold.view):
            return event
    if run.ending:
        clean_up = _clean_up(fold) if ending.may_clean_up(run, run.ending) else None
        event = clean_up or ending.finish(run, run.ending)
        return None if isinstance(event, ev.RunFinished) and run.flight.calls else event
    if event := limits.must_end(run):
        return event
    for candidate, session in () if run.stopping else run.flight.agents.items():
        if event := generator_of(run, run.work[candidate]).serve(run, session):
            return event
    if run.status == "paused" or run.inbox.interlude:
        return _score_told(fold)
    if run.settings.sequential and run.flight:
        return None
    if not run.candidates and run.task.initial:
        return ev.CandidateChosen(0, INITIAL, None, ev.Choice(operator=INITIAL, reason="the task's own program"))
    if run.suspect_faults >= MAX_SUSPECT_FAULTS and run.best and limits.spare_evaluations(run) > 0:
        return None if run.flight.evaluations else evaluating.health_check(run, run.best.id)
    return _advance_work(fold) or _search(fold)


def _rng(run: State, purpose: str) -> Random:
    return LazyRandom(f"{run.settings.seed} {run.decisions} {purpose}")


def _draw_conclusions(run: State) -> ev.Event | None:
    """Draw the conclusions that cost nothing. They go on even in a pause, so that no result lies unread."""
    best = run.best
    if run.announced != (standing := (best.id, best.score) if best else (None, None)):
        return ev.BestChanged(*standing)
    event: ev.Event | None
    for work in run.work.values():
        candidate = run.candidates[work.candidate]
        if candidate.code:
            event = None if candidate.id in run.flight.evaluations else evaluating.verdict(run, work)
        else:
            event = _conclude(run, work)
        if event:
            return event
    return evaluating.overturn(run) or warning(run) or inbox.admit_idea(run)


def _conclude(run: State, work: Work) -> ev.Event | None:
    generator = generator_of(run, work)
    if not generator.ready(work) or work.candidate in _calling(run):
        return None
    try:
        return generator.conclude(run, work, _rng(run, "write"))
    except EditError as error:
        return ev.CandidateSettled(work.candidate, "unparsable", feedback=run.texts.put(str(error)))


def _advance_work(fold: Fold) -> ev.Event | None:
    """Fill free slots, oldest candidate first."""
    run = fold.run
    free_worker = run.flight.busy_workers < run.settings.workers
    free_call = calls.has_slot(run) and not _awaiting_initial(run)
    calling = _calling(run)
    for work in run.work.values():
        candidate, event = run.candidates[work.candidate], None
        if candidate.code and free_worker and candidate.id not in run.flight.evaluations:
            event = _evaluate(fold, work)
        elif not candidate.code and free_call and candidate.id not in calling:
            event = _call(fold, work)
        if event:
            return event
    return None


def _score_told(fold: Fold) -> ev.Event | None:
    """What the user tells is scored though the search stands still."""
    run = fold.run
    for work in inbox.told_work(run) if len(run.flight.evaluations) < run.settings.workers else ():
        if work.candidate not in run.flight.evaluations and (event := _evaluate(fold, work)):
            return event
    return None if run.flight.evaluations or run.status == "paused" else run.inbox.interlude


def _call(fold: Fold, work: Work) -> ev.Event | None:
    run = fold.run
    assert work.chosen
    if run.candidates[work.candidate].model not in run.settings.models:
        model = fold.policy("router", Router).route(fold.view, work.chosen.choice, _rng(run, "route"))
        return ev.CandidateRerouted(work.candidate, model)
    return generator_of(run, work).request(run, work)


def _evaluate(fold: Fold, work: Work) -> ev.Event | None:
    run = fold.run
    if _awaiting_initial(run) and work.candidate:
        return None  # It would have nothing to be compared with.
    if work.allocation or (work.results and work.results[-1].kind == "full"):
        return evaluating.next_evaluation(run, work)
    if run.candidates[work.candidate].operator == INITIAL:
        return in_full(work, "the initial program is always evaluated", "warm-up")
    if work.chosen is None:
        return in_full(work, "the checker has changed", RECHECK)
    if work.told and (work.chosen.method == TOLD or run.inbox.interlude):
        return in_full(work, "the user told it")
    for contributor in fold.contributors:
        if required := contributor.allocate(fold.view, read_only(work)):
            return required
    allocator = fold.policy("allocator", Allocator)
    allocation = allocator.allocate(fold.view, read_only(work), _rng(run, "allocate"))
    if not isinstance(allocation, Ask):
        return allocation
    request = _carry_out(run, allocator, allocation)
    return request or (None if run.flight.calls else in_full(work, "--max-cost allows no further question"))


def _search(fold: Fold) -> ev.Event | None:
    """Let the policies act, then propose. With nothing in flight and nothing to do, the search is over."""
    run = fold.run
    spent, short_of_money = limits.spent(run), False
    if not _awaiting_initial(run) and not run.backlog:
        for role, policy in fold.policies.items():
            idle = type(policy).act is Policy.act or policy.busy(fold.view)
            action = None if idle else policy.act(fold.view, _rng(run, role))
            if isinstance(action, ev.Event):
                return validation.readable(run, policy, action)
            if action and not spent:
                if request := _carry_out(run, policy, action):
                    return request
                short_of_money = True
        if run.settings.on_demand:
            if event := inbox.answer_ask(run, lambda: _propose(fold)):
                return event
        elif not spent and _has_room(run) and (chosen := _propose(fold)):
            if generator_named(chosen.model).affordable(run, chosen):
                return chosen
            short_of_money = True
    if run.flight:
        return None
    if inbox.waits(run):
        return inbox.WAITING
    if spent is None and (short_of_money or run.work):
        return money.out_of_money(run)
    return spent or ev.SearchEnded("search", "The search method has nothing more to try.")


def _clean_up(fold: Fold) -> ev.Event | None:
    """One candidate at a time, since each builds on the verdict before."""
    run = fold.run
    if run.flight.evaluations or limits.evaluations_left(run) <= 0:
        return None
    for work in run.work.values():
        if CLEANUP in run.candidates[work.candidate].tags:
            return _evaluate(fold, work)
    offered = (contributor.polish(fold.view, _rng(run, "polish")) for contributor in fold.contributors)
    return next(filter(None, offered), None)


def _has_room(run: State) -> bool:
    """Candidates may wait for a worker while others are written, but only as many as there are call slots."""
    settings = run.settings
    if settings.sequential:
        return not run.work
    unwritten = sum(run.candidates[each].code is None for each in run.work)
    analysing = sum(call.purpose == ANALYZE for call in run.flight.calls.values())
    return unwritten + analysing < settings.call_slots and len(run.work) < settings.call_slots + settings.workers


def _propose(fold: Fold) -> ev.CandidateChosen | None:
    run, view, method = fold.run, fold.view, fold.policy("search", SearchMethod)
    for contributor in fold.contributors:
        if own := contributor.propose(view, _rng(run, "trial")):
            return own
    if any(contributor.blocks(view) for contributor in fold.contributors):
        return None
    suggested = ((each, first) for each in fold.contributors if (first := each.suggest(view)))
    author, choice = next(suggested, None) or (method, method.choose(view, _rng(run, "choose")))
    if choice is None:
        return None
    choice = with_memory(run, method, validation.valid_choice(run, author, choice))
    model = choice.model or fold.policy("router", Router).route(view, choice, _rng(run, "route"))
    choice = replace(choice, edit=fold.policy("edit", EditForm).choose(view, choice, model))
    offered = (contributor.guidance(view, model, _rng(run, "guidance")) for contributor in fold.contributors)
    return ev.CandidateChosen(len(run.candidates), author.name, model, choice, next(filter(None, offered), None))


def _carry_out(run: State, policy: Policy, action: Action) -> ev.Event | None:
    """The request for a policy's question or script, if there is a slot and money for it."""
    if isinstance(action, Script):
        code, args = run.texts.put(action.code), run.texts.put(msgspec.json.encode(action.args))
        seed = _rng(run, "script").getrandbits(31)
        return ev.ScriptRequested(run.requests, policy.name, action.purpose, code, action.function, args, seed)
    assert isinstance(action, Ask)
    return calls.request(run, action, policy.name) if calls.has_slot(run) else None


def _calling(run: State) -> set[int | None]:
    """The candidates that a model or an agent is writing now."""
    return {call.candidate for call in run.flight.calls.values() if call.asker is None} | run.flight.agents.keys()


def _awaiting_initial(run: State) -> bool:
    """No money is spent before the initial program has shown that the set-up works."""
    return run.initial is not None and run.initial.status == "pending"
