"""Time each line of the edited files while a target runs. A line's time includes what it calls."""

from __future__ import annotations

import atexit
import collections
import functools
import inspect
import linecache
import sys
from collections.abc import Callable
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

from .journal import config, record

MAX_SECONDS = 1.0
"""Tracing is slow, so it stops after this long within the targets."""

_files = tuple(f"/{name}" for name in config["files"])
_lines: dict[tuple[CodeType, int], list[float]] = collections.defaultdict(lambda: [0, 0.0])
_running: list[tuple[list[float], float]] = []
"""For each traced frame, the totals of its current line, and when that began."""
_traced = 0.0
"""A clock that stands still within the tracer."""
_left_tracer = 0.0


def _trace(frame: FrameType, event: str, _: Any) -> Any:
    global _traced, _left_tracer
    if event == "call" and not frame.f_code.co_filename.endswith(_files):
        return None
    _traced += perf_counter() - _left_tracer if _running else 0
    if event == "call":
        _running.append(([0, 0.0], _traced))
    elif event != "exception" and _running:
        _end_line()
        if event == "line":
            totals = _lines[frame.f_code, frame.f_lineno]
            totals[0] += 1
            _running.append((totals, _traced))
    if _traced > MAX_SECONDS:
        sys.settrace(None)
        while _running:
            _end_line()
    _left_tracer = perf_counter()
    return _trace


def _end_line() -> None:
    totals, began = _running.pop()
    if not any(totals is outer for outer, _ in _running[-8:]):  # A recursion's time counts once.
        totals[1] += _traced - began


def wrap(target: str, function: Callable[..., Any]) -> Callable[..., Any]:
    is_lazy = inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function)

    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if _traced > MAX_SECONDS or sys.gettrace():
            return function(*arguments, **keywords)
        sys.settrace(_trace)
        try:
            return function(*arguments, **keywords)
        finally:
            if not is_lazy:
                sys.settrace(None)

    return functools.wraps(function)(wrapper)


@atexit.register
def _report() -> None:
    sys.settrace(None)
    for (code, number), (hits, seconds) in _lines.items():
        text = linecache.getline(code.co_filename, number).strip()
        record(function=code.co_name, number=number, text=text, hits=hits, share=seconds / (_traced or 1))
