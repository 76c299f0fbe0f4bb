"""Running agents in their sandbox. Each request is posted as an event, and waits for the engine's answer."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from ....eventlog import events as ev
from ....eventlog.texts import text_id
from ....paths import expanded
from ....sandbox import Command, Job, Limits, Result, Sandbox, SandboxError
from ...errors import InputError, SetupError
from ...models.endpoints import ANTHROPIC, OLLAMA, OPENAI, OPENROUTER
from ...models.retry import RetryingModel
from ...models.secrets import redact
from ...models.texts import one_line, storable
from ...programs.bundle import program_files
from ...programs.edits import Edit, EditError, fingerprint
from ...registry import is_agent, model_of
from ...settings import Settings
from ...state.agents import AgentRequest
from ...state.state import State
from ...tasks.contract import Outcome, Trial
from ...tasks.interpreter import find_interpreter
from ...tasks.sources import Read, files_of
from ..generator import Services
from . import workspace
from .gateway import Gateway, Response
from .presets import Launcher, launcher
from .relay import ROUTES, Provider, Relay

_SERVED_BY = {"messages": (ANTHROPIC, OPENROUTER, OLLAMA), "responses": (OPENAI, OPENROUTER, OLLAMA)}


@asynccontextmanager
async def open_agents(task: ev.Task, read: Read, settings: Settings) -> AsyncIterator["Agents"]:
    """The agents' sandbox is not the task's: it has no network, and none of what the user allowed the task."""
    assert settings.coder
    python = find_interpreter("" if settings.cluster else settings.python)
    start = launcher(settings.coder, program_files(task), python)
    readable = [*start.read, *(expanded(path) for path in settings.coder_read)]
    async with AsyncExitStack() as stack:
        providers = {}
        for name in map(model_of, filter(is_agent, settings.models)):
            providers[name] = _provider(name, settings, start.api)
            stack.push_async_callback(providers[name].aclose)
        private = workspace.hidden_paths(task, python)
        try:
            sandbox = Sandbox(settings.sandbox, python=python, read=readable, private=private, editable_installs=False)
            await stack.enter_async_context(sandbox)
        except SandboxError as error:
            raise SetupError(f"The agent's sandbox cannot start. {error}") from error
        yield Agents(_Setup(task, read, settings.max_code_length, start, sandbox), providers)


def _provider(name: str, settings: Settings, api: str | None) -> Provider:
    if name.startswith("command:"):
        raise InputError(f"An agent needs a model behind an API, and {name} is a program.")
    provider = Provider(name, settings.model_options(name))
    if api and provider.endpoint.official and provider.endpoint.provider not in _SERVED_BY[api]:
        raise InputError(
            f"{settings.coder} speaks only the {api} API, which {name} does not have. "
            "Choose another model, or --agent opencode or pi."
        )
    return provider


@dataclass(frozen=True)
class _Setup:
    task: ev.Task
    read: Read
    max_code_length: int
    launcher: Launcher
    sandbox: Sandbox


class Agents:
    def __init__(self, setup: _Setup, providers: Mapping[str, Provider]) -> None:
        self._setup, self._providers = setup, providers
        self._sessions: dict[int, _Session] = {}

    def carry_out(
        self, run: State, request: AgentRequest | ev.CallRequested, services: Services
    ) -> Coroutine[Any, Any, None]:
        assert request.candidate is not None
        if isinstance(request, ev.AgentStarted):
            self._sessions = {each: self._sessions[each] for each in self._sessions.keys() & run.flight.agents.keys()}
            session = _Session(self._setup, self._providers[request.model], request, run.texts[request.base], services)
            self._sessions[request.candidate] = session
            return session.run(run.texts[request.prompt])
        session = self._sessions[request.candidate]
        if isinstance(request, ev.CallRequested):
            return session.call(run, request)
        if isinstance(request, ev.TrialRequested):
            return session.trial(Trial(run.texts[request.code], request.seed))
        return session.refuse(request.cause)


class _Session:
    def __init__(self, setup: _Setup, provider: Provider, started: ev.AgentStarted, base: str, to: Services) -> None:
        self._setup, self._provider, self._started, self._base, self._services = setup, provider, started, base, to
        self._relay: Relay | None = None
        self._answers: asyncio.Queue[Response | str] = asyncio.Queue()
        """A string is the cause of a refusal."""
        self._refused: dict[type[ev.Event], str] = {}
        self._said: str | None = None
        self._error = ""

    async def run(self, prompt: str) -> None:
        setup, began = self._setup, time.monotonic()
        try:
            async with asyncio.TaskGroup() as tasks:
                gateway = Gateway(self._handle, tasks)
                try:
                    result = await setup.sandbox.run(self._job(prompt, gateway))
                finally:
                    gateway.close()
                    if self._relay:
                        self._relay.wanted = False
        except* SandboxError as errors:
            raise SetupError(str(errors.exceptions[0])) from None
        self._finish(result, round(time.monotonic() - began, 3), gateway.token)

    def call(self, run: State, request: ev.CallRequested) -> Coroutine[Any, Any, None]:
        relay = self._relay
        assert relay
        calling = self._services.call(run, request, RetryingModel(relay, self._provider.options.patience))

        async def finish() -> None:
            try:
                await calling
            finally:
                self._said, self._error = relay.reply.text if relay.reply else self._said, relay.error
                self._answers.put_nowait(relay.response)

        return finish()

    async def trial(self, trial: Trial) -> None:
        began = time.monotonic()
        outcome = await self._services.evaluator.evaluate(trial)
        report, texts = _report(outcome), _Texts()
        seconds = round(outcome.seconds or time.monotonic() - began, 4)
        score = None if outcome.score is None else float(outcome.score)
        finished = ev.TrialFinished(self._started.candidate, outcome.status, seconds, score, texts.put(report))
        self._services.post(finished, texts)
        self._answers.put_nowait(_plain(report))

    async def refuse(self, cause: str) -> None:
        self._answers.put_nowait(cause)

    def _job(self, prompt: str, gateway: Gateway) -> Job:
        setup, token = self._setup, gateway.token
        files = files_of(setup.task, setup.read, self._base)
        env = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), token)
        env |= {"EVOLOG_MODEL": self._provider.endpoint.names[0], "EVOLOG_API": self._provider.usual_api}
        return Job(
            Command(setup.launcher.argv, prompt.encode()),
            workspace.lay_out(files, setup.sandbox.description["python"], token),
            read=setup.launcher.read,
            collect=[f"{workspace.FOLDER}/{name}" for name in files],
            limits=Limits(self._started.seconds, memory_mb=8192, processes=256, output_kb=16),
            env=env,
            cwd=workspace.FOLDER,
            serve=gateway.listen,
        )

    async def _handle(self, path: str, headers: Mapping[str, str], body: dict[str, Any]) -> Response:
        candidate, texts = self._started.candidate, _Texts()
        if path == "/trial":
            try:
                tried = ev.AgentTried(candidate, texts.put(self._read_back(body).code))
            except EditError as error:
                return _plain(str(error))
            answer = await self._ask(tried, texts)
            return _plain(answer) if isinstance(answer, str) else answer
        if path not in ROUTES:
            return Response.error(404, f"evolog's gateway serves only {', '.join(ROUTES)}.")
        try:
            self._relay = Relay(self._provider, path, headers, body)
            rest, messages = self._relay.transcript()
        except (ValueError, RecursionError) as error:
            return Response.error(400, str(error))
        system, *user = (ev.Quote(texts.put(text)) for text in (rest, *messages))
        asked = ev.AgentAsked(candidate, (system,), tuple(user), sum(map(len, texts)), self._relay.max_tokens)
        answer = await self._ask(asked, texts)
        return Response.error(400, answer) if isinstance(answer, str) else answer

    async def _ask(self, event: ev.Event, texts: list[bytes]) -> Response | str:
        """A refusal is final, so an agent that keeps asking cannot fill the log."""
        if type(event) in self._refused:
            return self._refused[type(event)]
        self._services.post(event, texts)
        if isinstance(answer := await self._answers.get(), str):
            self._refused[type(event)] = answer
        return answer

    def _read_back(self, files: Mapping[str, str]) -> Edit:
        return workspace.read_back(self._setup.task, self._setup.read, self._base, files, self._setup.max_code_length)

    def _finish(self, result: Result, seconds: float, token: str) -> None:
        output = redact(f"{result.stdout}\n{result.stderr}".strip(), token)
        refusal, texts = self._refused.get(ev.AgentAsked), _Texts()
        trouble = refusal or self._error or (result.error and f"It ended: {result.error}. {one_line(output[-400:])}")
        files = {name.partition("/")[2]: file.data.decode(errors="replace") for name, file in result.files.items()}
        code, plan, error = "", "", ""
        try:
            code, note = self._read_back(files)
            plan = f"{one_line(refusal or self._said or result.stdout, 400)} {note}".strip()
        except EditError as problem:
            error = f"{problem} {trouble or ''}".strip()
        if trouble and code and fingerprint(code) == fingerprint(self._base):
            code, error = "", f"The agent changed nothing. {trouble}".strip()
        is_sound = self._said is not None or refusal or (self._relay and self._relay.may_pass)
        fault = bool(error and trouble and not is_sound)
        if fault and (hidden := self._setup.sandbox.hidden(output)):
            error += f" It may need {hidden[0]}, which it cannot read. Allow that with --set coder.read=PATH."
        code_id, plan_id, output_id = (
            texts.put(text) if text else None for text in (code, redact(plan, token), output)
        )
        finished = ev.AgentFinished(
            self._started.candidate, seconds, code_id, plan_id, output_id, storable(error), fault
        )
        self._services.post(finished, texts)


class _Texts(list[bytes]):
    def put(self, text: str) -> ev.TextId:
        self.append(storable(text).encode())
        return text_id(self[-1])


def _plain(text: str) -> Response:
    return Response(200, storable(text).encode(), "text/plain; charset=utf-8")


def _report(outcome: Outcome) -> str:
    """What a prompt would show of this outcome, and so nothing that is held out."""
    metrics = ", ".join(f"{name} = {value:.10g}" for name, value in outcome.metrics.items())
    lines = {"Status": outcome.status, "Score": outcome.score, "Metrics": metrics}
    lines |= {"Feedback": outcome.feedback, "Output": outcome.output[-4000:]}
    return "\n".join(f"{name}: {value}" for name, value in lines.items() if value not in (None, ""))
