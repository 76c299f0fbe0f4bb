"""What a keeper's fork does to become a job."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # without the enums, which cost a fork 0.3 ms
import json
import os
import resource
import shutil
import socket
import stat
import sys
from contextlib import suppress
from typing import Any, NoReturn

from . import call, inotify, kernel, wire
from .isolation import Unconfined
from .workspace import Workspace

CONFINED = b"."
# Compilers that may have chosen a cache folder when they were preloaded. All others follow HOME or TMPDIR.
_CACHES = ("TRITON_HOME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR")
# A process's peak memory survives exec, so a timed command is forked by a small shell, which then leaves it
# to the keeper. The command starts when the keeper, having read its id, answers on descriptor 4.
_LAUNCHER = 'exec 5<&0; { read -r _ <&4; exec "$@" <&5 4<&- 5<&-; } & echo $! >&4'


def become_job(
    isolation: Unconfined,
    order: dict[str, Any],
    space: Workspace,
    payload: int,
    streams: list[int],
    keeper: socket.socket,
    opened: inotify.Inotify | None,
) -> NoReturn:
    """Failures up to `CONFINED` go to the keeper, on a channel that is closed before the job can forge one."""
    try:
        try:
            _detach(order)
            os.chdir(space.root)
            job = _unpack(payload)
            for name in order["watch"] if opened else ():
                opened.watch(name, inotify.OPEN)  # type: ignore[union-attr]
            os.makedirs(job["cwd"], exist_ok=True)
            os.chdir(job["cwd"])
            _set_environment(job, space)
            highest_fd = max(map(int, os.listdir("/dev/fd")))
            wire.send(keeper, isolation.confine(space, order), CONFINED)
        except Exception as error:
            wire.send(keeper, message=f"cannot set the job up: {error}".encode(errors="replace"))
            raise
        for target, fd in enumerate(streams):
            os.dup2(fd, target)
        os.set_inheritable(wire.VALUE_FD, False)
        os.closerange(len(streams), highest_fd + 64)
        if "argv" in job:
            _execute(job, order["timed"])
        call.run(job, space.root)
    finally:
        os._exit(1)


def _detach(order: dict[str, Any]) -> None:
    os.setsid()
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(ValueError):  # the user's own limit is lower still
        resource.setrlimit(resource.RLIMIT_FSIZE, (order["disk_cap"], order["disk_cap"]))
    if order["cores"]:
        os.sched_setaffinity(0, order["cores"])


def _unpack(payload: int) -> dict[str, Any]:
    """Write the job's files to the working directory, and return the rest of its description."""
    data = wire.read_all(payload)
    start = data.index(b"\n") + 1
    job: dict[str, Any] = json.loads(data[:start])
    for name, size, mode, mtime, is_link in job["files"]:
        old_mode, content, start = _make_room(name), data[start : start + size], start + size
        if is_link:
            os.symlink(content, name)
            continue
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(fd, old_mode if mode is None else mode)
        wire.write_all(fd, content)
        if mtime is not None:
            os.utime(fd, ns=(mtime, mtime))
        os.close(fd)
    return job


def _make_room(name: str) -> int:
    """Remove the file of this name, if any, and return the mode for its replacement."""
    folder = os.path.dirname(name)
    if folder:
        if not os.path.realpath(folder + "/.").startswith(os.getcwd() + "/"):  # this process is not yet confined
            raise OSError(f"{name} lies behind a link that leads out of the job's folder")
        os.makedirs(folder, exist_ok=True)
    with suppress(FileNotFoundError):
        mode = os.lstat(name).st_mode
        os.unlink(name)
        if stat.S_ISREG(mode):
            return stat.S_IMODE(mode)
    return 0o644


def _set_environment(job: dict[str, Any], space: Workspace) -> None:
    os.environ.update(HOME=space.scratch, TMPDIR=space.scratch, EVOLOG_PROJECT=space.root)
    os.environ.update({name: f"{space.scratch}/.cache/{name}" for name in _CACHES})
    if space.server:
        os.environ["EVOLOG_SERVER"] = "http://{}:{}".format(*space.server)
    os.environ.update(job["env"])
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]  # a preloaded module may have set it
    folders = list(map(os.path.abspath, job["python_path"]))
    folders += [_import_folder(package, name, space) for package, name in job["imports"]]
    if folders:
        sys.path[:0] = folders
        for folder in folders:
            sys.path_importer_cache.pop(folder, None)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))


def _import_folder(package: str | None, name: str, space: Workspace) -> str:
    """Where to import an editable install from, so that it is the copy."""
    path = os.path.normpath(os.path.join(space.root, name))
    if package in (None, os.path.basename(path)):
        return os.path.dirname(path) if package else path
    folder = os.path.join(space.scratch, ".imports")
    os.makedirs(folder, exist_ok=True)
    os.symlink(path, f"{folder}/{package}")
    return folder


def _execute(job: dict[str, Any], timed: bool) -> NoReturn:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if not job["is_judge"]:  # a judge must live to give its verdict when the other side has hung up
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    argv = job["argv"]
    if timed and shutil.which(argv[0]):
        argv = ["/bin/sh", "-c", _LAUNCHER, "sh", *argv]
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        call.reply(job, {"error": f"cannot run {argv[0]}: {error.strerror}"})
        os._exit(127)
