"""Small random changes to a program's text."""

from random import Random

from ...programs.edits import Edit, EditError
from ...programs.statements import parse
from .crossover import blend_numbers, splice_lines
from .expressions import change_expression, change_operator
from .numbers import change_number, change_numbers
from .sites import Change, Sites, find_sites

_ATTEMPTS = 20


def mutate(code: str, rng: Random, other: str | None = None) -> Edit:
    """A child of `code` that differs only inside its regions; with `other`, a crossover if they allow one.

    The result depends only on the arguments. Nothing is executed.
    """
    sites = find_sites(code)
    if other is not None and (child := _cross(sites, find_sites(other), rng)):
        return child
    numbers = sum(number.weight for number in sites.numbers)
    # A program with few constants to tune needs new structure, which brings new constants.
    kinds = {
        change_number: min(numbers, 4),
        change_numbers: min(numbers, 8) / 2 if len(sites.numbers) > 1 else 0,
        change_expression: min(sum(expression.weight for expression in sites.expressions), 3 / (1 + numbers / 2) + 0.3),
        change_operator: min(sum(operator.weight for operator in sites.operators), 0.3),
    }
    for _ in range(_ATTEMPTS if any(kinds.values()) else 0):
        (kind,) = rng.choices(list(kinds), list(kinds.values()))
        child = apply_changes(sites.code, kind(sites, rng))
        if child.code != sites.code and (kind in (change_number, change_numbers) or parse(child.code)):
            return child
    raise EditError(
        "mutate finds no number, operator or arithmetic to change in this program. "
        "Give it some inside the EVOLVE-BLOCK, or choose a language model with --model."
    )


def _cross(sites: Sites, other: Sites, rng: Random) -> Edit | None:
    if sites.code == other.code:
        return None
    for _ in range(_ATTEMPTS // 4):
        if rng.random() < 0.6:
            child = apply_changes(sites.code, blend_numbers(sites, other, rng))
        else:
            child = splice_lines(sites, other, rng)
        if child.code not in (sites.code, other.code):
            return Edit(child.code, f"crossover, {child.plan}")
    return None


def apply_changes(code: str, changes: list[Change]) -> Edit:
    changes = sorted(change for change in changes if code[change.start : change.end] != change.text)
    pieces, at = [], 0
    for start, end, text in changes:
        pieces += [code[at:start], text]
        at = end
    notes = []
    for start, end, text in changes[:3]:
        line = code.count("\n", 0, start) + 1
        notes.append(f"line {line}: {_brief(code[start:end])} -> {_brief(text)}")
    if len(changes) > 3:
        notes.append(f"and {len(changes) - 3} more")
    return Edit("".join(pieces) + code[at:], "; ".join(notes))


def _brief(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 60 else f"{text[:28]} … {text[-28:]}"
