"""What the evaluators of all formats share: the snapshot, the sandbox and what the user has allowed."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ...paths import expanded
from ...sandbox import Backend, Call, Job, Limits, Result, Sandbox, SandboxError
from ..errors import InputError, SetupError
from .contract import Host
from .folder import relative_name
from .packages import find_in_packages
from .snapshot import Snapshot, inside
from .spec import Needs, Spec
from .usage import imported_modules

CALL_LIMITS = Limits(seconds=10, memory_mb=1024, output_kb=4, disk_mb=16)

# Slow to import, and safe to import ahead of a fork. The list is fixed because a task must not choose
# what runs before a job is confined.
_WORTH_PRELOADING = re.compile(
    r"numpy(\.(random|linalg|fft))?|pandas|networkx|sympy|(scipy|sklearn)(\.(?!conftest|tests)[a-z][a-z_]+)?"
    r"|argparse|bisect|concurrent\.futures|copy|csv|dataclasses|decimal|fractions|heapq|logging|multiprocessing"
    r"|pathlib|pickle|random|statistics|subprocess|tempfile|traceback|typing"
)


class Bench:
    def __init__(self, snapshot: Snapshot, spec: Spec, host: Host) -> None:
        _check_consent(spec.needs, host)
        self.snapshot = snapshot
        self.task = snapshot.task
        self._spec = spec
        self._host = host
        self._helpers: dict[str, str] = {}
        self._gpus: asyncio.Queue[int] = asyncio.Queue()
        for index in range(count_gpus() if spec.needs.gpu else 0):
            self._gpus.put_nowait(index)

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Start the sandbox, once every view is laid out."""
        host = self._host
        async with AsyncExitStack() as stack:
            with _as_setup_error():
                sandbox = Sandbox(
                    cast(Backend, host.sandbox),
                    python=host.python,
                    read=[_existing(path) for path in host.allow_read],
                    private=[*self.snapshot.private, *host.private],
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
        self.snapshot.private += find_in_packages(self._host.python, relative_name(name))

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

    async def run(self, job: Job) -> Result:
        with _as_setup_error():
            return self._without_paths(await self._sandbox.run(job))

    async def run_connected(self, judge: Job, player: Job) -> tuple[Result, Result]:
        with _as_setup_error():
            one, other = await self._sandbox.run_connected(judge, player)
        return self._without_paths(one), self._without_paths(other)

    async def call(self, code: str, function: str, args: list[Any], seed: int) -> tuple[Any, str]:
        files = {"program.py": code.encode(errors="replace")}
        result = await self.run(Job(Call("program.py", function, args), files, limits=CALL_LIMITS, seed=seed))
        return (result.value, "") if result.status == "ok" else (None, result.error or result.status)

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

    def tidy(self, text: str) -> str:
        """Remove the snapshot's random path, so that the same failure gives the same prompt."""
        root = str(self.snapshot.root)
        return re.sub(rf"{re.escape(root)}/(view\d+/)?", "", text) if root in text else text

    def _without_paths(self, result: Result) -> Result:
        if result.status == "ok" and not result.stderr:
            return result
        return replace(result, error=result.error and self.tidy(result.error), stderr=self.tidy(result.stderr))

    def _preload(self) -> list[str]:
        stored = self.snapshot.stored
        scoring = [stored[name].decode(errors="replace") for name in self.task.spec.get("code", ()) if name in stored]
        wanted = {module for code in (self.snapshot.initial, *scoring) for module in imported_modules(code)}
        own = {Path(part).stem for name in self.snapshot.names for part in name.split("/")}
        return sorted(name for name in wanted if _WORTH_PRELOADING.fullmatch(name) and name.split(".")[0] not in own)


@contextmanager
def _as_setup_error() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise SetupError(str(error)) from error


def _check_consent(needs: Needs, host: Host) -> None:
    allowed = [_existing(path) for path in host.allow_read]
    asked = [expanded(path).resolve() for path in needs.read]
    flags = [f"--allow-read {path}" for path in asked if not any(map(path.is_relative_to, allowed))]
    flags += [f"--allow-env {name}" for name in needs.env if name not in host.allow_env]
    flags += ["--allow-network"] * (needs.network and not host.allow_network)
    if flags:
        raise InputError(f"This task asks for more than its own files. If you trust it, add: {' '.join(flags)}")
    for name in needs.env:
        if name not in os.environ:
            raise InputError(f"This task needs the environment variable {name}, which is not set.")


def _existing(path: str) -> Path:
    found = expanded(path).resolve()
    if not found.exists():
        raise InputError(f"--allow-read {path}: there is no such file or folder.")
    return found


def count_gpus() -> int:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        count = len(list(Path("/dev").glob("nvidia[0-9]*")))
    else:
        count = sum(name.strip() not in ("", "-1") for name in visible.split(","))
    if not count:
        raise SetupError("This task needs a GPU, and none is visible. To try without: --set task.gpu=false")
    return count
