"""`auto`'s methods and lines, above the panel of the method whose turn it is."""

from importlib import import_module

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.auto.ledger import Account
from ...engine.policies.search.auto.method import Auto
from ...engine.state.state import State
from ..text import counted, score
from . import routing
from .drawing import bar, heading, remark, table


def panel(run: State, method: Auto, width: int) -> RenderableType:
    parts = [heading("Methods"), _methods(run, method, width), "", heading("Lines"), _lines(run, method)]
    parts.append(
        remark(f"The run is {method.progress.read()}, {counted(method.progress.idle, 'candidate')} after its best.")
    )
    if method.router:
        parts += ["", routing.panel(run, method.router, width)]
    member = method.line.methods.named(method.method)
    # After a winner has fallen on its re-check, the line still lists it, until the search goes on.
    if member and all(run.candidates[each].score is not None for each in method.line.leaders):
        own = import_module(f"{__package__}.{member.name.replace('-', '_')}").panel
        parts += ["", heading(f"Inside {member.name}"), own(method.line.view(run), member, width)]
    return Group(*parts)


def _methods(run: State, method: Auto, width: int) -> RenderableType:
    rows, accounts = table("", "Method", ">Candidates", "Share", ">Gains", ">Promise"), method.ledger.accounts
    total = max(1, sum(each.candidates for each in accounts.values()))
    for name, promise in method.ledger.promises(method.names(run)).items():
        account, active = accounts.get(name, Account()), name == method.method
        share = account.candidates / total
        rows.add_row(
            "▸" * active,
            Text(name, "bold" * active),
            f"{account.candidates:,}",
            Text.assemble(f"{share:>4.0%} ", bar(share, 8 if width < 100 else 20)),
            f"{account.gains:,}",
            f"{promise:.2g}",
        )
    return rows


def _lines(run: State, method: Auto) -> RenderableType:
    rows = table("", ">Line", ">Candidates", ">Best", "Reading")
    for line in filter(None, (method.line, method.parked)):
        best = run.candidates[line.leaders[-1]].score if line.leaders else None
        state = (
            line.progress.read() + ", drifting" * (line.plateau is not None) + ", set aside" * (line is method.parked)
        )
        rows.add_row("▸" * (line is method.line), str(line.number), f"{line.progress.proposed:,}", score(best), state)
    return rows
