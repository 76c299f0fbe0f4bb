"""The engine's side of the sandbox."""

import asyncio
import os
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from . import bubblewrap, orders
from .exposure import INSIDE, Exposure, covered, survey
from .inside import landlock, mounts, wire
from .inside.clock import MAX_STRETCH
from .jobs import Backend, Call, Command, Job, Result, SandboxError, Tree
from .results import read_result
from .warm import KeeperLost, WarmParent, anonymous_file

T = TypeVar("T")

CONFINING: tuple[Backend, ...] = ("bubblewrap", "landlock")
MAX_ATTEMPTS = 3
_GRACE_SECONDS = 600.0  # for copying a project, before its keeper is given up for lost
_TRIAL = Job(Call("trial.py", "trial"), files={"trial.py": b"def trial(): pass"})
_PATHS = re.compile(r"""(['"])(/[^'"\n]+)\1|(?<![\w./])(/[\w.+-]+/[\w.+/-]*\w)""")
_ADVICE = (
    "Install bubblewrap and allow user namespaces, or use Linux 5.13 or later with Landlock enabled. "
    "`--sandbox none` runs candidates unconfined, with all your rights."
)


class Sandbox:
    """Runs untrusted jobs, many at once. Use `async with`, or `start` and `close`.

    Every job may read the system's folders, the interpreter with its packages, and `read`. Paths in
    `private`, even within those, are readable only by jobs that name them, or something within them, in
    `Job.read`. All must exist at the start; folders may be filled later. A job's environment holds a few
    fixed variables and `env`, and nothing of the engine's. Modules in `preload` are imported once, in the
    warm parent, if they are installed. So are `helpers`, the source of modules by name, for a `Call` to
    use without compiling them. Both run outside any job's confinement, so they must be trusted.
    """

    def __init__(
        self,
        backend: Backend = "auto",
        *,
        python: str | Path = sys.executable,
        read: Sequence[str | Path] = (),
        private: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        network: bool = False,
        preload: Sequence[str] = (),
        helpers: Mapping[str, str] | None = None,
        trees: Sequence[Tree] = (),
        editable_installs: bool = True,
    ) -> None:
        if backend not in ("auto", "none", *CONFINING):
            raise SandboxError(f"There is no sandbox {backend!r}. Choose auto, bubblewrap, landlock or none.")
        self._backend, self._python, self._network, self._preload = backend, python, network, list(preload)
        self._read = [Path(path).absolute() for path in read]
        self._private = [Path(path).absolute() for path in (*private, *(tree.source for tree in trees))]
        self._trees, self._editable_installs = list(trees), editable_installs
        self._env, self._helpers = dict(env or {}), dict(helpers or {})
        self._real_paths: dict[str | Path, str] = {}
        self._parents: list[WarmParent] = []  # the last is the current one
        self.description: dict[str, Any] = {}
        """After `start`: `backend`, `landlock_abi`, `network`, `python`, `python_version` and `preload`."""

    async def start(self) -> None:
        """Choose the back end and warm it up, or raise `SandboxError` saying why each one failed."""
        await self._survey()
        reasons: dict[str, str] = {}
        for backend in CONFINING if self._backend == "auto" else (self._backend,):
            reason = await self._try(backend, self._preload)
            if reason and self._preload:  # preloading only saves time
                reason = await self._try(backend, [])
            if reason is None:
                self.description["passed_over"] = reasons
                return
            reasons[backend] = reason
        listing = "".join(f"\n  {backend}: {reason}" for backend, reason in reasons.items())
        raise SandboxError(f"No sandbox could start.{listing}\n{_ADVICE}")

    async def close(self) -> None:
        """Kill all jobs and remove their folders."""
        parents, self._parents = self._parents, []
        await asyncio.gather(*(parent.close() for parent in parents))

    async def run(self, job: Job) -> Result:
        """Run a job at once; the caller bounds how many are in flight. Cancelling kills the job."""
        return await self._retry(lambda: self._attempt(job, ExitStack()))

    async def run_connected(self, judge: Job, player: Job) -> tuple[Result, Result]:
        """Run two commands, each confined on its own, with each one's stdout piped to the other's stdin.

        Writing to a side that has ended kills the player, but not the judge, which must give its verdict.
        """
        return await self._retry(lambda: self._attempt_connected(judge, player))

    def hidden(self, text: str) -> list[Path]:
        """The programs on PATH and the paths that `text` names, which this machine has and jobs cannot read."""
        if self.description["backend"] == "none":
            return []
        programs = self._exposure.hidden_programs
        named = [programs[word] for word in re.findall(r"[\w.+-]+", text) if word in programs]
        named += [Path(path) for _, quoted, bare in _PATHS.findall(text) if os.access(path := quoted or bare, os.F_OK)]
        own = [*map(Path, self._grantable), *(tree.at for tree in self._trees if tree.at), Path("/proc"), Path("/dev")]
        own += [parent.root for parent in self._parents]
        return [path for path in dict.fromkeys(named) if path in programs.values() or not covered(path, own)]

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _survey(self) -> None:
        for path in (*self._read, *self._private):
            if not os.access(path, os.R_OK):
                raise SandboxError(f"{path} does not exist or cannot be read, so no job can be given it.")
        self._exposure: Exposure = await survey(
            self._python, self._network, self._read, self._trees, self._editable_installs
        )
        read = [*self._exposure.read, *self._read]
        self._grantable = [str(path) for path in bubblewrap.outermost([*read, *self._private])]
        hidden = {path.resolve() for path in self._private}
        self._public_within_private = [
            str(path) for path in map(Path.resolve, read) if path not in hidden and hidden & {*path.parents}
        ]

    async def _try(self, backend: Backend, preload: list[str]) -> str | None:
        """Start a back end and run a real job in it. Returns why that failed, if it did."""
        self.description = {
            "backend": backend,
            "landlock_abi": 0 if backend == "none" else landlock.abi(),
            "network": self._network or backend == "none",
            "python": self._exposure.python,
            "python_version": self._exposure.python_version,
            "preload": preload,
        }
        reason: str | None = "interrupted"
        try:
            self._parents = [self._launch()]
            reason = (await self._attempt(_TRIAL, ExitStack())).error
        except (KeeperLost, SandboxError, OSError) as error:
            reason = str(error) + (bubblewrap.remedy() if backend == "bubblewrap" else "")
        finally:
            if reason:
                await self.close()
        return reason

    def _launch(self) -> WarmParent:
        exposure, backend = self._exposure, self.description["backend"]
        read, env, wrapper = [*exposure.read, *self._read], {**exposure.env, **self._env}, []
        root = Path(tempfile.gettempdir()).resolve() / f"evolog-{os.urandom(6).hex()}"
        trees = [_placed(tree) for tree in self._trees]
        if backend == "bubblewrap":
            points = [tree["mount"] for tree in trees]
            wrapper = bubblewrap.command([*read, *self._private], exposure.devices, self._network, root, points)
        elif backend == "landlock":
            if not self.description["landlock_abi"]:
                raise SandboxError("this kernel has no Landlock, or it is switched off")
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(INSIDE / "startup"), env.get("PYTHONPATH")]))
        config = {
            **self.description,
            "read": bubblewrap.outermost(read),
            "listed": exposure.listed,
            "links": bubblewrap.links(read) if trees else [],
            "private": sorted({root, *(path.resolve() for path in self._private)}),
            "root": mounts.COPIES if wrapper else root,
            "home": mounts.SCRATCH if wrapper else root,
            "trees": trees,
            "devices": exposure.devices,
            "helpers": self._helpers,
        }
        return WarmParent(wrapper, exposure.python, env, config, root)

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A job cannot kill its keeper, so the loss of one is not its fault: run it again."""
        for _ in range(MAX_ATTEMPTS):
            try:
                return await attempt()
            except KeeperLost as error:
                lost = error
                await asyncio.sleep(0.1)  # a dying parent takes a moment to show as dead
            except OSError as error:
                raise SandboxError(f"The sandbox could not run a job: {error}") from error
        raise SandboxError(f"The sandbox failed {MAX_ATTEMPTS} times on one job: {lost}")

    async def _attempt(
        self, job: Job, handed_over: ExitStack, pipes: tuple[int, int] | None = None, is_judge: bool = False
    ) -> Result:
        with handed_over, ExitStack() as cleanup:
            stdin = job.action.stdin if isinstance(job.action, Command) else b""
            if isinstance(stdin, Path):  # a copy, since a descriptor can be reopened for writing
                stdin = await asyncio.to_thread(stdin.read_bytes)
            tree, token = self._trees.index(job.tree) if job.tree else None, os.urandom(16).hex()
            order = orders.order(job, self._granted(job), self._exposure.devices, tree, connected=bool(pipes))
            imports = self._exposure.imports[job.tree] if job.tree else []
            files = wire.JobFiles(
                anonymous_file(handed_over, order),
                anonymous_file(handed_over, orders.payload(job, is_judge, token, imports)),
                *(pipes or (anonymous_file(handed_over, stdin), anonymous_file(cleanup))),
                *(anonymous_file(cleanup) for _ in ("stderr", "value", "collected", "report")),
            )
            await self._parent().run(files, handed_over, job.limits.seconds * MAX_STRETCH + _GRACE_SECONDS, job.serve)
            return read_result(job, files, token)

    async def _attempt_connected(self, judge: Job, player: Job) -> tuple[Result, Result]:
        forth, back = os.pipe(), os.pipe()
        with ExitStack() as judge_ends, ExitStack() as player_ends:
            tasks = []
            for job, ends, pipes in (
                (judge, judge_ends, (back[0], forth[1])),
                (player, player_ends, (forth[0], back[1])),
            ):
                for fd in pipes:
                    ends.callback(os.close, fd)
                tasks.append(asyncio.create_task(self._attempt(job, ends, pipes, is_judge=ends is judge_ends)))
            try:
                one, other = await asyncio.gather(*tasks)
                return one, other
            except Exception:
                for task in tasks:
                    task.cancel()
                raise
            finally:
                await asyncio.wait(tasks)

    def _parent(self) -> WarmParent:
        if not self._parents:
            raise SandboxError("The sandbox is not running.")
        if not self._parents[-1].alive:
            self._parents.append(self._launch())
        return self._parents[-1]

    def _granted(self, job: Job) -> list[str]:
        for path in set(job.read) - self._real_paths.keys():
            real = os.path.realpath(path, strict=True)
            if not any(landlock.within(real, folder) for folder in self._grantable):
                raise SandboxError(f"A job asks to read {real}, which the sandbox was not started with.")
            self._real_paths[path] = real
        return [self._real_paths[path] for path in job.read] + self._public_within_private


def _placed(tree: Tree) -> dict[str, Path]:
    """A project that this machine lacks, as on a cluster, is mounted under its name alone."""
    at = tree.at.resolve() if tree.at and tree.at.resolve().name else Path("/.project/project")
    return {"source": tree.source.resolve(), "at": at, "mount": at if at.is_dir() else Path("/.project", at.name)}


async def probe(python: str | Path = sys.executable) -> dict[Backend, str | None]:
    """For each back end, in the order that `auto` tries them: None if it works here, else why not."""
    sandbox = Sandbox(python=python)
    await sandbox._survey()
    reasons: dict[Backend, str | None] = {}
    for backend in CONFINING:
        reasons[backend] = await sandbox._try(backend, [])
        await sandbox.close()
    return reasons
