"""Curves with their intervals, as SVG."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..records.results import Rate, Results, Run
from .tables import model_title, sweep_points


def _chart(
    title: str,
    x_label: str,
    y_label: str,
    xs: Sequence[float],
    lines: Mapping[str, Sequence[np.ndarray]],
) -> bytes:
    # Values that span decades would pile up at one end, so they are spaced evenly.
    positive = [x for x in xs if x > 0]
    places = np.arange(len(xs)) if positive and max(positive) > 20 * min(positive) else np.array(xs)
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}):
        figure = Figure((7, 3.4), layout="constrained")
        axes = figure.subplots()
        drawn = []
        for rates in lines.values():
            percent, low, high = np.array(rates).T
            drawn += axes.plot(places, percent, marker="o", markersize=4, clip_on=False)
            axes.fill_between(
                places, low, high, color=drawn[-1].get_color(), alpha=0.12, linewidth=0
            )
        axes.set(title=title, xlabel=x_label, ylabel=y_label, ylim=(0, 100))
        axes.set_xticks(places, [f"{x:g}" for x in xs])
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(drawn, list(lines), loc="outside right center", frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _point(rates: Sequence[Rate | None]) -> np.ndarray:
    """The mean, with its band. A void rate leaves a gap."""
    rows = [[rate.percent, rate.low, rate.high] if rate else [np.nan] * 3 for rate in rates]
    return np.asarray(np.mean(rows, axis=0))


def _over_seeds(runs: Sequence[Run], column: int) -> np.ndarray:
    scores = (run.scores[column] for run in runs)
    return _point([None if score.void else score.success_rate for score in scores])


def charts(results: Results) -> dict[str, bytes]:
    """Each ablation, then accuracy against epsilon, by title."""
    found = {}
    for (option, source, attack), points in sweep_points(results).items():
        lines = {
            score.full_title + "*" * score.white_box: [
                _over_seeds(runs, column) for runs in points.values()
            ]
            for column, score in enumerate(next(iter(points.values()))[0].scores)
        }
        title = f"{attack} from {model_title(source)}, against {option}"
        found[title] = _chart(title, option, "success rate (%)", list(points), lines)
    curves = {
        verdict.full_title: {point.epsilon: point.accuracy for point in verdict.curve}
        for verdict in results.verdicts
        if not verdict.void
    }
    if epsilons := sorted({epsilon for curve in curves.values() for epsilon in curve}):
        lines = {
            name: [_point([curve.get(epsilon)]) for epsilon in epsilons]
            for name, curve in curves.items()
        }
        title = "Accuracy under the worst attack, against epsilon"
        found[title] = _chart(title, "epsilon (grey levels)", "accuracy (%)", epsilons, lines)
    return found
