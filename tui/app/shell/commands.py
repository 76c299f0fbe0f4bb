"""Running an evolog command in a process of its own, which goes on if the TUI ends."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ....engine.errors import SetupError

POLL = 0.05


async def run_command(db: Path, name: str, *arguments: str) -> Any:
    """What it prints with `--json`. It is polled, since asyncio would kill a child of its own on quitting."""
    command = sys.executable, "-P", "-m", "evolog", name, "--json", f"--db={db}", *arguments
    with TemporaryFile() as stdout, TemporaryFile() as stderr:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True
        )
        while process.poll() is None:
            await asyncio.sleep(POLL)
        stdout.seek(0)
        stderr.seek(0)
        try:
            return json.load(stdout)
        except ValueError:
            message = stderr.read().decode(errors="replace").strip().rpartition("Error: ")[2]
            raise SetupError(message or f"`evolog {name}` gave no result.") from None
