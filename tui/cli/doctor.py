"""`doctor`."""

import os
import platform
import shutil
import sqlite3
from pathlib import Path

import click

from ...eventlog.errors import LogError
from ...eventlog.filesystem import filesystem_of, require_local
from ...eventlog.reader import Log, resolved
from . import options
from .output import say_fields, say_json


@click.command()
@click.option("--python", default="", metavar="PATH", help="The interpreter that candidates would run in.")
@options.common
def doctor(python: str, db: Path | None, as_json: bool) -> None:
    """Report on the sandbox, the GPU, API keys and the log's file system."""
    import asyncio

    from ...engine.models.providers import key_status
    from ...engine.tasks.interpreter import find_interpreter
    from ...sandbox import SandboxError, gpu_devices, probe, probe_cuda

    path, python = resolved(db), find_interpreter(python)
    folder = next(each for each in path.parents if each.is_dir())
    sandboxes, keys, problem = asyncio.run(probe(python)), key_status(), _log_problem(path, folder)
    cuda: dict[str, str | None] = {}
    for name in (name for name, reason in sandboxes.items() if reason is None and gpu_devices()):
        try:
            cuda[name] = asyncio.run(probe_cuda(name, python))
        except SandboxError as error:
            cuda[name] = str(error)
    gpu = "\n".join(f"{name}: {reason or 'CUDA starts'}" for name, reason in cuda.items())
    free = shutil.disk_usage(folder).free
    ok = problem is None and None in sandboxes.values()
    if as_json:
        say_json({
            "ok": ok,
            "python": python,
            "sqlite": sqlite3.sqlite_version,
            "sandbox": {name: {"works": reason is None, "reason": reason} for name, reason in sandboxes.items()},
            "cuda": {name: {"works": reason is None, "reason": reason} for name, reason in cuda.items()},
            "keys": keys,
            "log": {"path": str(path), "filesystem": filesystem_of(path), "free_bytes": free, "problem": problem},
        })  # fmt: skip
    else:
        say_fields([
            ("System", f"{platform.system()} {platform.release()}, SQLite {sqlite3.sqlite_version}"),
            ("Python", python),
            ("Sandbox", "\n".join(f"{name}: {reason or 'works'}" for name, reason in sandboxes.items())),
            ("GPU", gpu or ("not tried" if gpu_devices() else "none found")),
            ("Keys", "\n".join(f"{name}: {'set' if is_set else 'not set'}" for name, is_set in keys.items())),
            ("Log", problem or f"{path}, on {filesystem_of(path)} with {free / 1e9:.1f} GB free"),
            ("Verdict", "Ready to run." if ok else "Not ready: a run needs a working sandbox and a usable log."),
        ])  # fmt: skip
    raise click.exceptions.Exit(0 if ok else 1)


def _log_problem(path: Path, folder: Path) -> str | None:
    try:
        require_local(path)
        if path.exists() and path.stat().st_size:
            Log(path).close()
    except LogError as error:
        return str(error)
    return None if os.access(folder, os.W_OK) else f"{folder} cannot be written to. Name another log with --db."
