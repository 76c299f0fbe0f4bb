"""Writing a job down for its keeper and its child."""

import json
import os
import sys
from pathlib import Path, PurePosixPath
from typing import Any

from .exposure import Import
from .inside import wire
from .inside.scratch import BLOCK
from .jobs import Command, File, Job, SandboxError

_MB = 1 << 20


def order(job: Job, read: list[str], devices: list[Path], tree: int | None, connected: bool) -> bytes:
    """What the keeper must know. It holds nothing of the job's content."""
    limits = job.limits
    stdout_kb = job.action.stdout_kb if isinstance(job.action, Command) else None
    caps = {"stderr": limits.output_kb << 10, "value": wire.VALUE_BYTES}
    if not connected:
        caps["stdout"] = (stdout_kb or limits.output_kb) << 10
    given = sum(len(_content(file)) + BLOCK * (2 + name.count("/")) for name, file in job.files.items())
    disk = int(limits.disk_mb * _MB) + given
    fields = {
        "seconds": limits.seconds,
        "memory": limits.memory_mb * _MB,
        "processes": limits.processes,
        "disk": disk,
        "disk_cap": disk + _MB,  # where writes fail: past the limit, so that the keeper sees it passed
        "caps": caps,
        "read": read,
        "devices": [] if job.gpu is None else [str(device) for device in devices],
        "collect": [_relative(name) for name in job.collect],
        "collect_changes": job.collect_changes,
        "watch": [_relative(name) for name in dict.fromkeys(job.watch)],
        "tree": tree,
        "gpu": job.gpu is not None,
        "serve": job.serve is not None,
        "timed": isinstance(job.action, Command) and job.action.timed,
        "cores": list(job.cores),
        "all_cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1,
    }
    return json.dumps(fields).encode()


def payload(job: Job, is_judge: bool, token: str, imports: list[Import]) -> bytes:
    """What only the child reads: a line of JSON, then the bytes of each file."""
    action = job.action
    fields: dict[str, Any] = {
        "env": {**({} if job.gpu is None else {"CUDA_VISIBLE_DEVICES": _gpu(job.gpu)}), **job.env},
        "seed": job.seed,
        "token": token,
        "cwd": _relative(job.cwd) if PurePosixPath(job.cwd).parts else ".",
        "imports": imports,
        "python_path": list(job.python_path),
        "files": [(_relative(name), len(_content(file)), *_attributes(file)) for name, file in job.files.items()],
    }
    if isinstance(action, Command):
        fields["argv"] = [os.fspath(word) for word in action.argv]
        fields["is_judge"] = is_judge
    else:
        fields["path"], fields["function"] = os.fspath(action.path), action.function
        fields["args"] = list(action.args)
    return b"".join([json.dumps(fields).encode(), b"\n", *map(_content, job.files.values())])


def _content(file: bytes | File) -> bytes:
    return file if isinstance(file, bytes) else file.data


def _attributes(file: bytes | File) -> tuple[int | None, int | None, bool]:
    return (None, None, False) if isinstance(file, bytes) else (file.mode, file.mtime_ns, file.is_link)


def _relative(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise SandboxError(f"{name!r} is not the name of a file within the job's folder.")
    return name


def _gpu(index: int) -> str:
    """Count among the GPUs that the engine was given, as by a cluster's scheduler."""
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    if given is None:
        return str(index)
    names = [name.strip() for name in given.split(",") if name.strip()]
    if index >= len(names):
        raise SandboxError(f"There is no GPU number {index} in CUDA_VISIBLE_DEVICES={given}.")
    return names[index]
