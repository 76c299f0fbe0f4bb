"""The long soak: every policy under kills, full disks, outages and bad candidates, with four engines on one log.

python tests/benchmarks/soak.py [KILLS [SEED]]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.soak import Soak

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = scratch
        began = time.monotonic()
        tally = Soak(Path(scratch), *(map(int, sys.argv[1:]) if sys.argv[1:] else [500])).run()
    print(", ".join(f"{count:,} {what}" for what, count in tally.items()), f"in {time.monotonic() - began:.0f} s.")
    print("Nothing committed was lost or repeated, no process was left, and verify and replay --check pass.")
