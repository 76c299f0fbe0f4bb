"""Record the calls that reach the targets from outside them. How they call each other is a candidate's own affair."""

from __future__ import annotations

import collections
import contextvars
import functools
import inspect
import os
import random
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

from . import values
from .journal import config, record
from .values import Description

MAX_ITEMS = 1000
"""Of one iterator."""
WORK_PER_STRIDE = 2_000_000 if config["benchmark"] else 200_000
"""After so much describing, a target's further calls in one test are recorded half as often."""

_inside = contextvars.ContextVar("inside", default=False)
_whole_files = tuple(f"/{name}" for name in config["whole_files"])
_environ = os.environ
_reported: dict[str, int] = {}


class Sampler:
    def __init__(self) -> None:
        self.calls, self.work, self.stride = 0, 0, 1
        self.repeats: collections.Counter[int] = collections.Counter()

    def spend(self, work: int) -> None:
        self.work += work + 100
        if self.work > WORK_PER_STRIDE:
            self.work, self.stride = 0, self.stride * 2


_samplers: dict[tuple[str, str], Sampler] = collections.defaultdict(Sampler)


class Call:
    """A context in which a target runs."""

    def __init__(self, target: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        test = _environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        self.sampler = sampler = _samplers[target, test]
        sampler.calls += 1
        self.is_recorded, self.seconds = sampler.calls % sampler.stride == 0, 0.0
        if not self.is_recorded:
            return
        owner = target.rpartition(".")[0]
        if (
            owner in values.edited_classes
            and arguments
            and owner in [kind.__name__ for kind in type(arguments[0]).__mro__]
        ):
            arguments = arguments[1:]  # Such a class may keep its state as it likes.
        self.arguments = (*arguments, dict(keywords)) if keywords else arguments
        self.before = self._describe(self.arguments)
        sampler.repeats[hash(self.before["text"])] += 1
        self.fields = {
            "target": target,
            "test": test,
            "nth": sampler.repeats[hash(self.before["text"])],
            "stride": sampler.stride,
        }

    def __enter__(self) -> None:
        self._token, self._started = _inside.set(True), perf_counter()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.seconds += perf_counter() - self._started
        _inside.reset(self._token)

    def returned(self, value: Any) -> Any:
        is_lazy = hasattr(type(value), "__next__") and type(value).__module__ in ("builtins", "itertools")
        if self.is_recorded and is_lazy and not any(value is each for each in self.arguments):
            return RecordedIterator(value, self)
        self.end("returned", value)
        return value

    def end(self, ending: str, value: Any) -> None:
        if not self.is_recorded:
            return
        self.is_recorded = False
        result, after = self._describe(value), self._describe(self.arguments)
        attributes = {
            name: sorted(seen) for name, seen in values.seen_attributes.items() if len(seen) != _reported.get(name)
        }
        _reported.update({name: len(seen) for name, seen in attributes.items()})
        changed = None if after == self.before else after
        record(
            **self.fields,
            before=self.before,
            ending=ending,
            result=result,
            after=changed,
            seconds=self.seconds,
            attributes=attributes,
        )

    def _describe(self, value: Any) -> dict[str, Any]:
        token = _inside.set(True)
        description = Description(value)
        _inside.reset(token)
        self.sampler.spend(description.work)
        return description.as_json()


class RecordedIterator:
    """The call that returned it ends when it is used up or dropped."""

    def __init__(self, iterator: Any, call: Call) -> None:
        self._iterator, self._call = iterator, call
        self._items: list[Any] = []

    def __iter__(self) -> RecordedIterator:
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._iterator, name)

    def __next__(self) -> Any:
        try:
            with self._call:
                item = next(self._iterator)
        except Exception as error:
            self._call.end("yielded", self._items + [error] * (not isinstance(error, StopIteration)))
            raise
        if len(self._items) < MAX_ITEMS:
            self._items.append(item)
        return item

    def __del__(self) -> None:
        self._call.end("yielded", self._items)


def wrap(target: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if _inside.get():
            return function(*arguments, **keywords)
        call = Call(target, arguments, keywords)
        call.is_recorded &= not sys._getframe(1).f_code.co_filename.endswith(_whole_files)
        try:
            with call:
                value = function(*arguments, **keywords)
        except Exception as error:
            call.end("raised", error)
            raise
        return call.returned(value)

    async def async_wrapper(*arguments: Any, **keywords: Any) -> Any:
        if _inside.get():
            return await function(*arguments, **keywords)
        call = Call(target, arguments, keywords)
        try:
            with call:
                value = await function(*arguments, **keywords)
        except Exception as error:
            call.end("raised", error)
            raise
        return call.returned(value)

    return functools.wraps(function)(async_wrapper if inspect.iscoroutinefunction(function) else wrapper)


def _fix_randomness() -> None:
    """So that a command which draws its inputs at random draws the same for the original and for a candidate."""
    module: Any = random
    entropy, seed = random.Random(0), random.Random.seed
    module.Random.seed = lambda self, a=None, version=2: seed(
        self, entropy.getrandbits(64) if a is None else a, version
    )
    module.seed = module._inst.seed
    module._urandom = lambda size: entropy.getrandbits(8 * size + 8).to_bytes(size + 1, "big")[:size]  # numpy's source
    random.seed(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)


values.edited_classes.update(config["edited_classes"])
values.known_attributes.update(config["attributes"])
sys.setrecursionlimit(sys.getrecursionlimit() * 2)  # A wrapper doubles the depth of a recursion.
_fix_randomness()
