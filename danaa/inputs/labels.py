"""Labels, and settling them against a model's clean predictions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..messages import InputError, log, some, warn, whole_number
from .classes import highest_label
from .sampling import spread
from .shifts import find_shift

DEVKIT_ORDER = (
    "ImageNet's devkit numbers the classes in another order than models do; "
    "use Kaggle's LOC_val_solution.csv, or a list of WordNet ids"
)
_SAMPLE, _TAIL = 16, 4  # A line too few or too many always shifts the last labels.
_LEAST_LEAD = 2  # One prediction can be off by one class through the model's own error.
_MIXED, _MANY_CLASSES = 3, 100  # Among so many classes, so many errors by one are no accident.

Predictions = Mapping[str, int]


@dataclass(frozen=True)
class Labels:
    values: Mapping[str, int]
    origin: str
    base: int | None = None  # of the origin, once known
    counts_from_one: bool = False  # of `values`; `settle` makes it so
    given: bool = False  # named by the user, not found
    column: Sequence[int | None] = ()  # every label of the file, in its order and base
    rows: Mapping[str, int] = field(default_factory=dict)  # each image's place in `column`
    earlier_base: int | None = None  # what the attack settled on
    is_imagenet: bool = False
    is_tentative: bool = False  # may be no labels at all
    may_be_devkit: bool = False
    doubt: str | None = None
    by_wordnet_id: bool = False
    targets: Mapping[str, str] = field(default_factory=dict)  # the file's, as written

    def covering(self, names: Collection[str]) -> "Labels | None":
        """These labels, if each of the images has one."""
        unlabelled = [name for name in names if name not in self.values]
        if unlabelled and self.is_tentative:
            warn(f"{self.origin} are not taken for labels: {some(unlabelled)} lie outside them")
            return None
        if unlabelled:
            raise InputError(
                f"{self.origin}: no label for {some(unlabelled)}; add it (a line missing from "
                "a bare list shifts every later label), or pass another file or `none` as --labels"
            )
        return self

    def refuse_shift(self, predicted: Predictions, bases: Sequence[int]) -> None:
        names = sorted(self.rows.keys() & predicted.keys(), key=self.rows.__getitem__)
        rows, tops = (np.array([each[name] for name in names]) for each in (self.rows, predicted))
        for base in bases:
            if found := find_shift(self.column, rows, tops - 1 + base):
                first, shift = names[found[0]], found[1]
                side, fault = ("above", "missing") if shift < 0 else ("below", "extra")
                raise InputError(
                    f"{self.origin} is shifted: from {first} on, or earlier, the clean predictions "
                    f"fit the label {abs(shift)} {side} each image's own; look for a line that is "
                    f"{fault} before there"
                )


def _counting_from_one(labels: Labels, base: int, classes: int) -> Labels:
    shift, highest = 0 if labels.counts_from_one else 1 - base, highest_label(classes)
    values = {name: value + shift for name, value in labels.values.items()}
    if wrong := [
        f"{name} ({value - 1 + base})"
        for name, value in values.items()
        if not 1 <= value <= highest
    ]:
        raise InputError(
            f"{labels.origin}: label out of range {base} to {highest - 1 + base} for {some(wrong)}"
        )
    return replace(labels, values=values, base=base, counts_from_one=True)


def _evidence_names(labels: Labels, used: Sequence[str], others: Sequence[str]) -> list[str]:
    """Images spread over those in use and the last of them, then others if those are few."""
    names = spread(used, _SAMPLE)
    names += sorted(used, key=labels.rows.__getitem__)[-_TAIL:] if labels.rows else []
    spare = [name for name in others if name in labels.values and name not in names]
    return list(dict.fromkeys(names + spread(spare, max(0, _SAMPLE - len(used)))))


def settle(
    labels: Labels,
    stated_base: int | None,
    predict: Callable[[Sequence[str]], Predictions],
    classes: int,
    used: Sequence[str],
    others: Sequence[str] = (),
) -> Labels | None:
    """Return the labels counting from 1. A label off by one makes any attack look perfect.

    `others` are further originals that may be asked. None means that these were no labels.
    """
    whole_number("label_base", stated_base, 0, 1)
    predicted = predict(_evidence_names(labels, used, others))
    is_known = labels.counts_from_one
    agreeing = [
        sum(labels.values[name] + 1 - base == top for name, top in predicted.items())
        for base in (0, 1)
    ]
    best = 1 if is_known else int(agreeing[1] >= agreeing[0])
    likeliest = [base for base in (0, 1) if agreeing[base] == max(agreeing)]
    labels.refuse_shift(predicted, [labels.base or 0] if is_known else likeliest)
    evidence = f"of {len(predicted)} clean predictions, {agreeing[1]} agree" + (
        "" if is_known else f" with base 1 and {agreeing[0]} with base 0"
    )
    fits = agreeing[best] >= max(1, len(predicted) / 4, 3 * agreeing[1 - best])
    is_clear = fits and agreeing[best] - agreeing[1 - best] >= _LEAST_LEAD
    if is_known:
        if stated_base not in (None, labels.base):
            warn(f"--label_base is ignored for {labels.origin}, whose base is known")
        base = labels.base
    elif is_clear and stated_base not in (None, best):
        raise InputError(f"--label_base {stated_base} does not fit {labels.origin}: {evidence}")
    elif labels.may_be_devkit and not fits:
        raise InputError(f"{labels.origin} does not fit the images: {evidence}. {DEVKIT_ORDER}")
    else:
        base = best if is_clear else labels.earlier_base if stated_base is None else stated_base
    if base is None and labels.is_tentative:
        warn(f"{labels.origin} are not taken for labels: {evidence}; --label_base insists on them")
        return None
    if base is None:
        raise InputError(
            f"cannot tell the base of {labels.origin}, 0 or 1: {evidence}; "
            "check the labels and their class order, or state --label_base"
        )
    doubt = labels.doubt if fits and (is_known or base == best) else evidence
    if not is_known and classes >= _MANY_CLASSES and min(agreeing) >= _MIXED:
        doubt = f"they may mix both bases: {evidence}"
    if doubt:
        warn(f"{labels.origin} may not belong to these images: {doubt}")
    log.info("Labels: %s, base %d (%s)", labels.origin, base, evidence)
    return replace(_counting_from_one(labels, base, classes), doubt=doubt)
