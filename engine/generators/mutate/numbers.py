"""Mutations of numeric constants."""

import math
from decimal import Decimal
from random import Random

from .sites import Change, Number, Sites


def change_number(sites: Sites, rng: Random) -> list[Change]:
    number = _pick(sites.numbers, rng)
    if isinstance(number.value, int):
        return [rewrite(number, _whole_step(number.value, rng))]
    if rng.random() < 0.1 or 0 < abs(number.value) < 1e-5:
        factor = rng.choice((0.1, 0.5, 2, 10, -1, rng.lognormvariate(0, 1)))
        return [rewrite(number, (number.value or 1) * factor)]
    size = _step_size(number, rng)
    if rng.random() < 0.3:  # steps in proportion to a constant can never take it across zero
        size *= _scale(_pick(sites.numbers, rng)) / _scale(number)
    return [rewrite(number, number.value + size * rng.gauss(0, 1))]


def change_numbers(sites: Sites, rng: Random) -> list[Change]:
    """Move several constants at once, which a ridge or a tight constraint calls for."""
    first = _pick(sites.numbers, rng)
    kind = rng.choice(("equal", "near", "near", "few", "few", "statement", "all"))
    equal = [n for n in sites.numbers if n.value == first.value and n.weight == first.weight]
    if len(equal) > 1 and kind == "equal":  # probably one quantity, written several times
        if isinstance(first.value, int):
            value: float = _whole_step(first.value, rng)
        else:
            value = first.value + _step_size(first, rng) * rng.gauss(0, 1)
        return [rewrite(number, value) for number in equal]
    floats = [n for n in sites.numbers if isinstance(n.value, float) and n.weight >= first.weight / 2]
    if first not in floats:
        return _transfer(first, sites, rng)
    if kind == "near":
        at, count = floats.index(first), rng.randint(2, 4)
        start = max(0, at - rng.randrange(count))
        floats = floats[start : start + count]
    elif kind == "statement":
        floats = [number for number in floats if number.group == first.group]
    elif kind != "all":
        floats = rng.sample(floats, min(len(floats), rng.randint(2, 4)))
    size = _step_size(first, rng) / _scale(first) / math.sqrt(len(floats))
    if rng.random() < 0.15:
        factor = 1 + size * rng.gauss(0, 1)
        return [rewrite(number, number.value * factor) for number in floats]
    shared = _scale(first) if rng.random() < 0.5 else None
    return [rewrite(n, n.value + size * (shared or _scale(n)) * rng.gauss(0, 1)) for n in floats]


def _transfer(giver: Number, sites: Sites, rng: Random) -> list[Change]:
    """Move a unit between two integers of one statement, whose sum often has to stay."""
    takers = [n for n in sites.numbers if n.group == giver.group and n != giver and n.weight == giver.weight]
    if not takers:
        return change_number(sites, rng)
    taker = rng.choice(takers)
    return [rewrite(giver, giver.value - 1), rewrite(taker, taker.value + 1)]


def rewrite(number: Number, value: float) -> Change:
    """Write `value` in the number's place, with its type, and no more digits than the step needs."""
    if not abs(value) < 1e308:  # it has overflowed, or would when it is rounded
        value = number.value
    if not number.signed:
        value = -abs(value) if number.value < 0 else abs(value)
    if isinstance(number.value, int):
        return Change(number.start, number.end, str(round(value)))
    if step := abs(value - number.value):
        value = round(value, 1 - math.floor(math.log10(step)))
    return Change(number.start, number.end, repr(float(value) + 0.0))


def _pick(numbers: list[Number], rng: Random) -> Number:
    return rng.choices(numbers, [number.weight for number in numbers])[0]


def _whole_step(value: int, rng: Random) -> int:
    step = max(1, round(abs(value) * 10 ** rng.uniform(-2, 0)))
    return value + step if rng.random() < 0.5 or value - step == 0 else value - step


def _scale(number: Number) -> float:
    return abs(number.value) or 1.0


def _step_size(number: Number, rng: Random) -> float:
    """A constant's last digit records the step that last improved it, so steps shrink as it converges."""
    scale = _scale(number)
    if rng.random() < 0.4:
        last_digit = 10.0 ** int(Decimal(repr(number.value)).as_tuple().exponent)
        return min(scale, last_digit * 10 ** rng.uniform(0.5, 2.5)) * 10 ** rng.uniform(-0.5, 0)
    return scale * 10 ** rng.uniform(-2.5, 0)
