"""Seeing what an engine leaves behind. A process is known by its id and the time of its birth."""

from pathlib import Path


def processes():
    """Each living process's parent."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, parent, *rest = (folder / "stat").read_text().rpartition(")")[2].split()
        except (OSError, ValueError):
            continue
        if state != "Z":
            found[int(folder.name), rest[17]] = int(parent)
    return found


def descendants(root):
    everyone, found, pids = processes(), set(), {root}
    while children := {key for key, parent in everyone.items() if parent in pids} - found:
        found |= children
        pids |= {pid for pid, _ in children}
    return found
