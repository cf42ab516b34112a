"""A small chart for each target, so that no two bands lie on each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..records.results import Rate, Results, Run, Verdict
from .tables import RATE_TITLES, model_title, sweep_points
from .verdicts import epsilon_title

_LEAST_GAP = 0.14  # of the axis, between two labels


class Point(NamedTuple):
    place: float  # from 0 to 1
    label: str  # empty where it would run into its neighbour
    percent: float
    low: float
    high: float


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    curves: dict[str, list[Point]]


def _curve(xs: Sequence[float], rates: Sequence[Sequence[Rate | None]]) -> list[Point]:
    """Each point is a mean over seeds. A void rate leaves it out."""
    positive = [x for x in xs if x > 0]
    # Values that span decades would pile up at one end, so they are spaced evenly.
    is_wide = positive and max(positive) > 20 * min(positive)
    steps = np.arange(len(xs)) if is_wide else np.subtract(xs, xs[0])
    points, labelled = [], -1.0
    for x, place, seeds in zip(xs, steps / (steps[-1] or 1), rates, strict=True):
        if len(rows := [[r.percent, r.low, r.high] for r in seeds if r]) == len(seeds):
            has_room = x == xs[-1] or min(place - labelled, 1 - place) >= _LEAST_GAP
            labelled = place if has_room else labelled
            points.append(Point(place, f"{x:g}" * bool(has_room), *np.mean(rows, axis=0)))
    return points


def accuracy_panel(verdicts: Sequence[Verdict], norm: str) -> Panel:
    curves = {
        each.full_title: _curve(
            [point.epsilon for point in each.curve], [[point.accuracy] for point in each.curve]
        )
        for each in verdicts
        if not each.void
    }
    return Panel("Accuracy under the worst attack, against epsilon", epsilon_title(norm), curves)


def _successes(runs: Sequence[Run], column: int) -> list[Rate | None]:
    return [None if run.scores[column].void else run.scores[column].success for run in runs]


def sweep_panels(results: Results) -> Iterator[Panel]:
    rate = RATE_TITLES[results.runs[0].success_name].lower()
    for (option, source, attack), points in sweep_points(results).items():
        curves = {
            score.full_title + "*" * score.white_box: _curve(
                [*points], [_successes(runs, column) for runs in points.values()]
            )
            for column, score in enumerate(next(iter(points.values()))[0].scores)
        }
        yield Panel(f"{attack} from {model_title(source)}: {rate} against {option}", option, curves)
