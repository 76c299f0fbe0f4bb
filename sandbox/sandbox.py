"""The engine's side of the sandbox."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .jobs import Backend, Job, Result


class Sandbox:
    """Runs untrusted jobs, many at once. Use `async with`, or `start` and `close`.

    Every job may read the system's folders, the interpreter with its packages, and `read`. Paths in
    `private` (which must not lie within those) are readable only by jobs that name them, or something
    within them, in `Job.read`. All must exist at the start; folders may be filled later. A job's
    environment holds a few fixed variables and `env`, and nothing of the engine's. Modules in `preload`
    are imported once, in the warm parent, if they are installed.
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
    ) -> None:
        self.description: dict[str, Any] = {}
        """After `start`: `backend`, `landlock_abi`, `memory`, `network`, `python` and `python_version`."""

    async def start(self) -> None:
        """Choose the back end and warm it up, or raise `SandboxError` saying why each one failed."""
        raise NotImplementedError

    async def close(self) -> None:
        """Kill all jobs and remove their folders."""
        raise NotImplementedError

    async def run(self, job: Job) -> Result:
        """Run a job at once; the caller bounds how many are in flight. Cancelling kills the job."""
        raise NotImplementedError

    async def run_connected(self, first: Job, second: Job) -> tuple[Result, Result]:
        """Run two commands, each confined on its own, with each one's stdout piped to the other's stdin."""
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def probe(python: str | Path = sys.executable) -> dict[str, str | None]:
    """For each back end, in the order that `auto` tries them: None if it works here, else why not."""
    raise NotImplementedError
