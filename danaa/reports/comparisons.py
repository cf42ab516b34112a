"""The tables that set figures beside others, and the order of all tables."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..records.results import Comparison, Results
from .layout import Cell, Table
from .tables import (
    RATE_TITLES,
    VOID,
    cells,
    cost_tables,
    model_title,
    paper_table,
    run_table,
    sweep_tables,
    verdict_tables,
    with_interval,
)


def _reference_table(results: Results, found: Sequence[Comparison]) -> Table:
    scores = {
        (run.title, score.model): score
        for run in results.runs
        for score in run.scores
        if not score.defense
    }
    rows, differences, affected = [], [], defaultdict(list)
    for each in found:
        score = scores[each.run, each.model]
        row = cells(model_title(each.source), each.attack, model_title(each.model))
        measured = VOID if score.void else with_interval(each.measured).text
        row += [Cell(measured, caveats=score.caveats), Cell(f"{each.reference:.1f}")]
        verdict = f"{each.difference:+.1f}", "yes" if each.inside_interval else "no"
        rows.append(row + cells(*(("", "") if score.void else verdict)))
        differences += [] if score.void else [each.difference]
        for caveat in each.caveats:
            affected[caveat].append(each.attack)
    notes = [f"Reference: {found[0].origin}."]
    notes += [f"Mean signed difference {np.mean(differences):+.1f}."] if differences else []
    if any(weights.origin == "file" for weights in results.weights.values()):
        notes.append("Checkpoints found on disk are taken to be the official ones.")
    for caveat, attacks in affected.items():
        scope = "" if len(attacks) == len(found) else f" for {', '.join(dict.fromkeys(attacks))}"
        notes.append(f"The comparison does not hold{scope}: {caveat}.")
    header = ["Source", "Attack", "Target", "Measured", "Reference", "Difference", "In interval"]
    title = f"{RATE_TITLES[found[0].rate]} (%) beside the reference"
    return Table(title, header, rows, notes, text_columns=3)


def _reference_tables(results: Results) -> list[Table]:
    """One table for each origin of figures."""
    by_origin = defaultdict(list)
    for found in results.comparisons:
        by_origin[found.origin, found.rate].append(found)
    return [_reference_table(results, found) for found in by_origin.values()]


def _paired_tables(results: Results) -> list[Table]:
    if not results.paired_tests:
        return []
    rows = []
    for test in results.paired_tests:
        is_void = any(caveat.void for caveat in test.caveats)
        outcome = f"{test.only_first} / {test.only_second}", f"{test.p_value:.2g}"
        rows.append(
            [
                *cells(model_title(test.source), test.attack, model_title(test.model), test.seed),
                Cell(VOID if is_void else f"{test.difference:+.1f}", caveats=test.caveats),
                *cells(*(("", "") if is_void else outcome)),
            ]
        )
    notes = [
        "Only: images that DANAA alone fools / that NAA alone fools, of those that both have. p: "
        "McNemar's exact test, two-sided, not corrected for the number of rows."
    ]
    for claim in results.claims:
        ours = (
            "not measured"
            if claim.mean is None
            else f"mean {claim.mean:+.1f}, maximum {claim.maximum:+.1f}"
        )
        notes.append(
            f"{claim.attack} on the adversarially trained targets: {ours}. The paper claims mean "
            f"{claim.claimed_mean:+.1f}, maximum {claim.claimed_maximum:+.1f}."
            + f" The comparison does not hold: {'; '.join(claim.caveats)}."
            * bool(claim.caveats)
        )
    header = ["Source", "Attack", "Target", "Seed", "Difference", "Only", "p"]
    return [
        Table("DANAA minus NAA, in points of success rate", header, rows, notes, text_columns=3)
    ]


def all_tables(results: Results) -> list[Table]:
    main = (
        [run_table(run) for run in results.runs]
        if results.runs[0].in_table is None
        else [paper_table(results), *cost_tables(results), *sweep_tables(results)]
    )
    return [*main, *_reference_tables(results), *_paired_tables(results), *verdict_tables(results)]
