"""What is known of a run. Only `apply` changes it; policies and screens read it."""

from typing import Literal, cast

import msgspec

from ...analysis.judgement import Judge
from ...eventlog import events as ev
from ...eventlog.events import TextId
from ...eventlog.texts import Texts
from ..registry import reads_prompts
from ..settings import Settings
from .agents import AgentRequest, AgentWork, Session
from .cluster import ClusterState

INITIAL = "initial"
"""The operator and the method of the program that the task came with."""
RECHECK = "re-check"
CONFIRM = "confirmation"
"""The reason for measuring a program again during the search, to tell a gain from noise."""
CLEANUP = "cleanup"
"""The tag of a candidate that is its parent less a needless change, and so wins a tie with it."""
ROOT = -1
"""Stands for the parent of drafts and of the initial program."""
ANALYZE = "analyze"
"""The purpose of a call whose reply becomes its candidate's `analysis`."""
MAX_SUSPECT_FAULTS = 4
"""After so many, the best program is evaluated again before anything more is spent."""
GENES = "genes"
GENE_TRIAL = "gene-trial"
"""The method of a candidate that tests a gene."""
TOLD = "told"
"""The method of a candidate that is the user's own idea."""
BUGGY = frozenset({"invalid", "crashed", "timeout", "out_of_memory"})

Request = ev.CallRequested | ev.EvaluationRequested | ev.ScriptRequested | AgentRequest
RunStatus = Literal["running", "paused", "finished", "stopped", "failed", "interrupted", "waiting"]


class Candidate(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Its texts are ids: `run.texts[candidate.code]` gives the program."""

    id: int
    seq: int
    method: str
    operator: str
    parents: tuple[int, ...]
    depth: int
    model: str | None
    tags: ev.Tags
    gene: str | None
    code: TextId | None = None
    plan: TextId | None = None
    status: ev.Status = "pending"
    score: float | None = None
    spread: float | None = None
    metrics: dict[str, float] = {}
    feedback: TextId | None = None
    output: TextId | None = None
    analysis: TextId | None = None
    """A model's summary of its output. It never sets a score."""
    seconds: float = 0.0
    """Spent on evaluating it."""
    cost: float = 0.0
    """Of the model calls made for it, as far as their prices are known."""
    settled_at: tuple[int, float, float] = (0, 0.0, 0.0)
    """The run's full evaluations, seconds and cost when it got its verdict."""
    repeats: int = 0
    """How many fresh measurements its score is the mean of. With none, the score is that of its first."""
    margin: float | None = None
    """Half the width of the 95% interval around a noisy score."""
    passed_over: bool = False
    """Measurements showed no gain, so it is not the best program, however high its score."""
    evaluations: int = 0
    """Full ones, up to its verdict."""
    was_best: bool = False
    """It is among the run's `improvements`, which take long to search."""

    @property
    def parent(self) -> int | None:
        return self.parents[0] if self.parents else None

    @property
    def seconds_each(self) -> float:
        """What one evaluation of it takes."""
        return self.seconds / max(1, self.evaluations)

    @property
    def buggy(self) -> bool:
        """It ran and failed. One that was stopped early, or never ran, is not known to have a bug."""
        return self.status in BUGGY


class Work(msgspec.Struct):
    """A candidate on its way to a verdict."""

    candidate: int
    chosen: ev.CandidateChosen | None = None
    """Absent for an old program that is being scored again."""
    replies: list[tuple[ev.CallRequested, ev.CallAnswered]] = []
    refusal: tuple[ev.CallRequested, ev.CallFailed] | None = None
    """The last call, if the model turned it down."""
    offered: bool = False
    """Its prompt has gone to someone outside."""
    told: ev.ProgramTold | None = None
    agent: AgentWork | None = None
    twin: int | None = None
    """An earlier candidate with the same program."""
    allocation: ev.Allocated | None = None
    """Decided, and not yet carried out."""
    results: list[ev.EvaluationFinished] = []


class Sample(msgspec.Struct):
    """Measurements of one program that were not singled out for being good."""

    scores: list[float] = []
    lost: int = 0
    """Those that timed out or met a fault, and so say nothing."""
    pairs: list[tuple[float, float]] = []
    """The timings behind the scores, in a timed task."""

    @classmethod
    def of(cls, results: list[ev.EvaluationFinished]) -> "Sample":
        scores = [result.score for result in results if result.score is not None]
        return cls(scores, pairs=[pair for result in results for pair in result.pairs])

    @property
    def tries(self) -> int:
        return len(self.scores) + self.lost


class Inbox(msgspec.Struct):
    """What `ask` and `tell` have brought and the engine has not yet taken up, by the place of its event in the run.

    Not by `seq`, which a fork or an export changes.
    """

    asks: list[int] = []
    ideas: dict[int, ev.ProgramTold] = {}
    interlude: ev.SearchEnded | None = None
    """How the run ends again, if its engine came only for what was told."""


class Flight(msgspec.Struct):
    """Requests that have no result yet."""

    calls: dict[int, ev.CallRequested] = {}
    delays: dict[int, ev.CallDelayed] = {}
    """The calls that are waiting out an outage or a rate limit."""
    progress: dict[int, ev.CallProgress] = {}
    """The latest report on each slow call."""
    evaluations: dict[int, ev.EvaluationRequested] = {}
    """By candidate."""
    scripts: dict[int, ev.ScriptRequested] = {}
    agents: dict[int, Session] = {}
    """By candidate."""
    since: dict[str, float] = {}
    """When each was requested, by `call 3`, `evaluation 7`, `agent 7` or `script 1`."""

    def __bool__(self) -> bool:
        return bool(self.since)

    def requests(self) -> list[Request]:
        of_agents = (request for session in self.agents.values() for request in session.requests())
        return [*self.calls.values(), *self.evaluations.values(), *self.scripts.values(), *of_agents]

    @property
    def busy_workers(self) -> int:
        return len(self.evaluations) + sum(session.trial is not None for session in self.agents.values())


class Usage(msgspec.Struct):
    proposed: int = 0
    """Candidates that count against the budget, those in flight included."""
    full_evaluations: int = 0
    partial_evaluations: int = 0
    evaluation_seconds: float = 0.0
    calls: int = 0
    call_seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    uncounted_calls: int = 0
    """Calls whose tokens are unknown."""
    cached_tokens: int = 0
    lost_calls: int = 0
    """Attempts that may have been billed and brought no reply. They are not among `calls`."""
    cost: float = 0.0
    estimated_cost: float = 0.0
    """The part of `cost` that stands in for bills that are unknown."""
    unpriced_calls: int = 0
    """Calls, lost ones included, whose cost is unknown."""
    gene_trials: int = 0
    """Candidates that tested a gene."""
    gene_calls: int = 0
    """Their calls, and those that wrote genes."""
    gene_cost: float = 0.0


class ReplyStats(msgspec.Struct):
    """What one model's replies have been like."""

    count: int = 0
    tokens: int = 0
    longest: int = 0
    tiered: bool = True
    """False once a reply has named no service tier."""
    bill_unknown: bool = False
    """Whether the last call's cost had to be estimated."""
    wasted: int = 0
    """Tries in a row that were lost, refused or cut off. Calls that were in flight together count once."""
    next_try: int = 0
    """The first call that counts as another try."""


class State(msgspec.Struct):
    name: str
    texts: Texts
    task: ev.Task
    settings: Settings

    seq: int = 0
    time: float = 0.0
    events: int = 0
    decisions: int = 0
    """The decision number, which seeds the next. A request that a crash makes us repeat does not count."""
    elapsed: float = 0.0
    """Seconds that an engine has spent on the run, less pauses."""
    status: RunStatus = "running"
    reason: str = ""
    outcome: str = ""
    engine: ev.EngineStarted | None = None
    hint: str = ""
    warnings: dict[str, str] = {}

    candidates: list[Candidate] = []
    children: dict[int, list[int]] = {}
    """By first parent, or `ROOT`."""
    ranking: list[int] = []
    """Scored candidates, worst first."""
    best_id: int | None = None
    """The last to show a real gain. One that leads the ranking by rounding or by luck is not it."""
    judge: Judge = Judge()
    varies: bool = False
    """One program has got two different scores."""
    samples: dict[int, Sample] = {}
    """Of the best program and the initial one."""
    stall: int = 0
    """Paid candidates that have got their verdicts since the last real gain."""
    longest_stall: int = 0
    """Of those that ended in a gain."""
    announced: tuple[int | None, float | None] = (None, None)
    improvements: list[int] = []
    statuses: dict[str, int] = {}
    programs: dict[str, int] = {}
    """The first candidate with each digest."""
    work: dict[int, Work] = {}
    backlog: list[int] = []
    """Old programs that wait to be scored by a new checker, last first."""

    flight: Flight = msgspec.field(default_factory=Flight)
    inbox: Inbox = msgspec.field(default_factory=Inbox)
    usage: Usage = msgspec.field(default_factory=Usage)
    cluster: ClusterState = msgspec.field(default_factory=ClusterState)
    requests: int = 0
    """How many calls and scripts have been requested, and so the number of the next."""
    contexts: dict[str, int] = {}
    """Context sizes that servers have named in refusals."""
    prompt_limits: dict[str, int] = {}
    """Bytes that each model's prompts must stay under, learnt from refusals."""
    agent_overhead: int = 0
    """Bytes that an agent's first call adds to its prompt."""
    refusals: int = 0
    """Candidates in a row whose prompts were turned down."""
    without_program: int = 0
    """Candidates in a row that brought no new program."""

    replies: dict[str, ReplyStats] = {}
    suspect_faults: int = 0
    """Signs that the environment is broken, since a program last scored in it."""

    stops: int = 0
    """Requests to stop, a signal included."""
    interrupted: bool = False
    failure: str = ""
    ending: ev.SearchEnded | None = None
    recheck: ev.EvaluationFinished | None = None
    """The latest measurement of a candidate that already had its verdict."""
    final: dict[int, Sample] = {}
    """Measurements of the winner and the initial program since the search ended."""
    checks: dict[int, ev.WinnerChecked] = {}
    checks_made: int = 0
    """Since the search ended."""

    def __repr__(self) -> str:
        """Short, since `asyncio.run` takes the repr of what it returns, and a whole run's would take seconds."""
        return f"<State of {self.name!r} at event {self.seq}: {self.status}, {len(self.candidates)} candidates>"

    def merit(self, score: float) -> float:
        """A score turned so that more is better."""
        return self.judge.merit(score)

    def rank(self, candidate: int) -> tuple[float, int]:
        """The sort key of a scored candidate: the greater is the better, and the earlier wins a tie."""
        score = self.candidates[candidate].score
        assert score is not None
        return self.judge.merit(score), -candidate

    def ranked(self, candidates: list[Candidate]) -> list[int]:
        """The scored ones among a run's candidates in the order of `rank`, quickly even if they are many."""
        sign = self.merit(1)
        merits = [each.score and sign * each.score for each in candidates]
        scored = [each for each in range(len(merits) - 1, -1, -1) if merits[each] is not None]
        return sorted(scored, key=cast(list[float], merits).__getitem__)

    def beats(self, score: float | None, other: float | None) -> bool:
        """Whether `score` is strictly better. Any score beats none. It orders; `improves` judges."""
        return score is not None and (other is None or self.merit(score) > self.merit(other))

    def improves(self, score: float | None, other: float | None) -> bool:
        """Whether `score` is a real gain on `other`: more than rounding, the measured noise or `min_gain`."""
        return self.judge.improves(score, other)

    @property
    def noisy(self) -> bool:
        """Whether a would-be best must be confirmed."""
        return (self.varies or self.task.noisy) and self.settings.noise_repeats != 0

    @property
    def going(self) -> bool:
        """It has not ended, as far as its events say."""
        return self.status in ("running", "paused")

    @property
    def stopping(self) -> bool:
        return bool(self.stops or self.failure)

    @property
    def best(self) -> Candidate | None:
        return None if self.best_id is None else self.candidates[self.best_id]

    @property
    def best_score(self) -> float | None:
        return None if self.best_id is None else self.candidates[self.best_id].score

    def top(self, count: int) -> list[Candidate]:
        """The best program, and then the others that score highest."""
        highest = (self.best_id, *(each for each in self.ranking[: -count - 1 : -1] if each != self.best_id))
        return [self.candidates[each] for each in highest[:count] if each is not None]

    def is_paid(self, candidate: Candidate) -> bool:
        """Whether it counts toward `patience`. In a run that pays for none, all do."""
        return reads_prompts(candidate.model) if self.settings.prompted else candidate.model in self.settings.models

    @property
    def initial(self) -> Candidate | None:
        return self.candidates[0] if self.candidates and self.candidates[0].operator == INITIAL else None

    def lineage(self, candidate: int) -> list[Candidate]:
        """The candidate, its first parent, and so on to the root."""
        line = [self.candidates[candidate]]
        while line[-1].parents:
            line.append(self.candidates[line[-1].parents[0]])
        return line

    def awaits(self, asker: str) -> bool:
        """Whether that policy has a call or a script in flight."""
        flight = self.flight
        return any(call.asker == asker for call in flight.calls.values()) or any(
            script.asker == asker for script in flight.scripts.values()
        )
