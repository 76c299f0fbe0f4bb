"""Compare the recorded calls of a candidate's targets with those of the original's."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from statistics import median

import msgspec

from .inside.values import FLOAT
from .probes import parse

SHOWN = 500
"""Characters of a value."""
MIN_CACHE_GAIN = 5
"""A repeated call that is this many times faster than the first was answered from memory."""


class Value(msgspec.Struct):
    text: str
    floats: list[float]
    tolerance: float

    def matches(self, other: "Value") -> bool:
        return self.text == other.text and len(self.floats) == len(other.floats) and self._first_gap(other) is None

    def show(self, beside: "Value | None" = None) -> str:
        """Its start, or the part where it differs from another."""
        if beside and self.text == beside.text and len(self.floats) > 8 and (at := self._first_gap(beside)) is not None:
            return f"{self.show():.100} ... with {self.floats[at]!r} among its numbers"
        text, other = self._filled(), beside._filled() if beside else ""
        start = max(0, next((at for at, (a, b) in enumerate(zip_longest(text, other)) if a != b), 0) - SHOWN // 2)
        return "... " * bool(start) + text[start : start + SHOWN] + " ..." * (len(text) > start + SHOWN)

    def _filled(self) -> str:
        first, *rest = self.text.split(FLOAT)
        return first + "".join(f"{number!r}{text}" for number, text in zip(self.floats, rest, strict=False))

    def _first_gap(self, other: "Value") -> int | None:
        """Rounding errors go with the size of the numbers that were combined, so a result near 0 gets some room."""
        if self.floats == other.floats:
            return None
        tolerance, floor = min(self.tolerance, other.tolerance), median(map(abs, [0, *self.floats, *other.floats]))
        gaps = (
            abs(a - b) > tolerance * max(abs(a), floor) + 1e-15 for a, b in zip(self.floats, other.floats, strict=False)
        )
        return next((index for index, is_apart in enumerate(gaps) if is_apart), None)


class Call(msgspec.Struct):
    target: str
    test: str
    nth: int
    """Among this test's calls with arguments that are the same but for their floats."""
    stride: int
    """How many calls it stands for."""
    before: Value
    ending: str
    result: Value
    after: Value | None
    """The arguments, if the call changed them."""
    seconds: float
    attributes: dict[str, list[str]]

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.target, self.test, self.before.text, self.nth

    def show(self) -> str:
        return f"{self.target}{self.before.show()}"

    def difference(self, original: "Call") -> str:
        """Nothing if they agree, or if they were given different arguments."""
        if not self.before.matches(original.before):
            return ""
        ours, theirs = self.result, original.result
        if self.ending != original.ending or not ours.matches(theirs):
            return f"The original {original.ending} {theirs.show(ours)}\nThis program {self.ending} {ours.show(theirs)}"
        ours, theirs = self.after or self.before, original.after or original.before
        if not ours.matches(theirs):
            return (
                f"The original left the arguments as {theirs.show(ours)}\nThis program left them as {ours.show(theirs)}"
            )
        return ""


class Reference:
    """What the original did under one command. Only what it did alike in two runs binds a candidate."""

    def __init__(self, first: Sequence[Call], second: Sequence[Call]) -> None:
        self.calls = first
        ours, again = _by_key(first), _by_key(second)
        self.stable = {
            key: call
            for key, call in ours.items()
            if key in again and call.before.matches(again[key].before) and not call.difference(again[key])
        }
        self.attributes: dict[str, list[str]] = defaultdict(list)
        for name, attributes in (each for call in first for each in call.attributes.items()):
            self.attributes[name] += attributes

    @property
    def seconds(self) -> float:
        """An estimate of the time spent in the targets."""
        return sum(call.seconds * call.stride for call in self.calls)

    def difference(self, calls: Sequence[Call], command: str) -> str:
        """The shortest call that differs, in words."""
        compared = [(call, self.stable[key]) for key, call in _by_key(calls).items() if key in self.stable]
        if wrong := [(call, found) for call, original in compared if (found := call.difference(original))]:
            call, found = min(wrong, key=lambda each: len(each[0].before.text))
            counts = f"{len(wrong):,} of {len(compared):,} recorded calls differ from the original's"
            return f"{counts}. In {call.test or command}:\n{call.show()}\n{found}"
        if 2 * len(calls) < len(self.stable):
            return f"In {command}, the original finished {len(self.stable):,} calls, and this program {len(calls):,}."
        return ""


def _by_key(calls: Iterable[Call]) -> dict[tuple[str, str, str, int], Call]:
    """Without the keys that several processes used, as their order is chance."""
    groups = defaultdict(list)
    for call in calls:
        groups[call.key].append(call)
    return {key: group[0] for key, group in groups.items() if len(group) == 1}


def repeats(calls: Iterable[Call]) -> list[list[Call]]:
    """Each group of calls with the very same arguments."""
    groups = defaultdict(list)
    for call in calls:
        groups[call.target, call.before.text, *call.before.floats].append(call)
    return [group for group in groups.values() if len(group) > 1]


def seconds_saved_by_caching(calls: Iterable[Call]) -> float:
    """How much longer the calls would have taken if each repeat had cost what the first did."""
    groups = [(first.seconds, median(call.seconds for call in rest), rest) for first, *rest in repeats(calls)]
    if not groups or median(first / (again + 1e-9) for first, again, _ in groups) < MIN_CACHE_GAIN:
        return 0.0
    return sum((first - again) * sum(call.stride for call in rest) for first, again, rest in groups)


def count_state(files: Mapping[str, bytes]) -> int:
    """How many places the code has where a result could outlive a call. A slow first call may have other causes."""
    count = 0
    for source in filter(None, map(parse, files, files.values())):
        for node in ast.walk(source.tree):
            lasting = (
                [each.value for each in node.body if isinstance(each, ast.Assign | ast.AnnAssign)]
                if isinstance(node, ast.Module | ast.ClassDef)
                else []
            )
            lasting += [*node.defaults, *node.kw_defaults] if isinstance(node, ast.arguments) else []
            count += sum(map(_is_empty_store, lasting)) + isinstance(node, ast.Global | ast.Nonlocal)
            count += len(getattr(node, "decorator_list", ()))
            count += isinstance(node, ast.Attribute) and (isinstance(node.ctx, ast.Store) or node.attr == "__dict__")
            count += isinstance(node, ast.Name) and node.id in ("globals", "setattr", "vars")
    return count


def _is_empty_store(value: ast.expr | None) -> bool:
    """Such as `{}`, `[None]`, `OrderedDict()` or `cache(f)`, and not a table or a compiled pattern."""
    if isinstance(value, ast.Call):
        return not any(isinstance(each, ast.Constant | ast.JoinedStr | ast.BinOp) for each in value.args)
    return isinstance(value, ast.Dict | ast.List) and len(list(ast.iter_child_nodes(value))) <= 4
