"""Every kind of event. docs/log.md describes them for people who query the log."""

from .agents import AgentAsked, AgentFinished, AgentRefused, AgentStarted, AgentTried, TrialFinished, TrialRequested
from .base import EVENT_TYPES, Event, Part, TextId
from .calls import (
    CallAnswered,
    CallDelayed,
    CallFailed,
    CallProgress,
    CallRequested,
    ModelTerms,
    Prompt,
    Quote,
    ScriptFinished,
    ScriptRequested,
)
from .candidates import (
    NO_PROGRAM,
    BestChanged,
    CandidateChosen,
    CandidateRerouted,
    CandidateSettled,
    CandidateWritten,
    Choice,
    Guidance,
    Status,
    Tags,
)
from .cluster import ClusterChanged, EvaluationLost, EvaluationPlaced, WorkerChanged, WorkerStatus
from .diagnoses import Diagnosed, ProbeFinished, Regime
from .evaluations import Allocated, EvaluationFinished, EvaluationRequested, Interval, Kind, WinnerChecked
from .genes import (
    NO_RUN,
    Evidence,
    Finding,
    GeneAbandoned,
    GeneCompared,
    GeneImported,
    GeneIntended,
    GeneMeasured,
    GeneMutated,
    GeneRetired,
    GeneScanned,
    GeneSignalled,
    GeneSolidified,
    GenesSeen,
    GeneValidated,
    Intent,
    Listing,
    Pair,
    Standing,
    Tally,
)
from .outside import ProgramTold, PromptOffered, PromptWanted
from .policies import PolicyChanged
from .run import (
    ClockTicked,
    EngineStarted,
    HintGiven,
    InterruptRequested,
    LimitsChanged,
    PauseRequested,
    ResumeRequested,
    RunFinished,
    RunForked,
    RunInterrupted,
    RunStarted,
    ScoresWithdrawn,
    SearchEnded,
    SearchReopened,
    SettingsChanged,
    StopRequested,
    TaskChanged,
    TaskWarned,
    Warned,
)
from .studies import Cell, StudyEnded, StudyExtended, StudyPlanned, StudyStarted
from .task import DataFile, Direction, Task
