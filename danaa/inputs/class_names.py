"""A user's own classes: their names, and whether the model has them in that order."""

import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..messages import InputError, some
from .tables import heading, read_table

ClassNames = str | Path | Sequence[str] | None  # a file, or the names in the model's order
_HEADINGS = ("name", "names", "class", "classes", "classname", "classnames", "label", "labels")
_CHANCE = 0.02  # of mistaking a model's errors for another order of its classes


def _in_order(path: Path, numbered: Sequence[tuple[Any, Any]]) -> list[str]:
    by_number = {int(number): str(name) for number, name in numbered}
    first = min(by_number, default=0)
    if first > 1 or sorted(by_number) != [*range(first, first + len(numbered))]:
        raise InputError(f"{path} must number its classes from 0 or 1, each once and with no gap")
    return [by_number[number] for number in sorted(by_number)]


def _from_pairs(path: Path, pairs: Sequence[Sequence[Any]]) -> list[str] | None:
    """Each class with its number, in either order."""
    for turned in pairs, [pair[::-1] for pair in pairs]:
        if all(len(pair) == 2 and str(pair[0]).isdecimal() for pair in turned):
            return _in_order(path, [(number, name) for number, name in turned])
    return None


def _from_json(path: Path) -> list[str]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from error
    if isinstance(content, dict):
        content = _from_pairs(path, list(content.get("id2label", content).items()))
    if not isinstance(content, list) or not all(isinstance(each, str | int) for each in content):
        raise InputError(f"{path} must hold a list of names, or each name with its number")
    return [str(name) for name in content]


def _from_table(path: Path) -> list[str]:
    rows = [row.cells for row in read_table(path).rows]
    if len(rows) > 1 and any(heading(cell) in _HEADINGS for cell in rows[0]):
        rows = rows[1:]
    if len(rows) == 1:
        return rows[0]
    lines = [", ".join(cells) for cells in rows]
    spaced = [line.split(maxsplit=1) for line in lines]
    return _from_pairs(path, rows) or _from_pairs(path, spaced) or lines


def stated_names(given: ClassNames) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str | Path):
        if not (path := Path(given)).is_file():
            raise InputError(f"--class_names {path} is not a file; write one name a line in one")
        given = _from_json(path) if path.suffix.lower() == ".json" else _from_table(path)
    if len(names := tuple(unicodedata.normalize("NFC", str(name)) for name in given)) < 2:
        raise InputError(f"--class_names must name two classes or more, not only {some(names)!r}")
    return names


def refuse_lookalikes(origin: str, names: Collection[str]) -> None:
    """A slip in one row would make a class of its own, and move all the later ones."""
    spellings: dict[str, str] = {}
    for name in sorted({unicodedata.normalize("NFC", name) for name in names}):
        key = heading(unicodedata.normalize("NFKC", name)) or name
        if (other := spellings.setdefault(key, name)) != name:
            raise InputError(
                f"{origin} has both {other!r} and {name!r}; spell them alike, or if they are two "
                "classes, list all in a file for --class_names"
            )


def class_numbers(texts: Collection[str], names: Sequence[str]) -> dict[str, int]:
    """For those texts that name one class. Case counts only where it tells two classes apart."""

    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    found: dict[str, int] = {}
    for key in plain, str:
        uses = Counter(map(key, names))
        numbers = {key(name): at for at, name in enumerate(names, 1) if uses[key(name)] == 1}
        found |= {text: numbers[key(text)] for text in texts if key(text) in numbers}
    return found


def order_doubt(
    origin: str, names: Sequence[str], labels: Mapping[str, int], predicted: Mapping[str, int]
) -> str | None:
    """Refuse an order of the classes if another fits the predictions clearly better.

    Two classes in each other's place cost only a little accuracy, so they would go unseen.
    """
    from scipy import optimize, stats

    true, said = np.array([[labels[image], top] for image, top in predicted.items()]).T
    seen, (rows, columns) = np.unique([true, said], return_inverse=True)
    # The small bonus keeps a class in its place when moving it gains nothing.
    counts = np.eye(len(seen)) / (len(seen) + 1)
    np.add.at(counts, (rows, columns), 1)
    moved_to = seen[optimize.linear_sum_assignment(counts, maximize=True)[1]][rows]
    gained, lost = (
        int(np.sum((first == said) & (second != said)))
        for first, second in ((moved_to, true), (true, moved_to))
    )
    if gained < max(2, 3 * lost):
        return None
    is_mended = (moved_to == said) & (true != said)
    moves = Counter(zip(true[is_mended], said[is_mended], strict=True))
    mix_ups = some(
        f"{names[old - 1]} for {names[new - 1]}" for (old, new), _ in moves.most_common()
    )
    is_chance = stats.binom.sf(gained - 1, gained + lost, 0.5) > _CHANCE or gained < 2 * len(moves)
    if is_chance or np.mean(moved_to == said) < 0.5:
        return f"the model may order its classes otherwise, since it takes {mix_ups}"
    raise InputError(
        f"the model orders its classes otherwise than {origin}: it takes {mix_ups}, on {gained} of "
        f"{len(true)} images; list the names in the model's order, in a file for --class_names"
    )
