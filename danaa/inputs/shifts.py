"""Finding labels that belong to other rows, as after a line is lost or doubled."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

_SHIFTS = [sign * rows for rows in range(1, 21) for sign in (-1, 1)]
_FALSE_ALARMS = 1e-4
_LEAST_CHANCE = 0.01
_UNEXPLAINED = 0.1  # A prediction that fits neither row counts this much against a shift.


def _lead_needed(odds: float, tries: int) -> float:
    """`odds` are those of a prediction fitting the other row rather than its own, by chance."""
    return math.log(_FALSE_ALARMS / tries) / math.log(odds) if odds < 1 else math.inf


def find_shift(
    column: Sequence[int | None], rows: np.ndarray, predicted: np.ndarray
) -> tuple[int, int] | None:
    """Return where a stretch of predictions starts to fit other rows clearly better, and how far.

    `rows` are the images' places in `column`, ascending.
    """
    counts = Counter(column)
    if len(counts) < 2 or not len(rows):
        return None
    reach = max(_SHIFTS)
    labels = np.pad(np.array(column, float), reach, constant_values=np.nan)
    own = labels[rows + reach] == predicted
    # With few classes, a prediction often equals a neighbour's label by chance.
    pairs = sum(count * (count - 1) for count in counts.values())
    chance = max(pairs / (len(column) * (len(column) - 1)), _LEAST_CHANCE)
    errors = (1 - own.mean()) / max(own.mean(), _LEAST_CHANCE)
    to_the_end = _lead_needed(chance, 1)
    anywhere = _lead_needed(max(chance, errors * chance / (1 - chance)), len(rows))
    for shift in _SHIFTS:
        fits = labels[rows + reach + shift] == predicted
        steps = np.where(fits | own, fits.astype(float) - own, -_UNEXPLAINED)
        # In a set in class order, one confused class would pass for a shift.
        gains = np.flatnonzero(steps > 0)
        steps[gains[1:][np.diff(predicted[gains]) == 0]] = 0
        onward = np.r_[np.cumsum(steps[::-1])[::-1], 0]
        best_stretch = onward - np.minimum.accumulate(onward[::-1])[::-1]
        for leads, needed in ((onward, to_the_end), (best_stretch, anywhere)):
            if leads.max() >= needed:
                return int(leads.argmax()), shift
    return None
