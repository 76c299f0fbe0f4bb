"""Commands for the user to paste."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ...eventlog.reader import resolved


def command(db: Path | None, name: str, *arguments: str, flags: Sequence[str] = ()) -> str:
    """It names the log unless that is the default one, and no argument can pass for a flag."""
    options = [*flags, *(() if resolved(db) == resolved(None) else ("--db", str(resolved(db))))]
    like_flag = any(each.startswith("-") for each in arguments)
    return shlex.join(["evolog", name, *([*options, "--", *arguments] if like_flag else [*arguments, *options])])
