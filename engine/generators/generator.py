"""What the loop knows of whatever writes a candidate."""

from collections.abc import Callable, Coroutine
from functools import cache
from pkgutil import resolve_name
from random import Random
from typing import Any, NamedTuple, Protocol

from ...eventlog import events as ev
from ..models.retry import RetryingModel
from ..programs.edits import Edit, fingerprint
from ..registry import GENERATORS, is_agent
from ..state.agents import AgentRequest, Session
from ..state.state import Request, State, Work
from ..tasks.contract import Evaluator, LoadedTask


class Generator:
    """It turns a choice into a program, and keeps nothing: each step follows from the candidate's `Work`.

    A pure one has only `conclude`. One that needs an effect, such as a call, makes a `request` first.
    """

    def validate(self, loaded: LoadedTask) -> None:
        """Raise `InputError` if it could do nothing with this task by itself."""

    def affordable(self, run: State, chosen: ev.CandidateChosen) -> bool:
        """Whether `max_cost` covers the first request that this choice would lead to."""
        return True

    def request(self, run: State, work: Work) -> Request | None:
        """The next effect for a candidate that has none in flight. None waits for a slot or for money."""
        return None

    def serve(self, run: State, session: Session) -> ev.Event | None:
        """Grant or refuse what its effect in flight has asked for. None lets that wait."""
        return None

    def ready(self, work: Work) -> bool:
        """Whether `conclude` has anything to go on. It is asked after every event, so it must be cheap."""
        return True

    def conclude(self, run: State, work: Work, rng: Random) -> ev.Event | None:
        """The program or a verdict, or None if it takes another request. `EditError` makes it `unparsable`."""
        raise NotImplementedError


class Services(NamedTuple):
    """What the loop lends to an effect that makes calls and evaluations of its own."""

    post: Callable[[ev.Event, list[bytes]], None]
    call: Callable[[State, ev.CallRequested, RetryingModel], Coroutine[Any, Any, None]]
    evaluator: Evaluator


class Sessions(Protocol):
    def carry_out(
        self, run: State, request: AgentRequest | ev.CallRequested, services: Services
    ) -> Coroutine[Any, Any, None]: ...


class Initial(Generator):
    """The task's own program."""

    def conclude(self, run: State, work: Work, rng: Random) -> ev.Event:
        return written(run, work, Edit(run.texts[run.task.initial], ""))


def generator_named(name: str | None) -> Generator:
    if name is None:
        return Initial()
    if is_agent(name):
        return _instance(f"{__package__}.agent.generator:Agent")
    return _instance(GENERATORS[name].home if name in GENERATORS else f"{__package__}.model:LanguageModel")


def generator_of(run: State, work: Work) -> Generator:
    """Replies that are paid for are used, even if their model has since left the run."""
    return generator_named(work.replies[0][0].model if work.replies else run.candidates[work.candidate].model)


def base_of(run: State, work: Work) -> str | None:
    """The program that an edit applies to. A draft keeps what the initial program has outside its regions."""
    parent = run.candidates[work.candidate].parent
    code = run.task.initial if parent is None else run.candidates[parent].code
    return run.texts[code] if code else None


def written(run: State, work: Work, edit: Edit, picked: str = "") -> ev.CandidateWritten:
    code, plan = run.texts.put(edit.code), run.texts.put_any(edit.plan)
    return ev.CandidateWritten(work.candidate, code, fingerprint(edit.code), plan, picked)


@cache
def _instance(home: str) -> Generator:
    generator: Generator = resolve_name(home)()
    return generator
