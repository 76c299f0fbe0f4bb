"""Best-of-N's current parent, and the programs that its context is drawn from."""

from rich.console import Group, RenderableType
from rich.text import Text

from ...engine.policies.search.best_of_n import BestOfN
from ...engine.state.state import State
from ..text import counted, score
from .drawing import bar, remark
from .leaders import leaders


def panel(run: State, method: BestOfN, width: int) -> RenderableType:
    options = method.options
    if options.top_k:
        standing = Text(f"Top-K: the parent is the best program, and the context the next {options.context}.")
    elif method.parent is None:
        standing = Text("No parent has been selected yet.")
    else:
        parent = f"Parent #{method.parent} ({score(run.candidates[method.parent].score)})"
        standing = Text.assemble(f"{parent}, iteration {method.uses} of {options.n} ", bar(method.uses / options.n, 10))
    waiting = [remark(f"{counted(len(method.retries), 'failed iteration')} to try again.")] if method.retries else []
    return Group(standing, *waiting, leaders(run, width))
