"""The tables of rates, built once for every format."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..checkpoints.catalogue import MODELS
from ..records.caveats import merged
from ..records.results import RATES, Rate, Results, Run
from .layout import Cell, Table

VOID = "void"
WHITE_BOX = "* white-box: the images were made on this model's weights."
RATE_TITLES = {name: name.replace("_", " ").capitalize() for name in RATES}


def cells(*texts: object) -> list[Cell]:
    return [Cell(str(text)) for text in texts]


def model_title(names: str) -> str:
    return "+".join(MODELS[name].title if name in MODELS else name for name in names.split("+"))


def with_interval(rate: Rate | None) -> Cell:
    if not rate:
        return Cell("n/a")
    return Cell(f"{rate.percent:.1f} ({rate.low:.1f}-{rate.high:.1f})", rate.percent)


def run_title(run: Run) -> str:
    return f"{run.attack_name} from {model_title(run.source)}" if run.attack else run.title


def perturbation_line(run: Run) -> str:
    found = run.perturbation
    budget = (
        ""
        if found.budget is None
        else f" ({'OVER the budget of' if found.over_budget else 'budget'} {found.budget:g})"
    )
    psnr = "n/a" if found.psnr is None else f"{found.psnr:.2f} dB"
    ssim = "n/a" if found.ssim is None else f"{found.ssim:.3f}"
    return f"Largest perturbation {found.largest} of 255{budget}; PSNR {psnr}; SSIM {ssim}."


def run_table(run: Run) -> Table:
    """One folder's rates on each target. Clean accuracy stands even where the rest is void."""
    rows = [
        [
            Cell(score.full_title, starred=score.white_box, caveats=score.caveats),
            *(
                Cell(VOID)
                if score.void and score.rate(name) and name != "clean_accuracy"
                else with_interval(score.rate(name))
                for name in RATES
            ),
        ]
        for score in run.scores
    ]
    notes = [WHITE_BOX] if any(score.white_box for score in run.scores) else []
    notes += [f"Settings other than the defaults: {', '.join(run.other_settings)}."] * bool(
        run.other_settings
    )
    notes += [f"Cost: {run.cost}."] * bool(run.cost)
    title = f"{run_title(run)}: {len(run.images)} images" + f" in {run.title}" * bool(run.attack)
    return Table(title, ["Model", *RATE_TITLES.values()], rows, [*notes, perturbation_line(run)])


def closing_notes(results: Results) -> list[str]:
    notes = [
        "Percent, with 95% intervals.",
        *(f"{RATE_TITLES[rate]}: {meaning}." for rate, meaning in RATES.items()),
    ]
    if results.no_verdict and len(results.runs) > 1:
        notes.append(f"No verdict over the folders: {results.no_verdict}.")
    if absent := results.not_fetched:
        notes += [
            f"Not fetched: {', '.join(map(model_title, absent))}. To fetch them:",
            shlex.join(["danaa", "fetch", *absent]),
        ]
    return notes


def _grouped(runs: Iterable[Run]) -> dict[str, dict[str, list[Run]]]:
    """By source, then attack. The runs of a group differ in their seed."""
    groups: dict[str, dict[str, list[Run]]] = defaultdict(dict)
    for run in runs:
        groups[run.source].setdefault(run.attack_name, []).append(run)
    return groups


def _over_seeds(runs: Sequence[Run], column: int) -> Cell:
    """Leaving out only the void seeds would bias the mean, so one of them voids it."""
    scores = [run.scores[column] for run in runs]
    cell = Cell(VOID, starred=scores[0].white_box, caveats=merged(scores))
    percents = [score.success_rate.percent for score in scores if score.success_rate]
    if not percents or any(score.void for score in scores):
        return cell
    spread = f" \u00b1 {np.std(percents, ddof=1):.1f}" if len(runs) > 1 else ""
    return replace(cell, text=f"{np.mean(percents):.1f}{spread}", percent=float(np.mean(percents)))


def _ranked(rivals: Sequence[Sequence[Run]], column: int) -> list[Cell]:
    """A column's cells for one source's attacks, with the best marked where that is fair."""
    found = [_over_seeds(seeds, column) for seeds in rivals]
    valid = [(seeds, cell) for seeds, cell in zip(rivals, found, strict=True) if cell.text != VOID]
    if len(valid) < 2 or len({frozenset(run.images) for seeds, _ in valid for run in seeds}) > 1:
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


def paper_table(results: Results) -> Table:
    """Sources and attacks down, targets across."""
    runs = [run for run in results.runs if run.in_table]
    scores, counts = runs[0].scores, sorted({len(run.images) for run in runs})
    table = Table(
        f"Success rate (%) on {' to '.join(map(str, counts))} images",
        ["Source", "Attack", *(score.full_title for score in scores)],
        [],
        [f"Success rate: {RATES['success_rate']}. Bold: the best from its source.", WHITE_BOX],
        text_columns=2,
    )
    for source, attacks in _grouped(runs).items():
        table.breaks += [len(table.rows)] if table.rows else []
        columns = [_ranked([*attacks.values()], column) for column in range(len(scores))]
        for attack, *figures in zip(attacks, *columns, strict=True):
            table.rows.append(cells(model_title(source), attack) + figures)
    if len({frozenset(run.images) for run in runs}) > 1:
        table.notes.append("Attacks that were scored on different images are not ranked.")
    if (seed_count := len(runs) // len(table.rows)) > 1:
        table.notes.append(f"Mean \u00b1 sample standard deviation over {seed_count} seeds.")
    if changed := dict.fromkeys(setting for run in runs for setting in run.other_settings):
        table.notes.append(f"Settings other than the defaults: {', '.join(changed)}.")
    return table


def cost_tables(results: Results) -> list[Table]:
    costs = {
        (model_title(run.source), run.attack_name): run.cost
        for run in results.runs
        if run.in_table and run.cost
    }
    rows = [cells(*run, f"{cost.passes:g}", f"{cost.gflop:.5g}") for run, cost in costs.items()]
    notes = ["Counted from each attack's graph. A pass may stop at the attacked layer."]
    header = ["Source", "Attack", "Passes", "GFLOP"]
    return [Table("Cost for each image", header, rows, notes, text_columns=2)] if rows else []


def sweep_points(results: Results) -> dict[tuple[str, str, str], dict[float, list[Run]]]:
    """For each option, source and attack: the runs at each value."""
    sweeps: dict[tuple[str, str, str], dict[float, list[Run]]] = defaultdict(dict)
    for run in results.runs:
        for option in run.sweeps:
            points = sweeps[option, run.source, run.attack_name]
            points.setdefault(run.options[option], []).append(run)
    return {key: dict(sorted(points.items())) for key, points in sweeps.items()}


def sweep_tables(results: Results) -> list[Table]:
    scores = results.runs[0].scores
    return [
        Table(
            f"{attack} from {model_title(source)}: success rate (%) against {option}",
            [option, *(score.full_title for score in scores)],
            [
                [Cell(f"{value:g}"), *(_over_seeds(seeds, column) for column in range(len(scores)))]
                for value, seeds in points.items()
            ],
        )
        for (option, source, attack), points in sweep_points(results).items()
    ]


def verdict_tables(results: Results) -> list[Table]:
    if len(results.runs) < 2 or not results.verdicts:
        return []
    attacked = {point.epsilon for each in results.verdicts for point in each.curve if point.attacks}
    epsilons, rows = sorted(attacked), []
    most = max(verdict.curve[-1].attacks for verdict in results.verdicts)
    for verdict in results.verdicts:
        points = {point.epsilon: point for point in verdict.curve if not verdict.void}
        rates = [points[each].accuracy if each in points else None for each in epsilons]
        rows.append(
            [
                Cell(verdict.full_title, caveats=verdict.caveats),
                Cell(with_interval(verdict.curve[0].accuracy).text),
                *(Cell(with_interval(rate).text if rate else VOID) for rate in rates),
            ]
        )
    title = (
        f"Accuracy (%) under the worst of {most} attacks, "
        f"on the {results.verdicts[0].curve[0].accuracy.total} images that they share"
    )
    notes = [
        "An image counts if it is correct when clean and under every attack within the epsilon. "
        "A stronger attack may bring this lower."
    ]
    header = ["Model", "Clean", *(f"epsilon {each:g}" for each in epsilons)]
    return [Table(title, header, rows, notes)]
