"""The report: one HTML page that needs no other file and no network."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jinja2

from ..inputs.images import encode_png
from ..records.audit import Audit
from ..records.results import Results, Run
from .audit import audit_settings, audit_tables
from .comparisons import all_tables
from .conclusions import gate_line, is_about_attacks, of_audit, of_results
from .curves import Panel, accuracy_panel, sweep_panels
from .layout import Cell, Gallery, Table
from .names import all_short_names, names_in, renamed
from .summary import by_goal, summary_table
from .tables import cells, closing_notes, perturbation_line, run_title
from .verdicts import worst_case


@dataclass(frozen=True)
class _Page:
    title: str
    conclusion: list[str]
    tables: list[Table]  # The first is the worst case, if there is one.
    panels: list[Panel]
    settings: Table
    notes: list[str]
    charts: Mapping[str, bytes] = field(default_factory=dict)
    is_about_attacks: bool = False


def _run_settings(run: Run) -> list[Cell]:
    options = [f"{name} {round(value, 6):.10g}" for name, value in run.options.items()]
    made = [", ".join([*options, str(run.precision)])] if run.attack else ["not recorded"]
    made += [f"{each.layer or each.model}, weights: {each.weights.origin}" for each in run.sources]
    images = f"{len(run.images)}, labels: {run.label_origin or 'none'}. {perturbation_line(run)}"
    return cells(run_title(run), "; ".join(made), images)


def _of_results(results: Results) -> _Page:
    worst = worst_case(results)
    tables = [table for table in all_tables(results) if table != worst]
    if len(results.runs) == 1 and not is_about_attacks(results):
        tables[:0] = map(summary_table, by_goal(results))
    panels = [accuracy_panel(results.verdicts, results.runs[0].threat.norm), *sweep_panels(results)]
    settings = [*map(_run_settings, results.runs)]
    charts: Mapping[str, bytes] = {}
    if len(results.runs) > 1:
        from .charts import cost_charts  # Matplotlib takes a second to load.

        charts = cost_charts(results)
    return _Page(
        "Transfer report",
        [*of_results(results)],
        [*filter(None, [worst]), *tables],
        panels,
        Table("Settings", ["Run", "Settings", "Images"], settings, text_columns=3),
        closing_notes(results),
        charts,
        is_about_attacks(results),
    )


def _of_audit(audit: Audit) -> _Page:
    panels, notes = [accuracy_panel(audit.verdicts, audit.norm)], ["Percent, with 95% intervals."]
    return _Page(
        "Robustness audit",
        [*of_audit(audit)],
        audit_tables(audit),
        panels,
        audit_settings(audit),
        notes,
    )


def _names_table(record: Results | Audit, short: Mapping[str, str]) -> Table:
    rows = []
    for name in names_in(record):
        if weights := record.weights.get(name):
            where = weights.origin + f", {weights.path}" * (weights.path != name)
            rows.append(cells(short.get(name, name), name, where, (weights.fingerprint or "")[:16]))
        elif name in short:
            rows.append(cells(short[name], name, "", ""))
    header = ["Name", "In full", "Weights", "Fingerprint"]
    return Table("Names and weights", header, rows, text_columns=4)


def _shade(cell: Cell, for_attacker: bool) -> str:
    """Blue-green is good for the reader and red is bad, which colour-blind eyes also tell apart."""
    good = (cell.percent or 0) / 50 - 1
    good = good if cell.is_accuracy != for_attacker else -good
    hue = "172 50%" if good > 0 else "8 90%"
    return f"hsl({hue} {100 - abs(good) * (36 if good > 0 else 26):.0f}%)"


def _data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def page(record: Results | Audit, gallery: Gallery | None) -> str:
    short = all_short_names(record)
    shown: Results | Audit
    if isinstance(record, Audit):
        parts = _of_audit(shown := renamed(record, short))
    else:
        parts = _of_results(shown := renamed(record, short))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "png": lambda pixels: _data_address(encode_png(pixels), "png"),
        "svg": lambda content: _data_address(content, "svg+xml"),
        "shade": partial(_shade, for_attacker=parts.is_about_attacks),
        "short": lambda name: short.get(name, name),
        "gate_line": gate_line,
    }
    return environment.get_template("page.html").render(
        record=shown, page=parts, names=_names_table(record, short), gallery=gallery
    )
