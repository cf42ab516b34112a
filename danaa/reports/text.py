"""Tables as text. Whatever a user named stays text in each format."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from .layout import Cell, Table

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\u00b1": r"$\pm$",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([inert(value) for value in row] for row in rows)
    return text.getvalue()


def table_csv(table: Table) -> str:
    """Plain numbers, so no stars and no spread. A void figure's cell is empty."""

    def figure(cell: Cell) -> object:
        return cell.text if cell.caveats is None else cell.percent and round(cell.percent, 2)

    def caveats(row: Sequence[Cell]) -> str:
        columns = defaultdict(list)
        for title, cell in zip(table.header, row, strict=True):
            for caveat in cell.caveats or []:
                columns[caveat].append(title)
        return " | ".join(f"{', '.join(titles)}: {caveat}" for caveat, titles in columns.items())

    rows: list[Sequence[object]] = [table.header, *([*map(figure, row)] for row in table.rows)]
    if any(notes := [*map(caveats, table.rows)]):
        rows = [[*row, note] for row, note in zip(rows, ["Caveats", *notes], strict=True)]
    return csv_text(rows)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    def cell_text(cell: Cell) -> str:
        text, marks = markdown_text(cell.text), table.with_marks(cell).removeprefix(cell.text)
        return (f"**{text}**" if cell.best else text) + re.sub(r"[][*]", r"\\\g<0>", marks)

    rule = ["---" if column < table.text_columns else "---:" for column in range(len(table.header))]
    rows = [map(markdown_text, table.header), rule, *(map(cell_text, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return (
        "\n\n".join(
            [f"### {markdown_text(table.title)}", body, *map(markdown_text, table.all_notes)]
        )
        + "\n"
    )


def _latex_text(text: str) -> str:
    # pdfLaTeX stops at most letters beyond Latin-1, so those are spelt as code points.
    return "".join(
        _LATEX.get(
            mark,
            mark
            if " " <= mark <= "~"
            or ("\u00c0" <= mark <= "\u00ff" and mark not in "\u00d0\u00de\u00f0\u00fe")
            else f"U+{ord(mark):04X}",
        )
        for mark in text
    )


def latex(table: Table) -> str:
    def cell_text(cell: Cell) -> str:
        text, marks = _latex_text(cell.text), table.marks(cell)
        raised = "$^*$" * cell.starred + (rf"\textsuperscript{{{marks}}}" if marks else "")
        return (rf"\textbf{{{text}}}" if cell.best else text) + raised

    rows = [
        ("\\midrule\n" if index in table.breaks else "") + " & ".join(map(cell_text, row)) + r" \\"
        for index, row in enumerate(table.rows)
    ]
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        rf"\caption{{{_latex_text(' '.join([f'{table.title}.', *table.all_notes]))}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(_latex_text, table.header)) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
