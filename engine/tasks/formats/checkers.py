"""A native task's Python checker, which runs in jobs of its own."""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....sandbox import Call, Result
from ..contract import Outcome
from ..folder import matching
from ..imports import defines
from ..outcomes import clip, from_verdict, numbers
from ..runner import Runner
from ..workspace import Project
from .candidates import Answer, Instance
from .native_spec import NativeSpec


class CheckerError(Exception):
    """The checker itself failed, on whatever it was given."""


class PythonChecker:
    def __init__(self, runner: Runner, spec: NativeSpec) -> None:
        self._runner = runner
        self._spec = spec
        self._harness = runner.helper("checking")
        workspace = runner.workspace
        source = workspace.text(spec.checker) if spec.checker else ""
        self._project = workspace.project(without=matching(spec.holdout, workspace.names))
        self._with_holdout = workspace.project() if defines(source, "holdout") else None
        self.holds_out = self._with_holdout is not None
        self._inputs = workspace.inputs()
        self._instances: dict[tuple[int, int], Instance] = {}
        self._is_verified = False
        self._making = asyncio.Lock()
        self._folder = workspace.root / "instances"
        self._folder.mkdir()
        self._makes_instances = bool(self._inputs) or re.search(r"\binstance\b|import \*", source) is not None

    async def verify(self) -> None:
        """Raise `CheckerError` if the checker cannot even be loaded."""
        if self._spec.checker and not self._is_verified:
            await self._run(self._project, "load_only", [self._spec.checker], {}, 0)
            self._is_verified = True

    async def instance(self, stage: int, case: int) -> Instance:
        """Made once, with a seed of its own, so that every candidate meets the same."""
        if not self._makes_instances:
            return Instance()
        if (stage, case) not in self._instances:
            async with self._making:
                if (stage, case) not in self._instances:
                    self._instances[stage, case] = await self._make_instance(stage, case)
        return self._instances[stage, case]

    async def check(self, stage: int, answers: Mapping[int, tuple[Answer, Instance]]) -> dict[int, Outcome]:
        """An outcome for each case, up to the first that ends the evaluation."""
        if not self._spec.checker:  # The scores are self-reported.
            return dict.fromkeys(answers, Outcome("scored", 0.0))
        go_on = self._spec.failed_score is not None
        verdicts = await self._judge(self._project, "check", stage, answers, go_on)
        outcomes = dict(zip(answers, map(self._outcome, verdicts), strict=False))
        scored = {case: answers[case] for case, outcome in outcomes.items() if outcome.status == "scored"}
        if self._with_holdout and scored:
            for case, (hidden, fault) in zip(scored, await self._hold_out(stage, scored), strict=True):
                outcomes[case] = replace(outcomes[case], hidden=hidden, fault=fault)
        return outcomes

    async def _hold_out(
        self, stage: int, answers: Mapping[int, tuple[Answer, Instance]]
    ) -> list[tuple[dict[str, float], str]]:
        """Hidden scores and faults. No text leaves that job, as an error message could quote a label."""
        assert self._with_holdout
        fault = "The checker's `holdout` failed. It must return numbers, such as {'test': 0.9}."
        try:
            verdicts = await self._judge(self._with_holdout, "holdout", stage, answers, True)
        except CheckerError:
            return [({}, fault)] * len(answers)
        values = [numbers(verdict.get("value")) for verdict in verdicts]
        return [(hidden, "" if hidden else fault) for hidden in values]

    async def _make_instance(self, stage: int, case: int) -> Instance:
        if self._inputs:
            name = self._inputs[case]
            if self._spec.run:
                return Instance(stdin=self._runner.workspace.content(name), file=name)
            return Instance((self._runner.workspace.text(name).replace("\r\n", "\n"),), file=name)
        args = [self._spec.checker, case, self._spec.parameters_at(stage)]
        made = (await self._run(self._project, "make_instance", args, {}, case)).value
        if not made:
            self._makes_instances = False
            return Instance()
        file = self._folder / f"{stage}-{case}.evolog.json"
        file.write_text(json.dumps(made))
        given = made["instance"]
        if self._spec.run:
            return Instance(stdin=(given if isinstance(given, str) else json.dumps(given)).encode(), file=str(file))
        return Instance((given,), file=str(file))

    async def _judge(
        self, project: Project, function: str, stage: int, answers: Mapping[int, tuple[Answer, Instance]], go_on: bool
    ) -> list[dict[str, Any]]:
        names: dict[bytes, str] = {}
        cases = []
        for case, (answer, instance) in answers.items():
            name = f"answer{len(names)}.evolog.{'json' if answer.is_json else 'txt'}"
            cases.append([case, names.setdefault(answer.content, name), instance.file])
        args = [self._spec.checker, function, cases, self._spec.parameters_at(stage), go_on]
        files = {name: content for content, name in names.items()}
        verdicts: list[dict[str, Any]] = (await self._run(project, "judge", args, files, 0)).value
        return verdicts

    async def _run(
        self, project: Project, function: str, args: Sequence[Any], files: Mapping[str, bytes], seed: int
    ) -> Result:
        limits = self._runner.trusted_limits(self._spec.limits.checker_seconds)
        job = project.job(Call(self._harness, function, args), files, read=[self._folder], limits=limits, seed=seed)
        result = await self._runner.run(job)
        if result.status != "ok":
            raise CheckerError(f"{self._spec.checker} failed ({result.status}): {result.error}")
        return result

    def _outcome(self, verdict: dict[str, Any]) -> Outcome:
        if "rejected" in verdict:
            return Outcome("invalid", feedback=clip(verdict["rejected"]))
        if "error" in verdict:
            feedback = f"The checker could not read the answer. {clip(verdict['error'], 400)}"
            fault = f"{self._spec.checker} raised an exception:\n{verdict['traceback']}"
            return Outcome("invalid", feedback=feedback, fault=clip(fault))
        value = verdict["value"] if isinstance(verdict["value"], dict) else {"score": verdict["value"]}
        if isinstance(value.get("score"), bool):
            value["score"] = float(value["score"])
        strays = value.keys() - {"score", "metrics", "feedback", "picture"}
        if strays or not isinstance(value.get("score"), int | float):
            raise CheckerError(
                f"check() in {self._spec.checker} returned {verdict['value']!r:.200}. It must return a number, "
                "or a dict with `score` and any of `metrics`, `feedback` and `picture`."
            )
        return from_verdict(value)
