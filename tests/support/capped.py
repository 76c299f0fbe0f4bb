"""Input past a limit must be refused cheaply, so these run under a cap on memory and on processor time."""

import resource
import subprocess
import sys
from pathlib import Path

from .runs import evolog

MEMORY = 1 << 30
PROCESSOR_SECONDS = 20


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))


def refusal(*arguments, expect=2, **options):
    """What the command says as it turns its input down."""
    return evolog(*arguments, expect=expect, preexec_fn=_cap, **options).stderr


def capped(source):
    """What a script prints. One script can try many inputs for the price of one start."""
    tests = Path(__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, preexec_fn=_cap, cwd=tests)
    assert done.returncode == 0, done.stderr or f"ended by signal {-done.returncode}"
    return done.stdout
