"""`--fail_under`: whether accuracy under attack is high enough to ship."""

from typing import Any

from ..attacks.options import Option
from ..messages import InputError, some
from ..records.audit import Audit
from ..records.results import DefendedTarget, Gate, Results


def checked_percent(fail_under: Any) -> float | None:
    if fail_under is None:
        return None
    if 0 < (percent := Option("", 0, 100).checked("fail_under", fail_under)) <= 1:
        raise InputError(
            f"--fail_under is a percentage, and almost any model would pass {percent:g}; "
            f"if you mean {percent:g} of the images, write {100 * percent:g}"
        )
    return percent


def gate(record: Results | Audit, percent: float | None) -> Gate | None:
    """At the largest budget. Beside a defense, the bare model is there only for comparison."""
    if percent is None:
        return None

    def counts(target: DefendedTarget) -> bool:
        return bool(target.defense) or not record.defenses

    reasons: list[str] = []
    void = []
    runs = record.runs if isinstance(record, Results) else []
    scores = [score for run in runs for score in run.scores]
    if isinstance(record, Results):
        reasons += [f"there is no accuracy to judge: {record.no_verdict}"] * (not record.verdicts)
        parts = (
            each for run in runs for each in (run.images, run.missing, run.damaged, run.replaced)
        )
        images = len({name for part in parts for name in part})
    else:
        images = len(record.images) + len(record.damaged)
    for verdict in filter(counts, record.verdicts):
        accuracy, title = verdict.curve[-1].accuracy, verdict.full_title
        # A verdict leaves out a void folder, which may have been the strongest.
        own = (
            each
            for each in scores
            if (each.model, each.defense) == (verdict.model, verdict.defense)
        )
        if verdict.void or any(score.void for score in own):
            void.append(title)
        # Images that were left out may be the very ones that break it, so they count as lost.
        elif 100 * accuracy.count / images < percent:
            lost = f" ({images - accuracy.total} are left out)" * (images > accuracy.total)
            reasons.append(f"{title} keeps {accuracy.count} of {images} images{lost}")
    reasons += [f"a figure is void for {some(void, 3)}"] * bool(void)
    return Gate(percent, not reasons, reasons)
