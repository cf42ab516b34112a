"""The worst case for each target, and each class's accuracy."""

from collections.abc import Sequence

from ..records.results import ClassAccuracy, Results, Verdict
from .layout import Cell, Table
from .tables import VOID, cells, with_interval

_MOST_CLASSES = 30


def epsilon_title(norm: str) -> str:
    return "epsilon" if norm == "linf" else "L2 epsilon"


def verdict_table(
    title: str, verdicts: Sequence[Verdict], norm: str, shows_void: bool = False
) -> Table:
    """`shows_void` is for an audit, whose void figure is still an upper bound."""
    epsilons = sorted({point.epsilon for each in verdicts for point in each.curve} - {0})
    rows = []
    for verdict in verdicts:
        points = {point.epsilon: point.accuracy for point in verdict.curve}
        row = [
            Cell(verdict.full_title, caveats=verdict.caveats),
            Cell(with_interval(points[0]).text),
        ]
        for rate in map(points.get, epsilons):
            if rate and not verdict.void:
                row.append(Cell(with_interval(rate).text, rate.percent, is_accuracy=True))
            else:
                row.append(
                    Cell(VOID + (f" (at most {rate.percent:.1f})" if rate and shows_void else ""))
                )
        rows.append(row)
    notes = [
        "An image counts if it is correct when clean and under every attack within the epsilon. "
        "A stronger attack may bring this lower."
    ]
    header = ["Model", "Clean", *(f"{epsilon_title(norm)} {each:g}" for each in epsilons)]
    return Table(title, header, rows, notes)


def worst_case(results: Results) -> Table | None:
    if not results.verdicts:
        return None
    most = max(verdict.curve[-1].attacks for verdict in results.verdicts)
    images = results.verdicts[0].curve[0].accuracy.total
    title = (
        f"Accuracy (%) under the worst of {most} attacks, on the {images} images that they share"
    )
    title = title if len(results.runs) > 1 else f"Accuracy (%) under attack, on {images} images"
    return verdict_table(title, results.verdicts, results.runs[0].threat.norm)


def weakest_first(classes: Sequence[ClassAccuracy]) -> list[ClassAccuracy]:
    return sorted(
        classes, key=lambda each: (each.correct_under_attack[-1] / each.images, -each.images)
    )


def class_table(title: str, classes: Sequence[ClassAccuracy], attacks: Sequence[str]) -> Table:
    def accuracy(correct: int, images: int) -> Cell:
        return Cell(f"{100 * correct / images:.1f}", 100 * correct / images, is_accuracy=True)

    rows = [
        cells(each.name, each.images, accuracy(each.correct, each.images).text)
        + [accuracy(correct, each.images) for correct in each.correct_under_attack]
        for each in weakest_first(classes)[:_MOST_CLASSES]
    ]
    notes = [f"The weakest {len(rows)} of {len(classes)} classes; results.json has them all."]
    header = ["Class", "Images", "Clean", *attacks]
    return Table(
        f"Accuracy (%) by class: {title}", header, rows, notes * (len(rows) < len(classes))
    )


def class_tables(results: Results) -> list[Table]:
    """One for each target, with a column for each folder that has the first one's labels."""
    first, tables = results.runs[0], []
    runs = [run for run in results.runs if (run.images, run.labels) == (first.images, first.labels)]
    for column, score in enumerate(first.scores):
        valid = [run for run in runs if not run.scores[column].void]
        if score.by_class and valid:
            classes = [
                ClassAccuracy(
                    row[0].name,
                    row[0].label,
                    row[0].images,
                    row[0].correct,
                    [each.correct_under_attack[0] for each in row],
                )
                for row in zip(*(run.scores[column].by_class for run in valid), strict=True)
            ]
            tables.append(class_table(score.full_title, classes, [run.title for run in valid]))
    return tables
