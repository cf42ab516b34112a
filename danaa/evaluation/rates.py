"""Success rates' intervals, and the paired test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..inputs.classes import class_name
from ..records.results import ClassAccuracy, Rate


def share(outcomes: np.ndarray) -> Rate | None:
    """A percentage with its 95% Wilson interval, or None of no images."""
    count, total = int(outcomes.sum()), len(outcomes)
    if not total:
        return None
    low, high = stats.binomtest(count, total).proportion_ci(0.95, "wilson")
    return Rate(100 * count / total, 100 * float(low), 100 * float(high), count, total)


def by_class(
    labels: Sequence[int],
    correct: Sequence[np.ndarray],
    classes: int,
    names: Sequence[str] | None,
    base: int,
) -> list[ClassAccuracy]:
    """`correct` marks the clean images, and then those under each attack."""
    found, column = [], np.array(labels)
    for label in sorted(set(labels)):
        clean, *attacked = (int(each[column == label].sum()) for each in correct)
        name = class_name(label, classes, names, base)
        found.append(ClassAccuracy(name, label, int(np.sum(column == label)), clean, attacked))
    return found


class Paired(NamedTuple):
    difference: float
    only_first: int
    only_second: int
    p_value: float


def paired_test(first: np.ndarray, second: np.ndarray) -> Paired:
    """Compare two attacks' outcomes on the same images, by McNemar's exact two-sided test."""
    only_first, only_second = int((first & ~second).sum()), int((second & ~first).sum())
    disagreements = only_first + only_second
    p_value = float(stats.binomtest(only_first, disagreements).pvalue) if disagreements else 1.0
    return Paired(100 * (only_first - only_second) / len(first), only_first, only_second, p_value)
