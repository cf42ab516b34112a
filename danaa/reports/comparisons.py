"""The tables that set figures beside others, and the order of all tables."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..records.results import Caveat, Comparison, PairedTest, Results, Score
from .layout import Cell, Table
from .summary import by_goal, cost_tables, summary_table
from .tables import (
    RATE_TITLES,
    VOID,
    cells,
    model_title,
    run_table,
    sweep_tables,
    with_interval,
)
from .verdicts import class_tables, worst_case


def _plain_scores(results: Results) -> dict[tuple[str, str], Score]:
    pairs = ((run, score) for run in results.runs for score in run.scores)
    return {(run.title, score.model): score for run, score in pairs if not score.defense}


def _published_table(results: Results, found: Sequence[Comparison]) -> Table:
    """A protocol's own table, with our figure before each of its own."""
    scores, models = _plain_scores(results), list(dict.fromkeys(each.model for each in found))
    by_run: dict[str, dict[str, Comparison]] = defaultdict(dict)
    for each in found:
        by_run[each.run][each.model] = each

    def cell(each: Comparison | None) -> Cell:
        if not each:
            return Cell(VOID)
        score = scores[each.run, each.model]
        unlike = [Caveat("other_weights", f"not comparable: {why}") for why in each.caveats]
        text = f"{each.measured.percent:.1f} / {each.reference:.1f}"
        return Cell(text, starred=score.white_box, caveats=score.caveats + unlike)

    rows = []
    for row in by_run.values():
        first, alike = next(iter(row.values())), [not each.caveats for each in row.values()]
        verdict = "yes" if all(alike) else "where unmarked" if any(alike) else "no"
        rows.append(cells(first.source, first.attack, verdict) + [cell(row.get(m)) for m in models])
    title = f"{RATE_TITLES[found[0].rate]} (%): measured / published"
    notes = [f"Published: {found[0].origin}."]
    return Table(title, ["Source", "Attack", "Comparable", *models], rows, notes, text_columns=3)


def _reference_table(results: Results, found: Sequence[Comparison]) -> Table:
    if results.protocol and found[0].origin.lower().startswith(results.protocol):
        return _published_table(results, found)
    scores = _plain_scores(results)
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


_MCNEMAR = "p: McNemar's exact test, two-sided, not corrected for the number of rows."


def _outcome(test: PairedTest) -> list[Cell]:
    if any(caveat.void for caveat in test.caveats):
        return [Cell(VOID, caveats=test.caveats), *cells("", "")]
    only = f"{test.only_first} / {test.only_second}"
    return [
        Cell(f"{test.difference:+.1f}", caveats=test.caveats),
        *cells(only, f"{test.p_value:.2g}"),
    ]


def _baseline_tables(results: Results) -> list[Table]:
    tables = []
    for runs in by_goal(results):
        names, rows = {run.title for run in runs}, []
        for test in results.paired_tests:
            if test.runs and test.runs[0] in names:
                target = " + ".join(filter(None, [model_title(test.model), test.defense]))
                rows.append(cells(*test.runs, target, test.images) + _outcome(test))
        title = (
            f"Each run minus its baseline, in points of {RATE_TITLES[runs[0].success_name].lower()}"
        )
        header = ["Run", "Baseline", "Target", "Images", "Difference", "Only", "p"]
        notes = [
            f"Only: images on which the run alone / the baseline alone succeeds. {_MCNEMAR}",
            "A run with another budget than the baseline's is not tested.",
        ]
        tables += [Table(title, header, rows, notes, text_columns=3)] if rows else []
    return tables


def _paired_tables(results: Results) -> list[Table]:
    rows = [
        cells(model_title(test.source), test.attack, model_title(test.model), test.seed)
        + _outcome(test)
        for test in results.paired_tests
        if not test.runs
    ]
    if not rows:
        return []
    notes = [
        "Only: images that DANAA alone fools / that NAA alone fools, of those that both have. "
        + _MCNEMAR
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
    summaries = [*map(summary_table, by_goal(results)), *cost_tables(results)]
    if results.runs[0].in_table is None:
        main = [*(summaries if len(results.runs) > 1 else []), *map(run_table, results.runs)]
    else:
        main = [*summaries, *sweep_tables(results)]
    tests = [*_paired_tables(results), *_baseline_tables(results)]
    worst = filter(None, [worst_case(results) if len(results.runs) > 1 else None])
    return [*main, *_reference_tables(results), *tests, *worst, *class_tables(results)]
