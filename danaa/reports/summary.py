"""One table across runs: sources and attacks down, targets across."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..records.results import RATES, Results, Run
from .layout import Cell, Table
from .tables import RATE_TITLES, VOID, WHITE_BOX, cells, model_title, over_seeds


@dataclass(frozen=True)
class Row:
    source: str
    attack: str
    seeds: list[Run]

    def name_among(self, rows: Sequence[Row]) -> str:
        has_twin = sum(row.attack == self.attack for row in rows) > 1
        return self.attack + f" from {self.source}" * has_twin


def _kind(run: Run) -> object:
    """Equal for runs that differ only in their seed."""
    if not run.attack:
        return run.title
    options = [(key, value) for key, value in run.options.items() if key != "seed"]
    made = run.attack_name, run.attack.sha256, run.attack.norm, run.precision, run.image_size
    sources = [(each.model, each.layer, each.weights.fingerprint) for each in run.sources]
    return *made, *options, *sources, run.ori_path, run.target_origin, *run.images


def rows_of(runs: Sequence[Run]) -> list[Row]:
    """Grouped by source. Where an attack's name would stand twice, its folders' are given."""
    alike: dict[object, list[Run]] = defaultdict(list)
    for run in runs:
        taken = [each.options.get("seed") for each in alike[_kind(run)]]
        alike[run.title if run.options.get("seed") in taken else _kind(run)].append(run)
    uses = Counter((seeds[0].source, seeds[0].attack_name) for seeds in alike.values())
    by_source = defaultdict(list)
    for seeds in alike.values():
        first = seeds[0]
        name = first.attack_name or first.title
        name += f" in {first.title}" * bool(first.attack and uses[first.source, name] > 1)
        by_source[first.source].append(Row(model_title(first.source) or "unknown", name, seeds))
    return [row for rows in by_source.values() for row in rows]


def by_goal(results: Results) -> list[list[Run]]:
    """The runs that have a success rate. Targeted ones never share a table with the rest."""
    runs = [run for run in results.runs if run.in_table is not False and run.scores[0].success]
    goals = ([run for run in runs if run.targeted == targeted] for targeted in (False, True))
    return [runs for runs in goals if runs]


def black_box_columns(runs: Sequence[Run]) -> list[int]:
    """Targets that no run attacked, so that every row's mean is over the same ones."""
    columns = enumerate(zip(*(run.scores for run in runs), strict=True))
    return [at for at, scores in columns if not any(s.white_box or s.defense for s in scores)]


def _terms(row: Row) -> object:
    """Attacks are rivals only on the same images, target classes and budget."""
    return frozenset((*run.terms, *run.images, *(run.targets or [])) for run in row.seeds)


def _ranked(rivals: Sequence[Row], columns: Sequence[int]) -> list[Cell]:
    """A column's cells for one source's attacks, with the best marked where that is fair."""
    found = [over_seeds(row.seeds, *columns) for row in rivals]
    valid = [(row, cell) for row, cell in zip(rivals, found, strict=True) if cell.text != VOID]
    terms = {_terms(row) for row, _ in valid}
    if len(valid) < 2 or len(terms) > 1 or not rivals[0].seeds[0].sources:
        return found
    best = max(cell.percent or 0 for _, cell in valid)
    return [
        replace(
            cell,
            best=cell.percent is not None
            and bool(np.isclose(cell.percent, best))
            and all(caveat.kind != "weak_attack" for caveat in cell.caveats or []),
        )
        for cell in found
    ]


def _notes(title: str, rows: Sequence[Row], facts: Callable[[Run], list[str]]) -> list[str]:
    """What every row shares is said once."""
    by_row = [facts(row.seeds[0]) for row in rows]
    shared = [fact for fact in by_row[0] if all(fact in each for each in by_row)]
    notes = [f"{title}: {', '.join(shared)}."] * bool(shared)
    for row, each in zip(rows, by_row, strict=True):
        if own := [fact for fact in each if fact not in shared]:
            notes.append(f"{title} for {row.name_among(rows)}: {', '.join(own)}.")
    return notes


def summary_table(runs: Sequence[Run], with_mean: bool = True) -> Table:
    rows, scores, rate = rows_of(runs), runs[0].scores, runs[0].success_name
    counts = sorted({len(run.images) - len(run.on_target_already) for run in runs})
    table = Table(
        f"{RATE_TITLES[rate]} (%) on {' to '.join(map(str, counts))} images",
        ["Source", "Attack", *(score.full_title for score in scores)],
        [],
        [f"{RATE_TITLES[rate]}: {RATES[rate]}. Bold: the best from its source.", WHITE_BOX],
        text_columns=2,
    )
    columns = [[column] for column in range(len(scores))]
    if with_mean and len(averaged := black_box_columns(runs)) > 1:
        columns.append(averaged)
        table.header.append("Mean")
        titles = ", ".join(scores[column].title for column in averaged)
        table.notes.append(f"Mean: over the targets that are white-box in no row ({titles}).")
    for source in dict.fromkeys(row.source for row in rows):
        table.breaks += [len(table.rows)] if table.rows else []
        rivals = [row for row in rows if row.source == source]
        for row, *figures in zip(rivals, *(_ranked(rivals, each) for each in columns), strict=True):
            table.rows.append(cells(source, row.attack) + figures)
    if len(set(map(_terms, rows))) > 1:
        table.notes.append("Attacks on different images, budgets or target classes are not ranked.")
    if (most := max(len(row.seeds) for row in rows)) > 1:
        count = most if len(runs) == most * len(rows) else f"up to {most}"
        table.notes.append(f"Mean \u00b1 sample standard deviation over {count} seeds.")
    table.notes += _notes(
        "Target classes", rows, lambda run: [run.target_origin or ""] * run.targeted
    )
    table.notes += _notes("Settings other than the defaults", rows, lambda run: run.other_settings)
    return table


def cost_tables(results: Results) -> list[Table]:
    rows = [
        cells(
            row.source,
            row.attack + ", targeted" * runs[0].targeted,
            f"{cost.passes:g}",
            f"{cost.gflop:.5g}",
        )
        for runs in by_goal(results)
        for row in rows_of(runs)
        if (cost := row.seeds[0].cost)
    ]
    notes = ["Counted from each attack's graph. A pass may stop at the attacked layer."]
    header = ["Source", "Attack", "Passes", "GFLOP"]
    return [Table("Cost for each image", header, rows, notes, text_columns=2)] if rows else []
