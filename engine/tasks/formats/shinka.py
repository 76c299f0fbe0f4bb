"""Read a ShinkaEvolve task, and score a candidate with its evaluate.py."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...programs.statements import parse
from ..contract import LoadedTask, Outcome, Trial
from ..outcomes import clip, failure, from_verdict, numbers, printed, rejection
from ..runner import Runner
from ..spec import parse_spec
from .configs import Config
from .foreign import ForeignSpec, Harness, Parts, record_foreign, suffix_for, tampering

_STAND_INS = dict.fromkeys(("shinka/core/__init__.py", "shinka/core/wrap_eval.py"), "shinka_core")
_USUAL_SECONDS = 3600
_LAUNCH_KEYS = {"task_sys_msg", "num_generations", "time", "extra_cmd_args", "max_api_costs", "init_program_path"}


def is_shinka_evaluator(source: str) -> bool:
    return "--program_path" in source and "--results_dir" in source


def load_shinka(parts: Parts, overrides: Mapping[str, Any]) -> LoadedTask:
    config = Config(parts.config)
    launcher = parts.folder.find("run_evo.py", "run_*.py")
    literals = _keyword_literals(parts.folder.text(launcher)) if launcher else {}
    extra = config.table("job_config.extra_cmd_args") or literals.get("extra_cmd_args")
    start = config.get(str, "evo_config.init_program_path") or literals.get("init_program_path")
    if parts.is_guessed and isinstance(start, str) and (name := parts.folder.find(start.rpartition("/")[2].lower())):
        parts = replace(parts, program=parts.folder.root / parts.folder.add(name, "program"))
    given = {
        "evaluator": parts.evaluator,
        "suffix": suffix_for(parts, None, config.get(str, "evo_config.language")),
        "arguments": [word for key, value in _table(extra).items() for word in (f"--{key}", str(value))],
        "limits": {"seconds": _seconds(config.get(object, "job_config.time") or literals.get("time"))},
    }
    spec = parse_spec(ForeignSpec, given, overrides, str(parts.config or launcher))
    description = config.get(str, "evo_config.task_sys_msg") or str(literals.get("task_sys_msg") or "")
    loaded = record_foreign(parts, config, spec, "shinka", description)
    generations = config.get(int, "evo_config.num_generations") or literals.get("num_generations")
    settings = {
        "budget": generations - 1 if isinstance(generations, int) else None,  # Its count includes the initial program.
        "max_cost": config.get(float, "evo_config.max_api_costs") or literals.get("max_api_costs"),
        "workers": config.get(int, "max_evaluation_jobs"),
        "model.max_tokens": config.get(int, "evo_config.llm_kwargs.max_tokens"),
    }
    loaded.settings.update({key: value for key, value in settings.items() if value})
    loaded.notes.extend(config.notes())
    if not parts.config and (unread := sorted(name for name, value in literals.items() if value is None)):
        loaded.notes.append(f"These are no constants in {launcher}, and have no effect: {', '.join(unread)}.")
    return loaded


def _keyword_literals(source: str) -> dict[str, Any]:
    """The settings of a launch script, which is parsed and never run. One that is no constant is None."""
    tree = parse(source)
    nodes = list(ast.walk(tree)) if tree else []
    named = {
        n.targets[0].id: n.value for n in nodes if isinstance(n, ast.Assign) and isinstance(n.targets[0], ast.Name)
    }
    messages = [value for name, value in named.items() if name.lower().endswith("task_sys_msg")]
    wanted = {"task_sys_msg": messages[0]} if messages else {}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg:
            wanted[node.arg] = named.get(node.value.id, node.value) if isinstance(node.value, ast.Name) else node.value
    literals = {}
    for name in wanted.keys() & _LAUNCH_KEYS:
        try:
            literals[name] = json.loads(json.dumps(ast.literal_eval(wanted[name])))
        except (ValueError, TypeError):
            literals[name] = None
    return literals


def _seconds(time: object) -> float:
    """From HH:MM:SS or D-HH:MM:SS, which YAML may already have turned into seconds."""
    if isinstance(time, int | float):
        return time
    found = re.fullmatch(r"(?:(\d{1,3})-)?(\d{1,6}):(\d\d?):(\d\d?)", str(time))
    if time and not found:
        raise InputError(f"The job's time limit, {time!r:.40}, is not of the form HH:MM:SS.")
    if not found:
        return _USUAL_SECONDS
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class ShinkaScorer:
    def __init__(self, runner: Runner, spec: ForeignSpec) -> None:
        self._runner = runner
        self._spec = spec
        self._harness = Harness(runner, spec, _STAND_INS)

    async def verify(self) -> None:
        """A script cannot be loaded without being run."""

    async def score(self, trial: Trial, files: Mapping[str, bytes], gpu: int | None) -> Outcome:
        if trial.earlier:
            return trial.earlier
        args = [self._runner.task.program, self._spec.arguments]
        result = await self._harness.run("run_script", args, files, trial.seed, gpu)
        if result.status != "ok":
            outcome = failure(result)
            in_evaluator = result.exception and self._runner.task.program not in outcome.feedback
            return replace(outcome, fault=outcome.feedback) if in_evaluator else outcome
        if rebound := _table(result.value).get("rebound"):
            return tampering(rebound)
        metrics, verdict = _table(_table(result.value).get("metrics")), _table(_table(result.value).get("correct"))
        feedback = str(metrics.get("text_feedback") or "")
        if not verdict:
            fault = f"{self._spec.evaluator} wrote no correct.json in its results folder."
            return Outcome("invalid", feedback=fault, fault=fault, output=printed(result))
        if not verdict.get("correct"):
            error = str(verdict.get("error") or "The evaluator found the program incorrect.")
            return rejection(clip(f"{error}\n{feedback}"), error, "")
        if "combined_score" not in metrics:
            fault = f"{self._spec.evaluator} wrote no combined_score in metrics.json."
            return Outcome("invalid", feedback=fault, fault=fault)
        public = _table(metrics.get("public"))
        lines = [f"{name}: {clip(value, 600)}" for name, value in public.items() if isinstance(value, str)]
        score = metrics["combined_score"]
        outcome = from_verdict({"score": score, "metrics": public, "feedback": "\n".join([feedback, *lines])})
        # Evaluators print their private metrics, so standard output is not kept.
        hidden = {f"private.{name}": value for name, value in numbers(metrics.get("private")).items()}
        return replace(outcome, hidden=hidden, output=clip(result.stderr))
