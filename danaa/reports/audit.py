"""An audit's tables."""

from collections.abc import Iterator

from ..records.audit import Audit
from ..records.manifest import size_of
from .layout import Table
from .tables import cells
from .verdicts import class_table, epsilon_title, verdict_table


def audit_tables(audit: Audit) -> list[Table]:
    """The worst case comes first."""
    title = f"Accuracy (%) under every attack, on {len(audit.images)} images"
    epsilon = epsilon_title(audit.norm)
    tables = [verdict_table(title, audit.verdicts, audit.norm, shows_void=True)]
    for found in audit.verdicts:
        attacks = [f"{epsilon} {point.epsilon:g}" for point in found.curve[1:]]
        tables += [] if found.void else [class_table(found.full_title, found.by_class, attacks)]
        rows = [
            cells(each.attack, f"{each.epsilon:g}", each.tried, each.broken)
            for each in found.attempts
        ]
        notes = ["Each attack takes only the images that still stand."]
        notes += [
            "`fast` is a trial, on the images nearest to falling. Unless white-box came nearer on "
            "each of them, `best` follows on all."
        ] * any(each.attack.endswith("fast") for each in found.attempts)
        header = ["Attack", epsilon, "Images", "Broken"]
        tables += [Table(f"What was tried: {found.full_title}", header, rows, notes)] * bool(rows)
    return tables


def audit_settings(audit: Audit) -> Table:
    height, width = size_of(audit.image_size)
    facts = {
        "Images": f"{len(audit.images)} from {audit.input}",
        "Size": f"{height}x{width}, {'grey' if audit.channels == 1 else 'RGB'}",
        "Labels": audit.label_origin,
        "Transfer from": ", ".join(audit.sources) or "none",
        "Seed": audit.seed,
        "Seconds": f"{sum(audit.seconds.values()):.0f}",
    }
    return Table(
        "Settings", ["Setting", "Value"], [cells(*fact) for fact in facts.items()], text_columns=2
    )


def audit_rows(audit: Audit) -> Iterator[dict[str, object]]:
    for found in audit.verdicts:
        for point in found.curve[1:]:
            yield {
                "model": found.model,
                "defense": found.defense,
                "norm": audit.norm,
                "max_epsilon": point.epsilon,
                "images": point.accuracy.total,
                "clean_accuracy": round(found.curve[0].accuracy.percent, 2),
                "accuracy": round(point.accuracy.percent, 2),
                "accuracy_low": round(point.accuracy.low, 2),
                "accuracy_high": round(point.accuracy.high, 2),
                "void": found.void,
                "caveats": " | ".join(map(str, found.caveats)),
            }
