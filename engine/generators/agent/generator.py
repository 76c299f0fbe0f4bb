"""A coding agent as a generator: when one starts, and what it may spend. These decisions are pure."""

from random import Random

from ....eventlog import events as ev
from ...models.model import MAX_REPLY_TOKENS
from ...programs.bundle import program_files
from ...programs.edits import Edit, EditError
from ...programs.regions import has_markers
from ...prompts.calls import text_of
from ...prompts.operators import prompt_for
from ...registry import model_of
from ...state import money
from ...state.agents import CODER, Session
from ...state.limits import spare_evaluations
from ...state.state import State, Work
from ..generator import Generator, base_of, written
from .workspace import TRIAL_COMMAND


class Agent(Generator):
    def affordable(self, run: State, chosen: ev.CandidateChosen) -> bool:
        assert chosen.model
        return run.settings.max_cost is None or _can_start(run, model_of(chosen.model), _prompt(run, chosen, ""))

    def request(self, run: State, work: Work) -> ev.AgentStarted | None:
        settings, name, base = run.settings, run.candidates[work.candidate].model, base_of(run, work) or ""
        assert work.chosen and name and settings.coder
        model, prompt = model_of(name), _prompt(run, work.chosen, base)
        if settings.max_cost is not None and not _can_start(run, model, prompt):
            return None
        seconds = settings.coder_seconds + settings.coder_trials * (run.initial.seconds_each if run.initial else 0)
        texts = run.texts
        return ev.AgentStarted(work.candidate, settings.coder, model, texts.put(prompt), seconds, texts.put_any(base))

    def serve(self, run: State, session: Session) -> ev.Event | None:
        if session.asked:
            return _call(run, session, session.asked)
        return session.tried and _trial(run, session, session.tried)

    def ready(self, work: Work) -> bool:
        return bool(work.agent and (work.agent.finished or work.agent.best_trial))

    def conclude(self, run: State, work: Work, rng: Random) -> ev.Event:
        assert work.agent
        finished, best_trial = work.agent.finished, work.agent.best_trial
        if finished and finished.code:
            return written(run, work, Edit(run.texts[finished.code], run.texts[finished.plan]))
        if best_trial:  # It is paid for, though the engine died or the agent left no program.
            return written(run, work, Edit(run.texts[best_trial[1]], "The best program that the agent tried."))
        if cause := work.agent.never_called:
            return ev.CandidateSettled(work.candidate, "discarded", feedback=run.texts.put(cause), counted=False)
        raise EditError(finished and finished.error)


def _prompt(run: State, chosen: ev.CandidateChosen, base: str) -> str:
    assert chosen.model
    ask, settings = prompt_for(run, chosen, model_of(chosen.model), form=[]), run.settings
    rules = [
        f"Make your change by editing {', '.join(program_files(run.task))} in the working directory. "
        "What you leave there is scored, and other files are thrown away.",
        "Only the lines between EVOLVE-BLOCK-START and EVOLVE-BLOCK-END may change." * has_markers(base),
        f"Run `{TRIAL_COMMAND}` to have your files scored as they stand, up to {settings.coder_trials} times."
        * bool(settings.coder_trials),
        f"You have {settings.coder_turns} turns, no network, and nobody to ask.",
        "End with one or two sentences on what you changed and why.",
    ]
    return "\n\n".join([text_of(run, ask.system), text_of(run, ask.user).strip(), " ".join(filter(None, rules))])


def _can_start(run: State, model: str, prompt: str) -> bool:
    size = len(prompt.encode()) + max(0, run.agent_overhead)
    return money.reply_limit(run, model, size, MAX_REPLY_TOKENS) is not None


def _call(run: State, session: Session, asked: ev.AgentAsked) -> ev.Event | None:
    settings, model, reserved = run.settings, session.started.model, 0.0
    if session.calls >= settings.coder_turns:
        return ev.AgentRefused(asked.candidate, f"The agent has used its {settings.coder_turns} turns.")
    limit = min(filter(None, (asked.max_tokens, settings.model_options(model).max_tokens)), default=None)
    if settings.max_cost is not None:
        limit = money.reply_limit(run, model, asked.size, limit or MAX_REPLY_TOKENS)
        if limit is None:  # Calls in flight hold money that they may not need.
            cause = "Another call could cost more than is left of --max-cost."
            return None if run.flight.calls else ev.AgentRefused(asked.candidate, cause)
        reserved = money.worst_case(run, model, asked.size, limit) or 0.0
    return ev.CallRequested(
        run.requests, "agent", model, asked.system, asked.user, asked.size, asked.candidate, CODER, limit, reserved
    )


def _trial(run: State, session: Session, tried: ev.AgentTried) -> ev.Event | None:
    if session.trials >= run.settings.coder_trials or spare_evaluations(run) < 1:
        return ev.AgentRefused(tried.candidate, "No trials are left. Leave your best program in the files, and end.")
    if run.flight.busy_workers >= run.settings.workers:
        return None
    seed = Random(f"{run.settings.seed} {tried.candidate} trial {session.trials}").getrandbits(31)
    return ev.TrialRequested(tried.candidate, tried.code, seed)
