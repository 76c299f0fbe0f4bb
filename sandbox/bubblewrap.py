"""The bubblewrap command that the warm parent runs under."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from .inside.mounts import COPIES, DEVICES, SCRATCH
from .jobs import SandboxError

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def command(paths: list[Path], devices: list[Path], network: bool, copies: Path, mount_points: list[Path]) -> list[str]:
    """Shows `paths`, read-only, and nothing else but the folder for working copies, which each job hides.

    The parent keeps its capabilities within the new namespaces, to make further ones. Each job drops them.
    """
    program = shutil.which("bwrap")
    if program is None:
        raise SandboxError("bwrap is not installed (the package is called bubblewrap)")
    argv = [program, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1"]
    argv += ["--uid", "0", "--gid", "0", "--cap-add", "ALL", "--new-session"]
    argv += [] if network else ["--unshare-net"]
    argv += ["--proc", "/proc", "--tmpfs", "/dev", "--dir", "/tmp"]
    argv += ["--tmpfs", SCRATCH, "--tmpfs", "/dev/shm"]  # for modules that are preloaded; each job covers them
    for device in (*DEVICES, *devices):
        argv += ["--dev-bind", str(device), str(device)]
    for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
        argv += ["--symlink", f"/proc/self/fd{target}", f"/dev/{name}"]
    argv += ["--bind", str(copies), COPIES]
    for path in mount_points:
        argv += ["--dir", str(path)]
    bound = outermost(paths)
    for path in bound:
        argv += ["--ro-bind", str(path), str(path)]
    for link in links(paths):
        if not any(link.is_relative_to(path) for path in bound):
            argv += ["--symlink", str(link.readlink()), str(link)]
    return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/", "--"]


def remedy() -> str:
    """What to add to a failure of bubblewrap's, if AppArmor is the likely cause."""
    if not (shutil.which("bwrap") and APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_text().strip() == "1"):
        return ""
    return (
        "\nAppArmor restricts user namespaces here, as on Ubuntu 24.04 and later. Landlock needs no change. "
        "Ubuntu's profile bwrap-userns-restrict is not enough, as it denies the mounts that evolog makes inside bwrap. "
        "To lift the restriction for every user of bwrap, put this in /etc/apparmor.d/bwrap, in that profile's place:\n"
        "  abi <abi/4.0>,\n  profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }\n"
        "and run: sudo apparmor_parser -r /etc/apparmor.d/bwrap"
    )


def outermost(paths: Iterable[Path]) -> list[Path]:
    """The real paths, without those that lie within another."""
    kept: list[Path] = []
    for path in sorted({path.resolve() for path in paths}):
        if not kept or not path.is_relative_to(kept[-1]):
            kept.append(path)
    return kept


def links(paths: Iterable[Path]) -> list[Path]:
    """The symbolic links that lead to these paths."""
    return sorted({link for path in paths for link in _links_on_the_way(path)})


def _links_on_the_way(path: Path) -> Iterator[Path]:
    for step in (path, *path.parents):
        if step.is_symlink():
            link = step.parent.resolve() / step.name
            yield link
            yield from _links_on_the_way(Path(os.path.normpath(link.parent / link.readlink())))
