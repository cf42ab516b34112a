"""The files that results are saved as."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..inputs.images import RUN_MARKER
from ..messages import InputError
from ..records.results import RATES, Results
from ..records.versions import to_json
from ..storage import write_keeping_earlier
from .audit import audit_rows
from .contents import Record, contents
from .layout import Cell, Gallery
from .names import renamed
from .summary import by_goal, summary_table
from .text import csv_text, latex, markdown, markdown_text, table_csv

Pictures = Callable[[], Gallery | None]  # Only a page is worth the time that these take.
Renderer = Callable[[Any, Pictures], str]  # A reproduction's own formats take only `Results`.
Files = Sequence[Mapping[Path, Renderer]]  # Each group is written together, or not at all.


def _rounded(value: float | None, digits: int = 2) -> float | None:
    return None if value is None else round(value, digits)


def _tidy_rows(results: Results) -> Iterator[dict[str, object]]:
    options = dict.fromkeys(name for run in results.runs for name in run.options)
    for run in results.runs:
        unchanged = run.perturbation.unchanged
        for score in run.scores:
            yield {
                "model": score.model,
                "title": score.title,
                "defense": score.defense,
                "white_box": score.white_box,
                "images": len(run.images),
                "targeted_images": score.targeted_success_rate
                and score.targeted_success_rate.total,
                **{
                    name + suffix: _rounded(getattr(score.rate(name), key, None))
                    for name in RATES
                    for suffix, key in (("", "percent"), ("_low", "low"), ("_high", "high"))
                },
                "largest_perturbation": run.perturbation.largest,
                "largest_l2": _rounded(run.perturbation.largest_l2),
                "psnr": _rounded(run.perturbation.psnr),
                "ssim": _rounded(run.perturbation.ssim, 4),
                "weights": results.weights[score.model].origin,
                "folder": run.title,
                "source": run.source,
                "attack": run.attack_name,
                "targeted": run.targeted,
                "norm": run.threat.norm,
                **{name: run.options.get(name) for name in options},
                "passes": run.cost and run.cost.passes,
                "gflop": run.cost and run.cost.gflop,
                "unchanged": None if unchanged is None else len(unchanged),
                "void": score.void,
                "caveats": " | ".join(map(str, score.caveats)),
            }


def _tidy_csv(record: Record, _: Pictures) -> str:
    rows = list(_tidy_rows(record) if isinstance(record, Results) else audit_rows(record))
    return csv_text([list(rows[0]), *(list(row.values()) for row in rows)])


def _wide_csv(results: Results, _: Pictures) -> str:
    """It has no title, so any figure but the paper's says in each row what it is."""
    runs = by_goal(results)[0]
    table, threat = summary_table(runs, with_mean=False), runs[0].threat
    if threat.targeted or threat.norm != "linf":
        table.header.append("Figure")
        for row in table.rows:
            row.append(Cell(f"{runs[0].success_name}, {threat.norm} {runs[0].terms[1]:g}"))
    return table_csv(table)


def _markdown(record: Record, _: Pictures) -> str:
    shown = contents(record)
    opening, closing = (
        [f"{markdown_text(line)}\n" for line in each] for each in (shown.opening, shown.closing)
    )
    return "\n".join([*opening, *map(markdown, shown.tables), *closing])


def _main_latex(results: Results, _: Pictures) -> str:
    return latex(summary_table(by_goal(renamed(results, results.short_names))[0]))


def _page(results: Record, pictures: Pictures) -> str:
    from .page import page

    return page(results, pictures())


_RENDERERS: dict[str, Renderer] = {
    ".json": lambda results, _: to_json(results),
    ".md": _markdown,
    ".tex": lambda results, _: "\n".join(map(latex, contents(results).tables)),
    ".html": _page,
    ".htm": _page,
    **dict.fromkeys([".csv", ".txt", ".log"], _tidy_csv),
}


def writable(path: Path, flag: str, without_suffix: str = ".csv") -> dict[Path, Renderer]:
    """The file with its format, which its suffix names. This comes before the long work."""
    if path.is_dir():
        raise InputError(f"{flag} {path} is a folder; name a file")
    if path.name == RUN_MARKER:
        raise InputError(f"{flag}: {path} would pass for a manifest; choose another name")
    if not (renderer := _RENDERERS.get(path.suffix.lower() or without_suffix)):
        raise InputError(f"{flag} {path} must end in .csv, .json, .md, .tex or .html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}); choose another place with {flag}"
        ) from error
    return {path: renderer}


def verification_files(output_file: Path, report: str | Path | None) -> Files:
    """The named file, with a CSV and a JSON beside it, and then the report."""
    files = writable(output_file, "--output_file")
    for suffix in (".csv", ".json"):
        if _RENDERERS[suffix] not in files.values():
            files |= writable(output_file.with_suffix(suffix), "--output_file")
    if not report:
        return [files]
    if Path(report).resolve() in [path.resolve() for path in files]:
        raise InputError(f"--report {report} is where the results go; choose another name")
    return [files, writable(Path(report), "--report", ".html")]


def reproduction_files(folder: Path) -> Files:
    files: dict[str, Renderer] = {
        "results.json": _RENDERERS[".json"],
        "results.csv": _tidy_csv,
        "table.csv": _wide_csv,
        "table.md": _markdown,
        "table.tex": _main_latex,
        "report.html": _page,
    }
    return [{folder / name: renderer for name, renderer in files.items()}]


def audit_files(folder: Path) -> Files:
    names = "results.json", "results.csv", "report.html"
    return [{path: _RENDERERS[path.suffix] for path in map(folder.joinpath, names)}]


@dataclass(frozen=True)
class Unsaved:
    """Results that can be shown first, so that a full disk does not lose them."""

    results: Record
    files: Files
    pictures: Pictures = lambda: None

    def save(self) -> None:
        for group in self.files:
            write_keeping_earlier(
                {path: render(self.results, self.pictures) for path, render in group.items()}
            )
