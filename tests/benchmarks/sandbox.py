"""The cost of a job on each back end, and what a project of 200 MB in 10,000 files adds to it.

python tests/benchmarks/sandbox.py [jobs] [projects]
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from evolog.sandbox import Call, Command, Job, Limits, Sandbox, Tree

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.sandboxes import marker, processes_with

TAG = marker()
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


async def cpu_per_job(sandbox, job, count):
    """Processor seconds of the keepers and their jobs, which a busy machine hardly changes."""

    def so_far():
        stats = (Path(f"/proc/{pid}/stat").read_text() for pid in processes_with(TAG, "environ"))
        return sum(int(ticks) for stat in stats for ticks in stat.rpartition(")")[2].split()[11:15])

    before = so_far()
    await timed(sandbox, job, count)
    return (so_far() - before) / os.sysconf("SC_CLK_TCK") / count


async def project_cost(backend, source):
    """Seconds for a keeper's first copy, and the milliseconds that a project adds to each later job."""
    tree, edit = Tree(source), ["sh", "-c", "cat 0/0 > 1/1; rm 2/2; mkdir build; cp 3/3 build"]
    changing = Job(Command(edit), {"4/4": b"candidate"}, tree=tree)
    linking = Job(Command(["ln", "0/0", "alias"]), tree=tree)
    plain = Job(Command(edit), {f"{n}/{n}": b"" for n in range(5)})
    async with Sandbox(backend, trees=[tree], env={"TAG": TAG}) as sandbox:
        turns = (plain, 40), (changing, 1), (changing, 40), (linking, 5)
        without, first, *later = [await cpu_per_job(sandbox, job, count) for job, count in turns]
    return first, *((each - without) * 1000 for each in later)


async def projects(backends):
    print("| Back end | First copy | Added to a job | With a hard link |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as source:
        for n in range(10_000):
            (folder := Path(source, str(n % 500))).mkdir(exist_ok=True)
            (folder / str(n)).write_bytes(os.urandom(20_000))
        for backend in backends:
            print(
                "| {} | {:.1f} s | {:.1f} ms | {:.0f} ms |".format(backend, *await project_cost(backend, Path(source)))
            )


async def jobs(backends):
    # Rounds take turns, so that a change in the machine's load falls on every back end alike.
    rounds = [{backend: await measure(backend) for backend in backends} for _ in range(7)]
    print("| Back end | Start | Call | Command | Fresh Python | Calls a second | Overshoot |")
    print("|---|---|---|---|---|---|---|")
    for backend in backends:
        *timings, overshoots = zip(*(rows[backend] for rows in rounds), strict=True)
        line = "| {} | {:.2f} s | {:.1f} ms | {:.1f} ms | {:.0f} ms | {:.0f} | {:.0f} MB |"
        print(line.format(backend, *map(statistics.median, timings), max(overshoots)))


async def main():
    for name in sys.argv[1:] or ["jobs", "projects"]:
        await {"jobs": jobs, "projects": projects}[name](["bubblewrap", "landlock"])
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")


if __name__ == "__main__":
    asyncio.run(main())
