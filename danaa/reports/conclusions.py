"""What the figures come to, in sentences for a reader who will not study the tables."""

from collections.abc import Iterator, Sequence

from ..inputs.classes import highest_label
from ..messages import some
from ..records.audit import Audit, Finding
from ..records.results import Gate, Results, Verdict
from .summary import black_box_columns, by_goal, rows_of
from .tables import over_seeds
from .verdicts import weakest_first


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def gate_line(gate: Gate) -> str:
    needed = f"{gate.fail_under:g}% accuracy under attack is required"
    return f"Passed: {needed}." if gate.passed else f"Failed: {needed}, but {some(gate.reasons)}."


def _within(norm: str, epsilon: float) -> str:
    if norm == "linf":
        return f"when each pixel may change by {epsilon:g} of its 255 grey levels"
    return f"when the whole image may change by a length of {epsilon:g} grey levels"


def _keeps(verdict: Verdict, norm: str) -> str:
    clean, *smaller, last = verdict.curve
    text = (
        f"{verdict.full_title} is right on {clean.accuracy.percent:.1f}% of {clean.accuracy.total} "
        f"clean images, and on at most {last.accuracy.percent:.1f}% {_within(norm, last.epsilon)}"
    )
    others = ", ".join(f"{point.accuracy.percent:.1f}% at {point.epsilon:g}" for point in smaller)
    return f"{text} ({others})." if others else f"{text}."


def _of_finding(found: Finding, norm: str) -> Iterator[str]:
    yield _keeps(found, norm)
    if void := [caveat.text for caveat in found.caveats if caveat.void]:
        yield f"This figure is void, and must not be relied on: {'; also '.join(void)}."
        return
    if any(caveat.kind == "masked_gradients" for caveat in found.caveats):
        yield "Its gradients are masked, so an ordinary attack would make it seem more robust."
    if any(caveat.kind == "transfer_wins" for caveat in found.caveats):
        yield "Transfer beat the white-box attacks on a few images, a sign of masked gradients."
    weakest, *_, strongest = (*weakest_first(found.by_class), *weakest_first(found.by_class)[-1:])
    least, most = (each.correct_under_attack[-1] / each.images for each in (weakest, strongest))
    if least < most:
        held = f"{weakest.correct_under_attack[-1]} of {weakest.images}"
        yield f"Its weakest class is {weakest.name}, where {held} images hold."


def of_audit(audit: Audit) -> Iterator[str]:
    for caveat in audit.verdicts[0].caveats:
        if caveat.kind == "transfer_only":
            yield f"{_sentence(caveat.text)} An attacker who has the model may do far better."
    for found in audit.verdicts:
        yield from _of_finding(found, audit.norm)
    if untried := highest_label(audit.classes) - len(set(audit.labels)):
        yield f"{untried} of its {highest_label(audit.classes)} classes have no image here."


def _of_attacks(results: Results) -> Iterator[str]:
    for runs in by_goal(results):
        rows, columns = rows_of(runs), black_box_columns(runs)
        means = [(over_seeds(row.seeds, *columns).percent, row) for row in rows if columns]
        ranked = sorted(
            ((mean, row) for mean, row in means if mean is not None), key=lambda pair: -pair[0]
        )
        if not ranked:
            continue
        goal = "given the class that it aims at" if runs[0].targeted else "predicted wrongly"
        (most, best), (least, worst) = ranked[0], ranked[-1]
        targets = (
            f"on average over {len(columns)} targets" if len(columns) > 1 else "on the one target"
        )
        made = best.attack + f" from {best.source}" * bool(best.seeds[0].sources)
        yield (
            f"With {made}, {most:.1f}% of the images are {goal}, {targets} that no attack was "
            "made on."
        )
        if len(ranked) > 1:
            terms = {(*run.terms, *run.images) for _, row in ranked for run in row.seeds}
            yield (
                f"That is the most of {len(ranked)} attacks; the least is {least:.1f}%, with "
                f"{worst.name_among(rows)}."
                + " They differ in budget or images, so this does not rank them."
                * (len(terms) > 1)
            )


def _of_targets(results: Results) -> Iterator[str]:
    valid = [verdict for verdict in results.verdicts if not verdict.void and verdict.curve[1:]]
    ranked = sorted(valid, key=lambda verdict: verdict.curve[-1].accuracy.percent)
    starred = {score.model for run in results.runs for score in run.scores if score.white_box}
    # A source nearly always falls to its own images, so it is spoken of apart.
    sources = [verdict for verdict in ranked if verdict.model in starred]
    ranked = [verdict for verdict in ranked if verdict.model not in starred] or ranked
    if ranked:
        yield _keeps(ranked[0], results.runs[0].threat.norm)
    if len(ranked) > 1:
        others = " that no attack was made on" * (len(ranked) < len(valid))
        yield (
            f"It is the weakest of {len(ranked)} targets{others}; the strongest, "
            f"{ranked[-1].full_title}, keeps {ranked[-1].curve[-1].accuracy.percent:.1f}%."
        )
    for verdict in sources[:1] if len(ranked) < len(valid) else ():
        held = verdict.curve[-1].accuracy.percent
        yield f"{verdict.full_title}, which images were made on, keeps {held:.1f}%."
    if not results.verdicts:
        scores = [score for run in results.runs for score in run.scores if not score.void]
        yield f"There is no worst case to give, since {results.no_verdict}."
        for score in sorted(scores, key=lambda score: -score.flip_rate.percent)[:1]:
            yield (
                f"The most that an attack changes is {score.flip_rate.percent:.1f}% of the "
                f"predictions of {score.full_title}."
            )


def _of_void(results: Results) -> Sequence[str]:
    scores = [score for run in results.runs for score in run.scores]
    count = sum(score.void for score in scores)
    reasons = dict.fromkeys(each.text for score in scores for each in score.caveats if each.void)
    return [f"{count} of {len(scores)} figures are void, and left out: {some(reasons, 2)}."] * bool(
        count
    )


def is_about_attacks(results: Results) -> bool:
    """The reader of `reproduce` compares attacks, and that of `verify` owns the targets."""
    return results.runs[0].in_table is not None


def of_results(results: Results) -> Iterator[str]:
    if is_about_attacks(results):
        yield from _of_attacks(results)
    yield from _of_targets(results)
    if not is_about_attacks(results) and len(results.runs) > 1:
        yield from _of_attacks(results)
    yield from _of_void(results)
    yield (
        "Surviving these attacks does not prove a model robust. To attack a model with all that "
        "is known of it, run danaa audit."
    )
