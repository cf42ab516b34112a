"""The tables of rates, built once for every format."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..checkpoints.catalogue import MODELS
from ..records.caveats import merged
from ..records.results import RATES, Rate, Results, Run, Score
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
    made = f"{run.attack_name} from {model_title(run.source)}" if run.attack else run.title
    return made + ", targeted" * run.targeted


def rates_of(run: Run) -> list[str]:
    """Success at one goal is never shown for the other."""
    if run.targeted:
        return ["clean_accuracy", "targeted_success_rate", "flip_rate"]
    return [name for name in RATES if name != "targeted_success_rate"]


def perturbation_line(run: Run) -> str:
    found = run.perturbation
    size = f"{found.largest} of 255" if found.norm == "linf" else f"{found.size:g} in L2"
    if found.budget is not None:
        size += f" ({'OVER the budget of' if found.over_budget else 'budget'} {found.budget:g})"
    psnr = "n/a" if found.psnr is None else f"{found.psnr:.2f} dB"
    ssim = "n/a" if found.ssim is None else f"{found.ssim:.3f}"
    return f"Largest perturbation {size}; PSNR {psnr}; SSIM {ssim}."


def _rate_cell(score: Score, name: str) -> Cell:
    """Clean accuracy stands even where the rest is void, and is no outcome to colour."""
    if name == "clean_accuracy":
        return Cell(with_interval(score.clean_accuracy).text)
    return Cell(VOID) if score.void and score.rate(name) else with_interval(score.rate(name))


def run_table(run: Run) -> Table:
    """One folder's rates on each target."""
    rows = [
        [
            Cell(score.full_title, starred=score.white_box, caveats=score.caveats),
            *(_rate_cell(score, name) for name in rates_of(run)),
        ]
        for score in run.scores
    ]
    notes = [WHITE_BOX] if any(score.white_box for score in run.scores) else []
    notes += [f"Settings other than the defaults: {', '.join(run.other_settings)}."] * bool(
        run.other_settings
    )
    notes += [f"Target classes: {run.target_origin}."] * run.targeted
    notes += [f"Cost: {run.cost}."] * bool(run.cost)
    title = f"{run_title(run)}: {len(run.images)} images" + f" in {run.title}" * bool(run.attack)
    return Table(
        title,
        ["Model", *map(RATE_TITLES.__getitem__, rates_of(run))],
        rows,
        [*notes, perturbation_line(run)],
    )


def closing_notes(results: Results) -> list[str]:
    shown = dict.fromkeys(rate for run in results.runs for rate in rates_of(run))
    notes = [
        "Percent, with 95% intervals.",
        *(f"{RATE_TITLES[rate]}: {RATES[rate]}." for rate in shown),
    ]
    if results.no_verdict and len(results.runs) > 1:
        notes.append(f"No verdict over the folders: {results.no_verdict}.")
    if results.protocol and results.not_fetched:
        notes.append(f"Could not be fetched: {', '.join(results.not_fetched)}.")
    elif absent := results.not_fetched:
        notes += [
            f"Not fetched: {', '.join(map(model_title, absent))}. To fetch them:",
            shlex.join(["danaa", "fetch", *absent]),
        ]
    return notes


def over_seeds(runs: Sequence[Run], *columns: int) -> Cell:
    """The mean success in these columns. Leaving out a void one would bias it, so that voids it."""
    scores = [[run.scores[column] for column in columns] for run in runs]
    every = [score for of_run in scores for score in of_run]
    cell = Cell(VOID, starred=every[0].white_box, caveats=merged(every))
    if any(score.void or not score.success for score in every):
        return cell
    percents = [np.mean([each.success.percent for each in row if each.success]) for row in scores]
    spread = f" \u00b1 {np.std(percents, ddof=1):.1f}" if len(runs) > 1 else ""
    return replace(cell, text=f"{np.mean(percents):.1f}{spread}", percent=float(np.mean(percents)))


def sweep_points(results: Results) -> dict[tuple[str, str, str], dict[float, list[Run]]]:
    """For each option, source and attack: the runs at each value."""
    sweeps: dict[tuple[str, str, str], dict[float, list[Run]]] = defaultdict(dict)
    for run in results.runs:
        for option in run.sweeps:
            points = sweeps[option, run.source, run.attack_name]
            points.setdefault(run.options[option], []).append(run)
    return {key: dict(sorted(points.items())) for key, points in sweeps.items()}


def sweep_tables(results: Results) -> list[Table]:
    scores, rate = results.runs[0].scores, RATE_TITLES[results.runs[0].success_name].lower()
    return [
        Table(
            f"{attack} from {model_title(source)}: {rate} (%) against {option}",
            [option, *(score.full_title for score in scores)],
            [
                [Cell(f"{value:g}"), *(over_seeds(seeds, column) for column in range(len(scores)))]
                for value, seeds in points.items()
            ],
        )
        for (option, source, attack), points in sweep_points(results).items()
    ]
