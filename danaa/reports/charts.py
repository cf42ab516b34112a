"""Curves with their intervals, as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..records.results import Rate, Results, Run
from .summary import black_box_columns, by_goal, rows_of
from .tables import RATE_TITLES, epsilon_title, model_title, over_seeds, sweep_points

_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}
_MARKERS = "os^Dv"


def _svg(figure: Figure) -> bytes:
    figure.axes[0].spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _rate(run: Run) -> str:
    return f"{RATE_TITLES[run.success_name].lower()} (%)"


def _cost_chart(title: str, runs: Sequence[Run]) -> bytes | None:
    """Each attack's mean over the black-box targets, as in the table."""
    rows, columns, points = rows_of(runs), black_box_columns(runs), {}
    for row in rows if columns else []:
        cost, percent = row.seeds[0].cost, over_seeds(row.seeds, *columns).percent
        if cost and cost.gflop and percent is not None:
            points[row.name_among(rows)] = cost.gflop, percent
    if len(points) < 2:
        return None
    with rc_context(_STYLE):
        figure = Figure((7, max(3.4, 0.2 * len(points) + 0.4)), layout="constrained")
        axes, names = figure.subplots(), sorted(points, key=lambda name: -points[name][1])
        drawn = [
            axes.plot(*points[name], _MARKERS[rank // 10 % len(_MARKERS)], clip_on=False)[0]
            for rank, name in enumerate(names)
        ]
        axes.set(title=title, xscale="log", xlabel="GFLOP an image", ylim=(0, 100))
        axes.set_ylabel(f"mean black-box {_rate(runs[0])}")
        figure.legend(drawn, names, loc="outside right center", frameon=False)
        return _svg(figure)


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
    with rc_context(_STYLE):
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
        figure.legend(drawn, list(lines), loc="outside right center", frameon=False)
        return _svg(figure)


def _point(rates: Sequence[Rate | None]) -> np.ndarray:
    """The mean, with its band. A void rate leaves a gap."""
    rows = [[rate.percent, rate.low, rate.high] if rate else [np.nan] * 3 for rate in rates]
    return np.asarray(np.mean(rows, axis=0))


def _over_seeds(runs: Sequence[Run], column: int) -> np.ndarray:
    scores = (run.scores[column] for run in runs)
    return _point([None if score.void else score.success for score in scores])


def charts(results: Results) -> dict[str, bytes]:
    """Success against cost, each ablation, then accuracy against epsilon, by title."""
    found: dict[str, bytes] = {}
    for runs in by_goal(results):
        for threat, budget in dict.fromkeys(run.terms for run in runs):
            title = f"{RATE_TITLES[runs[0].success_name]} against cost, at epsilon {budget:g}"
            title += " in L2" * (threat.norm == "l2")
            chart = _cost_chart(title, [run for run in runs if run.terms == (threat, budget)])
            found |= {title: chart} if chart else {}
    for (option, source, attack), points in sweep_points(results).items():
        lines = {
            score.full_title + "*" * score.white_box: [
                _over_seeds(runs, column) for runs in points.values()
            ]
            for column, score in enumerate(next(iter(points.values()))[0].scores)
        }
        title = f"{attack} from {model_title(source)}, against {option}"
        found[title] = _chart(title, option, _rate(results.runs[0]), list(points), lines)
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
        found[title] = _chart(
            title, f"{epsilon_title(results)} (grey levels)", "accuracy (%)", epsilons, lines
        )
    return found
