"""Scripted worlds in which one component is the limit, by construction.

    world = plant("mechanism-limited", seed=3)          # or plant("valley", 3), for one kind of that regime
    world.run(db, "name", models=[world.model], search=world.search, budget=60)

A program is `x = QUALITY` and `kin = FAMILY`, with a line of its own so that programs really differ. The assessor
turns a quality from 0 to 1 into a score, at some scale, direction and noise. There are three models, `MODELS`.
"""

import re
from dataclasses import dataclass, replace
from random import Random

from evolog.engine.models.model import Reply
from support.landscapes import PROSE, call_here, wants_program
from support.simulation import Simulation

MODELS = ("ant", "bee", "cat")
METHODS = ("best-of-n", "greedy", "map-elites")
KINDS = {
    "assessor-limited": ("cliff", "stairs", "lottery"),
    "generator-limited": ("ceiling", "broken", "parrot"),
    "mechanism-limited": ("valley", "drafts"),
    "budget-limited": ("climb", "patience"),
    "saturated": ("easy",),
    "nothing": ("level", "luck"),
}
"""What each kind is like is said where it acts, in `Landscape`. In the last two, no change of component helps."""
START = 0.1
_FIELDS = re.compile(r"^x = (\S+)\nkin = (\d+)\nage = (\d+)", re.M)


def program(quality, kin, age, rng):
    terms = " ".join(f"{rng.choice('+-*')} {rng.randrange(1000)}" for _ in range(rng.randint(3, 12)))
    return f"x = {quality!r}\nkin = {kin}\nage = {age}\nidea = 1 {terms}\n"


class Landscape:
    def __init__(self, kind, seed):
        self.kind, self.rng = kind, Random(f"{kind} {seed}")
        rng = self.rng
        self.model, self.better, third = rng.sample(MODELS, 3)
        methods = {"valley": METHODS[:2], "drafts": METHODS[::2], "climb": METHODS[1:2]}.get(kind, METHODS)
        self.search = rng.choice(methods)
        self.scale = 10 ** rng.uniform(-3, 4) * rng.choice((1, -1))
        self.offset = self.scale * rng.choice((0, 0, -1, 3, -20))
        self.noise = rng.choice((0, 0, 0.005, 0.02))
        self.noise = {"lottery": rng.uniform(0.2, 0.5), "cliff": 0, "stairs": 0}.get(kind, self.noise)
        self.declared = kind in ("easy", "stairs") or rng.random() < 0.6
        self.failures, self.pace = rng.uniform(0, 0.25), rng.uniform(0.4, 0.9)
        low, self.lead = rng.uniform(0.3, 0.55), rng.uniform(0.12, 0.4)
        self.ceilings = dict.fromkeys(MODELS, low)
        if kind == "ceiling":
            self.ceilings |= {self.better: low + self.lead, third: low + rng.uniform(-0.15, self.lead)}
        elif kind in ("valley", "drafts"):
            self.ceilings[third] -= rng.uniform(0, 0.15)
        self.age = None

    def assess(self, trial):
        quality = float(_FIELDS.search(trial.code)[1])
        if quality < 0:
            return None
        if self.kind == "cliff":  # All or nothing, and nobody gets there.
            quality = float(quality >= 0.99)
        elif self.kind == "stairs":  # The next step is out of reach, and progress toward it earns nothing.
            quality = 0.25 if quality >= 0.2 else 0.0
        elif self.kind == "lottery":  # Noise drowns the differences between programs.
            quality *= 0.2
        quality += Random(f"{trial.seed} {trial.code}").gauss(0, self.noise)
        return self.offset + self.scale * (min(1.0, quality) if self.kind != "lottery" else quality / 2)

    def respond(self, model, request):
        if not wants_program(request):
            return PROSE
        rng = self.rng
        _, has_parent, rest = request.user.partition("## Current program")
        quality, kin = (float(each) for each in _FIELDS.search(rest).groups()[:2]) if has_parent else (START, 0)
        if self.age is None:
            self.age = max((int(each[2]) for each in _FIELDS.findall(request.user)), default=0)
        self.age += 1
        if self.kind == "parrot" and model != self.better:  # One program, with a new comment now and then.
            code = program(0.2, 0, 0, Random(model)) + f"# Attempt {rng.randrange(40)}\n"
        elif rng.random() < (0.97 if self.kind == "broken" and model != self.better else self.failures):
            code = program(-1.0, int(kin), self.age, rng)
        else:
            code = program(*self._child(model, max(START, quality), int(kin), bool(has_parent)), self.age, rng)
        text = f"A plan.\n```\n{code}```\n"
        tokens = len(request.user) // 4, len(text) // 4
        return Reply(text, input_tokens=tokens[0], output_tokens=tokens[1], cost=(tokens[0] + 4 * tokens[1]) / 1e6)

    def _child(self, model, quality, kin, has_parent):
        rng, ceiling = self.rng, self.ceilings[model]
        match self.kind:
            case "climb":  # Small steps, far from any ceiling, under the method that takes the most of them.
                return min(1.0, quality + rng.gauss(0, 0.012 * self.pace)), kin
            case "patience":  # Programs get better as the run goes on, whatever their parent.
                return min(1.0, START + self.age * 0.007 * self.pace * rng.uniform(0.5, 1)), kin
            case "easy":
                return (1.0 if rng.random() < self.pace / 3 else rng.uniform(START, 0.9)), kin
            case "luck":  # Independent draws with a long tail, the same for every model and method.
                return min(1.0, START + rng.expovariate(12)), kin
            case "valley" if kin == 0 and quality > START and rng.random() < 0.4:
                return ceiling * rng.uniform(0.5, 0.7), 1  # A poor program, whose children alone reach the high peak.
            case "valley" if kin:
                quality, kin, ceiling = max(quality, ceiling), 2, ceiling + self.lead
            case "drafts" if kin or not has_parent:  # The initial program's line is stuck on a low peak.
                quality, kin, ceiling = max(quality, ceiling), 1, ceiling + self.lead
        if self.kind == "valley" and kin == 0:
            quality = max(quality, 0.8 * ceiling)  # So that no method takes the poor program for its best.
        if rng.random() < 0.35:
            return quality * rng.uniform(0.6, 1), kin
        return quality + (ceiling - quality) * rng.uniform(self.pace - 0.2, 1), kin


@dataclass
class World(Simulation):
    landscape: Landscape = None

    @property
    def model(self):
        """With `search`, the configuration for which the planted regime holds."""
        return self.landscape.model

    @property
    def search(self):
        return self.landscape.search

    @property
    def outside(self):
        plain = super().outside

        def connect(name, options):
            self.landscape.age = None  # Another run begins or goes on.
            return plain.connect(name, options)

        return replace(plain, connect=connect)


def plant(regime_or_kind, seed, **fields):
    kinds = KINDS.get(regime_or_kind, (regime_or_kind,))
    landscape = Landscape(kinds[seed % len(kinds)], seed)
    task = {
        "name": landscape.kind,
        "fingerprint": f"{landscape.kind} {seed}",
        "direction": "maximize" if landscape.scale > 0 else "minimize",
        "max_score": landscape.offset + landscape.scale if landscape.declared else None,
        "language": "text",  # Nothing runs it, and Python takes the engine longer to read.
        "program": "program.txt",
        "noisy": landscape.noise > 0,
    }
    initial = program(START, 0, 0, Random(0))
    return World(landscape.assess, landscape.respond, call_here, initial, task, landscape=landscape, **fields)
