"""Figures to compare with, and the two tables of them that are shipped."""

import csv
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..inputs.nips2017 import IMAGES

_DATA = Path(__file__).parent.parent / "data"
_RERUN = (
    "a public rerun of NAA's code "
    "(github.com/FU39/FIA-NAA-tensorflow2, f29e881; one run, flags not logged)"
)
_OWN = (
    "danaa's own rates, for checking an installation (hub weights, bfloat16, mean of three seeds)"
)
_OWN_IMAGES = 200


@dataclass(frozen=True)
class Reference:
    source: str
    attack: str
    target: str
    rate: str
    percent: float
    origin: str
    images: int = IMAGES  # the first so many of the NIPS 2017 set
    is_typed: bool = False  # supplied by the user
    differences: tuple[str, ...] = ()  # in the weights or the algorithm


def shipped() -> Iterator[Reference]:
    def rows(name: str) -> Iterator[dict[str, str]]:
        return csv.DictReader((_DATA / name).read_text(encoding="utf-8").splitlines())

    for row in rows("naa_code_rerun.csv"):
        yield Reference(
            row["source"],
            row["attack"],
            row["target"],
            "flip_rate",
            float(row["flip_rate"]),
            _RERUN,
        )
    for row in rows("own_rates.csv"):
        mean = statistics.mean(float(row[f"seed_{seed}"]) for seed in range(3))
        cell = row["source"], row["attack"], row["target"]
        yield Reference(*cell, "success_rate", mean, _OWN, _OWN_IMAGES)
