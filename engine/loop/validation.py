"""Checks on what a policy hands to the loop."""

from typing import TypeVar

import msgspec

from ...eventlog import events as ev
from ...eventlog.errors import LogError
from ...words import counted
from ..errors import SetupError
from ..policies.policy import Policy
from ..prompts.operators import OPERATORS
from ..state.state import State

_P = TypeVar("_P", bound=ev.Part)


def readable(run: State, policy: Policy, part: _P) -> _P:
    """A user's own method can be wrong, and what cannot be read back must never reach the log."""
    try:
        for key in part.texts() if isinstance(part, ev.Event) else ():
            run.texts[key]
        return msgspec.json.decode(msgspec.json.encode(part), type=type(part))
    except (TypeError, UnicodeError, LogError, msgspec.ValidationError) as error:
        raise SetupError(f"The policy '{policy.name}' made a malformed {type(part).__name__}: {error}") from error


def valid_choice(run: State, method: Policy, choice: ev.Choice) -> ev.Choice:
    choice = readable(run, method, choice)
    shown = (*choice.parents, *choice.context)
    if choice.operator not in OPERATORS:
        fault = f"the operator is not one of {', '.join(OPERATORS)}"
    elif len(choice.parents) != OPERATORS[choice.operator]:
        fault = f"{choice.operator} takes {counted(OPERATORS[choice.operator], 'parent')}"
    elif not all(0 <= each < len(run.candidates) for each in (*shown, *choice.memory)):
        fault = "it names a candidate that does not exist"
    elif not all(run.candidates[each].code for each in shown):
        fault = "it shows a candidate that has no program"
    elif choice.model not in (None, *run.settings.models):
        fault = "its model is not one of the run's"
    else:
        return choice
    raise SetupError(f"The search method '{method.name}' chose {choice}, but {fault}.")
