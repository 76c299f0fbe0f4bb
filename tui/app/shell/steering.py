"""The keys that change a run. Each adds an event to the log, or starts an engine that does."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path

from ....engine.config.values import Typed
from ....engine.errors import InputError
from ....engine.policies.registry import SEARCH_METHODS
from ....engine.runs import control
from ....engine.settings import STOP_RULES
from ....eventlog import events as ev
from ..widgets.dialogs import Field, Form, Question, ask
from ..widgets.keys import key
from .frame import FRAME, Frame

_STEER = "Steer"
_STOPS = (ev.StopRequested, ev.InterruptRequested)
_LIMITS = {
    "budget": ("Candidates", "such as 500"),
    "max_evals": ("Evaluations", "full ones"),
    "max_cost": ("Dollars", "such as 20"),
    "max_time": ("Time", "such as 90s, 30m or 2h"),
    "target": ("Target score", "stop on reaching it"),
    "patience": ("Patience", "paid candidates without a real gain"),
}


class Steering(Frame):
    BINDINGS = [
        key("P", "pause", "pause", "Pause the run, once its work in flight is done", group=_STEER),
        key("R", "resume", "resume", "Resume the run", group=_STEER),
        key("S", "stop", "stop", "Stop the run", group=_STEER),
        key("B", "budget", "budget", "Change the budget and the other stop rules", group=_STEER),
        key("H", "hint", "hint", "Give the model a hint for the coming prompts", group=_STEER),
        key("F", "fork", "fork", "Fork from this event, with another model or search method", group=_STEER),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        moment = self.moment
        allowed = {
            "pause": moment.live and (moment.rewound or moment.status == "running"),
            "resume": (moment.live and moment.rewound)
            or moment.status in ("paused", "stopped", "interrupted", "failed"),
            "stop": moment.live,
            "budget": moment.live or not moment.rewound,
            "hint": moment.live and moment.run.settings.prompted,
            "fork": True,
        }
        if action not in allowed:
            return super().check_action(action, parameters)
        return not self.read_only and moment.run.task.format != "imported" and (allowed[action] or None)

    def send(self, command: Callable[[Path, str], object], done: str) -> None:
        self.attempt(self._send(command, done))

    async def _send(self, command: Callable[[Path, str], object], done: str) -> None:
        await asyncio.to_thread(command, self.moment.log.path, self.moment.name)  # It may wait for the log's lock.
        self.flash(done)
        self.moment.poll()
        self.travel(self.moment.target)

    def action_pause(self) -> None:
        self.send(control.pause, "Paused. Work in flight is finished first. R resumes.")

    def action_resume(self) -> None:
        if self.moment.live:
            self.send(control.unpause, "Resumed.")
        else:
            self.action_budget()

    def action_stop(self) -> None:
        again = isinstance(self.moment.latest(ev.EngineStarted, *_STOPS), _STOPS)
        words = (
            "It is stopping already. Stopping again drops the replies in flight and the winner's re-check."
            if again
            else "It waits for the replies in flight, and checks the winner again. You can resume it later."
        )
        answer = ("y,S", "Stop it at once" if again else "Stop it", lambda: self.send(control.stop, "Stopping."))
        self.app.push_screen(Question(f"Stop {self.moment.name}?", words, [answer]))

    def action_hint(self) -> None:
        def give(hint: str) -> Awaitable[None]:
            done = "The coming prompts carry the hint." if hint else "The hint is withdrawn."
            return self._send(lambda db, run: control.hint(db, run, hint), done)

        words = "Every prompt from now on carries this. An empty hint withdraws the last."
        given = self.moment.latest(ev.HintGiven)
        ask(self, "Hint for the model", give, given.text if isinstance(given, ev.HintGiven) else "", words)

    def _when_at(self, seq: int | None, then: Callable[[], None]) -> None:
        """A form starts from the settings at that event, which may take a while to reach without snapshots."""

        async def wait(dialog: Question) -> None:
            while self.moment.behind:
                await asyncio.sleep(FRAME)
            if dialog.is_current:
                dialog.action_close()
                then()

        self.speed = 0
        self.travel(seq)
        if self.moment.behind:
            self.app.push_screen(dialog := Question("One moment", "Reading the run…", []))
            self.run_worker(wait(dialog))
        else:
            then()

    def action_budget(self) -> None:
        self._when_at(None, self._budget_form)

    def action_fork(self) -> None:
        self._when_at(self.moment.target, self._fork_form)

    def _budget_form(self) -> None:
        moment, settings = self.moment, self.moment.run.settings
        values = {rule: getattr(settings, rule) for rule in STOP_RULES} | {"budget": settings.candidate_limit}
        before = {rule: "" if value is None else f"{value:.15g}" for rule, value in values.items()}
        before["max_time"] += "s" * bool(before["max_time"])

        def change(*typed: str) -> Awaitable[object] | None:
            after = dict(zip(STOP_RULES, typed, strict=True))
            limits = {rule: Typed(value or "none") for rule, value in after.items() if value != before[rule]}
            if limits and after["budget"]:  # A default budget would lapse beside any other limit.
                limits["budget"] = Typed(after["budget"])
            if not moment.live:
                if moment.status == "finished" and not limits:
                    raise InputError(f"Raise the limit that ended it. {moment.run.reason}")
                return self.launch(
                    "resume", *(f"--set={rule}={value}" for rule, value in limits.items()), "--", moment.name
                )
            if limits:
                return self._send(lambda db, run: control.change_limits(db, run, limits), "The limits are changed.")
            return None

        fields = [Field(_LIMITS[rule][0], before[rule], _LIMITS[rule][1]) for rule in STOP_RULES]
        title = "Budget" if moment.live else f"Resume {moment.name}"
        words = "Totals for the whole run, which ends at the first that it reaches."
        self.app.push_screen(Form(title, words, fields, change))

    def _fork_form(self) -> None:
        run, at = self.moment.run, self.moment.goal
        models, search, limit = shlex.join(run.settings.models), run.settings.search, run.settings.candidate_limit
        budget = "" if limit is None else str(limit if limit > run.usage.proposed else 2 * limit)

        def fork(new_models: str, new_search: str, new_budget: str, name: str, more: str) -> Awaitable[str]:
            flags = [f"--model={each}" for each in _words(new_models) if new_models != models]
            given = {"search": new_search * (new_search != search), "budget": new_budget, "name": name}
            flags += [f"--{flag}={value}" for flag, value in given.items() if value]
            return self.launch("fork", f"--at={at}", *flags, *_words(more), "--", run.name)

        fields = [
            Field("Models", models, "mutate, PROVIDER/NAME, …"),
            Field("Search", search),
            Field("Budget", budget, "candidates, the shared ones included"),
            Field("Name", "", "optional"),
            Field("Other flags", "", "such as --max-time 10m --base-url URL"),
        ]
        words = f"A new run that shares the history so far. Search methods: {', '.join(SEARCH_METHODS)}."
        self.app.push_screen(Form(f"Fork {run.name} at event {at}", words, fields, fork))


def _words(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise InputError(f"Cannot read {typed}: {error}.") from error
