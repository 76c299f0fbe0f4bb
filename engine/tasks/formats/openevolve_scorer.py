"""Score a candidate with an OpenEvolve or SkyDiscover evaluator, stage by stage."""

import asyncio
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...errors import InputError, SetupError
from ..contract import Outcome, Trial
from ..outcomes import bad_score, clip, failure, lacks_a_tool, lacks_something, number, numbers, printed, rejection
from ..runner import Runner
from .foreign import ForeignSpec, Harness, tampering

_STAND_INS = dict.fromkeys(
    (
        "openevolve/__init__.py",
        "openevolve/evaluation_result.py",
        "skydiscover/evaluation/__init__.py",
        "skydiscover/evaluation/evaluation_result.py",
    ),
    "evaluation_result",
)
_ERROR_KEY = re.compile(r"(\w+_)?(error|exception|traceback)(_message|_msg|_type|s)?|failure_reason", re.I)
_ERROR_LINE = re.compile(r"^(?!.*warning).*(error|exception|traceback|fail|not found)", re.I | re.M)


class OpenEvolveScorer:
    def __init__(self, runner: Runner, spec: ForeignSpec) -> None:
        if len(spec.cascade_thresholds) < runner.task.stages - 1:
            raise InputError("The recorded task has more stages than thresholds.")
        self._runner = runner
        self._spec = spec
        self._harness = Harness(runner, spec, _STAND_INS)
        self._initial = {runner.task.program: runner.workspace.initial.encode(errors="replace")}
        self._initial_stages: dict[int, Outcome] = {}
        self._measuring = asyncio.Lock()

    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome:
        stages, outcome = self._runner.task.stages, trial.earlier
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

    async def verify(self) -> None:
        function = "evaluate_stage1" if self._runner.task.stages else "evaluate"
        result = await self._harness.run("call_function", [function, None, {}], {}, 0, None)
        if problem := result.error or result.value.get("unloadable"):
            raise SetupError(clip(f"{self._spec.evaluator} cannot be loaded:\n{problem}"))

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
        args = [function, self._runner.task.program, self._spec.keywords]
        result = await self._harness.run("call_function", args, files, seed, gpu)
        if result.status != "ok":
            return replace(failure(result), stage=stage)
        match result.value:
            case {"metrics": dict(metrics), "artifacts": artifacts}:
                artifacts = artifacts if isinstance(artifacts, dict) else {}
                # An early stage goes by what its threshold is for, whatever ranks the candidates.
                key = self._spec.metric if stage == self._runner.task.stages else "combined_score"
                return replace(self._outcome(key, metrics, artifacts, printed(result), before), stage=stage)
            case {"rebound": list(names)}:
                return replace(tampering(names), stage=stage)
            case {"unloadable": error}:
                fault = f"{self._spec.evaluator} cannot be loaded:\n{error}"
            case other:
                returned = other.get("metrics") if isinstance(other, dict) else other
                fault = f"{function}() returned {returned!r:.200}, not a dict of metrics or an EvaluationResult."
        fault = clip(fault)
        return Outcome("invalid", feedback=fault, fault=fault, output=printed(result), stage=stage)

    def _outcome(
        self, key: str, metrics: dict[str, Any], artifacts: dict[str, Any], output: str, before: Outcome | None
    ) -> Outcome:
        """`key` names the score among the metrics."""
        own = {name: value for name, value in metrics.items() if isinstance(value, str | dict)}
        texts = {name: str(value) for name, value in (own | artifacts).items() if value and name != key}
        shown = (name for name in texts if self._spec.artifacts or name in own)
        feedback = clip("\n".join(f"{name}: {clip(texts[name], 1500)}" for name in shown))
        earlier = {name: value for name, value in before.metrics.items() if name != key} if before else {}
        merged = earlier | numbers(metrics)
        if before:
            merged.pop("error", None)
        given = float(metrics[key]) if isinstance(metrics.get(key), bool) else metrics.get(key)
        is_mean = key == "combined_score" and key not in metrics
        score = self._mean(metrics, merged) if is_mean else number(given)

        if metrics.get("timeout") is True:
            return Outcome("timeout", feedback=feedback or "The evaluator reported a timeout.", output=output)
        errors = "\n".join(text for name, text in texts.items() if _is_error(name, text, is_zero=not score))
        blamed = errors or (score == 0 and lacks_something(output)) or metrics == {"error": 0}
        if metrics.get("validity") in (0, -1) or (blamed and (score is None or score <= 0 or is_mean)):
            return rejection(feedback, errors, output)
        if score is None and not is_mean:
            return bad_score(key, given, output)
        if score is None:
            reason = f"The evaluator gave no finite score: {metrics!r:.300}"
            has_numbers = any(type(value) in (int, float) for value in metrics.values())
            fault = "" if has_numbers else reason
            return Outcome("invalid", feedback=clip(f"{reason}\n{feedback}"), output=output, fault=fault)
        if before and before.feedback not in feedback:
            feedback = clip(f"{before.feedback}\n{feedback}")
        return Outcome("scored", score, merged, feedback=feedback, output=output)

    def _mean(self, own: dict[str, Any], merged: dict[str, float]) -> float | None:
        """Without `combined_score`, the mean of the metrics. Leaving out one that is NaN would flatter it."""
        if not numbers(own) or any(isinstance(value, float) and not math.isfinite(value) for value in own.values()):
            return None
        signed = merged | {f"-{name}": -value for name, value in merged.items()}
        values = (
            [signed[name] for name in self._spec.averaged if name in signed]
            or [value for name, value in merged.items() if name not in self._spec.features]
            or [*merged.values()]
        )
        return math.fsum(values) / len(values) if values else None


def _is_error(name: str, text: str, is_zero: bool) -> bool:
    """`stderr` often holds mere warnings. Beside a score of 0, a missing tool counts under any name."""
    is_failure = name.lower().endswith("stderr") and _ERROR_LINE.search(text)
    return bool(_ERROR_KEY.fullmatch(name) or is_failure or (is_zero and lacks_a_tool(text)))
