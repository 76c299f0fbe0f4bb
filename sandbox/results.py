"""Turning a keeper's report and a job's untrusted output into a `Result`."""

import json
import re
import signal
from typing import Any

from .inside import wire
from .inside.capture import head_and_tail
from .inside.keeper import MAX_THREADS
from .jobs import Call, File, Job, Result, SandboxError, Status

MAX_DEPTH = 64
MAX_CONTAINERS = 2_000_000
_ERROR_CHARS = 4000
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def read_result(job: Job, files: wire.JobFiles, token: str) -> Result:
    report = json.loads(wire.read_all(files.report))
    if "failure" in report:
        raise SandboxError(report["failure"])
    totals = report["totals"]
    stdout, stdout_truncated = _text(files.stdout, totals.get("stdout", 0))
    stderr, stderr_truncated = _text(files.stderr, totals["stderr"])
    collected, start = {}, 0
    data = wire.read_all(files.collected)
    for name, size, *attributes in report["collected"]:
        collected[name] = File(data[start : start + size], *attributes)
        start += size
    return Result(
        **_verdict(job, report, files.value, token),
        stdout=stdout,
        stderr=stderr,
        stdout_truncated=stdout_truncated,
        stderr_truncated=stderr_truncated,
        exit_code=report["exit_code"],
        seconds=report["seconds"],
        cpu_seconds=report["cpu_seconds"],
        peak_memory_mb=report["peak_memory"] / (1 << 20),
        files=collected,
        waited_seconds=report["waited"],
        unread=report["unread"],
        folder=report["folder"],
    )


def _text(fd: int, total: int) -> tuple[str, bool]:
    kept = wire.read_all(fd) if total else b""
    dropped = total - len(kept)
    if dropped:
        kept = f"\n[... {dropped} bytes left out ...]\n".encode().join(head_and_tail(kept, total))
    return kept.decode(errors="replace"), dropped > 0


def _failed(error: str, status: Status = "crashed", exception: str | None = None) -> dict[str, Any]:
    if len(error) > _ERROR_CHARS:
        error = f"{error[: _ERROR_CHARS // 2]}\n[...]\n{error[-_ERROR_CHARS // 2 :]}"
    return {"status": status, "error": error, "exception": exception}


def _verdict(job: Job, report: dict[str, Any], value_file: int, token: str) -> dict[str, Any]:
    limits, code = job.limits, report["exit_code"]
    match report["exceeded"] or ("disk" if code == -signal.SIGXFSZ else None):
        case "cancelled":
            raise SandboxError("The sandbox was closed while a job ran.")
        case "seconds":
            return _failed(f"passed the time limit of {limits.seconds:g} s", "timeout")
        case "memory":
            return _failed(f"passed the memory limit of {limits.memory_mb} MB", "out_of_memory")
        case "disk":
            return _failed(f"passed the disk limit of {limits.disk_mb} MB")
        case "processes":
            return _failed(f"passed the limit of {limits.processes} processes")
        case "threads":
            return _failed(f"passed the limit of {MAX_THREADS} threads")
    if code < 0:
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return _failed(f"killed by {name}")
    is_call, size = isinstance(job.action, Call), report["totals"]["value"]
    if not is_call and code == 0:
        return {"status": "ok"}
    if size == 0:
        return _failed(f"exited with code {code}" + (" without returning a result" if is_call else ""))
    if size > wire.VALUE_BYTES:
        return _failed(f"the result is larger than {wire.VALUE_BYTES >> 20} MB as JSON")
    data = wire.read_all(value_file)
    if not data.startswith(token.encode()):
        return _failed(f"the result was garbled: the program wrote to descriptor {wire.VALUE_FD}, which is evolog's")
    return read_outcome(data[len(token) :])


def read_outcome(data: bytes) -> dict[str, Any]:
    """The fields of a `Result` from what a job wrote as its outcome, which can be any bytes at all."""
    text = data.decode(errors="replace")
    containers = text.count("[") + text.count("{")
    too_deep = _failed(f"the result is nested more than {MAX_DEPTH} deep")
    if containers > MAX_CONTAINERS:
        return _failed(f"the result holds more than {MAX_CONTAINERS:,} lists and dicts")
    try:
        outcome = json.loads(text)
        if containers > MAX_DEPTH and _deeper_than(outcome, MAX_DEPTH + 1):
            return too_deep
        if _SURROGATE.search(text):  # half a pair could not be stored or printed
            outcome = json.loads(json.dumps(outcome, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        return too_deep
    except ValueError:
        outcome = None
    match outcome:
        case {"value": value}:
            return {"status": "ok", "value": value}
        case {"error": str(error), "exception": str(name), "out_of_memory": bool(memory)}:
            return _failed(error, "out_of_memory" if memory else "crashed", name[:100])
        case {"error": str(error)}:
            return _failed(error)
    return _failed("the result was garbled")


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(limit):
        items = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in items if type(item) in (list, dict)]
    return bool(level)
