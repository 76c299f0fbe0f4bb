"""The back ends as seen from inside: where a job works, and how its fork is confined."""

from __future__ import annotations

import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from . import kernel, landlock, mounts, processes, scratch, seccomp
from .copies import WorkingCopy
from .workspace import Workspace

# Not all of /proc, where the command line of every process can be read.
_MACHINE_FACTS = ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "filesystems", "sys/vm")


class Unconfined:
    """The back end `none`, and what the others add to."""

    namespaces = False

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = config
        self._copies: dict[int, WorkingCopy] = {}
        self._filters: dict[seccomp.Needs, seccomp.Filter] = {}

    def fork_keeper(self) -> int:
        return os.fork()

    def start_keeper(self) -> None:
        """Called first in each new keeper."""

    @contextmanager
    def workspace(self, order: dict[str, Any]) -> Iterator[Workspace]:
        copy, folder = self._copy(order), tempfile.mkdtemp(prefix="", dir=self.config["root"])
        try:
            yield Workspace(folder, copy.folder if copy else folder, copy, folder)
        finally:
            with suppress(FileNotFoundError):  # unconfined, a job can remove it
                scratch.remove(folder)

    def prepare(self, order: dict[str, Any]) -> None:
        """Do in the keeper, once, what would slow down each child."""

    def confine(self, space: Workspace, order: dict[str, Any]) -> list[int]:
        """Confine the calling child. Returns its seccomp listener, if it has one."""
        return []

    def kill(self, members: list[processes.Process]) -> None:
        processes.kill(members)

    def _copy(self, order: dict[str, Any]) -> WorkingCopy | None:
        index = order["tree"]
        if index is not None and index not in self._copies:
            tree = self.config["trees"][index]
            folder = os.path.join(tempfile.mkdtemp(prefix="", dir=self.config["root"]), os.path.basename(tree["at"]))
            self._copies[index] = WorkingCopy(tree["source"], folder)
        return self._copies.get(index)


class _Filtered(Unconfined):
    def prepare(self, order: dict[str, Any]) -> None:
        needs = seccomp.Needs(bool(order["gpu"]), order["tree"] is not None, order["serve"])
        if needs not in self._filters:
            config = self.config
            self._filters[needs] = seccomp.Filter(config["network"], config["landlock_abi"], self.namespaces, needs)
        self._filter = self._filters[needs]


class Landlocked(_Filtered):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        grants = [grant for path in config["read"] for grant in landlock.readable(path, config["private"])]
        grants += [(path, landlock.LIST) for path in config["listed"]]
        grants += [(f"/proc/{name}", landlock.READ) for name in _MACHINE_FACTS]
        grants.append(("/sys/fs/cgroup", landlock.READ))  # joblib sees that it exists, and must then read it
        grants += [(path, landlock.DEVICE) for path in mounts.DEVICES]
        self._rules = landlock.Rules(config["landlock_abi"], grants)

    def confine(self, space: Workspace, order: dict[str, Any]) -> list[int]:
        grants = [(space.scratch, landlock.OWN), (space.root, landlock.OWN)]
        grants.append(("/proc" if order["gpu"] else "/proc/self", landlock.READ))
        grants += [(path, landlock.DEVICE) for path in order["devices"]]
        for path in order["read"]:
            grants += landlock.readable(path, [p for p in self.config["private"] if not landlock.within(path, p)])
        kernel.drop_privileges()
        self._rules.enforce(grants)
        return self._filter.enforce()


class Bubblewrapped(_Filtered):
    """Inside bubblewrap, which shows only the readable paths. Namespaces keep the jobs apart."""

    namespaces = True

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        abi = config["landlock_abi"]
        # Landlock adds one thing here: sockets and pipes in a read-only folder are out of reach.
        grants = [("/", landlock.READ), ("/dev", landlock.DEVICE)]
        self._rules = landlock.Rules(abi, grants) if abi >= 2 else None  # ABI 1 would forbid moving files

    def fork_keeper(self) -> int:
        return mounts.fork_as_init()

    def start_keeper(self) -> None:
        self._mounts = mounts.KeeperMounts(self.config["network"], self.config["devices"])

    @contextmanager
    def workspace(self, order: dict[str, Any]) -> Iterator[Workspace]:
        config, copy = self.config, self._copy(order)
        root = config["trees"][order["tree"]]["mount"] if copy else mounts.SCRATCH
        private, granted = config["private"] + config["devices"], order["read"] + order["devices"]
        with self._mounts.for_job(order["disk_cap"], order["serve"]) as memory:
            held = os.open(copy.folder if copy else "/", os.O_PATH)
            mounts.hide([*private, config["root"]], granted, root)
            mounts.mount_over(f"{memory}/tmp", "/tmp", [f"/tmp/{name}" for name in os.listdir("/tmp")])
            if copy:
                in_place = [root + name[1:] for name, target in copy.links.items() if target == root + name[1:]]
                mounts.mount_over(f"/proc/self/fd/{held}", root, config["read"] + config["links"] + granted + in_place)
            os.close(held)
            yield Workspace(mounts.SCRATCH, root, copy, memory)

    def confine(self, space: Workspace, order: dict[str, Any]) -> list[int]:
        kernel.drop_privileges()
        if self._rules:
            self._rules.enforce([(path, landlock.OWN) for path in (space.scratch, space.root, "/tmp", "/dev/shm")])
        return self._filter.enforce()

    def kill(self, members: list[processes.Process]) -> None:
        assert os.getpid() == 1  # so "every process" is this job and nothing else
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)


BACKENDS = {"none": Unconfined, "landlock": Landlocked, "bubblewrap": Bubblewrapped}
