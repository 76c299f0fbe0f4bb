"""The back ends as seen from inside: where a job's scratch folder is, and how its fork is confined."""

from __future__ import annotations

import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from . import kernel, landlock, mounts, processes, scratch, seccomp

# Not all of /proc, where the command line of every process can be read.
_MACHINE_FACTS = ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems", "sys/vm")


class Unconfined:
    """The back end `none`, and what the others add to."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config

    def fork_keeper(self) -> int:
        return os.fork()

    @contextmanager
    def scratch_folder(self, order: dict[str, Any]) -> Iterator[str]:
        folder = tempfile.mkdtemp(prefix="", dir=self.config["root"])
        try:
            yield folder
        finally:
            with suppress(FileNotFoundError):  # unconfined, a job can remove it
                scratch.remove(folder)

    def confine(self, folder: str, order: dict[str, Any]) -> list[int]:
        """Confine the calling child. Returns its seccomp listener, if it has one."""
        return []

    def kill(self, members: list[processes.Process]) -> None:
        processes.kill(members)


class Landlocked(Unconfined):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        abi = config["landlock_abi"]
        grants = [grant for path in config["read"] for grant in landlock.readable(path, config["private"])]
        grants += [(path, landlock.LIST) for path in config["listed"]]
        grants += [(f"/proc/{name}", landlock.READ) for name in _MACHINE_FACTS]
        grants.append(("/sys/fs/cgroup", landlock.READ))  # joblib sees that it exists, and must then read it
        grants += [(path, landlock.DEVICE) for path in mounts.DEVICES]
        self._rules = landlock.Rules(abi, grants)
        self._filter = seccomp.Filter(config["network"], abi, namespaces=False)

    def confine(self, folder: str, order: dict[str, Any]) -> list[int]:
        grants = [(folder, landlock.OWN), ("/proc" if order["devices"] else "/proc/self", landlock.READ)]
        grants += [(path, landlock.DEVICE) for path in order["devices"]]
        for path in order["read"]:
            grants += landlock.readable(path, [p for p in self.config["private"] if not landlock.within(path, p)])
        kernel.drop_privileges()
        self._rules.enforce(grants)
        return self._filter.enforce()


class Bubblewrapped(Unconfined):
    """Inside bubblewrap, which shows only the readable paths. Namespaces keep the jobs apart."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        abi = config["landlock_abi"]
        # Landlock adds one thing here: sockets and pipes in a read-only folder are out of reach.
        grants = [("/", landlock.READ), ("/dev", landlock.DEVICE)]
        self._rules = landlock.Rules(abi, grants) if abi >= 2 else None  # ABI 1 would forbid moving files
        self._filter = seccomp.Filter(config["network"], abi, namespaces=True)

    def fork_keeper(self) -> int:
        pid = mounts.fork_as_init()
        if pid == 0:
            self._mounts = mounts.KeeperMounts(self.config["network"], self.config["devices"])
        return pid

    @contextmanager
    def scratch_folder(self, order: dict[str, Any]) -> Iterator[str]:
        private = self.config["private"] + self.config["devices"]
        with self._mounts.for_job(order["disk_cap"], private, order["read"] + order["devices"]):
            yield mounts.SCRATCH

    def confine(self, folder: str, order: dict[str, Any]) -> list[int]:
        kernel.drop_privileges()
        if self._rules:
            self._rules.enforce([(folder, landlock.OWN)])
        return self._filter.enforce()

    def kill(self, members: list[processes.Process]) -> None:
        assert os.getpid() == 1  # so "every process" is this job and nothing else
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)


BACKENDS = {"none": Unconfined, "landlock": Landlocked, "bubblewrap": Bubblewrapped}
