"""Hold a candidate to what the original does: the benchmark's output, and the calls of Python targets."""

import re
from collections.abc import Mapping
from itertools import zip_longest

from ....sandbox import Result
from ..timing.evaluation import Rejected
from .calls import Call, Reference, count_state, seconds_saved_by_caching
from .commands import Files, Step, overlaid, stamped
from .probes import Probes, findings
from .profile import Line, show_lines
from .spec import RepositorySpec

MAX_CACHED_SHARE = 0.25
"""Of a candidate's time, how much more it may take without its cache."""

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|secs?|seconds)\b")


class Output:
    """What a benchmark prints, for as long as every run of the original has printed the same."""

    def __init__(self, original: Result, compare: bool) -> None:
        durations = (
            float(number) / (1000 if unit == "ms" else 1) for number, unit in _DURATION.findall(original.stdout[-1000:])
        )
        times_itself = any(original.seconds / 4 < each < 2 * original.seconds for each in durations)
        self.expected = original.stdout if compare and not times_itself else None

    def observe(self, original: Result) -> None:
        if original.stdout != self.expected:
            self.expected = None

    def check(self, candidate: Result) -> None:
        if self.expected is None or candidate.stdout == self.expected:
            return
        lines = zip_longest(self.expected.split("\n"), candidate.stdout.split("\n"), fillvalue="(nothing)")
        number, (theirs, ours) = next((number, pair) for number, pair in enumerate(lines, 1) if pair[0] != pair[1])
        raise Rejected(
            f"Line {number} of the benchmark's output differs.\n"
            f"The original printed: {theirs[:600]}\nThis program printed: {ours[:600]}"
        )


class Calls:
    """The calls that the targets get under each command. With no Python among them, there are none."""

    def __init__(self, probes: Probes, originals: Mapping[str, bytes], spec: RepositorySpec) -> None:
        self._probes, self._originals, self._spec = probes, originals, spec
        self.watches = any(probes.functions.values())
        self.references: dict[Step, Reference] = {}

    async def learn(self, step: Step, files: Files, gpu: int | None) -> None:
        if self.watches and (first := await self._record(step, files, gpu, {})):
            second = await self._record(step, files, gpu, Reference(first, ()).attributes)
            self.references[step] = Reference(first, second)

    async def check(self, step: Step, files: Files, gpu: int | None, seconds: float = 0.0) -> None:
        """`seconds` is how long the candidate's benchmark takes."""
        reference = self.references.get(step)
        if not reference or not (self._spec.compare or step.role == "benchmark"):
            return
        calls = await self._record(step, files, gpu, reference.attributes)
        if self._spec.compare and (difference := reference.difference(calls, f"the {step.role}")):
            raise Rejected(difference)
        if step.role != "benchmark" or self._spec.allow_caching or seconds_saved_by_caching(reference.calls):
            return
        has_new_state = count_state(self._edited(files)) > count_state(self._originals)
        if has_new_state and seconds_saved_by_caching(calls) > MAX_CACHED_SHARE * seconds:
            raise Rejected(
                "The program is fast only when a call is repeated, as the benchmark happens to do. Do not keep results "
                "from one call for another. A table that does not depend on the input can be built on import."
            )

    async def profile(self, step: Step, files: Files, gpu: int | None) -> str:
        if step not in self.references:
            return ""
        return show_lines(findings((await self._probe(step, files, gpu, probe="lines")).files, Line))

    def tests_that_reach(self, step: Step | None) -> list[str]:
        reference = self.references.get(step) if step else None
        return list(dict.fromkeys(call.test for call in reference.calls if call.test)) if reference else []

    async def _record(
        self, step: Step, files: Files, gpu: int | None, attributes: Mapping[str, list[str]]
    ) -> list[Call]:
        result = await self._probe(
            step, files, gpu, probe="calls", benchmark=step.role != "tests", attributes=attributes
        )
        return list(findings(result.files, Call))

    async def _probe(self, step: Step, files: Files, gpu: int | None, **config: object) -> Result:
        """Its exit status means nothing: a test may notice the probe."""
        executables = [name for name in self._originals if files[name].mode & 0o100]
        probed = stamped(self._probes.attach(self._edited(files), **config), executables)
        return await step.run(step.starting_from(overlaid(files, probed)), gpu, collect=True)

    def _edited(self, files: Files) -> dict[str, bytes]:
        return {name: files[name].data for name in self._originals}
