"""A run's state together with its policies' memories, built from the log."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from ...eventlog import events as ev
from ...eventlog.errors import LogError
from ...eventlog.records import Record
from ...eventlog.texts import Texts
from ..policies.policy import Contributor, Policy
from ..policies.registry import Plugins, create, policy_class, roles
from ..settings import Settings
from ..state.apply import apply
from ..state.state import State
from ..state.view import read_only

_P = TypeVar("_P", bound=Policy)


class Fold:
    def __init__(self, run: State, policies: dict[str, Policy], plugins: Plugins, outdated: bool = False) -> None:
        self.run = run
        self.view = read_only(run)
        """What policies get in the place of `run`."""
        self.policies = policies
        self.plugins = plugins
        self.outdated = outdated
        """A verdict has changed, so the search method may hold a candidate that has lost its score."""
        self._observers: dict[type[ev.Event], list[Policy]] = {}

    @classmethod
    def start(cls, name: str, texts: Texts, first: Record, plugins: Plugins) -> "Fold":
        if not isinstance(first.event, ev.RunStarted):
            raise LogError(f"Run '{name}' has lost its first event. Run `evolog verify`.")
        fold = cls(State(name, texts, first.event.task, msgspec.convert(first.event.settings, Settings)), {}, plugins)
        fold._appoint()
        fold.apply(first)
        return fold

    def policy(self, role: str, kind: type[_P]) -> _P:
        policy = self.policies[role]
        assert isinstance(policy, kind)
        return policy

    @property
    def contributors(self) -> list[Contributor]:
        return [policy for policy in self.policies.values() if isinstance(policy, Contributor)]

    def apply(self, record: Record) -> None:
        event = record.event
        if type(event) is ev.EvaluationFinished and event.hidden:
            event = replace(event, hidden={})
            record = replace(record, event=event)
        if route := _ROUTES.get(type(event)):
            route(self, record, event)
        else:
            apply(self.run, record)
        observers = self._observers.get(type(event))
        for policy in self._find_observers(type(event)) if observers is None else observers:
            policy.observe(self.view, read_only(event))

    def _find_observers(self, kind: type[ev.Event]) -> list[Policy]:
        listening = [policy for policy in self.policies.values() if type(policy).observe is not Policy.observe]
        return self._observers.setdefault(kind, [policy for policy in listening if issubclass(kind, policy.observes)])

    def _chosen(self, record: Record, event: ev.CandidateChosen) -> None:
        apply(self.run, record)
        candidate, choice = read_only(self.run.candidates[event.candidate]), read_only(event.choice)
        for policy in self.policies.values():
            policy.chosen(self.view, candidate, choice)

    def _settled(self, record: Record, event: ev.CandidateSettled) -> None:
        first_verdict = event.candidate in self.run.work
        apply(self.run, record)
        if first_verdict:
            candidate = read_only(self.run.candidates[event.candidate])
            for policy in self.policies.values():
                policy.settled(self.view, candidate)
        else:
            self.outdated = True
            self._appoint()

    def _changed(self, record: Record, event: ev.PolicyChanged) -> None:
        apply(self.run, record)
        for policy in self._named(event.policy):
            policy.changed(self.view, read_only(event))

    def _call_closed(self, record: Record, event: ev.CallAnswered | ev.CallFailed) -> None:
        call = self.run.flight.calls[event.call]
        apply(self.run, record)
        for policy in self._named(call.asker):
            if isinstance(event, ev.CallAnswered):
                policy.answered(self.view, call, self.run.texts[event.reply])
            elif event.kind in ("too_long", "refused"):
                policy.answered(self.view, call, "")

    def _script_finished(self, record: Record, event: ev.ScriptFinished) -> None:
        script = self.run.flight.scripts[event.script]
        apply(self.run, record)
        for policy in self._named(script.asker):
            policy.computed(self.view, script, read_only(event))

    def _reconsider(self, record: Record, event: ev.Event) -> None:
        apply(self.run, record)
        if isinstance(event, ev.ScoresWithdrawn):
            self.policies.clear()
        self._appoint()

    def _named(self, name: str | None) -> list[Policy]:
        return [policy for policy in self.policies.values() if name and policy.name == name]

    def _appoint(self) -> None:
        """Keep the policies whose settings stand, and bring new ones up to date with the candidates so far."""
        run, former = self.run, self.policies
        if self.outdated and not run.ending:  # An ended search keeps its method's memory, for the TUI to show.
            former.pop("search", None)
            self.outdated = False
        self.policies, self._observers = {}, {}
        for role, name in roles(run.settings).items():
            policy, old = create(policy_class(name, self.plugins), run.settings), former.get(role)
            if old is not None and type(old) is type(policy) and old.options == policy.options:
                policy = old
            else:
                for candidate in self.view.candidates:
                    if candidate.status != "pending":
                        policy.settled(self.view, candidate)
            self.policies[role] = policy


_ROUTES: dict[type[ev.Event], Callable[[Fold, Record, Any], None]] = {
    ev.CandidateChosen: Fold._chosen,
    ev.CandidateSettled: Fold._settled,
    ev.PolicyChanged: Fold._changed,
    ev.CallAnswered: Fold._call_closed,
    ev.CallFailed: Fold._call_closed,
    ev.ScriptFinished: Fold._script_finished,
    **dict.fromkeys(
        (ev.EngineStarted, ev.SearchReopened, ev.LimitsChanged, ev.SettingsChanged, ev.ScoresWithdrawn),
        Fold._reconsider,
    ),
}
