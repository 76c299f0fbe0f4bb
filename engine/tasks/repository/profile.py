"""Where the benchmark spends its time: by line within the targets, or by function when there are none yet."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ...errors import SetupError
from ..contract import Host, LoadedTask
from ..runner import Runner, allowed_paths
from ..spec import recorded_spec
from ..timing.evaluation import Rejected
from ..workspace import Workspace, temporary_folder
from .builds import Builder
from .commands import stamped
from .context import is_test, named_files
from .probes import FOLDER, findings, package, parse
from .spec import RepositorySpec

MAX_LINES = 14
MAX_FUNCTIONS = 8
MIN_SHARE = 0.01


class Line(msgspec.Struct):
    function: str
    number: int
    text: str
    hits: int
    share: float


class _Function(msgspec.Struct):
    file: str
    line: int
    calls: int
    own: float
    seconds: float
    total: float


@dataclass(frozen=True)
class HotSpot:
    target: str
    share: float
    """Of the benchmark's time: in the function and the libraries that it calls."""
    share_with_callees: float
    calls: int


def show_lines(lines: Iterable[Line]) -> str:
    """The slowest, in the file's order."""
    distinct = {(line.function, line.number): line for line in lines if line.share >= MIN_SHARE}
    slowest = sorted(distinct.values(), key=lambda line: -line.share)[:MAX_LINES]
    rows = [
        f"{min(line.share, 1):4.0%} {line.hits:>9,}  {line.function[:40]}: {line.text[:120]}"
        for line in sorted(slowest, key=lambda line: line.number)
    ]
    return "\n".join(["Its slowest lines in the benchmark (share of its time, times run):", *rows]) if rows else ""


async def hot_spots(loaded: LoadedTask, host: Host) -> list[HotSpot]:
    """The project's own Python functions that take the most time, without the benchmark's and the tests'."""
    spec = replace(recorded_spec(RepositorySpec, loaded.task.spec), test="", holdout="")
    with temporary_folder() as root:
        workspace = Workspace(loaded.task, loaded.contents.__getitem__, root, allowed_paths(host), None)
        builder = Builder(runner := Runner(workspace, spec, host), spec, {})
        async with runner.started():
            return _ranked(await _profile(runner, builder), workspace, spec.bench)


async def _profile(runner: Runner, builder: Builder) -> list[_Function]:
    probes = stamped({**package(), f"{FOLDER}/sitecustomize.py": b"import _evolog.functions\n"})
    try:
        async with runner.gpu(None) as gpu:
            built, _ = await builder.learn(gpu)
            result = await builder.bench.run({**built, **probes}, gpu, collect=True, python_path=FOLDER)
        builder.bench.require_success(result)
    except Rejected as rejected:
        raise SetupError(rejected.outcome.feedback) from None
    return list(findings(result.files, _Function))


def _ranked(found: list[_Function], workspace: Workspace, bench: str) -> list[HotSpot]:
    total = sum({each.total for each in found}) or 1
    files = {each.file for each in found} & {*workspace.names}
    spans = {file: _spans(file, workspace.text(file)) for file in files if not is_test(file)}
    groups = defaultdict(list)
    for each in found:
        if name := next((name for name, span in spans.get(each.file, {}).items() if each.line - 1 in span), None):
            groups[f"{each.file}::{name}"].append(each)
    spots = []
    for target, parts in groups.items():  # A comprehension or an inner function is part of the function around it.
        outer = [each for each in parts if each.line == min(part.line for part in parts)]
        own, seconds = sum(each.own for each in parts), sum(each.seconds for each in outer)
        spots.append(HotSpot(target, min(own, seconds) / total, seconds / total, sum(each.calls for each in outer)))
    driver = named_files(bench, files)
    spots = [each for each in spots if each.share >= MIN_SHARE]
    spots = [each for each in spots if each.target.partition("::")[0] not in driver] or spots
    return sorted(spots, key=lambda each: -each.share)[:MAX_FUNCTIONS]


def _spans(file: str, text: str) -> dict[str, range]:
    if not (source := parse(file, text.encode())):
        return {}
    found = {name: source.find(name) for name in source.names()}
    return {name: source.span(node) for name, node in found.items() if node and not isinstance(node, ast.ClassDef)}
