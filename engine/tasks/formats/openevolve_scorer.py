"""Score a candidate with an OpenEvolve or SkyDiscover evaluator, stage by stage."""

import asyncio
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ..bench import Bench
from ..contract import Outcome, Trial
from ..outcomes import clip, failure, lacks_something, number, numbers, printed, rejection
from .foreign import ForeignSpec, Harness

_STAND_INS = dict.fromkeys(
    (
        "openevolve/__init__.py",
        "openevolve/evaluation_result.py",
        "skydiscover/evaluation/__init__.py",
        "skydiscover/evaluation/evaluation_result.py",
    ),
    "evaluation_result",
)
_ERROR_KEY = re.compile(r"(\w+_)?(error|exception|traceback|stderr)(_message|_msg|_type|s)?|failure_reason", re.I)


class OpenEvolveScorer:
    def __init__(self, bench: Bench, spec: ForeignSpec) -> None:
        if len(spec.cascade_thresholds) < bench.task.stages - 1:
            raise InputError("The recorded task has more stages than thresholds.")
        self._bench = bench
        self._spec = spec
        self._harness = Harness(bench, spec, _STAND_INS)
        self._initial = {bench.task.program: bench.snapshot.initial.encode(errors="replace")}
        self._initial_stages: dict[int, Outcome] = {}
        self._measuring = asyncio.Lock()

    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome:
        stages, outcome = self._bench.task.stages, trial.earlier
        if not stages:
            return outcome or await self._run(0, files, trial.seed, gpu, None)
        for stage in range(outcome.stage + 1 if outcome else 1, min(trial.stage or stages, stages) + 1):
            if outcome and outcome.status != "scored":
                break
            if stage < stages and files == self._initial:
                outcome = await self._initial_at(stage, gpu)
            else:
                outcome = await self._run(stage, files, trial.seed, gpu, outcome)
            if stage < stages and outcome.score is not None:
                outcome = await self._gate(outcome, outcome.score, gpu)
        assert outcome
        return outcome

    async def _gate(self, outcome: Outcome, score: float, gpu: int | None) -> Outcome:
        """Stop a candidate that is below the stage's threshold. An early stage's score never ranks it.

        A threshold that the initial program misses would leave a search with nothing to build on, so
        doing as well as that program is always enough.
        """
        bar = self._spec.cascade_thresholds[outcome.stage - 1]
        if score < bar:
            initial = (await self._initial_at(outcome.stage, gpu)).score
            bar = min(bar, initial) if initial else bar
        if score >= bar:
            return outcome
        reason = f"Stage {outcome.stage} scored {score:.6g}, and the next stage needs {bar:.6g}."
        return replace(outcome, status="invalid", score=None, feedback=clip(f"{reason}\n{outcome.feedback}"))

    async def _initial_at(self, stage: int, gpu: int | None) -> Outcome:
        """The initial program's outcome at an early stage. One seed serves, so a resumed run finds the same."""
        async with self._measuring:
            for step in range(len(self._initial_stages) + 1, stage + 1):
                before = self._initial_stages.get(step - 1)
                self._initial_stages[step] = await self._run(step, self._initial, 0, gpu, before)
        return self._initial_stages[stage]

    async def _run(
        self, stage: int, files: Mapping[str, bytes], seed: int, gpu: int | None, before: Outcome | None
    ) -> Outcome:
        function = f"evaluate_stage{stage}" if stage else "evaluate"
        args = [self._spec.evaluator, function, self._bench.task.program]
        result = await self._harness.run("call_function", args, files, seed, gpu)
        if result.status != "ok":
            return replace(failure(result), stage=stage)
        match result.value:
            case {"metrics": dict(metrics), "artifacts": artifacts}:
                artifacts = artifacts if isinstance(artifacts, dict) else {}
                return replace(self._outcome(metrics, artifacts, printed(result), before), stage=stage)
            case {"unloadable": error}:
                fault = f"{self._spec.evaluator} cannot be loaded:\n{error}"
            case other:
                returned = other.get("metrics") if isinstance(other, dict) else other
                fault = f"{function}() returned {returned!r:.200}, not a dict of metrics or an EvaluationResult."
        fault = clip(self._bench.tidy(fault))
        return Outcome("invalid", feedback=fault, fault=fault, output=printed(result), stage=stage)

    def _outcome(
        self, metrics: dict[str, Any], artifacts: dict[str, Any], output: str, before: Outcome | None
    ) -> Outcome:
        texts = {name: value for name, value in metrics.items() if value and isinstance(value, str | dict)}
        texts = {name: value for name, value in (texts | artifacts).items() if name != "combined_score"}
        lines = [f"{name}: {clip(str(value), 1500)}" for name, value in texts.items()]
        feedback = clip(self._bench.tidy("\n".join(lines)))
        errors = "\n".join(str(text) for name, text in texts.items() if text and _ERROR_KEY.fullmatch(name))
        earlier = {name: value for name, value in before.metrics.items() if name != "combined_score"} if before else {}
        merged = earlier | numbers(metrics)
        if before:
            merged.pop("error", None)
        score = number(metrics["combined_score"]) if "combined_score" in metrics else self._mean(metrics, merged)

        if metrics.get("timeout") is True:
            return Outcome("timeout", feedback=feedback or "The evaluator reported a timeout.", output=output)
        is_floor = score is None or score <= 0 or "combined_score" not in metrics
        blamed = errors or (score == 0 and lacks_something(output)) or metrics == {"error": 0}
        if metrics.get("validity") in (0, -1) or (is_floor and blamed):
            return rejection(feedback, self._bench.tidy(errors), output)
        if score is None:
            reason = f"The evaluator gave no finite score: {metrics!r:.300}"
            return Outcome("invalid", feedback=clip(f"{reason}\n{feedback}"), output=output)
        if before and before.feedback not in feedback:
            feedback = clip(f"{before.feedback}\n{feedback}")
        return Outcome("scored", score, merged, feedback=feedback, output=output)

    def _mean(self, own: dict[str, Any], merged: dict[str, float]) -> float | None:
        """Without `combined_score`, the mean of the metrics. Leaving out one that is NaN would flatter it."""
        if not numbers(own) or any(isinstance(value, float) and not math.isfinite(value) for value in own.values()):
            return None
        values = [value for name, value in merged.items() if name not in self._spec.features] or [*merged.values()]
        return math.fsum(values) / len(values) if values else None
