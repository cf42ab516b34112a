"""Success against cost, as SVG."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from ..records.results import Results, Run
from .summary import black_box_columns, by_goal, rows_of
from .tables import RATE_TITLES, over_seeds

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


def cost_charts(results: Results) -> dict[str, bytes]:
    """One for each goal and budget, by title."""
    found: dict[str, bytes] = {}
    for runs in by_goal(results):
        for threat, budget in dict.fromkeys(run.terms for run in runs):
            title = f"{RATE_TITLES[runs[0].success_name]} against cost, at epsilon {budget:g}"
            title += " in L2" * (threat.norm == "l2")
            chart = _cost_chart(title, [run for run in runs if run.terms == (threat, budget)])
            found |= {title: chart} if chart else {}
    return found
