"""A C++ checker or interactor in the manner of testlib, as programming contests use."""

import asyncio
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from ....sandbox import Command, File, Job, Result
from ...programs.languages import language_of
from ..contract import Outcome
from ..outcomes import clip, failure, from_verdict, printed
from ..runner import Runner
from .candidates import Answer, Candidates, Files, Instance, shell
from .checkers import CheckerError
from .native_spec import NativeSpec

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LITERAL = re.compile(rb'"(?:[^"\\\n]|\\.)*+"' + rb"|'(?:[^'\\\n]|\\.)'")
_BINARY, _OUTPUT, _NO_ANSWER = "evolog_checker", "evolog_output.txt", "evolog_empty.ans"


class TestlibChecker:
    """A case scores 100 times the `Ratio:` in the checker's message, else 100 if it accepts and 0 if not.

    A message may quote the candidate, which must not get to name its own score. So the checker is built with a
    random word in the place of `Ratio`, which no candidate can know.
    """

    holds_out = False

    def __init__(self, runner: Runner, spec: NativeSpec) -> None:
        self._runner = runner
        self._spec = spec
        self._inputs = runner.workspace.inputs()
        self._names = set(runner.workspace.names)
        self._project = runner.workspace.project()
        self._word = f"Ratio{secrets.token_hex(6)}"
        self._binary = runner.workspace.root / _BINARY
        self._building = asyncio.Lock()

    async def instance(self, stage: int, case: int) -> Instance:
        await self.verify()
        return Instance(stdin=self._runner.workspace.content(self._inputs[case]), file=self._inputs[case])

    async def check(self, stage: int, answers: Mapping[int, tuple[Answer, Instance]]) -> dict[int, Outcome]:
        outcomes = {}
        for case, (answer, instance) in answers.items():
            result = await self._runner.run(self._job(instance, answer.content, self._spec.limits.checker_seconds))
            outcomes[case] = self._outcome(result)
        return outcomes

    async def interact(self, candidates: Candidates, files: Files, instance: Instance, seed: int) -> Outcome:
        """Run the candidate and the interactor on one case, each confined, with pipes between them."""
        job = candidates.job(files, replace(instance, stdin=b""), seed, None)
        seconds = job.limits.seconds + self._spec.limits.checker_seconds
        judged, played = await self._runner.run_connected(self._job(instance, b"", seconds), job)
        played = candidates.within_cpu_limit(played)
        was_hung_up_on = played.exit_code in (-13, 128 + 13)  # SIGPIPE, once the interactor had its verdict
        if played.status != "ok" and not was_hung_up_on:
            outcome = failure(played)
            return replace(outcome, feedback=clip(f"{outcome.feedback}\nThe interactor said: {self._message(judged)}"))
        return replace(self._outcome(judged), output=printed(played))

    def _job(self, instance: Instance, output: bytes, seconds: float) -> Job:
        given = PurePosixPath(instance.file)
        answers = [str(given.with_suffix(suffix)) for suffix in (".ans", ".out")]
        expected = next((name for name in answers if name in self._names), _NO_ANSWER)
        command = shell('exec "$@"', self._spec.limits.memory_mb * 4)
        argv = [*command, "checker", str(self._binary), instance.file, _OUTPUT, expected]
        files, limits = {_OUTPUT: output, _NO_ANSWER: b""}, self._runner.trusted_limits(seconds)
        return self._project.job(Command(argv), files, read=[self._binary], limits=limits)

    def _message(self, result: Result) -> str:
        return (result.stdout or result.stderr).strip().replace(self._word, "Ratio")

    def _outcome(self, result: Result) -> Outcome:
        message = self._message(result)
        if result.exit_code is None:
            fault = f"{self._spec.checker} {result.error}."
            return Outcome("invalid", feedback="The checker failed on this answer.", fault=fault)
        ratio = re.search(rf"{self._word}: ({_NUMBER})", result.stdout or result.stderr)
        score = float(ratio[1]) if ratio else float(result.status == "ok" and "Ratio: " not in message)
        return from_verdict({"score": 100 * score, "feedback": clip(message or result.error or "", 600)})

    async def verify(self) -> None:
        """Build the checker, once, or raise `CheckerError`."""
        async with self._building:
            if self._binary.exists():
                return
            argv = ["g++", "-O2", "-pipe", "-std=gnu++17", "-I.", "-o", _BINARY, f"./{self._spec.checker}"]
            limits = self._runner.trusted_limits(600)
            result = await self._runner.run(self._project.job(Command(argv), self._marked(), [_BINARY], limits=limits))
            built: File | None = result.files.get(_BINARY)
            if not built:
                raise CheckerError(f"{self._spec.checker} does not compile: {result.error}\n{result.stderr}")
            self._binary.write_bytes(built.data)
            self._binary.chmod(0o755)

    def _marked(self) -> dict[str, bytes]:
        """The C and C++ files, with the random word in their strings."""

        def mark(literal: re.Match[bytes]) -> bytes:
            return re.sub(rb'Ratio(?=[:"])', self._word.encode(), literal[0])

        workspace, sources = self._runner.workspace, {}
        for name in (*workspace.task.files, *workspace.task.data):
            if language_of(name) in ("c", "cpp") and name not in workspace.programs:
                sources[name] = _LITERAL.sub(mark, workspace.read_bytes(name))
        return sources
