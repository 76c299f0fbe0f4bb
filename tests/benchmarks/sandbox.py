"""The cost of a job on each back end, and how far a job gets past its memory limit.

python tests/benchmarks/sandbox.py [BACKEND ...]
"""

import asyncio
import os
import statistics
import sys
import time

from evolog.sandbox import Call, Command, Job, Limits, Sandbox

PROGRAM = b"import numpy as np\ndef main(n):\n    return np.sqrt(np.arange(n)).sum()\n"
CALL = Job(Call("program.py", "main", [26]), files={"program.py": PROGRAM})
COMMAND = Job(Command(["true"]))
FRESH = Job(Command(["python", "program.py"]), files=CALL.files)
GLUTTON = Job(
    Call("program.py", "main"),
    files={"program.py": b"def main():\n    return len([b'x' * (1 << 20) for _ in range(2048)])\n"},
    limits=Limits(memory_mb=256),
)


async def timed(sandbox, job, count):
    times = []
    for _ in range(count):
        start = time.perf_counter()
        result = await sandbox.run(job)
        times.append(time.perf_counter() - start)
        assert result.status == "ok", result
    return times


async def measure(backend):
    start = time.perf_counter()
    async with Sandbox(backend, preload=["numpy"]) as sandbox:
        row = [f"{time.perf_counter() - start:.2f} s"]
        for job, count in ((CALL, 300), (COMMAND, 100), (FRESH, 7)):
            row.append(f"{statistics.median(await timed(sandbox, job, count)) * 1000:.1f} ms")
        rates = []
        for _ in range(5):
            start = time.perf_counter()
            await asyncio.gather(timed(sandbox, CALL, 100), timed(sandbox, CALL, 100))
            rates.append(200 / (time.perf_counter() - start))
        peaks = [(await sandbox.run(GLUTTON)).peak_memory_mb for _ in range(7)]
        return [*row, f"{statistics.median(rates):.0f}", f"{max(peaks) - GLUTTON.limits.memory_mb:.0f} MB"]


async def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    print("| Back end | Start | Call | Command | Fresh Python | Calls a second | Overshoot |")
    print("|---|---|---|---|---|---|---|")
    for backend in sys.argv[1:] or ("bubblewrap", "landlock", "none"):
        print("|", " | ".join([backend, *await measure(backend)]), "|")


if __name__ == "__main__":
    asyncio.run(main())
