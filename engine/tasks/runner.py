"""Runs a task's jobs in the sandbox, within what the user has allowed."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, cast

from ...paths import expanded
from ...sandbox import Backend, Call, Job, Limits, Result, Sandbox, SandboxError
from ..errors import InputError, SetupError
from .contract import Host
from .folder import relative_name
from .imports import imported_modules
from .packages import find_in_packages
from .spec import Needs, Spec
from .workspace import Workspace, inside

CALL_LIMITS = Limits(seconds=10, memory_mb=1024, output_kb=4, disk_mb=16)
MAX_ATTEMPTS = 3
"""Of a job that times out while the machine is busy with other work."""

# Slow to import, and safe to import ahead of a fork. The list is fixed because a task must not choose
# what runs before a job is confined. JAX is not on it: it reads variables that programs set before importing it.
_WORTH_PRELOADING = re.compile(
    r"numpy(\.(random|linalg|fft))?|pandas|networkx|sympy|(scipy|sklearn)(\.(?!conftest|tests)[a-z][a-z_]+)?"
    r"|torch(\.(nn(\.functional)?|optim|utils\.data))?|torchvision|cvxpy|openevolve(\.evaluation_result)?"
    r"|argparse|bisect|concurrent\.futures|copy|csv|dataclasses|decimal|fractions|heapq|logging|multiprocessing"
    r"|pathlib|pickle|random|statistics|subprocess|tempfile|traceback|typing"
)


@dataclass
class Usage:
    """What the jobs of one evaluation did."""

    watch: bool
    """Whether to find out if the program's files are opened."""
    seconds: float = 0.0
    slowest: float = 0.0
    """The longest of the jobs that ran under the candidate's limits."""
    unread: list[bool] = field(default_factory=list)
    """For each job that was given the program, whether it left all its files unopened."""


_usage: ContextVar[Usage | None] = ContextVar("usage", default=None)


class Runner:
    def __init__(self, workspace: Workspace, spec: Spec, host: Host) -> None:
        _check_consent(spec.needs, host)
        self.workspace = workspace
        self.task = workspace.task
        self._spec = spec
        self._host = host
        self._helpers: dict[str, str] = {}
        self._gpus: asyncio.Queue[int] = asyncio.Queue()
        for index in range(count_gpus() if spec.needs.gpu else 0):
            self._gpus.put_nowait(index)

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Start the sandbox, once every project is laid out."""
        host = self._host
        async with AsyncExitStack() as stack:
            with _as_setup_error():
                sandbox = Sandbox(
                    cast(Backend, host.sandbox),
                    python=host.python,
                    read=allowed_paths(host),
                    trees=self.workspace.trees,
                    private=self.workspace.private,
                    env={name: os.environ[name] for name in host.allow_env if name in os.environ},
                    network=host.allow_network,
                    preload=self._preload(),
                    helpers=self._helpers,
                )
                self._sandbox = await stack.enter_async_context(sandbox)
            yield

    def helper(self, name: str) -> str:
        """Have a module of `inside` ready in every job. Returns what a `Call` names it by."""
        self._helpers[name] = inside(name).decode()
        return name

    def hide_in_packages(self, name: str) -> None:
        self.workspace.private += find_in_packages(self._host.python, relative_name(name))

    @property
    def description(self) -> dict[str, Any]:
        return self._sandbox.description

    @property
    def limits(self) -> Limits:
        """Those of one run of a candidate."""
        given = self._spec.limits
        return Limits(given.seconds, given.memory_mb, given.processes, given.output_kb, given.disk_mb)

    def trusted_limits(self, seconds: float) -> Limits:
        """For a checker or a compiler, which a candidate's tight limits must not starve."""
        usual, given = Limits(), self._spec.limits
        return Limits(seconds, max(usual.memory_mb, given.memory_mb), disk_mb=max(usual.disk_mb, given.disk_mb))

    @contextmanager
    def measuring(self, watch: bool) -> Iterator[Usage]:
        """Add up the jobs that this asyncio task runs."""
        token = _usage.set(usage := Usage(watch))
        try:
            yield usage
        finally:
            _usage.reset(token)

    async def run(self, job: Job) -> Result:
        """The result's files are named as from the job's working folder."""
        return (await self._run(job, None))[0]

    async def run_connected(self, judge: Job, player: Job) -> tuple[Result, Result]:
        judged, played = await self._run(player, judge)
        return judged, played

    async def _run(self, job: Job, judge: Job | None) -> list[Result]:
        usage = _usage.get() or Usage(watch=False)
        programs = job.files.keys() & {str(PurePosixPath(job.cwd, name)) for name in self.workspace.programs}
        if usage.watch:
            job = replace(job, watch=sorted(programs))
        for _ in range(MAX_ATTEMPTS):
            with _as_setup_error():
                results = await self._sandbox.run_connected(judge, job) if judge else [await self._sandbox.run(job)]
            if not any(result.status == "timeout" and result.contended for result in results):
                break
        last = results[-1]
        usage.seconds += last.seconds
        if job.limits == self.limits:
            usage.slowest = max(usage.slowest, last.seconds)
        if usage.watch and programs:
            usage.unread.append(programs <= set(last.unread))
        return [_relative(result, job.cwd) for result in results]

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        return await call_untrusted(self.run, code, function, args, seed)

    @asynccontextmanager
    async def gpu(self, held: int | None) -> AsyncIterator[int | None]:
        """A GPU that no other evaluation is using, if the task needs one and none is `held` for it."""
        if held is not None or not self._spec.needs.gpu:
            yield held
            return
        index = await self._gpus.get()
        try:
            yield index
        finally:
            self._gpus.put_nowait(index)

    def hidden(self, text: str) -> list[str]:
        """The files and programs that the text names, and that exist on this machine but not for jobs."""
        return [str(path) for path in self._sandbox.hidden(text) if len(path.parts) > 2]

    def _preload(self) -> list[str]:
        wanted = {module for code in self.workspace.code() for module in imported_modules(code)}
        own = {Path(part).stem for name in self.workspace.names for part in name.split("/")}
        return sorted(name for name in wanted if _WORTH_PRELOADING.fullmatch(name) and name.split(".")[0] not in own)


def _relative(result: Result, cwd: str) -> Result:
    """Without the folder of the job's copy, so that the same failure gives the same prompt."""
    home, top = f"{PurePosixPath(result.folder, cwd)}/", f"{result.folder}/"
    error, stderr = (text.replace(home, "").replace(top, "") for text in (result.error or "", result.stderr))
    files = {os.path.relpath(name, cwd): file for name, file in result.files.items()}
    return replace(result, error=error or None, stderr=stderr, files=files)


@contextmanager
def _as_setup_error() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise SetupError(str(error)) from error


def _check_consent(needs: Needs, host: Host) -> None:
    allowed = allowed_paths(host)
    asked = [expanded(path).resolve() for path in needs.read]
    flags = [f"--allow-read {path}" for path in asked if not any(map(path.is_relative_to, allowed))]
    flags += [f"--allow-env {name}" for name in needs.env if name not in host.allow_env]
    flags += ["--allow-network"] * (needs.network and not host.allow_network)
    if flags:
        raise InputError(f"This task asks for more than its own files. If you trust it, add: {' '.join(flags)}")
    for name in needs.env:
        if name not in os.environ:
            raise InputError(f"This task needs the environment variable {name}, which is not set.")


def allowed_paths(host: Host) -> list[Path]:
    for path in host.allow_read:
        if not expanded(path).exists():
            raise InputError(f"--allow-read {path}: there is no such file or folder.")
    return [expanded(path).resolve() for path in host.allow_read]


def visible_gpus() -> int:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return len(list(Path("/dev").glob("nvidia[0-9]*")))
    return sum(name.strip() not in ("", "-1") for name in visible.split(","))


def count_gpus() -> int:
    if not (count := visible_gpus()):
        raise SetupError("This task needs a GPU, and none is visible. To try without: --set task.gpu=false")
    return count


async def call_untrusted(
    run: Callable[[Job], Awaitable[Result]], code: str, function: str, args: list[Any], seed: int
) -> tuple[Any, str]:
    files = {"program.py": code.encode(errors="replace")}
    result = await run(Job(Call("program.py", function, args), files, limits=CALL_LIMITS, seed=seed))
    return (result.value, "") if result.status == "ok" else (None, result.error or result.status)
