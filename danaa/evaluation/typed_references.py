"""Tables of reference figures that users type from a paper."""

from pathlib import Path

from ..attack_choice import built_in
from ..checkpoints.catalogue import model_called
from ..inputs.tables import Row, heading, parse_number, read_table
from ..messages import InputError, some, warn
from .references import Reference

_COLUMNS = {
    "source": ("source", "sourcemodel", "surrogate", "model"),
    "attack": ("attack", "method", "attackmethod"),
    "target": ("target", "targetmodel"),
}
_RATE_HEADINGS = {
    "successrate": "success_rate",
    "fliprate": "flip_rate",
    "targetedsuccessrate": "targeted_success_rate",
    "successoncorrect": "success_on_correct",
}


def _percent(path: Path, row: Row, column: int) -> float | None:
    text = row.cell(column).strip("*% \u00a0")
    if text.lower() in ("", "-", "\u2013", "\u2014", "n/a", "na"):
        return None
    percent = parse_number(text)
    if percent is None or not 0 <= percent <= 100:
        raise InputError(f"{path}, line {row.line}: {row.cell(column)!r} is not a percentage")
    return percent


def _header(path: Path, rows: list[Row]) -> tuple[int, dict[str, int]]:
    for index, row in enumerate(rows):
        headings = [heading(cell) for cell in row.cells]
        columns = {
            role: headings.index(name)
            for role, names in _COLUMNS.items()
            for name in reversed(names)
            if name in headings
        }
        if "source" in columns and "attack" in columns:
            return index, columns
    raise InputError(
        f"{path} needs the columns source,attack, then one for each target model, or "
        "target,success_rate"
    )


def _attack_name(text: str) -> str | None:
    return attack.name if (attack := built_in(text)) else None


def _model_name(text: str) -> str | None:
    if text.startswith(("timm:", "timm/")):
        return f"timm:{text[5:]}"
    return model.name if (model := model_called(text)) else None


def _check_width(path: Path, row: Row, header: Row, is_long: bool) -> None:
    if len(row.cells) > len(header.cells):
        raise InputError(
            f"{path}, line {row.line} has more cells than the header; quote any decimal commas"
        )
    if not is_long and len(row.cells) > 1 and row.width < len(header.cells):
        raise InputError(
            f"{path}, line {row.line} has fewer cells than the header; write - for a missing figure"
        )


def _wide_rate(titles: list[Row]) -> str:
    """A wide table holds the paper's rate, unless a title above it names another."""
    text = heading("".join(cell for row in titles for cell in row.cells))
    named = [rate for words, rate in _RATE_HEADINGS.items() if words in text]
    named = ["success_rate"] if "untargeted" in text and "fliprate" not in text else named
    return named[-1] if named else "success_rate"


def typed(path: Path) -> list[Reference]:
    """Read a wide table, as papers print it, or a long one with a column named for its rate."""
    rows = read_table(path).rows
    start, columns = _header(path, rows)
    header, is_long = rows[start], "target" in columns
    rates = {
        index: _RATE_HEADINGS.get(heading(cell)) if is_long else _wide_rate(rows[:start])
        for index, cell in enumerate(header.cells)
        if index not in columns.values()
    }
    found: dict[tuple[str, str, str, str], float] = {}
    unknown, source = [], ""
    for row in (row for row in rows[start + 1 :] if row.cells != header.cells):
        _check_width(path, row, header, is_long)
        source = row.cell(columns["source"]) or source  # merged cells are saved once
        if not source:
            raise InputError(
                f"{path}, line {row.line} has no source; name it on its block's first row"
            )
        attack = row.cell(columns["attack"])
        for index, rate in rates.items():
            target = row.cell(columns["target"]) if is_long else header.cell(index)
            names = _model_name(source), _attack_name(attack), _model_name(target)
            unknown += [
                text
                for text, name in zip((source, attack, target), names, strict=True)
                if text and not name
            ]
            if not (rate and names[0] and names[1] and names[2]):
                continue
            key, percent = (names[0], names[1], names[2], rate), _percent(path, row, index)
            if percent is not None and found.setdefault(key, percent) != percent:
                raise InputError(
                    f"{path}, line {row.line} gives a second figure for {', '.join(key[:3])}"
                )
    if not found:
        raise InputError(
            f"{path} holds no figure for a known source, attack and target, under success_rate or "
            "flip_rate"
        )
    if max(found.values()) <= 1:
        raise InputError(f"{path}: every figure is 1 or less; write percentages, not fractions")
    if unknown:
        warn(f"{path}: left out, as not a known model or attack: {some(dict.fromkeys(unknown))}")
    origin = f"{path.name}, supplied by you"
    return [Reference(*key, percent, origin, is_typed=True) for key, percent in found.items()]
