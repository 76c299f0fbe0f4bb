"""A short simulated run in which something of every kind happens, for the screens to show."""

import json
import random
import re

from evolog.engine.models.model import ModelError, Reply
from evolog.engine.tasks.contract import Outcome
from support.simulation import Simulation

HOSTILE = "x[i] [/b] \x1b[31mred\x1b]0;title\x07 \r \x9b2J"
SPELLED_OUT = r"x[i] [/b] \x1b[31mred\x1b]0;title\x07 \r \x9b2J"


def story(hostile=False, outage=True, **task):
    """Scores wander upwards. Some replies are no program, some programs crash, and one call meets a rate limit."""
    rng, calls, noise = random.Random(1), [], HOSTILE * hostile

    def respond(model, request):
        calls.append(request)
        if len(calls) == 5 and outage:
            raise ModelError("retry", f"429 Too many requests {noise}", wait=0.01)
        values = [float(each) for each in re.findall(r"^x = ([-\d.]+)", request.user, re.MULTILINE)]
        value = max(values, default=1.0) + rng.gauss(-0.1, 0.3)
        program = f"# EVOLVE-BLOCK-START\nx = {value:.4f}\nnote = {len(calls)}  # {noise}\n# EVOLVE-BLOCK-END\n"
        words = "No idea." if rng.random() < 0.08 else f"{noise} Try {value:.2f}.\n```python\n{program}```\n"
        return Reply(words, reasoning=f"Hmm. {noise}", input_tokens=900, output_tokens=150, cost=0.004)

    def score(trial):
        value = float(re.search(r"x = (\S+)", trial.code)[1])
        if round(value * 10_000) % 9 == 4:
            return Outcome("crashed", feedback=f"ZeroDivisionError {noise}", output=f"It printed this. {noise}")
        picture = json.dumps({"circles": [[0.5, 0.5, 0.4]]})
        metrics, hidden = {f"size{noise}": 2 * value}, {"test": value**0.8 if value > 0 else value}
        return Outcome("scored", value, metrics, feedback=f"Fine. {noise}", picture=picture, hidden=hidden)

    initial = "# EVOLVE-BLOCK-START\nx = 1.0\n# EVOLVE-BLOCK-END\n"
    return Simulation(score, respond, initial=initial, task={"name": f"story{noise}"} | task, jitter=3)
