"""A table and a gallery, apart from any format."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, product
from string import ascii_lowercase

import numpy as np

from ..records.results import Caveat


@dataclass(frozen=True)
class Cell:
    text: str
    percent: float | None = None  # colours the heat map
    best: bool = False
    starred: bool = False
    caveats: list[Caveat] | None = None  # None in a cell that stands for no figure
    is_accuracy: bool = False  # The percent is otherwise an attack's success.


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1  # the rest hold figures
    breaks: list[int] = field(default_factory=list)  # rows that start a group

    @cached_property
    def _marks(self) -> dict[Caveat, str]:
        """A letter for each caveat, but none for one that weakens every figure."""
        held = [cell.caveats for row in self.rows for cell in row if cell.caveats is not None]
        letters = ("".join(each) for n in count(1) for each in product(ascii_lowercase, repeat=n))
        return {
            caveat: next(letters) if caveat.void or any(caveat not in each for each in held) else ""
            for caveat in dict.fromkeys(caveat for each in held for caveat in each)
        }

    def marks(self, cell: Cell) -> str:
        return ",".join(filter(None, map(self._marks.__getitem__, cell.caveats or [])))

    def with_marks(self, cell: Cell) -> str:
        marks = self.marks(cell)
        return cell.text + "*" * cell.starred + (f" [{marks}]" if marks else "")

    @property
    def all_notes(self) -> list[str]:
        caveats = [
            f"[{mark}] {caveat}." if mark else f"All figures: {caveat}."
            for caveat, mark in self._marks.items()
        ]
        return [*caveats, *self.notes]


@dataclass(frozen=True)
class Example:
    name: str
    before: str
    after: str
    clean: np.ndarray
    adversarial: np.ndarray
    attribution: np.ndarray | None = None

    @property
    def magnification(self) -> float:
        return 127 / max(int(np.abs(self.adversarial.astype(int) - self.clean).max()), 1)

    @property
    def perturbation(self) -> np.ndarray:
        change = self.adversarial.astype(float) - self.clean
        return np.asarray(128 + self.magnification * change, np.uint8)


@dataclass(frozen=True)
class Gallery:
    title: str
    examples: list[Example]
    model: str = ""  # whose predictions are named
