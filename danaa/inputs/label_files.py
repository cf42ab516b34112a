"""The layouts of label files, and pairing their rows with images by name."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from ..messages import InputError, log, some
from .classes import wordnet_labels
from .images import image_name
from .tables import NotTableError, Row, heading, parse_number, read_table

# In order of preference.
_NAME_HEADINGS = (
    "filename",
    "imagename",
    "file",
    "image",
    "imagepath",
    "filepath",
    "path",
    "imageid",
    "name",
    "id",
)
_TRUTH_HEADINGS = ("truelabel", "trueclass", "groundtruth")
_BOXES_HEADING = "predictionstring"  # Kaggle gives a WordNet id and four numbers for each object.
_LABEL_HEADINGS = (*_TRUTH_HEADINGS, "label", "labels", "classid", "class", _BOXES_HEADING)
_NAMED_HEADINGS = ("classname", "labelname")
_TARGET_HEADINGS = ("targetedlabel", "targetlabel", "targetclass")
_NUMBERED = re.compile("(?:.*/)?ILSVRC2012_val_([0-9]+)|([0-9]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    line: int
    label: str


@dataclass(frozen=True)
class LabelFile:
    entries: dict[str, Entry]  # Images that the file does not name are left out.
    column: list[Entry]  # Every label, in the file's order.
    is_positional: bool = False
    has_heading: bool = False
    says_true: bool = False  # The heading calls them the true labels.
    targets: dict[str, str] = field(default_factory=dict)  # for a targeted attack, as written

    @property
    def names_classes(self) -> bool:
        """One name among numbers is a slip, and one number among names is a name."""
        words = [entry.label for entry in self.column if entry.label]
        return 2 * sum(map(_looks_like_label, words)) < len(words)


def _looks_like_label(text: str) -> bool:
    return parse_number(text) is not None or text.lower() in wordnet_labels()


def label_value(text: str) -> int | None:
    if text.lower() in wordnet_labels():
        return wordnet_labels()[text.lower()]
    number = parse_number(text)
    # "1,000" is a thousand in one locale and one in another.
    if number is None or not number.is_integer() or re.fullmatch(r"1[.,]000", text):
        return None
    return int(number)


def _meaning(text: str) -> int | str:
    return text if (value := label_value(text)) is None else value


def parse_label(path: Path, entry: Entry, name: str) -> int:
    if (value := label_value(entry.label)) is None:
        raise InputError(
            f"{path}, line {entry.line}: the label of {name} is {entry.label!r}; "
            "write a plain whole number or a WordNet id, or name the class in every row"
        )
    return value


def _by_position(path: Path, rows: list[Row], names: Collection[str]) -> LabelFile:
    """Line N belongs to N.png, or to ImageNet's Nth validation image."""
    numbers = {
        name: int(match[1] or match[2]) for name in names if (match := _NUMBERED.fullmatch(name))
    }
    column = [Entry(row.line, ",".join(row.cells)) for row in rows]
    if [entry.label for entry in column] == list(wordnet_labels()):
        raise NotTableError(f"{path} lists ImageNet's classes, not the labels of images")
    if 0 in numbers.values():
        raise InputError(
            f"{path}: line 1 belongs to 1.png, but the images count from 0; "
            "use a filename,label CSV"
        )
    last = max(numbers.values(), default=0)
    blanks = [row.line + 1 for row, later in pairwise(rows[:last]) if later.line > row.line + 1]
    is_double_spaced = len(rows) > 2 and all(b.line - a.line == 2 for a, b in pairwise(rows))
    if blanks and not is_double_spaced:
        if len(rows) != last:
            raise InputError(
                f"{path}, line {blanks[0]} is blank, which may stand for a missing label; "
                "fill or delete it"
            )
        log.info(
            f"{path}: blank line {some(blanks)} not counted, which leaves one label for each of "
            f"the {last} images"
        )
    entries = {name: column[number - 1] for name, number in numbers.items() if number <= len(rows)}
    return LabelFile(entries, column, is_positional=True)


def _columns(path: Path, row: Row) -> tuple[int, int] | None:
    headings = [heading(cell) for cell in row.cells]
    found = [
        next((h for h in known if h in headings), None)
        for known in (_NAME_HEADINGS, _LABEL_HEADINGS + _NAMED_HEADINGS)
    ]
    if not (found[0] and found[1]):
        return None
    if headings.count(found[1]) > 1:
        raise InputError(f"{path}, line {row.line}: two columns are called {found[1]}; keep one")
    return headings.index(found[0]), headings.index(found[1])


def _by_name(
    path: Path, rows: list[Row], columns: tuple[int, int], width: int, names: Collection[str]
) -> LabelFile:
    by_base: dict[str, list[tuple[str, Entry]]] = defaultdict(list)
    known = set(names)
    too_wide = {row.line for row in rows if len(row.cells) > width}
    for row in rows:
        listed = image_name(row.cell(columns[0]).replace("\\", "/"))
        if listed not in known:  # a spreadsheet may turn the id 7 into 7.0
            listed = re.sub(r"^([0-9]+)[.,]0$", r"\1", listed)
        by_base[listed.rpartition("/")[2].casefold()].append(
            (listed, Entry(row.line, row.cell(columns[1])))
        )

    def same_file(listed: str, name: str) -> bool:
        """One may carry folders that the other leaves out."""
        short, long = sorted((f"/{listed.casefold()}", f"/{name.casefold()}"), key=len)
        return long.endswith(short)

    entries: dict[str, Entry] = {}
    owners: dict[Entry, str] = {}
    for name in names:
        near = by_base.get(name.rpartition("/")[2].casefold(), [])
        fitting = [entry for listed, entry in near if listed == name]
        fitting = fitting or [entry for listed, entry in near if same_file(listed, name)]
        if len({_meaning(entry.label) for entry in fitting}) > 1:
            lines = ", ".join(f"{entry.label} on line {entry.line}" for entry in fitting[:4])
            raise InputError(f"{path} gives {name} different labels: {lines}")
        if fitting:
            if fitting[0].line in too_wide:
                raise InputError(
                    f"{path}, line {fitting[0].line} has more cells than the table has columns"
                )
            if (owner := owners.setdefault(fitting[0], name)) != name:
                raise InputError(
                    f"{path}, line {fitting[0].line} fits both {owner} and {name}; "
                    "list each with its folder"
                )
            entries[name] = fitting[0]
    return LabelFile(entries, [Entry(row.line, row.cell(columns[1])) for row in rows])


def _split_at_spaces(rows: list[Row]) -> list[Row]:
    """Rows of `name label`, as in Caffe's val.txt. Any other table is returned as it is."""

    def split(row: Row) -> Row:
        cells = ",".join(row.cells).rsplit(maxsplit=1)
        is_data = _looks_like_label(cells[-1]) or heading(cells[-1]) in _LABEL_HEADINGS
        return Row(row.line, cells, len(cells)) if is_data else row

    if any(len(row.cells) > 1 for row in rows[1:]):
        return rows
    spaced = [split(row) for row in rows]
    return spaced if sum(len(row.cells) == 2 for row in spaced) > len(rows) / 2 else rows


def _without_boxes(row: Row, column: int) -> Row:
    classes = dict.fromkeys(re.findall(r"n[0-9]{8}", row.cell(column).lower()))
    label = " ".join(classes) or row.cell(column)
    return Row(row.line, [*row.cells[:column], label, *row.cells[column + 1 :]], row.width)


def _targets(header: Row, body: list[Row], file: LabelFile) -> dict[str, str]:
    """Only a targeted attack reads these, so nothing here is refused. Rival columns are joined."""
    columns = [at for at, cell in enumerate(header.cells) if heading(cell) in _TARGET_HEADINGS]
    texts = {row.line: " or ".join(dict.fromkeys(map(row.cell, columns))) for row in body}
    return {name: texts[entry.line] for name, entry in file.entries.items() if columns}


def _read_layout(path: Path, rows: list[Row], names: Collection[str], positions: bool) -> LabelFile:
    for index, header in enumerate(rows[:20]):
        if columns := _columns(path, header):
            body, title = rows[index + 1 :], heading(header.cells[columns[1]])
            if title == _BOXES_HEADING:
                body = [_without_boxes(row, columns[1]) for row in body]
            found = _by_name(path, body, columns, header.width, names)
            found = replace(found, has_heading=True, says_true=title in _TRUTH_HEADINGS)
            return replace(found, targets=_targets(header, body, found))
    start = next(
        (index for index, row in enumerate(rows) if _looks_like_label(row.cells[-1])), len(rows)
    )
    if positions and start == len(rows) and {len(row.cells) for row in rows} == {2}:
        # With class names, nothing but the images tells a header from a row.
        found = _by_name(path, rows, (0, 1), 2, names)
        is_row = found.column[0] in found.entries.values() or "." in rows[0].cells[0]
        if found.entries:
            return found if is_row else _by_name(path, rows[1:], (0, 1), 2, names)
    titles, rows = rows[:start], rows[start:]
    widths = [len(row.cells) for row in rows]
    usual = max(set(widths), key=widths.count, default=0)
    if usual == 1 and positions:
        return _by_position(path, rows, names)
    other_column = titles and heading(titles[-1].cell(1)) not in ("", *_LABEL_HEADINGS)
    if usual == 2 and not other_column:
        return _by_name(path, rows, (0, 1), 2, names)
    raise NotTableError(
        f"{path} holds no labels; write one number a line, or the columns filename,label; "
        "a list of the classes goes in --class_names"
    )


def read_label_file(path: Path, names: Collection[str], positions: bool = True) -> LabelFile:
    """With `positions`, a bare list of labels counts too."""
    rows, encoding = read_table(path)
    found = _read_layout(path, _split_at_spaces(rows), names, positions)
    if not encoding.startswith(("utf", "ascii")):
        # An old encoding is only a guess, and a wrong one changes every accented letter.
        def outline(name: str) -> str:
            return re.sub(r"[^ -~]+", "?", re.split(r"[/\\]", image_name(name))[-1])

        listed = {outline(cell) for row in _split_at_spaces(rows) for cell in row.cells}
        unmatched = [name for name in names if not name.isascii() and name not in found.entries]
        if garbled := [name for name in unmatched if outline(name) in listed]:
            raise InputError(
                f"{path} does not name {some(garbled)} when read in the encoding that it seems "
                f"to have, {encoding}; save it as UTF-8"
            )
    return found
