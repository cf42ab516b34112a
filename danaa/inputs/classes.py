"""Class numbers. Inside danaa they count from 1, whatever the model or the file does."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ..nets.architectures import CLASSES


@cache
def _imagenet() -> list[dict[str, str]]:
    table = Path(__file__).parent.parent / "data" / "imagenet_classes.csv"
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


@cache
def wordnet_labels() -> dict[str, int]:
    return {row["wordnet_id"]: int(row["label"]) for row in _imagenet()}


def is_imagenet(classes: int) -> bool:
    return classes in (CLASSES - 1, CLASSES)


def class_name(
    label: int, classes: int = CLASSES, own: Sequence[str] | None = None, base: int = 1
) -> str:
    """A class with no name goes by its number, as the user's labels count."""
    if own and label:
        return own[label - 1]
    if not is_imagenet(classes):
        return f"class {label - 1 + base}"
    return _imagenet()[label - 1]["name"] if label else "background"


def first_label(classes: int) -> int:
    """The label of a model's first output: 0, the background, only if it has 1001."""
    return 0 if classes == CLASSES else 1


def highest_label(classes: int) -> int:
    return classes - 1 + first_label(classes)


def top_labels(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores.argmax(axis=1) + first_label(scores.shape[1]))
