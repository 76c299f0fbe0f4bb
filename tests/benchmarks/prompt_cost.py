"""Input billed for each call beside OpenEvolve, on a program of 250 lines.

    python tests/benchmarks/prompt_cost.py PEER_VENV [--candidates N] [--evolog COMMAND ...]

Each tool runs at its defaults, through its own command, against a scripted server. One reply in seven gains, as in
recorded runs. The requests are then billed under two simulated caches, at four characters a token: an `automatic`
one that keeps every prefix, and a `marked` one that keeps only what a request marks and charges for the write.
The whole bill adds the replies, which are short edits, or whole programs where a prompt asks for a draft.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from itertools import accumulate, count
from pathlib import Path
from random import Random
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.model_server import ModelServer

MODEL = "gpt-6.2-sol"
READ, WRITE, MIN_CACHED = 0.1, 1.25, 4 * 1024
OUTPUT_PRICE = 5
"""In input tokens."""
LINES, EDITED, GAINS = 250, 10, 1 / 7
DESCRIPTION = "Improve this solver. It must keep its interface, and a higher quality is better. " * 10
EVALUATOR = """\
import re

def evaluate(path):
    return {"combined_score": float(re.search("# quality (\\\\S+)", open(path).read())[1])}
"""
CONFIG = """\
llm: {{api_base: "{url}", api_key: unused, models: [{{name: {model}, weight: 1.0}}]}}
prompt: {{system_message: "{description}"}}
evaluator: {{cascade_evaluation: false}}
"""


def line(rng):
    return f"    v{rng.randrange(10**5):05} = step(state, w{rng.randrange(10**5):05}, size)"


def program(rng, quality):
    body = "\n".join(line(rng) for _ in range(LINES - 4))
    return f"# EVOLVE-BLOCK-START\ndef solve(state, size):\n    # quality {quality:.6f}\n{body}\n# EVOLVE-BLOCK-END\n"


def scripted():
    numbers = count()

    def respond(request):
        rng = Random(next(numbers))
        plan = "The inner loop repeats work, so I restructure it and keep the partial results between steps. " * 2
        if not (found := re.search(r"#+ Current [Pp]rogram\b(?! Information)", request.user)):
            return f"{plan}\n```python\n{program(rng, rng.uniform(0.5, 1.1))}```\n"
        current = request.user[found.start() :]
        quality, lines = re.search(r"    # quality (\S+)", current), re.findall(r"^    v\d+ = .*", current, re.M)
        at, step = rng.randrange(LINES - 4 - EDITED), rng.uniform(0, 0.05) * (1 if rng.random() < GAINS else -1)
        edits = {
            quality[0]: f"    # quality {float(quality[1]) + step:.6f}",
            "\n".join(lines[at : at + EDITED]): "\n".join(line(rng) for _ in range(EDITED)),
        }
        return plan + "".join(
            f"\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n" for old, new in edits.items()
        )

    return respond


def requests_of(command, replies):
    """Each as its whole text, and the prefixes that it marks."""
    respond = scripted()

    def keeping(request):
        replies.append(reply := respond(request))
        return reply

    with tempfile.TemporaryDirectory() as folder, ModelServer(keeping) as server:
        (task := Path(folder, "task")).mkdir()
        (task / "initial_program.py").write_text(program(Random("initial"), 1))
        (task / "evaluator.py").write_text(EVALUATOR)
        (task / "config.yaml").write_text(CONFIG.format(url=server.url, model=MODEL, description=DESCRIPTION))
        home = {"XDG_STATE_HOME": folder, "XDG_CONFIG_HOME": folder, "OPENAI_API_KEY": "unused"}
        words = [str(word).format(url=server.url) for word in command]
        done = subprocess.run(words, cwd=folder, env=os.environ | home, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
    for request in server.requests:
        contents = [message["content"] for message in request.body["messages"]]
        parts = [part for each in contents for part in ([{"text": each}] if isinstance(each, str) else each)]
        prefixes = list(accumulate(part["text"] for part in parts))
        yield (
            prefixes[-1],
            [text for text, part in zip(prefixes, parts, strict=True) if "prompt_cache_breakpoint" in part],
        )


def automatic(requests):
    for number, (text, _) in enumerate(requests):
        read = max((len(os.path.commonprefix([text, old])) for old, _ in requests[:number]), default=0)  # noqa: RUF071
        yield len(text) - (1 - READ) * read * (read >= MIN_CACHED)


def marked(requests):
    kept = set()
    for text, marks in requests:
        marks = [each for each in marks if len(each) >= MIN_CACHED]
        read, written = max(map(len, kept.intersection(marks)), default=0), max(map(len, marks), default=0)
        kept.update(marks)
        yield READ * read + WRITE * (written - read) + len(text) - written


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer_venv", type=Path, help="an environment that has OpenEvolve")
    parser.add_argument("--candidates", type=int, default=100)
    parser.add_argument("--evolog", nargs="+", default=[Path(sys.executable).with_name("evolog")])
    given = parser.parse_args()
    files = ("task/initial_program.py", "task/evaluator.py", "-c", "task/config.yaml")
    commands = {"OpenEvolve": [given.peer_venv / "bin/openevolve-run", *files, "-i", given.candidates]}
    ours = ("run", "task", "--model", MODEL, "--base-url", "{url}", "--budget", given.candidates, "--seed", 0)
    commands |= {str(each): [each, *ours] for each in given.evolog}
    print("Tokens a call: sent, billed under the automatic cache, under the marked one, and whole under the automatic")
    peer = None
    for name, command in commands.items():
        requests = list(requests_of(command, replies := []))
        tokens = [
            mean(each) / 4 for each in ([len(text) for text, _ in requests], automatic(requests), marked(requests))
        ]
        tokens.append(tokens[1] + OUTPUT_PRICE * mean(map(len, replies)) / 4)
        peer = peer or tokens
        cells = (f"{ours:7.0f} ({ours / theirs:.2f})" for ours, theirs in zip(tokens, peer, strict=True))
        print(*cells, f" {len(requests)} calls of {name}", flush=True)


if __name__ == "__main__":
    main()
