"""Tables in the terminal."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ..messages import printable
from .layout import Table

_NEVER_WRAP = 10_000  # a figure cut to fit would be a wrong figure


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_table(table: Table) -> None:
    console = Console(width=_NEVER_WRAP, highlight=False)
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, title in enumerate(table.header):
        shown.add_column(
            Text(printable(title)), justify="left" if column < table.text_columns else "right"
        )
    for index, row in enumerate(table.rows):
        cells = (
            Text(printable(table.with_marks(cell)), "bold" if cell.best else "") for cell in row
        )
        shown.add_row(*cells, end_section=index + 1 in table.breaks)
    console.print(Text(f"\n{printable(table.title)}\n", "bold"))
    console.print(shown)
    print_lines(["", *table.all_notes] if table.all_notes else [])
