"""The report: one HTML page that needs no other file and no network."""

import base64
from pathlib import Path

import jinja2

from ..inputs.images import encode_png
from ..records.results import Results
from .charts import charts
from .comparisons import all_tables
from .layout import Gallery
from .tables import closing_notes, perturbation_line, run_title


def _data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def page(results: Results, gallery: Gallery | None) -> str:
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
        "run_title": run_title,
        "perturbation": perturbation_line,
    }
    return environment.get_template("page.html").render(
        results=results,
        tables=all_tables(results),
        notes=closing_notes(results),
        charts=charts(results),
        gallery=gallery,
    )
