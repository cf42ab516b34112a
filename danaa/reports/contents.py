"""What a record shows, in any format."""

from dataclasses import dataclass

from ..records.audit import Audit
from ..records.results import Results
from .audit import audit_tables
from .comparisons import all_tables
from .conclusions import gate_line, of_audit
from .layout import Table
from .names import renamed
from .tables import closing_notes

Record = Results | Audit


@dataclass(frozen=True)
class Contents:
    opening: list[str]
    tables: list[Table]
    closing: list[str]


def contents(record: Record) -> Contents:
    """For the terminal and for text files, under the names that the user set."""
    if isinstance(record, Audit):
        audit = renamed(record, record.short_names)
        closing = ["Percent, with 95% intervals.", *map(gate_line, filter(None, [audit.gate]))]
        return Contents([*of_audit(audit)], audit_tables(audit), closing)
    results = renamed(record, record.short_names)
    closing = [*closing_notes(results), *map(gate_line, filter(None, [results.gate]))]
    return Contents([], all_tables(results), closing)
