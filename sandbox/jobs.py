"""What goes into the sandbox and what comes back."""

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Backend = Literal["auto", "bubblewrap", "landlock", "none"]
Status = Literal["ok", "crashed", "timeout", "out_of_memory"]


class SandboxError(Exception):
    """No back end works, or the machinery failed. Never the fault of the program in a job."""


@dataclass(frozen=True)
class Limits:
    """Bounds on one job and everything that it starts."""

    seconds: float = 60.0
    """Wall-clock time, less `Result.waited_seconds`. Past it the status is `timeout`."""
    memory_mb: int = 4096
    """Real memory of all its processes together. Past it the status is `out_of_memory`."""
    processes: int = 128
    """Processes alive at once, not counting threads. Past it the status is `crashed`."""
    output_kb: int = 64
    """How much of stdout, and of stderr, is kept. The middle of longer output is dropped."""
    disk_mb: int = 1024
    """What the job may write. Past it the status is `crashed`."""


@dataclass(frozen=True)
class File:
    """A file's content and permission bits, so that a binary built in one job can run in the next."""

    data: bytes
    mode: int = 0o644
    mtime_ns: int | None = field(default=None, compare=False)
    """By default, the time when the job starts."""
    is_link: bool = False
    """A symbolic link, whose target is `data`."""


@dataclass(frozen=True)
class Tree:
    """A project, of which each job that names it gets a private, writable copy."""

    source: Path
    """What to copy: files with their modes and times, and links. It must not change, and no job can read it.

    To leave large data uncopied and read-only, link its name to the same name in `at`, and make that readable.
    """
    at: Path | None = None
    """The project's real place. The copy stands there under bubblewrap, and editable installs lead to the copy."""


@dataclass(frozen=True)
class Call:
    """Import a Python file in a fork of the warm interpreter and call one of its functions.

    The file becomes a module named after its stem, so its `__main__` block does not run. The returned
    value comes back as JSON: numpy arrays and scalars, tuples and sets become plain data, keys become
    strings, and NaN and infinities survive. Anything else makes the job `crashed`.
    """

    path: str | Path
    """A name in `Job.files`, an absolute path that the job may read, or one of the sandbox's helpers."""
    function: str
    args: Sequence[Any] = ()


@dataclass(frozen=True)
class Command:
    """Run a program, without a shell. It is `ok` if it exits with 0."""

    argv: Sequence[str]
    """A bare program name is looked up on the job's PATH, which starts with the interpreter's folder."""
    stdin: bytes | Path = b""
    """Bytes, or a file on the host. The job needs no right to read that file's path."""
    stdout_kb: int | None = None
    """Replaces `Limits.output_kb` for stdout, where stdout is the answer."""
    timed: bool = False
    """Measure the command alone, without the warm parent's memory or the cost of leaving it. It ignores SIGINT."""


@dataclass(frozen=True)
class Job:
    """One confined run with a fresh scratch folder as HOME and TMPDIR.

    Its own folder is its copy of `tree`, or without one the scratch folder. `files`, `collect`, `watch` and
    `cwd` are relative to that.
    """

    action: Call | Command
    files: Mapping[str, bytes | File] = field(default_factory=dict)
    """Written first, in the place of what has that name. Plain bytes keep the mode of what they replace."""
    read: Sequence[str | Path] = ()
    """More read-only paths, for this job alone. Each lies within the sandbox's `read` or `private`."""
    collect: Sequence[str] = ()
    """Relative names of files to bring back. Missing files, links and special files are left out."""
    limits: Limits = Limits()
    seed: int = 0
    """Seeds `random`, `numpy.random` and `torch` for a `Call`."""
    env: Mapping[str, str] = field(default_factory=dict)
    gpu: int | None = None
    """The index of the GPU that the job may use."""
    tree: Tree | None = None
    """One of the sandbox's `trees`."""
    cwd: str = "."
    python_path: Sequence[str] = ()
    """Folders, relative to `cwd`, for the front of `sys.path` and `PYTHONPATH`."""
    collect_changes: bool = False
    """Also bring back every file and link that was made or changed in the copy of `tree`."""
    watch: Sequence[str] = ()
    """Files to list in `Result.unread` if the job never opens them."""
    cores: Sequence[int] = ()
    """The processors to start on. By default, all."""
    serve: Callable[[socket.socket], None] | None = None
    """Is handed a listening socket, the one thing that the job can connect to. `$EVOLOG_SERVER` is its URL."""


@dataclass(frozen=True)
class Result:
    """How a job ended. Everything but the status and the measurements is the job's own, untrusted word."""

    status: Status
    value: Any = None
    """What a `Call` returned, if the status is `ok`."""
    error: str | None = None
    """Unless `ok`: a trimmed traceback ending in `Type: message`, or the signal, exit code or limit."""
    exception: str | None = None
    """The name of the exception's type, if a `Call` raised one."""
    stdout: str = ""
    stderr: str = ""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    exit_code: int | None = None
    """Negative for a signal. None if the sandbox ended the job."""
    seconds: float = 0.0
    """Wall-clock time, less `waited_seconds`."""
    waited_seconds: float = 0.0
    """Time that the job was suspended, or that other work held its processors."""
    cpu_seconds: float = 0.0
    peak_memory_mb: float = 0.0
    """Of the largest process. Unless `timed`, at least the warm parent's, as a job starts as a copy of it."""
    files: Mapping[str, File] = field(default_factory=dict)
    unread: Sequence[str] = ()
    folder: str = ""
    """The job's own folder, as it saw it and as `$EVOLOG_PROJECT` named it."""

    @property
    def contended(self) -> bool:
        """Whether the machine was so busy that a timeout may not be the job's fault."""
        return self.waited_seconds > 0.1 * self.seconds
