"""What the panels of the Policy screen are drawn with."""

from rich.table import Table
from rich.text import Text

from ..app.widgets.lines import bar, heading
from ..text import one_line

__all__ = ["bar", "heading", "remark", "table"]


def remark(text: str) -> Text:
    return Text(one_line(text), style="dim")


def table(*headings: str) -> Table:
    """A heading that begins with `>` is that of a column of numbers. Give cells that hold others' words as Text."""
    drawn = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1))
    for each in headings:
        drawn.add_column(Text(each.removeprefix(">")), justify="right" if each.startswith(">") else "left")
    return drawn
