"""A C++ checker or interactor in the manner of testlib, as programming contests use."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ....sandbox import Command, File, Job, Result
from ..bench import Bench
from ..contract import Outcome
from ..outcomes import clip, failure, from_verdict, printed
from .candidates import Answer, Candidates, Files, Instance, shell
from .checkers import CheckerError
from .native_spec import NativeSpec

_RATIO = re.compile(r"Ratio: ((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_UNREADABLE_OUTPUT = 2
_BINARY, _OUTPUT, _NO_ANSWER = "evolog_checker", "evolog_output.txt", "evolog_empty.ans"


class TestlibChecker:
    """A case scores 100 times the `Ratio:` in the checker's message, else 100 if it accepts and 0 if not."""

    holds_out = False

    def __init__(self, bench: Bench, spec: NativeSpec) -> None:
        self._bench = bench
        self._spec = spec
        self._inputs = bench.snapshot.inputs()
        self._names = set(bench.snapshot.names)
        self._view = bench.snapshot.view(self._names)
        self._links = self._view.links()
        self._binary = bench.snapshot.root / _BINARY
        self._building = asyncio.Lock()

    async def instance(self, stage: int, case: int) -> Instance:
        await self.verify()
        return Instance(stdin=self._bench.snapshot.content(self._inputs[case]), file=self._inputs[case])

    async def check(self, stage: int, answers: Mapping[int, tuple[Answer, Instance]]) -> dict[int, Outcome]:
        outcomes = {}
        for case, (answer, instance) in answers.items():
            result = await self._bench.run(self._job(instance, answer.content, self._spec.limits.checker_seconds))
            # A message may quote the answer, which must not get to name its own score.
            outcomes[case] = self._outcome(result, may_quote=b"Ratio:" in answer.content)
        return outcomes

    async def interact(self, candidates: Candidates, files: Files, instance: Instance, seed: int) -> Outcome:
        """Run the candidate and the interactor on one case, each confined, with pipes between them."""
        job = candidates.job(files, replace(instance, stdin=b""), seed, None)
        seconds = job.limits.seconds + self._spec.limits.checker_seconds
        judged, played = await self._bench.run_connected(self._job(instance, b"", seconds), job)
        played = candidates.within_cpu_limit(played)
        was_hung_up_on = played.exit_code in (-13, 128 + 13)  # SIGPIPE, once the interactor had its verdict
        if played.status != "ok" and not was_hung_up_on:
            outcome = failure(played)
            return replace(outcome, feedback=clip(f"{outcome.feedback}\nThe interactor said: {printed(judged)}"))
        return replace(self._outcome(judged, judged.exit_code == _UNREADABLE_OUTPUT), output=printed(played))

    def _job(self, instance: Instance, output: bytes, seconds: float) -> Job:
        given = PurePosixPath(instance.file)
        answers = [str(given.with_suffix(suffix)) for suffix in (".ans", ".out")]
        expected = next((name for name in answers if name in self._names), _NO_ANSWER)
        command = shell('exec "$@"', self._spec.limits.memory_mb * 4)
        argv = [*command, "checker", str(self._binary), instance.file, _OUTPUT, expected]
        files: dict[str, bytes | Path] = {**self._links, _OUTPUT: output, _NO_ANSWER: b""}
        return Job(Command(argv), files, (*self._view.read, self._binary), limits=self._bench.trusted_limits(seconds))

    def _outcome(self, result: Result, may_quote: bool) -> Outcome:
        message = (result.stdout or result.stderr).strip()
        if result.exit_code is None:
            fault = f"{self._spec.checker} {result.error}."
            return Outcome("invalid", feedback="The checker failed on this answer.", fault=fault)
        ratio = None if may_quote else _RATIO.search(message)
        score = float(ratio[1]) if ratio else float(result.status == "ok" and "Ratio: " not in message)
        return from_verdict({"score": 100 * score, "feedback": clip(message or result.error or "", 600)})

    async def verify(self) -> None:
        """Build the checker, once, or raise `CheckerError`."""
        async with self._building:
            if self._binary.exists():
                return
            argv = ["g++", "-O2", "-pipe", "-std=gnu++17", "-I.", "-o", _BINARY, f"./{self._spec.checker}"]
            limits = self._bench.trusted_limits(600)
            result = await self._bench.run(Job(Command(argv), self._links, self._view.read, [_BINARY], limits))
            built: File | None = result.files.get(_BINARY)
            if not built:
                raise CheckerError(f"{self._spec.checker} does not compile: {result.error}\n{result.stderr}")
            self._binary.write_bytes(built.data)
            self._binary.chmod(0o755)
