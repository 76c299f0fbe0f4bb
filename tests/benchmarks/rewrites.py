"""The processor time of taking in a reply, by the program's size: python tests/benchmarks/rewrites.py

The programs are made of the standard library's own functions and classes. No text is seen twice, so no cache helps.
"""

import ast
import statistics
import sysconfig
import time
from pathlib import Path

from evolog.engine.programs.edits import apply_reply

MODULES = ("statistics", "textwrap", "difflib", "calendar", "ipaddress", "inspect", "argparse", "pydoc", "tarfile")
START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"


def definitions():
    seen = set()
    for name in MODULES:
        source = Path(sysconfig.get_path("stdlib"), f"{name}.py").read_text()
        lines = source.splitlines(True)
        for node in ast.parse(source).body:
            small = isinstance(node, ast.FunctionDef | ast.ClassDef) and node.end_lineno - node.lineno < 300
            if small and node.name not in seen:
                seen.add(node.name)
                yield "".join(lines[node.lineno - 1 : node.end_lineno]) + "\n\n"


def forms(body, number):
    """Each form of reply, with its parent."""
    helper, entry = f"def helper():\n    return {number}\n\n\n", "def solve():\n    return {}\n"
    old, new = (f"{body}{helper}{entry.format(value)}" for value in ("helper()", "helper() + 1"))
    marked = f"import math\n{START}{{}}{END}print(solve())\n".replace
    replies = {
        "rewrite": (marked("{}", old), marked("{}", new)),
        "rewrite that drops a helper": (marked("{}", old), marked("{}", body + entry.format(1))),
        "rewrite without its markers": (marked("{}", old), f"import math\n{new}print(solve())\n"),
        "rewrite, no markers in the task": (old, new),
    }
    for name, (parent, code) in replies.items():
        parent, code = (text.replace("def solve():", f"def solve():  # {name} {number}") for text in (parent, code))
        yield name, parent, f"```python\n{code}```"
    yield "one edit", marked("{}", old), "<<<<<<< SEARCH\n    return helper()\n=======\n    return 1\n>>>>>>> REPLACE"


if __name__ == "__main__":
    for size in (250, 1000, 3000, 6000):
        body, times = "", {}
        for definition in definitions():
            body += definition * (body.count("\n") < size)
        for number in range(7):
            for name, parent, reply in forms(body, number):
                began = time.process_time()
                apply_reply(parent, reply, "python")
                times.setdefault(name, []).append(time.process_time() - began)
        for name, seconds in times.items():
            print(f"{body.count(chr(10)):6} lines  {name:34} {1000 * statistics.median(seconds):7.1f} ms")
