"""What weakens or voids a figure. Each caveat follows from facts that the results hold."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ..messages import some
from .manifest import Flips
from .results import Caveat, Rate, Run, Score

TRUNCATION = 1  # Tools that truncate to 8 bits overshoot their budget by one grey level.
_L2_ROUNDING = 0.05  # Under L2 they overshoot by up to this share of a usual budget.
_L2_USED = 0.9
_VOID_PERCENT, _WEAK_PERCENT = 10, 50


def _of_pixels(run: Run) -> Iterator[Caveat]:
    found, total = run.perturbation, len(run.images)
    if found.over_budget and found.budget is not None:
        slack = TRUNCATION if found.norm == "linf" else _L2_ROUNDING * found.budget
        is_rounding = not run.attack and found.size <= found.budget + slack
        yield Caveat(
            "over_budget",
            f"{len(found.over_budget)} of {total} images are over the budget of {found.budget:g}, "
            f"at up to {found.size:g} ({some(found.over_budget, 3)}); "
            + (
                "saving by truncation does that"
                if is_rounding
                else "check the originals, or give the true --max_epsilon"
            ),
            void=not is_rounding,
        )
    if unchanged := found.unchanged or (run.images if found.largest == 0 else []):
        yield Caveat(
            "unchanged",
            f"{len(unchanged)} of {total} images are unchanged, so they test no robustness "
            f"({some(unchanged, 3)})",
            void=len(unchanged) == total,
        )
    budget = run.options.get("max_epsilon", 0)
    if 0 < found.size < (math.floor(budget) if found.norm == "linf" else budget * _L2_USED):
        yield Caveat(
            "budget_unused", f"the attack used only {found.size:g} of its {budget:g} grey levels"
        )
    if run.preparation:
        yield Caveat(
            "originals_resized",
            f"the clean images are the originals under the resizing that fits: {run.preparation}",
        )
    if run.changed_originals:
        yield Caveat(
            "originals_changed",
            f"the originals are not the files that were attacked: {some(run.changed_originals, 3)}",
        )


def _of_sample(run: Run) -> Iterator[Caveat]:
    left_out = {
        "missing": run.missing,
        "extra": run.extra,
        "damaged": list(run.damaged),
        "replaced since the attack": run.replaced,
    }
    for why, names in left_out.items():
        if names:
            yield Caveat("left_out", f"left out, {why}: {some(names)}")
    if already := sorted(run.on_target_already):
        text = "left out of the targeted rate, since the target class is the true one"
        yield Caveat("left_out", f"{text}: {some(already)}")
    if not run.labels:
        known = "clean accuracy is not known" if run.targeted else "only the flip rate is known"
        yield Caveat("no_labels", f"there are no labels, so {known}")
        return
    yield from of_labels(run.labels, run.classes_in_input, run.label_doubt)
    if run.changed_labels:
        yield Caveat(
            "labels_changed",
            f"the labels changed since the attack, which aimed at the old ones, for "
            f"{some(run.changed_labels, 3)}",
        )


def _of_attack(run: Run) -> Iterator[Caveat]:
    if not run.sources:
        yield Caveat(
            "unknown_source", "the source is not recorded, so any target may be white-box unmarked"
        )
    own = [
        Flips(rate.count, rate.total)
        for score in run.scores
        if score.white_box and not score.defense
        for rate in [score.targeted_success_rate or score.flip_rate]
    ]
    # A white-box target may be the source behind a defense, so the best of them counts.
    own += [run.source_flips] if run.source_flips else []
    flips = max(own, key=lambda each: each.count / max(each.total, 1), default=None)
    if flips and 100 * flips.count < _WEAK_PERCENT * flips.total:
        share = f"only {flips.count} of {flips.total}"
        done = f"reaches {share} classes on" if run.targeted else f"changes {share} predictions of"
        yield Caveat(
            "weak_attack",
            f"the attack {done} its own source, so a target that withstands it has shown little",
            void=100 * flips.count < _VOID_PERCENT * flips.total,
        )


def of_accuracy(title: str, accuracy: Rate, classes: int) -> Iterator[Caveat]:
    said = f"{title} has a clean accuracy of {accuracy.percent:.1f}%"
    if accuracy.percent < _VOID_PERCENT or accuracy.percent <= 100 / classes:
        remedy = "check its input range, its class order and the labels"
        yield Caveat("low_accuracy", f"{said}; {remedy}", void=True)
    elif accuracy.percent < _WEAK_PERCENT:
        yield Caveat("low_accuracy", f"{said}, and its success rate counts those errors too")


def of_labels(
    labels: Sequence[int], classes_in_input: int | None, doubt: str | None
) -> Iterator[Caveat]:
    covered = len(set(labels))
    if classes_in_input and 2 * covered <= min(len(labels), classes_in_input):
        yield Caveat(
            "unfair_sample",
            f"these images cover only {covered} of the input's {classes_in_input} classes",
        )
    if doubt:
        yield Caveat("labels_doubtful", f"the labels may not belong to these images: {doubt}")


def _of_target(run: Run, score: Score) -> Iterator[Caveat]:
    if score.clean_accuracy:
        yield from of_accuracy(score.full_title, score.clean_accuracy, score.classes)
    if flips := score.self_disagreement:
        yield Caveat(
            "unrepeatable",
            f"{score.full_title} gives other scores from call to call, and disagrees with itself "
            f"on {flips.count} of {flips.total} clean images",
        )
    if not score.white_box and any(source.model == score.model for source in run.sources):
        yield Caveat(
            "other_weights",
            f"{score.title} has other weights than the images were made with, so it is not "
            "marked white-box",
        )


def assess(run: Run) -> None:
    """Add its caveats to each of the run's scores."""
    of_run = [*_of_pixels(run), *_of_attack(run), *_of_sample(run)]
    for score in run.scores:
        score.caveats = [*_of_target(run, score), *of_run, *score.caveats]
        score.void = any(caveat.void for caveat in score.caveats)


def merged(scores: Iterable[Score]) -> list[Caveat]:
    """The caveats of a figure that is worked out from these scores."""
    return list(dict.fromkeys(caveat for score in scores for caveat in score.caveats))
