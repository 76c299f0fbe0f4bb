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
    """One round, in the order of the table's columns."""
    start = time.perf_counter()
    async with Sandbox(backend, preload=["numpy"]) as sandbox:
        row = [time.perf_counter() - start]
        for job, count in ((CALL, 60), (COMMAND, 30), (FRESH, 1)):
            row.append(statistics.median(await timed(sandbox, job, count)) * 1000)
        start = time.perf_counter()
        await asyncio.gather(timed(sandbox, CALL, 100), timed(sandbox, CALL, 100))
        row.append(200 / (time.perf_counter() - start))
        return [*row, (await sandbox.run(GLUTTON)).peak_memory_mb - GLUTTON.limits.memory_mb]


async def main():
    backends = sys.argv[1:] or ["bubblewrap", "landlock", "none"]
    # Rounds take turns, so that a change in the machine's load falls on every back end alike.
    rounds = [{backend: await measure(backend) for backend in backends} for _ in range(7)]
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    print("| Back end | Start | Call | Command | Fresh Python | Calls a second | Overshoot |")
    print("|---|---|---|---|---|---|---|")
    for backend in backends:
        *timings, overshoots = zip(*(rows[backend] for rows in rounds), strict=True)
        line = "| {} | {:.2f} s | {:.1f} ms | {:.1f} ms | {:.0f} ms | {:.0f} | {:.0f} MB |"
        print(line.format(backend, *map(statistics.median, timings), max(overshoots)))


if __name__ == "__main__":
    asyncio.run(main())
