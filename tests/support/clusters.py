"""A real Dask scheduler and workers, each a process of its own that listens on loopback only."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from support import runs
from support.processes import descendants, processes

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_FRUGAL = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}
"""Dask's watching of itself takes more processor time than these tests' work."""


def until(condition):
    """At a slow pace, since reading all of /proc would otherwise cost more than the cluster does."""
    return runs.until(lambda: condition() or time.sleep(0.15), 240)


class Dask:
    def __init__(self, folder, tls=None, frugal=True):
        """`tls` is one PEM file with a key and its self-signed certificate."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.file = folder, folder / "scheduler.json"
        self._tls = ("--protocol", "tls", "--tls-ca-file", tls, "--tls-cert", tls, "--tls-key", tls) if tls else ()
        self._env = {"DASK_TEMPORARY_DIRECTORY": str(folder), **(_FRUGAL if frugal else {})}
        self._processes = []

    def __enter__(self):
        self.start_scheduler()
        return self

    def __exit__(self, *_):
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # With the worker, if this is its nanny.
            process.wait()

    @property
    def address(self):
        return until(self._written)

    def start_scheduler(self):
        self.file.unlink(missing_ok=True)
        self.scheduler = self._spawn("scheduler", "--port", "0", "--scheduler-file", self.file)

    def add_worker(self, name, slots=1, *options, env=None, nanny=False):
        """Returns once it is started, which is before it has joined."""
        options = (*options, "--name", name, "--nthreads", slots, "--local-directory", self.folder / "local")
        options += ("--scheduler-file", self.file, "--memory-limit", "0", "--nanny" if nanny else "--no-nanny")
        return self._spawn("worker", *options, env=env, name=name)

    def await_worker(self, name):
        until(lambda: "Registered to" in (self.folder / f"{name}.log").read_text())

    def _written(self):
        try:
            return json.loads(self.file.read_text())["address"]
        except (OSError, ValueError):
            return None

    def _spawn(self, role, *options, env=None, name="scheduler"):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *_LOOPBACK, *self._tls, *options]
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=True,
                env={**os.environ, **self._env, **(env or {})},
            )
        self._processes.append(process)
        return process


def waiting_for(path):
    """Lines of a candidate that wait for a file, in a process that `jobs_of` knows by its command line."""
    script = 'while [ ! -e "$0" ]; do sleep 0.1; done'
    return f"import os, subprocess\nsubprocess.run(['/bin/sh', '-c', {script!r}, {str(path)!r}])\n"


def jobs_of(*workers):
    """The process ids of the candidates on these workers that are `waiting_for` a file."""
    parents, shells = processes(), {}
    for key in set().union(*(descendants(worker.pid) for worker in workers)):
        with suppress(OSError, KeyError):
            if b"while [ ! -e" in Path(f"/proc/{key[0]}/cmdline").read_bytes():
                shells[key[0]] = parents[key]
    return [parent for parent in shells.values() if parent not in shells]
