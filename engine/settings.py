"""A run's settings. Those of a search method or an allocator stand beside it, as its `Options`."""

import math
import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ..analysis.pareto import Objective, Requirement
from .models.model import ModelOptions
from .registry import DEFAULT_GENERATOR, GENERATORS, ON_DEMAND, TUNE, is_model, model_of, reads_prompts

DEFAULT_BUDGET = 100
DEFAULT_UNPROMPTED_SECONDS = 55
STOP_RULES = ("budget", "max_evals", "max_cost", "max_time", "target", "patience")

HOST_SETTINGS = (
    *("python", "sandbox", "allow_read", "allow_env", "allow_network"),
    *("cluster", "cluster_ca", "cluster_cert", "cluster_key"),
)
"""Where and how candidates run."""

_MAX_INT = 2**62
Count = Annotated[int, Meta(ge=1, le=_MAX_INT)]
Share = Annotated[float, Meta(ge=0, le=1)]
MAX_SLOTS = 4096
_Slots = Annotated[int, Meta(ge=1, le=MAX_SLOTS)]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    models: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=1)] = (DEFAULT_GENERATOR,)
    """What writes the programs."""
    guide: str | None = None
    """The model for guidance, judging and reflection. By default, the first language model."""
    planner: str | None = None
    """A model that describes approaches for `models` to carry out."""
    mixture: Literal["weighted", "adaptive"] = "weighted"
    """How calls are shared among `models`: by their weights, or shifted toward the most improvement per cost."""
    proposals: Annotated[int, Meta(ge=1, le=16)] = 1
    """Replies drawn for each candidate. A cheap check and then the guide model, as judge, pick one."""
    model: dict[str, Any] = {}
    """Options of every model."""
    per_model: dict[str, dict[str, Any]] = {}

    coder: str | None = None
    """The coding agent: a preset or `command:CMD`. It works with the models that are named `agent:MODEL`."""
    coder_turns: Count = 30
    """The agent's model calls for one candidate."""
    coder_seconds: Annotated[float, Meta(gt=0)] = 900.0
    """Its time for one candidate, plus the initial program's evaluation time for each allowed trial."""
    coder_trials: Annotated[int, Meta(ge=0)] = 5
    """Its uses of `evolog-try` for one candidate."""
    coder_after: Annotated[int, Meta(ge=0)] = 0
    """Beside other generators, it gets work only after this many paid candidates without a gain."""
    coder_read: tuple[str, ...] = ()
    """More paths that it may read."""

    search: str = "auto"
    """The search method, or a .py file with your own."""
    tune: Literal["auto", "on", "off"] = "auto"
    """Whether idle workers tune the best program's constants. `auto` does so only where evaluations are free."""
    allocator: str = "as-needed"
    """How much evaluation each candidate gets."""
    genes: Literal["off", "use", "evolve"] = "use"
    """Whether prompts carry a gene from the library, and whether the run also writes and validates new ones."""
    options: dict[str, dict[str, Any]] = {}
    """Each policy's options, by its name."""

    budget: Annotated[int, Meta(ge=0, le=_MAX_INT)] | None = None
    """Candidates to propose, whatever becomes of them. The initial program and unanswered requests do not count."""
    max_evals: Count | None = None
    """Full evaluations, repeats and the winner's re-check included."""
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    """Dollars for model calls, lost ones included."""
    max_time: Annotated[float, Meta(gt=0)] | None = None
    """The engine's working time, such as `90s`, `1h30m` or `2d`. Calls in flight are then waited for."""
    target: float | None = None
    """Stop once the best score reaches this."""
    patience: Count | None = None
    """Paid candidates in a row that may bring no real gain."""
    min_gain: Annotated[float, Meta(ge=0)] | None = None
    """The least gain that counts, as a share of the best score. By default it follows rounding and noise."""

    objectives: tuple[str, ...] = ()
    """Metrics that form a front beside the score, each as `NAME:min` or `NAME:max`. They break its ties, in order."""
    require: tuple[str, ...] = ()
    """Bounds on metrics, such as `memory<=100`. A candidate that misses one is invalid."""

    workers: _Slots = msgspec.field(default_factory=cores)
    """Evaluations in flight. By default, one for each core. 1, without `model_calls`, makes the run sequential."""
    model_calls: _Slots | None = None
    """Model calls in flight. By default, as many as `workers`."""
    seed: Annotated[int, Meta(ge=-_MAX_INT, le=_MAX_INT)] = 0
    """By default, a random one. A sequential run with the same seed, replies and named allocator repeats exactly."""

    edit: Literal["auto", "diff", "rewrite"] = "auto"
    """Whether prompts ask for SEARCH/REPLACE edits or whole programs. `auto` goes by length, then measured cost."""
    memory: Literal["auto", "scoped", "siblings", "ancestors", "global", "none"] = "auto"
    """Which earlier attempts a prompt lists. `auto` is what the search method names, or else `scoped`."""
    memory_size: Count = 10
    """The most attempts in one prompt."""
    complexity_cue: bool | None = None
    """Ask for more ambitious children of a parent that has many. By default, as the search method prefers."""
    analyze: bool = False
    """Have the guide model sum up each candidate's output for that memory, at one more call a candidate."""
    max_code_length: Count = 200_000
    """Characters. A longer program is not evaluated."""
    recheck_tolerance: Annotated[float, Meta(ge=0)] = 0.05
    """The share of its score that the winner may lose on its re-check and still hold."""
    noise_repeats: Annotated[int, Meta(ge=0, le=1000)] | None = None
    """How often the initial program and a would-be best of a noisy task are measured again. By default, as needed."""

    python: str = ""
    """The interpreter of candidates and checkers. By default, the active environment's, or else evolog's own."""
    sandbox: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"
    """How candidates are confined. With `none`, they have all your rights."""
    allow_read: tuple[str, ...] = ()
    """Paths that a task may read beyond its own files."""
    allow_env: tuple[str, ...] = ()
    """Names of variables to pass to a task."""
    allow_network: bool = False
    """Let candidates use the network."""

    cluster: str | None = None
    """A Dask scheduler, whose workers run the evaluations. `python` is then theirs."""
    cluster_ca: str | None = None
    """The certificate authority's PEM file, for TLS. By default, as in Dask's configuration."""
    cluster_cert: str | None = None
    """This machine's certificate."""
    cluster_key: str | None = None
    """Its key, unless the certificate's file has it."""
    cluster_patience: Annotated[float, Meta(ge=0, le=30 * 86400)] = 300.0
    """Seconds to wait for a lost scheduler, or while every worker refuses the task."""
    follow_cluster: bool = False
    """Keep `workers` at the cluster's slots. By default, unless `workers` is given."""

    def __post_init__(self) -> None:
        for rule in ("max_cost", "max_time", "target", "min_gain", "recheck_tolerance"):
            if not math.isfinite(getattr(self, rule) or 0):
                raise ValueError(f"{rule} must be a finite number")
        if self.on_demand and len(self.models) > 1:
            raise ValueError(f"{ON_DEMAND} must be the only model. `evolog tell` adds your own programs to any run")
        for text in self.objectives:
            Objective.parse(text)
        for text in self.require:
            Requirement.parse(text)
        if TUNE in self.models:
            raise ValueError("that is the tuner, which --tune on turns on")
        if self.planner in GENERATORS:
            raise ValueError("the planner must be a language model")

    def model_options(self, name: str) -> ModelOptions:
        own = self.per_model.get(model_of(name), {}) | self.per_model.get(name, {})
        return msgspec.convert(self.model | own, ModelOptions)

    @property
    def language_models(self) -> list[str]:
        """Every model that the run may call."""
        planner = self.planner if self.prompted else None
        names = dict.fromkeys((self.guide, *map(model_of, self.models), planner))
        return [name for name in names if name and is_model(name)]

    @property
    def guide_model(self) -> str | None:
        return next(iter(self.language_models), None)

    @property
    def prompted(self) -> bool:
        """Whether any of its generators reads prompts."""
        return any(map(reads_prompts, self.models))

    @property
    def on_demand(self) -> bool:
        """Whether a candidate is chosen only when someone asks for one."""
        return ON_DEMAND in self.models

    @property
    def sequential(self) -> bool:
        return self.workers == 1 and self.model_calls is None

    @property
    def call_slots(self) -> int:
        return self.model_calls or self.workers

    @property
    def candidate_limit(self) -> int | None:
        """The budget in force: the user's, or the default if nothing else bounds the run."""
        return DEFAULT_BUDGET if self._unbounded and self.prompted else self.budget

    @property
    def proposing_seconds(self) -> float | None:
        """For how long `mutate` proposes if nothing else bounds the run."""
        return DEFAULT_UNPROMPTED_SECONDS if self._unbounded and not self.prompted else None

    @property
    def _unbounded(self) -> bool:
        capped_cost = self.max_cost is not None and self.prompted
        return self.budget is None and self.max_evals is None and self.max_time is None and not capped_cost
