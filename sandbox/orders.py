"""Writing a job down for its keeper and its child."""

import json
import os
from pathlib import Path, PurePosixPath
from typing import Any

from .inside import wire
from .inside.scratch import BLOCK
from .jobs import Command, File, Job, SandboxError

_MB = 1 << 20


def order(job: Job, read: list[str], devices: list[Path], connected: bool) -> bytes:
    """What the keeper must know. It holds nothing of the job's content."""
    limits = job.limits
    stdout_kb = job.action.stdout_kb if isinstance(job.action, Command) else None
    caps = {"stderr": limits.output_kb << 10, "value": wire.VALUE_BYTES}
    if not connected:
        caps["stdout"] = (stdout_kb or limits.output_kb) << 10
    given = sum(len(file.data) for file in _files(job).values())
    given += sum(BLOCK * (2 + name.count("/")) for name in job.files)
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
    }
    return json.dumps(fields).encode()


def payload(job: Job, is_judge: bool) -> bytes:
    """What only the child reads: a line of JSON, then the bytes of each file."""
    action, files = job.action, _files(job)
    fields: dict[str, Any] = {
        "env": {**({} if job.gpu is None else {"CUDA_VISIBLE_DEVICES": _gpu(job.gpu)}), **job.env},
        "seed": job.seed,
        "files": [(_relative(name), len(file.data), file.mode & 0o777) for name, file in files.items()],
        "links": [(_relative(name), str(to.absolute())) for name, to in job.files.items() if isinstance(to, Path)],
    }
    if isinstance(action, Command):
        fields["argv"] = [os.fspath(word) for word in action.argv]
        fields["is_judge"] = is_judge
    else:
        fields["path"], fields["function"] = os.fspath(action.path), action.function
        fields["args"], fields["kwargs"] = list(action.args), dict(action.kwargs)
        fields["sys_path"] = [os.fspath(folder) for folder in action.sys_path]
    return b"".join([json.dumps(fields).encode(), b"\n", *(file.data for file in files.values())])


def _files(job: Job) -> dict[str, File]:
    files = {name: File(file) if isinstance(file, bytes) else file for name, file in job.files.items()}
    return {name: file for name, file in files.items() if isinstance(file, File)}


def _relative(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise SandboxError(f"{name!r} is not the name of a file within the scratch folder.")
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
