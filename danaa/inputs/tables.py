"""Tables as people and spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from ..messages import InputError

MAX_TABLE_BYTES = 128 * 2**20


class NotTableError(InputError):
    """A file that is not the kind of table wanted, as against one with a fault in a row."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    width: int = 0  # as written, with any empty cells at the end

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def heading(cell: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", cell.casefold())


def parse_number(cell: str) -> float | None:
    """With a decimal point or a decimal comma."""
    try:
        return float(unicodedata.normalize("NFKC", cell).replace(",", "."))
    except ValueError:
        return None


class Table(NamedTuple):
    rows: list[Row]
    encoding: str


def _json_rows(path: Path, text: str) -> list[Row]:
    """JSON Lines, as a header of every key and a row for each object."""
    objects = {}
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                objects[line] = {**json.loads(content)}
            except (ValueError, TypeError) as error:
                raise NotTableError(f"{path}, line {line} is not a JSON object") from error
    keys = list(dict.fromkeys(key for each in objects.values() for key in each))
    cells = {line: [str(each.get(key, "")) for key in keys] for line, each in objects.items()}
    return [Row(line, row, len(keys)) for line, row in ({0: keys} | cells).items()]


def _delimited_rows(path: Path, text: str) -> list[Row]:
    lines = text.splitlines()[:1000]
    delimiter = max("\t;,|", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [Row(reader.line_num, cells, len(cells)) for cells in reader]
    except csv.Error as error:
        raise NotTableError(f"{path}, line {reader.line_num}: {error}") from error


def read_table(path: Path) -> Table:
    """The rows that are not blank, stripped, and without empty columns at either side."""
    if not path.is_file():
        raise NotTableError(f"{path} is not a file")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TABLE_BYTES // 2**20} MiB for a table")
    decoded = charset_normalizer.from_bytes(path.read_bytes(), threshold=1).best()
    text = io.StringIO(str(decoded), newline=None).read()
    if decoded is None or "\0" in text or path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise NotTableError(f"{path} is not text; save it as CSV")
    rows = (_json_rows if path.suffix.lower() == ".jsonl" else _delimited_rows)(path, text)
    for row in rows:
        row.cells[:] = [cell.strip() for cell in row.cells]
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    rows = [row for row in rows if row.cells]
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(row.line, row.cells[1:], row.width - 1) for row in rows]
    return Table(rows, decoded.encoding)
